"""Claiming and releasing a node's buckets, and keeping up with their counts and their work.

Invariant: a bucket has at most one owner that may send. The hash only says who should ask for it.
It is taken when its owner has let go, with nothing in flight, or when its owner's token is dead.
"""

import asyncio
import itertools
import random
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Protocol

from distcrawl.cluster.membership import Membership
from distcrawl.core.clock import Clock
from distcrawl.store.base import Store
from distcrawl.store.values import Claim, Counts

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
    """Counts the node's buckets, and finds work whose hint was lost."""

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


class Holder(Protocol):
    """What crawls the buckets."""

    def open_buckets(self, claims: Mapping[int, Claim]) -> Awaitable[None]: ...

    def close_buckets(self, buckets: Collection[int]) -> None:
        """Start nothing more in them."""

    def unsettled_buckets(self) -> Awaitable[set[int]]:
        """Commit, and give the buckets that still have a request under way."""

    def let_go(self, buckets: Collection[int]) -> None:
        """Write nothing more to them."""


class Ownership:
    def __init__(
        self,
        store: Store,
        membership: Membership,
        holder: Holder,
        on_claimed: Callable[[Collection[int]], None],
    ) -> None:
        self.held: set[int] = set()
        self._closing: set[int] = set()
        self._missing: set[int] = set()
        self._owners: list[str] = []
        self._store = store
        self._membership = membership
        self._holder = holder
        self._on_claimed = on_claimed

    @property
    def is_settled(self) -> bool:
        return self._owners is self._membership.owners and not (self._missing or self._closing)

    async def reconcile(self) -> None:
        member = self._membership.member
        if self._owners is not self._membership.owners:
            self._owners = self._membership.owners
            wanted = {bucket for bucket, node in enumerate(self._owners) if node == member.node}
            leaving = self.held - wanted
            self._holder.close_buckets(leaving)
            self.held -= leaving
            self._closing |= leaving
            self._missing = wanted - self.held
        if self._closing and (quiet := self._closing - await self._holder.unsettled_buckets()):
            self._holder.let_go(quiet)
            await self._store.release(member.token, sorted(quiet))
            self._closing -= quiet
        if (missing := self._missing - self._closing) and not self._membership.reply.frozen:
            refused = await self._claim(dict.fromkeys(missing, ""))
            if refused:
                # Read after the tokens: one that is missing from an earlier list may be new.
                live = {other.token for other in (await self._membership.read_members()).members}
                await self._claim({b: token for b, token in refused.items() if token not in live})

    async def _claim(self, buckets: Mapping[int, str]) -> dict[int, str]:
        """Gives the tokens that hold the buckets which were refused."""
        refused: dict[int, str] = {}
        sizer, left = BatchSizer(), list(buckets.items())
        while asked := dict(left[: sizer.buckets]):
            del left[: len(asked)]
            claims = await self._claim_at_once(asked)
            refused |= {bucket: claims[bucket].owner for bucket in asked.keys() - self.held}
            hosts = sum(len(claim.hosts) + len(claim.leased) for claim in claims.values())
            sizer.learn(buckets=len(asked), hosts=hosts)
            if left:
                await asyncio.sleep(0)
        return refused

    async def _claim_at_once(self, buckets: Mapping[int, str]) -> dict[int, Claim]:
        token = self._membership.member.token
        claims = await self._store.claim(token, buckets)
        won = {bucket: claim for bucket, claim in claims.items() if claim.owner == token}
        self.held |= won.keys()
        self._missing -= won.keys()
        await self._holder.open_buckets(won)
        self._on_claimed(won.keys())
        return claims
