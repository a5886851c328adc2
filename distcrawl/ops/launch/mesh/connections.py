"""A node's address, the cluster's secret, and connections to single Redis servers."""

import ipaddress
import os
import socket
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from redis.exceptions import RedisError, ResponseError

from distcrawl.core.errors import CrawlError
from distcrawl.store.redis.connection import RedisConnection
from distcrawl.store.redis.endpoint import parse_endpoint
from distcrawl.store.redis.scripts import Command

BUS_OFFSET = 10_000  # From a server's port to its gossip port.
HIGHEST_PORT = 65_535 - BUS_OFFSET - 1
SECRET_VARIABLE = "DISTCRAWL_SECRET"
REDIS_ERRORS = (RedisError, OSError)
COORDINATOR = "coordinator"  # A user of every server, with the same password as the default one.
CONNECT_TIMEOUT = 1.5


class Address(NamedTuple):
    host: str  # An IP address.
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def servers(self) -> tuple["Address", "Address"]:
        """The addresses of the two servers of the node that listens here."""
        return self, self._replace(port=self.port + 1)

    @property
    def ports(self) -> list[int]:
        return [server.port + offset for offset in (0, BUS_OFFSET) for server in self.servers]


def parse_address(text: str, option: str) -> Address:
    try:
        parts = urlsplit(f"//{text.strip()}")
        name, port = parts.hostname, parts.port
    except ValueError:
        name = port = None
    if not name or not port or port > HIGHEST_PORT or "@" in text or "/" in text:
        raise CrawlError(
            f"{option} takes HOST:PORT, such as 10.0.0.5:7000, with a port up to {HIGHEST_PORT}."
        )
    try:
        found = min(socket.getaddrinfo(name, port, type=socket.SOCK_STREAM))  # IPv4 comes first.
    except (OSError, UnicodeError):
        raise CrawlError(f"{option}: {name} has no address. Give the PC's IP address.") from None
    host = str(found[4][0])
    if ipaddress.ip_address(host).is_unspecified:
        raise CrawlError(
            f"{option} cannot be {name}. Give the one address at which the other PCs reach that "
            "node, on a trusted network."
        )
    return Address(host, port)


def require_free(listen: Address) -> None:
    for port in listen.ports:
        with socket.socket(socket.AF_INET6 if ":" in listen.host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind((listen.host, port))
            except OSError as error:
                raise CrawlError(
                    f"Cannot listen on {Address(listen.host, port)}: {error.strerror}. Give "
                    "--listen an address of this PC, where PORT, PORT+1 and those plus 10,000 "
                    "are free."
                ) from None


def read_secret() -> str:
    if not (secret := os.environ.get(SECRET_VARIABLE, "").strip()):
        raise CrawlError(
            f"{SECRET_VARIABLE} is not set. Set it to the cluster's password: a long one, "
            "and the same on every PC."
        )
    if not secret.isprintable():
        raise CrawlError(f"{SECRET_VARIABLE} is not one line of text. Choose another password.")
    return secret


def wrong_secret(node: Address) -> CrawlError:
    return CrawlError(
        f"The server at {node} does not take this {SECRET_VARIABLE}. Give every PC the same one."
    )


def not_admitted(listen: Address) -> CrawlError:
    return CrawlError(
        "The cluster has not let this node in. Check that its PCs run this distcrawl, and can "
        f"reach {listen.host} on the ports {', '.join(map(str, listen.ports))}."
    )


def store_url(servers: Iterable[Address], secret: str) -> str:
    return f"redis://:{quote(secret, safe='')}@{','.join(map(str, dict.fromkeys(servers)))}"


async def connect(
    address: Address, secret: str, timeout: float, user: str | None = None
) -> RedisConnection:
    login = {"host": address.host, "port": address.port, "username": user, "password": secret}
    timeouts = {"socket_timeout": timeout, "socket_connect_timeout": CONNECT_TIMEOUT}
    channel = RedisConnection(parse_endpoint(None, login | timeouts))
    try:
        await channel.open()
    except BaseException:
        await channel.close()
        raise
    return channel


class AdminConnections:
    """One connection to each server, opened again after an error. For one task at a time."""

    def __init__(self, secret: str, timeout: float) -> None:
        self._secret = secret
        self._timeout = timeout
        self._channels: dict[Address, RedisConnection] = {}

    async def run(self, address: Address, *commands: Command) -> list[Any]:
        if address not in self._channels:
            self._channels[address] = await connect(address, self._secret, self._timeout)
        try:
            return await self._channels[address].run(commands)
        except REDIS_ERRORS as error:
            if not isinstance(error, ResponseError):
                await self._channels.pop(address).close()
            raise

    async def close(self) -> None:
        while self._channels:
            await self._channels.popitem()[1].close()
