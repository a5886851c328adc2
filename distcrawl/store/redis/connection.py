"""One connection to one server, which never reconnects silently, and the checks of that server."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from hiredis import pack_command
from redis.asyncio.connection import Connection
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import ReadOnlyError, ResponseError

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis.endpoint import Endpoint
from distcrawl.store.redis.scripts import Command

PIPELINE = 512  # Commands sent at once. The time-out holds for each such round.
# Refusals by a server of a cluster after which the command, which has not run, may be sent again.
RESENDABLE = ("MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "NOSCRIPT")


class RedisConnection:
    """Serves one task at a time. Close it after it raises a redis-py error or TimeoutError."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._socket = endpoint.connection()
        self._resendable = RESENDABLE if endpoint.in_cluster else ()

    async def open(self, address: tuple[str, int] | None = None) -> None:
        if address and isinstance(self._socket, Connection):
            self._socket.host, self._socket.port = address
        async with asyncio.timeout(self.endpoint.connect_timeout):
            await self._socket.connect_check_health(check_health=False)

    async def close(self) -> None:
        await self._socket.disconnect(nowait=True)

    async def exchange(self, commands: Sequence[Command]) -> list[Any]:
        """A command that the server refuses has a ResponseError as its reply."""
        replies = []
        for start in range(0, len(commands), PIPELINE):
            if not self._socket.is_connected:  # Sending would connect again silently.
                raise RedisConnectionError("the connection is closed")
            packed = [pack_command(command) for command in commands[start : start + PIPELINE]]
            async with asyncio.timeout(self.endpoint.timeout):
                await self._socket.send_packed_command(b"".join(packed), check_health=False)
                for _ in packed:
                    try:
                        replies.append(await self._socket.read_response())
                    except ResponseError as refusal:
                        replies.append(refusal)
        return replies

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        """Read every reply, then raise the first refusal that does not allow a resend."""
        replies = await self.exchange(commands)
        for reply in replies:
            if isinstance(reply, ResponseError) and reply.status_code not in self._resendable:
                raise reply
        return replies

    async def ask_if_allowed(self, *command: str) -> Any:
        """Return None if this user may not run the command, or the server does not have it."""
        (reply,) = await self.exchange([command])
        if not isinstance(reply, ResponseError):
            return reply
        if reply.status_code == "NOPERM" or str(reply).startswith("unknown command"):
            return None
        raise reply


def paired(flat: Sequence[Any]) -> dict[bytes, Any]:
    """Convert a reply of alternating names and values."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


class IsCluster(CrawlError):
    """The server was opened as a single one, but is part of a cluster."""


async def require_fit_primary(connection: RedisConnection) -> None:
    if await require_fit_server(connection) == b"master":
        return
    if connection.endpoint.in_cluster:
        raise StoreUnavailable(
            f"Redis at {connection.endpoint.location} has become a replica. Wait for the cluster."
        )
    raise ReadOnlyError(status_code="READONLY")


async def require_fit_server(connection: RedisConnection) -> bytes:
    """Raise unless the server's version and mode suit a crawl. Return its role."""
    subject = f"Redis at {connection.endpoint.location}"
    hello = paired(await connection.ask_if_allowed("HELLO", "2") or [])  # Unknown before Redis 6.
    version = hello.get(b"version", b"5 or older").decode()
    if int(re.split(r"\D", version)[0]) < 7:
        raise CrawlError(f"{subject} is version {version}. Use Redis 7.0 or later, or Valkey.")
    if hello[b"mode"] == b"sentinel":
        raise CrawlError(f"{subject} is a sentinel. Use redis+sentinel://host:port/service.")
    if hello[b"mode"] == b"cluster" and not connection.endpoint.in_cluster:
        raise IsCluster(f"{subject} has become part of a cluster. Start this command again.")
    if hello[b"mode"] != b"cluster" and connection.endpoint.in_cluster:
        raise CrawlError(f"{subject} is not in cluster mode. Give REDIS_URL its address alone.")
    return bytes(hello[b"role"])


async def read_info(connection: RedisConnection) -> dict[str, str]:
    """Return nothing if this user may not run INFO."""
    text = await connection.ask_if_allowed("INFO") or b""
    return dict(re.findall(r"^(\w+):(.*)\r$", text.decode(errors="replace"), re.MULTILINE))


async def set_up_warnings(connection: RedisConnection) -> list[str]:
    subject = f"Redis at {connection.endpoint.location}"
    info = await read_info(connection)
    warnings = []
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        warnings.append(
            f"{subject} may evict the crawl's keys when it is full (maxmemory-policy {policy}). "
            "Set maxmemory-policy noeviction."
        )
    if info.get("aof_enabled") == "0":
        snapshots = paired(await connection.ask_if_allowed("CONFIG", "GET", "save") or [])
        if not snapshots.get(b"save"):
            warnings.append(
                f"{subject} has no persistence, so its restart loses the crawl. Set appendonly yes."
            )
    if connection.endpoint.in_cluster and not warnings:
        syncing = paired(await connection.ask_if_allowed("CONFIG", "GET", "appendfsync") or [])
        if info.get("aof_enabled") == "0" or syncing.get(b"appendfsync", b"always") != b"always":
            warnings.append(
                f"{subject} is part of a cluster, and if it restarts without its last writes, "
                "links in them are lost. Set appendonly yes and appendfsync always."
            )
    return warnings
