"""The two-level hash: a host to its bucket, and a bucket to its node.

Invariant: a node's score for a bucket depends on that node and that bucket alone. So nodes that
see the same members reach the same owners without talking, a joiner only takes buckets, and a
loss moves only the lost node's. A host never changes bucket.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import repeat
from types import MappingProxyType

from xxhash import xxh64_intdigest

BUCKETS = 1024
UNUSED_BITS = 24  # Of a 64-bit draw.


def assign(
    buckets: int, weights: Mapping[str, float], moves: Mapping[int, str] = MappingProxyType({})
) -> list[str]:
    """The node of each bucket, by weighted rendezvous hashing.

    A node's expected share is proportional to its weight. `moves` pins buckets to nodes; a move
    to a node that is not in `weights` is ignored, so the bucket returns to its usual owner.
    """
    return Rendezvous(buckets).assign(weights, moves)


class Rendezvous:
    """`assign` with a memory of each bucket's winner.

    A join or a loss costs about one hash for each bucket, however many nodes there are: a joiner
    need only beat the winners, and only a lost node's buckets are drawn again.
    """

    def __init__(self, buckets: int) -> None:
        self._weights: dict[str, float] = {}
        self._winners = [(math.inf, "")] * buckets

    def assign(
        self, weights: Mapping[str, float], moves: Mapping[int, str] = MappingProxyType({})
    ) -> list[str]:
        if not weights or not all(0 < weight < math.inf for weight in weights.values()):
            raise ValueError(f"need at least one node, and only positive weights: {dict(weights)}")
        if weights != self._weights:
            self._draw(weights)
        owners = [node for _, node in self._winners]
        for bucket, node in moves.items():
            if node in weights:
                owners[bucket] = node
        return owners

    def _draw(self, weights: Mapping[str, float]) -> None:
        gone = {node for node, _ in self._weights.items() - weights.items()}
        everyone, joiners = _Field(weights), _Field(dict(weights.items() - self._weights.items()))
        for bucket, winner in enumerate(self._winners):
            if winner[1] in gone:
                self._winners[bucket] = everyone.winner(bucket)
            elif joiners.by_weight:
                self._winners[bucket] = min(winner, joiners.winner(bucket))
        self._weights = dict(weights)


class _Field:
    """Nodes that compete. Among those of one weight the highest draw wins, with no logarithm."""

    def __init__(self, weights: Mapping[str, float]) -> None:
        self.by_weight: dict[float, tuple[list[str], list[int]]] = defaultdict(lambda: ([], []))
        for node in sorted(weights):  # A tie goes to the same node whatever the mapping's order.
            nodes, seeds = self.by_weight[weights[node]]
            nodes.append(node)
            seeds.append(xxh64_intdigest(node.encode()))

    def winner(self, bucket: int) -> tuple[float, str]:
        """The least -log(u) / weight, for u uniform in (0, 1], falls to a node by its weight.

        u has 40 bits, so the logarithms of two draws lie much further apart than the last bit in
        which one maths library may differ from another.
        """
        key, best = bucket.to_bytes(4, "big"), (math.inf, "")
        for weight, (nodes, seeds) in self.by_weight.items():
            draws = list(map(xxh64_intdigest, repeat(key), seeds))
            highest = max(draws) >> UNUSED_BITS
            first = draws.index(next(filter((highest << UNUSED_BITS).__le__, draws)))
            best = min(best, (-math.log((highest + 1) / 2**40) / weight, nodes[first]))
        return best
