"""A running crawl's moves by load: each node says what it could give, and one of them plans.

A host's rate is bounded by politeness, so load is counted in hosts that have work. A move costs
each host a delay and its connections, so only a saturated node gives, or any while one is idle.

Invariant: a move by load leaves both of its nodes less loaded, for their weights, than the giver
was. So under steady loads no placement can come back, and moves end. They start only outside a band
around the mean and go on to well inside it, so loads that jitter cause few.
"""

import asyncio
import heapq
from collections.abc import Mapping
from typing import NamedTuple

from distcrawl.cluster.membership import Membership
from distcrawl.cluster.status import Status
from distcrawl.store.base import MemberStore
from distcrawl.store.values import Members

# As multiples of a node's share of the whole load.
OVERLOADED = 1.05
RELIEVED = 1.01
STARVED = 0.7

LEAST_BACKLOG = 20  # URLs queued in a bucket that is worth moving, though its node keeps up.
MOST_OFFERS = 16  # They go with every heartbeat.
STATUSES_A_SECOND = 10
READINGS_BEFORE_MOVES = 3  # In a row, that all call for moves.


def level(
    loads: Mapping[str, float],
    weights: Mapping[str, float],
    offers: Mapping[str, Mapping[int, float]],
) -> dict[int, str]:
    """One round of moves. `loads` are the nodes'; `offers`, those of buckets that each may give."""
    if not any(loads.values()):
        return {}
    scales = _Scales(loads, weights)
    moves: dict[int, str] = {}
    for giver in sorted(offers, key=lambda node: (-scales.fill(node), node)):
        is_overloaded = scales.fill(giver) > OVERLOADED
        for bucket, load in sorted(offers[giver].items(), key=lambda offer: (-offer[1], offer[0])):
            taker, before = scales.roomiest(), scales.fill(giver)
            if before <= 1 or not (
                (is_overloaded and before > RELIEVED) or scales.fill(taker) < STARVED
            ):
                break
            left, taken = scales.fill(giver, -load), scales.fill(taker, load)
            if 0 < left < before and taken < before and taken <= max(left, RELIEVED):
                moves[bucket] = taker
                scales.add(giver, -load)
                scales.add(taker, load)
    return moves


class _Scales:
    """The nodes' loads against their shares, while moves are tried out."""

    def __init__(self, loads: Mapping[str, float], weights: Mapping[str, float]) -> None:
        nodes = sorted(loads)  # Sums of floats depend on their order.
        mean = sum(loads[node] for node in nodes) / sum(weights[node] for node in nodes)
        self._loads = dict(loads)
        self._shares = {node: mean * weights[node] for node in nodes}
        self._by_excess = sorted((self._excess(node), node) for node in nodes)

    def fill(self, node: str, extra: float = 0.0) -> float:
        return (self._loads[node] + extra) / self._shares[node]

    def add(self, node: str, load: float) -> None:
        self._loads[node] += load
        heapq.heappush(self._by_excess, (self._excess(node), node))

    def roomiest(self) -> str:
        while True:
            excess, node = self._by_excess[0]
            if excess == self._excess(node):
                return node
            heapq.heappop(self._by_excess)  # From before the node's last move.

    def _excess(self, node: str) -> float:
        return self._loads[node] - self._shares[node]


class BucketLoad(NamedTuple):
    hosts: int
    queued: int


def offers_among(loads: Mapping[int, BucketLoad], *, saturated: bool) -> list[tuple[int, int]]:
    """Buckets with their hosts, from the heaviest to the lightest, so that some fit any taker."""
    least = 1 if saturated else LEAST_BACKLOG  # Its hosts wait anyway, so a move costs nothing.
    worthy = [(bucket, load.hosts) for bucket, load in loads.items() if load.queued >= least]
    worthy.sort(key=lambda offer: -offer[1])
    count = min(len(worthy), MOST_OFFERS)
    return [worthy[index * len(worthy) // count] for index in range(count)]


def planner(members: Members) -> str | None:
    """One plans for all, so that no two givers fill the same room."""
    return next((member.node for member in members.members if member.weight), None)


def plan_moves(members: Members) -> dict[int, str]:
    """Among the nodes whose figures already show every earlier move."""
    weights = {member.node: member.weight for member in members.members if member.weight}
    statuses = {
        node: status
        for node in weights
        if (status := Status.unpack(members.statuses.get(node, b""))).has_its_buckets
        and status.epoch == members.epoch
    }
    loads = {node: status.hosts for node, status in statuses.items()}
    one_is_idle = 0 in loads.values()
    offers = {
        node: dict(status.offers)
        for node, status in statuses.items()
        if status.saturated or one_is_idle
    }
    return level(loads, weights, offers)


def reading_interval(members: int) -> float:
    """Seconds between a node's reads of the members. Its traffic is the same at any size."""
    return max(members / STATUSES_A_SECOND, 1.0)


async def keep_balanced(store: MemberStore, membership: Membership) -> None:
    """Every node reads the statuses, since its progress line and its history add them up."""
    agreeing = 0
    while True:
        await asyncio.sleep(reading_interval(len(membership.members.members)))
        if membership.is_only_member:
            continue
        members = await membership.read_members()
        moves = plan_moves(members) if planner(members) == membership.member.node else {}
        agreeing = agreeing + 1 if moves else 0
        if agreeing == READINGS_BEFORE_MOVES:
            await store.move_buckets(moves)
            agreeing = 0
