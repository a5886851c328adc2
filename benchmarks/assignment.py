"""Ways to assign hosts to nodes, by balance, share moved on a join or a loss, and time.

Every way uses the same hash function and nodes of equal weight. Each figure is the mean over
several clusters, whose nodes have different names.
"""

import time
from bisect import bisect
from collections import Counter
from collections.abc import Callable
from functools import partial
from operator import ne
from statistics import fmean
from typing import NamedTuple

from xxhash import xxh64_intdigest

from benchmarks.table import markdown
from distcrawl.cluster.hashing import BUCKETS, assign
from distcrawl.store.values import bucket_of

HOSTS = [f"www.site{number}.example" for number in range(100_000)]
SIZES = (3, 10, 30, 100)
CLUSTERS = 3
VIRTUAL_NODES = 160

Lookup = Callable[[str], str]


def modulo(nodes: list[str]) -> Lookup:
    return lambda host: nodes[xxh64_intdigest(host.encode()) % len(nodes)]


def ring(nodes: list[str]) -> Lookup:
    owner_at = {
        xxh64_intdigest(f"{node}/{n}".encode()): node
        for node in nodes
        for n in range(VIRTUAL_NODES)
    }
    points = sorted(owner_at)
    return lambda host: owner_at[points[bisect(points, xxh64_intdigest(host.encode())) - 1]]


def rendezvous(nodes: list[str]) -> Lookup:
    seeds = [xxh64_intdigest(node.encode()) for node in nodes]

    def lookup(host: str) -> str:
        key = host.encode()
        scores = [xxh64_intdigest(key, seed) for seed in seeds]
        return nodes[scores.index(max(scores))]

    return lookup


def two_level(buckets: int, nodes: list[str]) -> Lookup:
    owners = assign(buckets, dict.fromkeys(nodes, 1.0))
    return lambda host: owners[bucket_of(host, buckets)]


WAYS: dict[str, Callable[[list[str]], Lookup]] = {
    "modulo N": modulo,
    f"ring, {VIRTUAL_NODES} points a node": ring,
    "rendezvous": rendezvous,
    **{f"two-level, {n:,} buckets": partial(two_level, n) for n in (BUCKETS, 16 * BUCKETS)},
}


class Figures(NamedTuple):
    busiest: float  # The largest share, over the mean.
    moved_on_join: float
    moved_on_loss: float
    lookup_seconds: float
    build_seconds: float


def measure(way: Callable[[list[str]], Lookup], size: int, cluster: int) -> Figures:
    *nodes, joiner = (f"cluster{cluster}-node{number}" for number in range(size + 1))
    started = time.process_time()
    lookup = way(nodes)
    built = time.process_time()
    owners = list(map(lookup, HOSTS))
    looked_up = time.process_time()

    def moved(members: list[str]) -> float:
        return fmean(map(ne, owners, map(way(members), HOSTS)))

    return Figures(
        busiest=max(Counter(owners).values()) * size / len(HOSTS),
        moved_on_join=moved([*nodes, joiner]),
        moved_on_loss=moved([node for node in nodes if node != nodes[cluster % size]]),
        lookup_seconds=(looked_up - built) / len(HOSTS),
        build_seconds=built - started,
    )


def row(name: str, size: int) -> dict[str, object]:
    trials = [measure(WAYS[name], size, cluster) for cluster in range(CLUSTERS)]
    mean = Figures(*map(fmean, zip(*trials, strict=True)))
    return {
        "Way": name,
        "Nodes": size,
        "Busiest / mean": f"{mean.busiest:.2f}",
        "Moved on a join": f"{mean.moved_on_join:.1%}",
        "Moved on a loss": f"{mean.moved_on_loss:.1%}",
        "Look-up, µs": f"{mean.lookup_seconds * 1e6:.2f}",
        "Rebuild, ms": f"{mean.build_seconds * 1e3:.1f}",
    }


def main() -> None:
    print(f"{len(HOSTS):,} hosts. At best a join moves 1/(N+1) of them, and a loss 1/N.\n")
    print(markdown([row(name, size) for size in SIZES for name in WAYS]))


if __name__ == "__main__":
    main()
