"""One node's place in the cluster.

Invariant: the node's belief in its lease ends before the store's. It counts from before each
heartbeat was sent, on its own clock; the store counts from the heartbeat's arrival, on the store's.
No two clocks are ever compared.
"""

import asyncio
import contextlib
import math
import secrets
from functools import partial

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.hashing import Rendezvous
from distcrawl.core.clock import Clock
from distcrawl.store.base import LeaseLost
from distcrawl.store.values import HeartbeatReply, Member, Members

NOBODY = ""
TRUSTED_SHARE = 0.9  # Of a lease. The rest covers clock drift and a request's way to the wire.


class Membership:
    reply: HeartbeatReply

    def __init__(self, crawl: Crawl, clock: Clock, node: str, weight: float, lease: float):
        self._is_alone = not crawl.store.shared  # The lock on JOBDIR keeps other nodes out.
        self.member = Member(node, secrets.token_hex(8), weight)
        self.members = Members(-1, [], {}, {})
        self.owners: list[str] = []  # The node that should own each bucket.
        self.hints: list[bytes] = []  # Taken from the inbox, in order, and not yet delivered.
        self._usual = Rendezvous(crawl.record.buckets)
        self._crawl = crawl
        self._clock = clock
        self._lease = lease
        self._trusted_until = 0.0

    def time_left(self) -> float:
        if self._is_alone and self._trusted_until:
            return math.inf
        return self._trusted_until - self._clock.lease_time()

    @property
    def is_only_member(self) -> bool:
        return len(self.members.members) <= 1

    def has_member(self, node: str) -> bool:
        return any(member.node == node for member in self.members.members)

    async def watch_lease(self) -> None:
        """Raises LeaseLost. A heartbeat can hang for longer than the lease."""
        while (left := self.time_left()) > 0:
            await asyncio.sleep(min(left, 1.0) + 0.001)
        raise LeaseLost("no heartbeat got through in time")

    async def leave(self) -> None:
        """Hands the node's hosts over at once. Nothing may be in flight."""
        with contextlib.suppress(LeaseLost):
            await self._crawl.store.leave(self.member)

    async def withdraw(self) -> None:
        """Stay a member, but ask for no buckets, so that the others take each as it is let go."""
        self.member = self.member._replace(weight=0.0)
        await self.join()

    async def join(self) -> bool:
        if self._is_alone:  # Any other is this folder's dead process, from before it was renamed.
            for member in (await self._crawl.store.list_members()).members:
                await self._crawl.store.leave(member)
        return await self._crawl.store.join(self._crawl.record.id, self.member, self._lease)

    async def heartbeat(self, *, busy: bool, status: bytes) -> HeartbeatReply:
        sent = self._clock.lease_time()
        heartbeat = partial(
            self._crawl.store.heartbeat, self._crawl.record.id, self.member, self._lease
        )
        try:
            reply = await heartbeat(busy=busy, status=status)
        except LeaseLost:
            if not self._is_alone:
                raise
            await self.join()  # After a suspend, say. Nobody can have taken its buckets.
            reply = await heartbeat(busy=busy, status=status)
        self._trusted_until = sent + self._lease * TRUSTED_SHARE
        self._clock.set_store_time(reply.now)
        self.reply = reply
        self.hints += reply.hints
        if reply.epoch != self.members.epoch:
            await self.read_members()
        return reply

    async def read_members(self) -> Members:
        members = await self._crawl.store.list_members()
        if members.epoch > self.members.epoch and members.members:
            self.owners = owners_in(members, self._crawl.record.buckets, self._usual)
        if members.epoch >= self.members.epoch:
            self.members = members
        return members


def owners_in(members: Members, buckets: int, usual: Rendezvous | None = None) -> list[str]:
    weights = {member.node: member.weight for member in members.members if member.weight}
    if not weights:
        return [NOBODY] * buckets
    return (usual or Rendezvous(buckets)).assign(weights, members.moves)
