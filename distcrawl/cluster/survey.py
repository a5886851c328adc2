"""Keeping up with the node's buckets: their counts, and work whose letter was lost."""

import asyncio
import itertools
import random
import time
from collections import deque
from collections.abc import Callable, Collection

from distcrawl.cluster.portion import HOSTS_AT_ONCE, Portion
from distcrawl.store.base import Store
from distcrawl.store.values import Counts

SCANNED_EACH_ROUND = 32
NAMED_EACH_ROUND = 500  # Hosts, on average.
COUNTED_EACH_ROUND = 256
ROSTER_LAG = 1.0  # For so long after a claim, letters may still go to the last owner.


class Survey:
    def __init__(self, store: Store, on_work: Callable[[str], None]) -> None:
        self.tallies: dict[int, Counts] = {}
        self.total = Counts()
        self._store = store
        self._on_work = on_work
        self._stale: dict[int, None] = {}
        self._rota: list[int] = []
        self._unscanned: dict[int, None] = {}
        self._portion = Portion()
        self._named_ahead = 0
        self._claimed: deque[tuple[float, list[int]]] = deque()

    def changed(self, buckets: Collection[int]) -> None:
        self._stale.update(dict.fromkeys(buckets))

    def claimed(self, buckets: Collection[int]) -> None:
        self._claimed.append((time.monotonic() + ROSTER_LAG, list(buckets)))

    def covers(self, held: set[int]) -> bool:
        return self.tallies.keys() == held

    async def round(self, held: set[int]) -> None:
        self._rota = self._rota or list(held)
        scanned = set(self._rota[-SCANNED_EACH_ROUND:])
        del self._rota[-SCANNED_EACH_ROUND:]
        while self._claimed and self._claimed[0][0] <= time.monotonic():
            scanned.update(self._claimed.popleft()[1])
        stale = set(itertools.islice(self._stale, COUNTED_EACH_ROUND))
        for bucket in stale:
            del self._stale[bucket]
        uncounted = held - self.tallies.keys()
        counts = await self._store.counts(list((scanned | stale | uncounted) & held))
        tallies = {b: tally for b, tally in (self.tallies | counts).items() if b in held}
        if tallies != self.tallies:
            self.tallies, self.total = tallies, Counts.total(list(tallies.values()))
        self._unscanned |= {b: None for b in scanned & counts.keys() if counts[b].queued}
        self._named_ahead = max(self._named_ahead - NAMED_EACH_ROUND, 0)
        if not self._named_ahead:
            self._named_ahead = await self.scan([])

    async def scan(self, buckets: list[int]) -> int:
        """Stops once it has named plenty of hosts, and counts them. The next call goes on."""
        self._unscanned.update(dict.fromkeys(buckets))
        found = 0
        while self._unscanned and found < HOSTS_AT_ONCE // 2:
            portion = list(itertools.islice(self._unscanned, self._portion.buckets))
            for bucket in portion:
                del self._unscanned[bucket]
            hosts = list(await self._store.waiting_hosts(portion))
            self._portion.learn(buckets=len(portion), hosts=len(hosts))
            found += len(hosts)
            first = random.randrange(len(hosts) + 1)  # The node may have room for only some.
            for host in hosts[first:] + hosts[:first]:
                self._on_work(host)
            await asyncio.sleep(0)
        return found
