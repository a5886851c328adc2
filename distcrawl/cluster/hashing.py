"""The two-level hash: a host to its bucket, and a bucket to its node.

Invariant: a node's score for a bucket depends on that node and that bucket alone. So nodes that
see the same members reach the same owners without talking, a joiner only takes buckets, and a
loss moves only the lost node's. A host never changes bucket.
"""

import math
from collections.abc import Mapping
from types import MappingProxyType

from xxhash import xxh64_intdigest

BUCKETS = 1024


def bucket_of(host: str, buckets: int) -> int:
    """The bucket of a normalised host name."""
    return xxh64_intdigest(host.encode()) % buckets


def assign(
    buckets: int, weights: Mapping[str, float], moves: Mapping[int, str] = MappingProxyType({})
) -> list[str]:
    """The node of each bucket, by weighted rendezvous hashing.

    A node's expected share is proportional to its weight. `moves` pins buckets to nodes; a move
    to a node that is not in `weights` is ignored, so the bucket returns to its usual owner.
    """
    if not weights or not all(0 < weight < math.inf for weight in weights.values()):
        raise ValueError(f"need at least one node, and only positive weights: {dict(weights)}")
    nodes = sorted(weights)  # A tie goes to the same node whatever the mapping's order.
    keys = [bucket.to_bytes(4, "big") for bucket in range(buckets)]
    scores_by_bucket = zip(*(_scores(node, weights[node], keys) for node in nodes), strict=True)
    owners = [nodes[scores.index(max(scores))] for scores in scores_by_bucket]
    for bucket, node in moves.items():
        if node in weights:
            owners[bucket] = node
    return owners


def _scores(node: str, weight: float, keys: list[bytes]) -> list[float]:
    """log(u) / weight, for u uniform in (0, 1]: the highest falls to a node by its weight.

    u has 40 bits, so the logarithms of two draws lie much further apart than the last bit in
    which one maths library may differ from another.
    """
    seed = xxh64_intdigest(node.encode())
    return [math.log(((xxh64_intdigest(key, seed) >> 24) + 1) / 2**40) / weight for key in keys]
