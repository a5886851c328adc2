"""Where hosts wait: for their due time, for a place among the active ones, and for capacity."""

import asyncio
import heapq
import itertools
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection
from typing import Generic, TypeVar

from distcrawl.core.clock import Clock

MOST_INACTIVE = 300_000  # About 35 MB.

Host = TypeVar("Host")


class HostHeap(Generic[Host]):
    """Hosts in the order in which they may next be asked. It calls `on_due` with each.

    Invariant: a host is in the heap at most once, and leaves it only when it is due. So a slow
    host, or one that backs off, costs a heap entry and never one of the node's downloads.
    """

    def __init__(self, clock: Clock, on_due: Callable[[Host], None], most_preparing: int) -> None:
        self._now = clock.monotonic
        self._on_due = on_due
        self._room = most_preparing  # For hosts that came due, until `prepared` is called for each.
        self._heap: list[tuple[float, int, Host]] = []
        self._order = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0.0

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def put(self, host: Host, due: float) -> None:
        heapq.heappush(self._heap, (max(due, self._now()), next(self._order), host))
        self._pop_due()

    def prepared(self) -> None:
        self._room += 1
        self._pop_due()

    def take_all(self) -> list[Host]:
        hosts = [host for _, _, host in self._heap]
        self._heap.clear()
        return hosts

    def _pop_due(self) -> None:
        heap, now = self._heap, self._now()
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
        self._timer = asyncio.get_running_loop().call_later(due - now + 0.001, self._on_timer)
        self._timer_at = due

    def _on_timer(self) -> None:
        self._timer = None
        self._pop_due()


class InactiveHosts:
    """The names of hosts that have work, but no place among the active ones. They leave round
    robin by bucket, and within a bucket the one that has waited longest goes first.

    Invariant: the store has their work, and the bucket scanner names them again and again. So a
    name that finds no room here is only late.
    """

    def __init__(self, room: int = MOST_INACTIVE) -> None:
        self._room = room
        self._count = 0
        self._by_bucket: OrderedDict[int, dict[str, None]] = OrderedDict()

    def __len__(self) -> int:
        return self._count

    def add(self, bucket: int, names: Collection[str]) -> None:
        if names and self._count < self._room:
            waiting = self._by_bucket.setdefault(bucket, {})
            before = len(waiting)
            waiting.update(dict.fromkeys(names))
            self._count += len(waiting) - before

    def pop(self) -> str:
        bucket, waiting = self._by_bucket.popitem(last=False)
        del waiting[name := next(iter(waiting))]
        if waiting:
            self._by_bucket[bucket] = waiting
        self._count -= 1
        return name

    def drop(self, buckets: Collection[int]) -> None:
        for bucket in buckets:
            self._count -= len(self._by_bucket.pop(bucket, ()))

    def by_bucket(self) -> Counter[int]:
        return Counter({bucket: len(names) for bucket, names in self._by_bucket.items()})


class Capacity:
    """A node's room for requests: those in flight, and those that are not yet settled."""

    def __init__(self, concurrency: int) -> None:
        self.downloads = asyncio.Semaphore(concurrency)
        self.unsettled = asyncio.Semaphore(2 * concurrency)
        self.waiting = 0
        self.stalled = 0  # Requests in flight that have given their room back.

    async def acquire(self) -> None:
        self.waiting += 1
        try:
            await self.unsettled.acquire()
            try:
                await self.downloads.acquire()
            except asyncio.CancelledError:
                self.unsettled.release()
                raise
        finally:
            self.waiting -= 1

    def release(self) -> None:
        self.downloads.release()
        self.unsettled.release()
