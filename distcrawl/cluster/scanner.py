"""Keeping up with the node's buckets: their counts, and work whose hint was lost."""

import asyncio
import itertools
import random
from collections import deque
from collections.abc import Callable, Collection

from distcrawl.core.clock import Clock
from distcrawl.store.base import Store
from distcrawl.store.values import Counts

HOSTS_AT_ONCE = 2000
FIRST_AT_ONCE, MOST_AT_ONCE = 8, 512

SCANNED_EACH_ROUND = 32
NAMED_EACH_ROUND = 500  # Hosts, on average.
COUNTED_EACH_ROUND = 256
MEMBERS_LAG = 1.0  # For so long after a claim, hints may still go to the last owner.


class BatchSizer:
    """How many buckets to read in one call, so that no answer holds up the reactor. The hash
    spreads hosts evenly, so one answer tells the size of the next."""

    def __init__(self) -> None:
        self.buckets = FIRST_AT_ONCE

    def learn(self, *, buckets: int, hosts: int) -> None:
        self.buckets = max(
            1, min(HOSTS_AT_ONCE * buckets // (hosts + 1), 8 * self.buckets, MOST_AT_ONCE)
        )


class BucketScanner:
    def __init__(self, store: Store, clock: Clock, on_work: Callable[[str], None]) -> None:
        self.by_bucket: dict[int, Counts] = {}
        self.total = Counts()
        self._store = store
        self._now = clock.monotonic
        self._on_work = on_work
        self._stale: dict[int, None] = {}
        self._cycle: list[int] = []
        self._unscanned: dict[int, None] = {}
        self._sizer = BatchSizer()
        self._named_ahead = 0
        self._claimed: deque[tuple[float, list[int]]] = deque()

    def changed(self, buckets: Collection[int]) -> None:
        self._stale.update(dict.fromkeys(buckets))

    def claimed(self, buckets: Collection[int]) -> None:
        self._claimed.append((self._now() + MEMBERS_LAG, list(buckets)))

    def covers(self, held: set[int]) -> bool:
        return self.by_bucket.keys() == held

    async def round(self, held: set[int]) -> None:
        self._cycle = self._cycle or list(held)
        scanned = set(self._cycle[-SCANNED_EACH_ROUND:])
        del self._cycle[-SCANNED_EACH_ROUND:]
        while self._claimed and self._claimed[0][0] <= self._now():
            scanned.update(self._claimed.popleft()[1])
        stale = set(itertools.islice(self._stale, COUNTED_EACH_ROUND))
        for bucket in stale:
            del self._stale[bucket]
        uncounted = held - self.by_bucket.keys()
        counts = await self._store.counts(list((scanned | stale | uncounted) & held))
        by_bucket = {b: each for b, each in (self.by_bucket | counts).items() if b in held}
        if by_bucket != self.by_bucket:
            self.by_bucket, self.total = (
                by_bucket,
                Counts.total(list(by_bucket.values())),
            )
        self._unscanned |= {b: None for b in scanned & counts.keys() if counts[b].queued}
        self._named_ahead = max(self._named_ahead - NAMED_EACH_ROUND, 0)
        if not self._named_ahead:
            self._named_ahead = await self.scan([])

    async def scan(self, buckets: list[int]) -> int:
        """Stops once it has named plenty of hosts, and counts them. The next call goes on."""
        self._unscanned.update(dict.fromkeys(buckets))
        found = 0
        while self._unscanned and found < HOSTS_AT_ONCE // 2:
            batch = list(itertools.islice(self._unscanned, self._sizer.buckets))
            for bucket in batch:
                del self._unscanned[bucket]
            hosts = list(await self._store.waiting_hosts(batch))
            self._sizer.learn(buckets=len(batch), hosts=len(hosts))
            found += len(hosts)
            first = random.randrange(len(hosts) + 1)  # The node may have room for only some.
            for host in hosts[first:] + hosts[:first]:
                self._on_work(host)
            await asyncio.sleep(0)
        return found
