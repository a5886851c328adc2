"""Moving buckets from a node that is behind to one with room.

A host's pace is bounded by politeness, so load is counted in hosts that have work. A move costs
each host a gap and its connections, so it is made only when it must pay.
"""

from collections.abc import Mapping
from typing import NamedTuple

from distcrawl.cluster.status import Status
from distcrawl.store.values import Member, Roster

LEAST_BACKLOG = 20  # URLs queued in a bucket that is worth moving.
MOST_MOVES = 32


class BucketLoad(NamedTuple):
    hosts: int
    queued: int


def plan_moves(
    own: Member, loads: Mapping[int, BucketLoad], roster: Roster, *, behind: bool
) -> dict[int, str]:
    """Each node plans only gifts of its own buckets, so no two plans conflict."""
    takers: dict[Member, int] = {}
    for member in roster.members:
        if member != own and (packed := roster.statuses.get(member.node)):
            status = Status.unpack(packed)
            if status.settled_in and (not status.hosts or (behind and not status.behind)):
                takers[member] = status.hosts
    own_hosts = sum(load.hosts for load in loads.values())
    moves: dict[int, str] = {}
    for bucket, load in sorted(loads.items(), key=lambda item: -item[1].queued):
        if not takers or load.queued < LEAST_BACKLOG or len(moves) == MOST_MOVES:
            break
        taker = min(takers, key=lambda member: takers[member] / member.weight)
        if (takers[taker] + load.hosts) / taker.weight <= (own_hosts - load.hosts) / own.weight:
            moves[bucket] = taker.node
            takers[taker] += load.hosts
            own_hosts -= load.hosts
    return moves
