"""Keeping each pass of the reactor short, so that heartbeats and commits are never late."""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from scrapy.http import Response
from scrapy.utils.trackref import live_refs

SLOW_PASS = 0.25
FIRST, MOST = 4, 16
GAP, LONGEST_GAP = 0.001, 20  # The second counts timers.
HELD_SHARE, SHARE_OF_REST, LONGEST_HOLD = 1 / 12, 1 / 4, 0.25
LAG_TICK, LEAST_LAG = 0.02, 0.05

NEVER = 2**30
MOST_YOUNG = 50_000  # Net, so a steady flow of short-lived objects needs the timer as well.
INTERVAL = 2.0
MOST_RESTS = 3  # Young collections that are left out, while they find nothing.
# The signs: so many more than after the last full collection.
RESPONSE_GROWTH = 1_000  # A response with a selector is a cycle, of few objects and many bytes.
OBJECT_GROWTH = 250_000
COUNT_INTERVAL = 29.0


@dataclass
class Gaps:
    """For a node that shares pages. A call to the store takes several passes, and other nodes wait
    for it. So pages go one at a time, each once the calls under way have ended."""

    until: float = 0.0
    is_store_busy: Callable[[], bool] = bool

    def leave(self, seconds: float, is_store_busy: Callable[[], bool]) -> None:
        self.until, self.is_store_busy = time.monotonic() + seconds, is_store_busy


class LoopThrottle:
    """Lets pages through to users' code a few on each pass. A burst of them, with a slow callback
    or pipeline, could outlast a lease. And few are then held parsed, which keeps collections short.
    """

    def __init__(self, gaps: Gaps, most: int = MOST) -> None:
        self._gaps = gaps
        self._most = most
        self._waiting: deque[Callable[[], object]] = deque()
        self._size = FIRST
        self._is_planned = False

    def add(self, work: Callable[..., object], *arguments: Any) -> None:
        self._waiting.append(partial(work, *arguments))
        if not self._is_planned:
            self._plan_pass()

    def wait(self) -> asyncio.Future[None]:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.add(lambda: None if turn.cancelled() else turn.set_result(None))
        return turn

    def _plan_pass(self) -> None:
        self._is_planned = True
        if (now := time.monotonic()) < self._gaps.until:
            asyncio.get_running_loop().call_later(GAP, self._after_gap, LONGEST_GAP)
        else:
            asyncio.get_running_loop().call_soon(self._pass, now)

    def _after_gap(self, tries: int) -> None:
        if tries and self._gaps.is_store_busy():
            asyncio.get_running_loop().call_later(GAP, self._after_gap, tries - 1)
        else:
            self._size = 1
            self._let_through()

    def _pass(self, planned_at: float) -> None:
        if time.monotonic() - planned_at > SLOW_PASS:
            self._size = 1
        elif len(self._waiting) > self._size:
            self._size = min(self._size + 1, self._most)
        self._let_through()

    def _let_through(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
        self._is_planned = False
        if self._waiting:
            self._plan_pass()
        for work in batch:
            work()


class Gatherer:
    """Holds back responses that come one by one, so that they take each later step together. Most
    steps take half of the time while their code is in the CPU's caches.

    A held response keeps its slot. So it is held for a part of the rest that its host gets anyway,
    or else for a small share of the time that it took. And only that share of the slots is held.
    """

    def __init__(self, concurrency: int, downloading: Callable[[], int]) -> None:
        self._concurrency = concurrency
        self._downloading = downloading
        self._held: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._due = inf
        self._last_at = -inf

    def hold(self, done: asyncio.Future[None], latency: float, rest: float) -> None:
        """Gives `done` its result, now or soon."""
        loop, free, costly = done.get_loop(), rest * SHARE_OF_REST, latency * HELD_SHARE
        slots = self._concurrency if free > costly else self._downloading()
        now, patience = loop.time(), min(max(free, costly), LONGEST_HOLD)
        is_alone = not self._held and now - self._last_at > patience  # So the next will be late.
        self._last_at = now
        self._held.append(done)
        if is_alone or len(self._held) + 1 > min(slots * HELD_SHARE, MOST):
            self._release()
        elif now + patience < self._due:
            if self._timer:
                self._timer.cancel()
            self._due, self._timer = now + patience, loop.call_later(patience, self._release)

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer, self._due = self._held, [], None, inf
        for done in held:
            if not done.cancelled():
                done.set_result(None)


class LagMeter:
    """Sums the times for which the reactor is blocked, from `start` for as long as `is_needed` says
    so. It sees them by a timer's ticks, and leaves out those that are late by `least` or less."""

    def __init__(
        self, is_needed: Callable[[], object], tick: float = LAG_TICK, least: float = LEAST_LAG
    ) -> None:
        self._is_needed = is_needed
        self._interval = tick
        self._least = least
        self._total = 0.0
        self._due = inf

    def start(self) -> None:
        if self._due == inf:
            self._due = time.monotonic() + self._interval
            asyncio.get_running_loop().call_later(self._interval, self._tick)

    def read(self) -> float:
        late = time.monotonic() - self._due
        return self._total + late if late > self._least else self._total

    def _tick(self) -> None:
        self._total, self._due = self.read(), inf
        if self._is_needed():
            self.start()


class GcTuner:
    """A collection takes time for every object that it looks at, and a node with a thousand hosts
    has over 100,000. The crawler itself leaves next to no cycles, so old objects are looked at only
    on a sign that a user's code does."""

    def __init__(self) -> None:
        """What exists by now is mostly code, and is never looked at again."""
        gc.freeze()
        gc.set_threshold(MOST_YOUNG, NEVER, NEVER)
        gc.enable()
        self._most_responses, self._most_objects = RESPONSE_GROWTH, OBJECT_GROWTH
        self._rests = self._rests_left = 0

    def start(self) -> None:
        _repeat(self.collect_young, INTERVAL)
        _repeat(self.count_objects, COUNT_INTERVAL)

    def collect_young(self) -> None:
        if self._rests_left:
            self._rests_left -= 1
        else:
            self._rests = self._rests_left = (
                0 if gc.collect(0) else min(self._rests + 1, MOST_RESTS)
            )
        if _live_responses() > self._most_responses:
            self._collect_all()

    def count_objects(self) -> None:
        if len(gc.get_objects()) > self._most_objects:
            self._collect_all()

    def _collect_all(self) -> None:
        gc.collect()
        self._most_responses = _live_responses() + RESPONSE_GROWTH
        self._most_objects = len(gc.get_objects()) + OBJECT_GROWTH


def _repeat(work: Callable[[], None], seconds: float) -> None:
    work()
    asyncio.get_running_loop().call_later(seconds, _repeat, work, seconds)


def _live_responses() -> int:
    return sum(len(live) for kind, live in list(live_refs.items()) if issubclass(kind, Response))
