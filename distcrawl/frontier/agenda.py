"""Hosts in the order in which they may next be asked.

Invariant: a host is in the heap at most once, and leaves it only when it is due. So a slow or
resting host costs a heap entry, and never one of the node's download slots.
"""

import asyncio
import heapq
import itertools
import time
from collections.abc import Callable

from distcrawl.frontier.hosts import Host


class Agenda:
    def __init__(self, on_due: Callable[[Host], None], most_called: int) -> None:
        self._on_due = on_due
        self._room = most_called  # For hosts that were called and are still being prepared.
        self._heap: list[tuple[float, int, Host]] = []
        self._order = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def put(self, host: Host, due: float) -> None:
        now = time.monotonic()
        heapq.heappush(self._heap, (max(due, now), next(self._order), host))
        self._call_due()

    def prepared(self) -> None:
        self._room += 1
        self._call_due()

    def take_all(self) -> list[Host]:
        hosts = [host for _, _, host in self._heap]
        self._heap.clear()
        return hosts

    def _call_due(self) -> None:
        heap, now = self._heap, time.monotonic()
        while heap and self._room:
            due = heap[0][0]
            if due > now:
                self._set_timer(due, now)
                return
            self._room -= 1
            self._on_due(heapq.heappop(heap)[2])

    def _set_timer(self, due: float, now: float) -> None:
        if self._timer:
            if self._timer_at <= due:
                return
            self._timer.cancel()
        # The loop's timers count whole milliseconds, and would spin on less.
        self._timer = asyncio.get_running_loop().call_later(due - now + 0.001, self._ring)
        self._timer_at = due

    def _ring(self) -> None:
        self._timer = None
        self._call_due()
