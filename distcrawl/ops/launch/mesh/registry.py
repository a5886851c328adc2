"""The registry of the cluster's machines, and connections to their servers.

The registry is one hash, stored in the cluster itself. Invariant: a machine empties its servers
only when it finds itself deregistered, and it is deregistered only when they hold no slot. Each
machine writes its own entry until it reads it back, so an entry that a failover or a slot move
has lost comes back.
"""

import ipaddress
import os
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import orjson
from redis.crc import key_slot
from redis.exceptions import (
    AuthenticationError,
    ClusterDownError,
    MovedError,
    RedisError,
    ResponseError,
)

from distcrawl.core.errors import CrawlError
from distcrawl.store.redis.connection import RedisConnection, paired
from distcrawl.store.redis.endpoint import parse_endpoint
from distcrawl.store.redis.keys import KeyGroup
from distcrawl.store.redis.scripts import Command

BUS_OFFSET = 10_000  # From a server's port to its gossip port.
HIGHEST_PORT = 65_535 - BUS_OFFSET - 1
SECRET_VARIABLE = "DISTCRAWL_SECRET"
REDIS_ERRORS = (RedisError, OSError)
COORDINATOR = "coordinator"  # A user of every server, with the same password as the default one.
CONNECT_TIMEOUT = 1.5

REGISTRY_KEY = b"distcrawl:{nodes}:roll"
REGISTRY_SLOT = key_slot(REGISTRY_KEY)
REGISTRY_GROUP = KeyGroup("roll", REGISTRY_SLOT, (REGISTRY_KEY,), REGISTRY_KEY)
READ_REGISTRY = ("HGETALL", REGISTRY_KEY)

# Stored names, which must not change: the hash's fields, and the JSON keys of their values.
_CONFIG, _PRESENT, _REMOVED = b"charter", b"pc ", b"gone "
_CONFIG_KEYS = ("id", "crawl", "buckets")
_MACHINE_KEYS = ("id", "host", "port", "servers", "crawler", "weight", "since", "state")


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
    connection = RedisConnection(parse_endpoint(None, login | timeouts))
    try:
        await connection.open()
    except BaseException:
        await connection.close()
        raise
    return connection


class AdminConnections:
    """One connection to each server, opened again after an error. For one task at a time."""

    def __init__(self, secret: str, timeout: float) -> None:
        self._secret = secret
        self._timeout = timeout
        self._connections: dict[Address, RedisConnection] = {}

    async def run(self, address: Address, *commands: Command) -> list[Any]:
        if address not in self._connections:
            self._connections[address] = await connect(address, self._secret, self._timeout)
        try:
            return await self._connections[address].run(commands)
        except REDIS_ERRORS as error:
            if not isinstance(error, ResponseError):
                await self._connections.pop(address).close()
            raise

    async def close(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].close()


class State(StrEnum):
    JOINING = "joining"  # It gets no share until its crawler has been accepted.
    CRAWLING = "crawling"
    FINISHED = "finished"  # Its crawler has seen the crawl's end.
    STOPPING = "stopping"  # No slot moves meanwhile, since all machines may be stopping.
    STOPPED = "stopped"  # It hands its share over, if other machines still crawl.
    EXITING = "exiting"  # It has seen that no machine crawls any more.


class ClusterConfig(NamedTuple):
    """The values that are fixed when the cluster is created."""

    id: str
    crawl: str
    buckets: int

    def record(self) -> Command:
        return "HSET", REGISTRY_KEY, _CONFIG, _dump(_CONFIG_KEYS, self)


class Machine(NamedTuple):
    """One `distcrawl node`: a crawler and two servers."""

    id: str
    host: str
    port: int
    servers: tuple[str, ...]  # Their ids, in the order of their ports.
    crawler: str  # The crawler's node name.
    weight: float
    since: float
    state: State

    @property
    def listen(self) -> Address:
        return Address(self.host, self.port)

    def record(self) -> Command:
        return "HSET", REGISTRY_KEY, _PRESENT + self.id.encode(), _dump(_MACHINE_KEYS, self)

    def deregister(self) -> list[Command]:
        removed = ("HSET", REGISTRY_KEY, _REMOVED + self.id.encode(), _dump(_MACHINE_KEYS, self))
        return [removed, ("HDEL", REGISTRY_KEY, _PRESENT + self.id.encode())]


class Registry(NamedTuple):
    config: ClusterConfig
    machines: dict[str, Machine]  # By id, the oldest first.
    removed: dict[str, Machine]

    @property
    def addresses(self) -> dict[str, Address]:
        """The address of each server, by its id."""
        return {
            server: address
            for m in self.machines.values()
            for server, address in zip(m.servers, m.listen.servers, strict=True)
        }


def parse_registry(reply: list[bytes]) -> Registry | None:
    """Parse the reply to READ_REGISTRY. None means that the cluster is still being created."""
    fields = paired(reply)
    if _CONFIG not in fields:
        return None
    removed = _machines(fields, _REMOVED)
    present = {id_: m for id_, m in _machines(fields, _PRESENT).items() if id_ not in removed}
    return Registry(ClusterConfig(*_load(_CONFIG_KEYS, fields[_CONFIG])), present, removed)


def _machines(fields: Mapping[bytes, bytes], prefix: bytes) -> dict[str, Machine]:
    stored = [Machine(*_load(_MACHINE_KEYS, fields[f])) for f in fields if f.startswith(prefix)]
    stored.sort(key=lambda m: (m.since, m.id))
    return {m.id: m._replace(servers=tuple(m.servers), state=State(m.state)) for m in stored}


def _dump(keys: Iterable[str], values: Iterable[object]) -> bytes:
    return orjson.dumps(dict(zip(keys, values, strict=True)))


def _load(keys: Iterable[str], text: bytes) -> list[Any]:
    saved = orjson.loads(text)
    return [saved[key] for key in keys]


class RegistryReader:
    """Finds the registry by following redirects. Its attributes describe the last attempt."""

    def __init__(self, admin: AdminConnections) -> None:
        self.holder: Address | None = None  # The server that gave the registry.
        self.refused_by: Address | None = None  # A server that refused the secret.
        self.foreign: Address | None = None  # A server of another cluster.
        self.had_answer = False  # A server answered, but not with the registry.
        self._admin = admin

    async def read(self, servers: Iterable[Address], cluster: str | None) -> Registry | None:
        """Try the servers in turn. `cluster`, if given, is the id that the cluster must have."""
        self.refused_by = self.foreign = None
        self.had_answer = False
        tried: set[Address] = set()
        for first in (self.holder, *servers):
            address = first
            while address and address not in tried:
                tried.add(address)
                registry, further = await self._ask(address)
                if registry and cluster in (None, registry.config.id):
                    self.holder = address
                    return registry
                self.foreign = first if registry else self.foreign
                address = further
        self.holder = None
        return None

    async def _ask(self, address: Address) -> tuple[Registry | None, Address | None]:
        with suppress(*REDIS_ERRORS):
            try:
                return parse_registry(*await self._admin.run(address, READ_REGISTRY)), None
            except ClusterDownError:
                self.had_answer = True
            except MovedError as moved:
                self.had_answer = True
                return None, Address(moved.host, moved.port) if moved.port else None
            except AuthenticationError:
                self.refused_by = address
        return None, None
