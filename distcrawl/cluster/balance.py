"""A running crawl's moves by load: each node says what it could give, and one of them plans.

A host's pace is bounded by politeness, so load is counted in hosts that have work. A move costs
each host a gap and its connections, so only a node that is behind gives, or any while one is idle.
"""

from collections.abc import Mapping
from typing import NamedTuple

from distcrawl.cluster.placement import level
from distcrawl.cluster.status import Status
from distcrawl.store.values import Members

LEAST_BACKLOG = 20  # URLs queued in a bucket that is worth moving, though its node keeps up.
MOST_OFFERS = 16  # They go with every heartbeat.
STATUSES_A_SECOND = 10


class BucketLoad(NamedTuple):
    hosts: int
    queued: int


def offers_among(loads: Mapping[int, BucketLoad], *, behind: bool) -> list[tuple[int, int]]:
    """Buckets with their hosts, from the heaviest to the lightest, so that some fit any taker."""
    least = 1 if behind else LEAST_BACKLOG  # Then its hosts wait anyway, and a move costs nothing.
    worthy = [(bucket, load.hosts) for bucket, load in loads.items() if load.queued >= least]
    worthy.sort(key=lambda offer: -offer[1])
    count = min(len(worthy), MOST_OFFERS)
    return [worthy[index * len(worthy) // count] for index in range(count)]


def planner(roster: Members) -> str | None:
    """One plans for all, so that no two givers fill the same room."""
    return next((member.node for member in roster.members if member.weight), None)


def plan_moves(roster: Members) -> dict[int, str]:
    """Among the nodes whose figures already show every earlier move."""
    weights = {member.node: member.weight for member in roster.members if member.weight}
    statuses = {
        node: status
        for node in weights
        if (status := Status.unpack(roster.statuses.get(node, b""))).settled_in
        and status.epoch == roster.epoch
    }
    loads = {node: status.hosts for node, status in statuses.items()}
    one_is_idle = 0 in loads.values()
    offers = {
        node: dict(status.offers)
        for node, status in statuses.items()
        if status.behind or one_is_idle
    }
    return level(loads, weights, offers)


def reading_interval(members: int) -> float:
    """Seconds between a node's reads of the roster. Its traffic is the same at any size."""
    return max(members / STATUSES_A_SECOND, 1.0)
