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
from distcrawl.store.redis.errors import is_temporary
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

    async def ask_if_allowed(self, *command: str | int) -> Any:
        """Return None if the command is withheld: by an ACL, a renaming or a hosted service."""
        (reply,) = await self.exchange([command])
        if not isinstance(reply, ResponseError):
            return reply
        if is_temporary(reply):
            raise reply
        return None


def paired(flat: Sequence[Any]) -> dict[bytes, Any]:
    """Convert a reply of alternating names and values."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


class IsCluster(CrawlError):
    """The server was opened as a single one, but is part of a cluster."""


async def require_fit_primary(connection: RedisConnection) -> None:
    if await require_fit_server(connection) == "master":
        return
    if connection.endpoint.in_cluster:
        raise StoreUnavailable(
            f"Redis at {connection.endpoint.location} has become a replica. Wait for the cluster."
        )
    raise ReadOnlyError(status_code="READONLY")


async def require_fit_server(connection: RedisConnection) -> str:
    """Raise unless the server's version and mode suit a crawl. Return its role."""
    subject = f"Redis at {connection.endpoint.location}"
    if hello := paired(await connection.ask_if_allowed("HELLO", "2") or []):
        version, mode, role = (hello.get(n, b"").decode() for n in (b"version", b"mode", b"role"))
    elif info := await read_info(connection):
        version, role = info["redis_version"], info.get("role", "")
        mode = info.get("redis_mode") or info.get("server_mode")  # The latter is Valkey's.
    else:
        raise CrawlError(
            f"{subject} withholds both HELLO and INFO, so its version and role are unknown. "
            "Allow one of them."
        )
    if int(re.split(r"\D", version)[0]) < 7:
        raise CrawlError(f"{subject} is version {version}. Use Redis 7.0 or later, or Valkey.")
    if mode == "sentinel":
        raise CrawlError(f"{subject} is a sentinel. Use redis+sentinel://host:port/service.")
    if mode == "cluster" and not connection.endpoint.in_cluster:
        raise IsCluster(f"{subject} has become part of a cluster. Start this command again.")
    if mode != "cluster" and connection.endpoint.in_cluster:
        raise CrawlError(f"{subject} is not in cluster mode. Give REDIS_URL its address alone.")
    return str(role)


async def read_info(connection: RedisConnection) -> dict[str, str]:
    """Return nothing if this user may not run INFO."""
    text = await connection.ask_if_allowed("INFO") or b""
    return dict(re.findall(r"^(\w+):(.*)\r$", text.decode(errors="replace"), re.MULTILINE))


async def read_setting(connection: RedisConnection, name: str) -> bytes | None:
    """Return None if the server does not tell."""
    return paired(await connection.ask_if_allowed("CONFIG", "GET", name) or []).get(name.encode())


async def set_up_warnings(connection: RedisConnection) -> list[str]:
    """A setting that cannot be read is not taken for safe, nor stated as unsafe."""
    info, in_cluster = await read_info(connection), connection.endpoint.in_cluster
    warnings = []
    if not info:
        warnings.append(
            "withholds INFO, so it is unknown whether it keeps the crawl. "
            "Make sure of appendonly yes and maxmemory-policy noeviction, or allow INFO."
        )
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        warnings.append(
            f"may evict the crawl's keys when it is full (maxmemory-policy {policy}). "
            "Set maxmemory-policy noeviction."
        )
    has_log = info.get("aof_enabled") != "0"
    if not has_log and not (snapshots := await read_setting(connection, "save")):
        warnings.append(
            "has no persistence, so its restart loses the crawl. Set appendonly yes."
            if snapshots is not None
            else "has no append-only file, and withholds CONFIG GET, so it is unknown whether "
            "snapshots keep the crawl. Set appendonly yes."
        )
    elif in_cluster:
        syncing = await read_setting(connection, "appendfsync") if has_log else b"no"
        if syncing != b"always":
            warnings.append(
                "is part of a cluster, and "
                + ("does not sync" if syncing else "withholds CONFIG GET, so it may not sync")
                + " every write. If it loses power together with a node, links may be lost. "
                + "Set appendonly yes and appendfsync always"
                + ("." if syncing else ", and allow +config|get.")
            )
    has_replica = info.get("connected_slaves", "0") != "0"
    if has_replica and await connection.ask_if_allowed("WAIT", 0, 1) is None:
        warnings.append(
            "withholds WAIT, so the crawl runs degraded: a failover may undo its last writes. "
            "Allow WAIT."
        )
    return [f"Redis at {connection.endpoint.location} {warning}" for warning in warnings]
