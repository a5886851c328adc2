"""One node's place in the cluster.

Invariant: the node's belief in its lease ends before the store's. It counts from before each
heartbeat was sent, on its own clock; the store counts from the heartbeat's arrival, on the store's.
No two clocks are ever compared.
"""

import math
import secrets
import time
from functools import partial

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.hashing import Rendezvous
from distcrawl.store.base import LeaseLost
from distcrawl.store.values import HeartbeatReply, Member, Members

NOBODY = ""
TRUSTED_SHARE = 0.9  # Of a lease. The rest covers clock drift and a request's way to the wire.

if hasattr(time, "CLOCK_BOOTTIME"):
    # Linux's monotonic clock stands still in suspend, and so does macOS's time.monotonic.
    lease_clock = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
elif hasattr(time, "CLOCK_MONOTONIC"):
    lease_clock = partial(time.clock_gettime, time.CLOCK_MONOTONIC)
else:
    lease_clock = partial(time.monotonic)


class Clock:
    """The time of day as the store has it, so that all nodes' records and rests compare."""

    def __init__(self) -> None:
        self.set(time.time())

    def set(self, now: float) -> None:
        self._offset = now - lease_clock()

    def __call__(self) -> float:
        return lease_clock() + self._offset


class Membership:
    reply: HeartbeatReply

    def __init__(self, crawl: Crawl, clock: Clock, node: str, weight: float, lease: float):
        self._is_alone = not crawl.store.shared  # The lock on JOBDIR keeps other nodes out.
        self.member = Member(node, secrets.token_hex(8), weight)
        self.members = Members(-1, [], {}, {})
        self.owners: list[str] = []  # The node that should own each bucket.
        self._usual = Rendezvous(crawl.record.buckets)
        self._crawl = crawl
        self._clock = clock
        self._lease = lease
        self._trusted_until = 0.0

    def time_left(self) -> float:
        if self._is_alone and self._trusted_until:
            return math.inf
        return self._trusted_until - lease_clock()

    async def withdraw(self) -> None:
        """Stay a member, but ask for no buckets, so that the others take each as it is let go."""
        self.member = self.member._replace(weight=0.0)
        await self.join()

    async def join(self) -> bool:
        if self._is_alone:  # Any other is this folder's dead process, from before it was renamed.
            for member in (await self._crawl.store.list_members()).members:
                await self._crawl.store.leave(member)
        return await self._crawl.store.join(self._crawl.record.id, self.member, self._lease)

    async def beat(self, *, busy: bool, status: bytes) -> HeartbeatReply:
        sent = lease_clock()
        beat = partial(self._crawl.store.heartbeat, self._crawl.record.id, self.member, self._lease)
        try:
            reply = await beat(busy=busy, status=status)
        except LeaseLost:
            if not self._is_alone:
                raise
            await self.join()  # After a suspend, say. Nobody can have taken its buckets.
            reply = await beat(busy=busy, status=status)
        self._trusted_until = sent + self._lease * TRUSTED_SHARE
        self._clock.set(reply.now)
        self.reply = reply
        if reply.epoch != self.members.epoch:
            await self.read_roster()
        return reply

    async def read_roster(self) -> Members:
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
