"""Bringing the buckets that a node holds in line with those that it should.

Invariant: a bucket has at most one owner that may send. The hash only says who should ask for it.
It is taken when its owner has let go, with nothing in flight, or when its owner's token is dead.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Protocol

from distcrawl.cluster.membership import Membership
from distcrawl.cluster.scanner import BatchSizer
from distcrawl.store.base import Store
from distcrawl.store.values import Claim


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
                # Read after the tokens: one that is missing from an earlier members may be new.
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
