"""The client for one Redis primary, found directly or through sentinels.

Invariant: every lost connection is reported to a caller, and no call made before that report is
sent on the next connection. Redis may come back without its last writes, and a caller that was
not told would go on as if they were there.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from redis.exceptions import AuthenticationError, NoScriptError, RedisError, ResponseError

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import LeaseLost, StoreUnavailable
from distcrawl.store.redis.connection import (
    RedisConnection,
    paired,
    read_info,
    require_fit_primary,
    set_up_warnings,
)
from distcrawl.store.redis.endpoint import Endpoint
from distcrawl.store.redis.errors import explain, keeps_connection
from distcrawl.store.redis.scripts import SOURCES, Command

Result = TypeVar("Result")
CONFIRM_EVERY = 1.0
PROBE_EVERY = 2.0
PROBE_MILLISECONDS = 50
# A replica is listed as online while it still loads its first copy, but with no offset yet.
_IN_SYNC = re.compile(rb"state=online,offset=[1-9]")
GRACE = 0.05  # How long the first answer waits for others, so that a dead sentinel costs little.


class RedisClient:
    """Runs pipelines on one primary, one at a time, and notices when the server has changed."""

    is_cluster = False

    def __init__(self, endpoint: Endpoint, *, is_open: bool = False) -> None:
        self.run_id = ""  # Of the server last reached; empty if it does not say.
        self.incarnation = 0  # 1 from the first connection; grows when writes may have been lost.
        self._location = endpoint.location
        self._connection = RedisConnection(endpoint)
        self.replicas = Replicas(self._connection)
        self._sentinels = Sentinels(endpoint) if endpoint.sentinels else None
        self._primary: tuple[str, int] | None = None
        self._next_confirmation = 0.0
        self._is_open = is_open
        self._is_connected = self.has_scripts = False
        self._lock = asyncio.Lock()
        self._exchanges: set[asyncio.Task[Any]] = set()
        self._losses = self._losses_reported = 0
        self._last_loss = CrawlError()

    async def open(self) -> list[str]:
        """Connect, and return warnings about the server's set-up."""
        self._is_open = True
        return await self._exclusively(lambda: set_up_warnings(self._connection))

    async def close(self) -> None:
        async with self._lock:
            self._is_open = self._is_connected = False
            await self._connection.close()

    async def connect(self) -> None:
        """Bring `run_id` and `incarnation` up to date."""
        if not self._is_connected:
            await self._exclusively(lambda: self._connection.run([]))

    check_primaries = connect  # One server is all the primaries there are.

    def cursor_scope(self, key: bytes) -> Hashable:
        return None

    async def primaries(self) -> list["RedisClient"]:
        return [self]

    @property
    def is_busy(self) -> bool:
        return bool(self._exchanges)

    async def call(
        self,
        commands: Sequence[Command],
        *,
        incarnation: int | None = None,
        replicated: bool = False,
    ) -> list[Any]:
        """Run the commands as one pipeline, and return their replies.

        With `incarnation`, raises LeaseLost and sends nothing if the server's is another.
        With `replicated`, waits for a connected replica.
        """

        async def exchange() -> list[Any]:
            if incarnation not in (None, self.incarnation):
                raise LeaseLost(f"Redis at {self._location} may have lost its last writes")
            if not replicated:
                return await self._connection.run(commands)
            replies = await self.replicas.write(commands, may_ask_info=bool(self.run_id))
            await self._confirm_primary()
            return replies

        return await self._exclusively(exchange) if commands else []

    async def _exclusively(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Run the work in its own task, so that it reads its replies if the caller is cancelled."""
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._serve(work, answer, self._losses_reported))
        self._exchanges.add(task)
        task.add_done_callback(self._exchanges.discard)
        try:
            return await answer
        except CrawlError:
            self._losses_reported = self._losses
            raise

    async def _serve(
        self,
        work: Callable[[], Awaitable[Result]],
        answer: asyncio.Future[Result],
        losses_reported: int,
    ) -> None:
        async with self._lock:
            if answer.cancelled():
                return
            with suppress(asyncio.InvalidStateError):  # The caller was cancelled meanwhile.
                try:
                    if not self._is_open:
                        raise StoreUnavailable(f"The connection to {self._location} is not open.")
                    if self._losses > losses_reported:
                        raise type(self._last_loss)(*self._last_loss.args)
                    result = await self._attempt(work)
                except Exception as error:
                    answer.set_exception(error)
                else:
                    answer.set_result(result)

    async def _attempt(self, work: Callable[[], Awaitable[Result]]) -> Result:
        try:
            if not self._is_connected:
                await self._connect()
            if not self.has_scripts:
                await self._connection.run([("SCRIPT", "LOAD", text) for text in SOURCES.values()])
                self.has_scripts = True
            return await work()
        except (RedisError, OSError) as error:
            failure, is_usable = explain(error, self._location), keeps_connection(error)
            if isinstance(error, NoScriptError):
                self.has_scripts = False
        except CrawlError as error:
            # With sentinels, this primary may have been replaced, so reconnect through them.
            failure, is_usable = error, self._sentinels is None
        if not (is_usable and self._is_connected):
            self._is_connected = False
            self._losses += 1
            self._last_loss = failure
            await self._connection.close()
        raise failure  # Raised outside `except`, it has no context that could quote a password.

    async def _connect(self) -> None:
        if self._sentinels:
            self._primary = await self._sentinels.primary()
        await self._connection.open(self._primary)
        await require_fit_primary(self._connection)
        run_id = (await read_info(self._connection)).get("run_id", "")
        if not run_id or run_id != self.run_id:
            self.incarnation += 1
        self.run_id = run_id
        self._is_connected, self.has_scripts = True, False

    async def _confirm_primary(self) -> None:
        """A primary with no replica may be one whose replica has been promoted."""
        if self._sentinels is None or self.replicas.connected:
            self._next_confirmation = 0.0
        elif time.monotonic() >= self._next_confirmation:
            if await self._sentinels.primary() != self._primary:
                raise StoreUnavailable(f"Redis at {self._location} has a new primary. Wait for it.")
            self._next_confirmation = time.monotonic() + CONFIRM_EVERY


class Replication(NamedTuple):
    connected: bool
    expected: bool


class Replicas:
    """Runs writes that a failover must not undo: they wait for a replica, if one is connected."""

    def __init__(self, connection: RedisConnection) -> None:
        self.connected = False
        self.expected = bool(connection.endpoint.sentinels)  # Also once one has been seen.
        self._connection = connection
        self._next_probe = 0.0

    async def write(self, commands: Sequence[Command], *, may_ask_info: bool) -> list[Any]:
        if may_ask_info:
            *replies, info = await self._connection.run([*commands, ("INFO", "replication")])
            self.connected = _IN_SYNC.search(info) is not None
        else:
            replies = await self._connection.run(commands)
            self.connected = self.connected or await self._probe()
        if self.connected and not all(isinstance(reply, ResponseError) for reply in replies):
            self.expected = True
            count = await self._wait(int(self._connection.endpoint.timeout * 500))
            self.connected = bool(count)
            if count == 0 and not (may_ask_info and await self._has_left()):
                raise StoreUnavailable(
                    f"Redis at {self._connection.endpoint.location} has a replica that does not "
                    "answer. Bring it back, or wait until the primary drops it (repl-timeout)."
                )
        return replies

    async def _has_left(self) -> bool:
        """Return whether the replica disconnected during the wait, so that writes go on alone."""
        (info,) = await self._connection.run([("INFO", "replication")])
        return _IN_SYNC.search(info) is None

    async def _probe(self) -> bool:
        """Without INFO, only WAIT can detect a replica. That takes time, so do it seldom."""
        if time.monotonic() < self._next_probe:
            return False
        self._next_probe = time.monotonic() + PROBE_EVERY
        return bool(await self._wait(PROBE_MILLISECONDS))

    async def _wait(self, milliseconds: int) -> Any:
        """Return how many replicas have the writes, or None if the server withholds WAIT."""
        return await self._connection.ask_if_allowed("WAIT", 1, milliseconds)


class View(NamedTuple):
    """What one sentinel believes."""

    epoch: int  # Grows with each failover.
    address: tuple[str, int]
    is_down: bool
    is_being_replaced: bool


class Sentinels:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._connections = [RedisConnection(sentinel) for sentinel in endpoint.sentinels]

    async def primary(self) -> tuple[str, int]:
        """Return the primary of the newest epoch, or raise StoreUnavailable if it is not usable."""
        views = await self._views()
        newest = max(views)
        views = [view for view in views if view.epoch == newest.epoch]
        if all(view.is_down for view in views) or any(view.is_being_replaced for view in views):
            raise StoreUnavailable(
                f"The sentinels at {self._endpoint.location} have no working primary. "
                "Wait for the failover, or start the primary."
            )
        return newest.address

    async def _views(self) -> list[View]:
        asks = [asyncio.create_task(self._ask(connection)) for connection in self._connections]
        try:
            for ask in asyncio.as_completed(asks):
                if isinstance(await ask, View):
                    await asyncio.wait(asks, timeout=GRACE)
                    break
            answers = [ask.result() for ask in asks if ask.done()]
        finally:
            for ask in asks:
                ask.cancel()
            await asyncio.wait(asks)
        if views := [answer for answer in answers if isinstance(answer, View)]:
            return views
        errors = [answer for answer in answers if isinstance(answer, CrawlError)]
        raise min(errors, key=lambda error: isinstance(error, StoreUnavailable))

    async def _ask(self, connection: RedisConnection) -> View | CrawlError:
        service, location = self._endpoint.service, connection.endpoint.location
        try:
            await connection.open()
            state, address = await connection.run(
                [("SENTINEL", "MASTER", service), ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)]
            )
        except AuthenticationError:
            return CrawlError(
                f"The sentinel at {location} refused the password. "
                "Give the right one in REDIS_URL, as ?sentinel_password=..., or none."
            )
        except ResponseError:
            return CrawlError(
                f"{location} is no sentinel that watches {service!r}. "
                "Check the ports and the service's name in REDIS_URL."
            )
        except (RedisError, OSError) as error:
            return explain(error, self._endpoint.location)
        finally:
            await connection.close()
        fields = paired(state)
        flags = fields[b"flags"].split(b",")
        # Late in a failover the address is the new primary's, while the state is the old one's.
        is_same = address == [fields[b"ip"], fields[b"port"]]
        return View(
            epoch=int(fields[b"config-epoch"]),
            address=(address[0].decode(), int(address[1])),
            is_down=is_same and b"s_down" in flags,
            is_being_replaced=is_same and b"failover_in_progress" in flags,
        )
