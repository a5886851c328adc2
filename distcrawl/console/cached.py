"""An answer that takes a pass over the store, shared by all who ask."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

LEAST_AGE = 1.5
ABANDONED = 5.0  # An answer so long overdue is too old to give: nobody has been asking.
REST = 10  # Times as long as a pass took, so passes take at most a tenth of the time.

Value = TypeVar("Value")


class Cached(Generic[Value]):
    """While a new answer is on its way, the last one is given, so a search never waits."""

    def __init__(self, read: Callable[[], Awaitable[Value]]) -> None:
        self._read = read
        self._latest: asyncio.Task[Value] | None = None
        self._last_good: asyncio.Task[Value] | None = None
        self._fresh_until = 0.0

    async def get(self) -> Value:
        overdue = time.monotonic() - self._fresh_until
        if overdue > ABANDONED:
            self._last_good = None
        if self._latest is None or (self._latest.done() and overdue > 0):
            self._latest = asyncio.create_task(self._timed_read())
            self._latest.add_done_callback(self._keep)
        return await asyncio.shield(self._last_good or self._latest)

    def forget(self) -> None:
        """The next to ask waits for a new answer."""
        self._latest = self._last_good = None

    async def _timed_read(self) -> Value:
        started = time.monotonic()
        value = await self._read()
        now = time.monotonic()
        self._fresh_until = now + max(LEAST_AGE, REST * (now - started))
        return value

    def _keep(self, task: asyncio.Task[Value]) -> None:
        has_failed = task.cancelled() or task.exception()
        if task is self._latest:
            self._last_good = None if has_failed else task
