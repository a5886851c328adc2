"""Placement at 10 to 10,000 nodes, simulated with the product's hash and moves by load.

    python -m benchmarks.scale [NODES...]

Nothing is fetched. Hosts are names with a number of pages, and nodes are of equal weight.
docs/figures.md explains the model.
"""

import copy
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, islice, pairwise
from operator import ne
from statistics import fmean

import numpy as np

from benchmarks.table import markdown
from distcrawl.cluster.balance import BucketLoad, offers_among, plan_moves
from distcrawl.cluster.hashing import Rendezvous
from distcrawl.cluster.status import Status
from distcrawl.frontier.checkpoint import INTERVAL
from distcrawl.node.session import HEARTBEAT
from distcrawl.store.values import Member, Members, bucket_of

BUCKETS_FOR = {10: 1024, 100: 16_384, 1000: 65_536, 10_000: 65_536}  # The last is the most allowed.
CLUSTERS_OF = {10: 10, 100: 5, 1000: 1, 10_000: 1}
EXPONENT, LARGEST_HOST = 1.8, 1_000_000
NODE_RATE = 400  # Pages a second. At a delay of 1 s, also the hosts that keep a node busy.
HOUR, STEP = 3600, 300  # In seconds, and so in pages of one host.
SEEDS_A_NODE = 1000
LINKS_OFF_HOST = 5.5  # A page, as on the test web.

Figures = dict[str, float]


class Web:
    def __init__(self, buckets: int, seed: int) -> None:
        self.buckets = buckets
        self.random = np.random.default_rng(seed)
        self._names = (f"www.site{number}.web{seed}.example" for number in count())

    def new_hosts(self, hosts: int) -> np.ndarray:
        """Their buckets."""
        names = islice(self._names, hosts)
        return np.fromiter((bucket_of(name, self.buckets) for name in names), int, hosts)

    def sizes(self, hosts: int, exponent: float = EXPONENT) -> np.ndarray:
        """Pages of hosts, where the chance of a size is proportional to size ** -exponent."""
        power = 1 - exponent
        return np.floor((1 + self.random.random(hosts) * (LARGEST_HOST**power - 1)) ** (1 / power))

    def pages_left(self, hosts: int) -> np.ndarray:
        """Of hosts met in mid-crawl. A host is under way for as long as it has pages."""
        return np.ceil(self.sizes(hosts, EXPONENT - 1) * (1 - self.random.random(hosts)))

    def by_bucket(self, buckets: np.ndarray, amounts: np.ndarray | None = None) -> list[float]:
        return np.bincount(buckets, amounts, self.buckets).tolist()

    def loads(self, buckets: np.ndarray, pages_left: np.ndarray) -> list[BucketLoad]:
        return list(map(BucketLoad, self.by_bucket(buckets), self.by_bucket(buckets, pages_left)))


class Cluster:
    """What the store and the nodes do around `plan_moves`. Every node counts as saturated."""

    def __init__(self, weights: dict[str, float], usual: Rendezvous) -> None:
        self.weights, self.usual = weights, usual
        self.moves: dict[int, str] = {}

    def owners(self) -> list[str]:
        return self.usual.assign(self.weights, self.moves)

    def settle(self, loads: list[BucketLoad]) -> list[str]:
        members = [Member(node, "", weight) for node, weight in sorted(self.weights.items())]
        while True:
            owners = self.owners()
            held: dict[str, dict[int, BucketLoad]] = {node: {} for node in self.weights}
            for bucket, node in enumerate(owners):
                held[node][bucket] = loads[bucket]
            statuses = {node: status_of(buckets) for node, buckets in held.items()}
            if not (moves := plan_moves(Members(0, members, statuses, self.moves))):
                return owners
            self.moves |= moves


def status_of(held: dict[int, BucketLoad]) -> bytes:
    hosts, offers = sum(load.hosts for load in held.values()), offers_among(held, saturated=True)
    return Status(hosts=hosts, offers=offers, saturated=True, has_its_buckets=True, epoch=0).pack()


def by_node(owners: list[str], amounts: list[float]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for node, amount in zip(owners, amounts, strict=True):
        totals[node] += amount
    return totals


def busiest(work: Counter[str], nodes: int) -> float:
    return max(work.values()) * nodes / work.total()


def moved(before: list[str], after: list[str], amounts: list[float]) -> float:
    return fmean(map(ne, before, after), amounts)


def changes(weights: dict[str, float]) -> Iterator[tuple[str, dict[str, float]]]:
    """One node's share is a matter of luck, so several joins and losses are tried."""
    for node in list(weights)[:5]:
        yield "join", weights | {f"joiner-{node}": 1.0}
        yield "loss", {other: 1.0 for other in weights if other != node}


def running_crawl(web: Web, cluster: Cluster) -> Figures:
    """An hour in which each host gives a page a second, and each that ends is replaced."""
    nodes, hashed = len(cluster.weights), cluster.owners()
    buckets, left = web.new_hosts(NODE_RATE * nodes), web.pages_left(NODE_RATE * nodes)
    work, hashed_work, owners, drift = Counter(), Counter(), None, 0.0
    for _ in range(HOUR // STEP):
        hosts, loads = web.by_bucket(buckets), web.loads(buckets, left)
        before, owners = owners, cluster.settle(loads)
        drift += moved(before or owners, owners, hosts)
        fetched = web.by_bucket(buckets, np.minimum(left, STEP))
        work.update(by_node(owners, fetched))
        hashed_work.update(by_node(hashed, fetched))
        left -= STEP
        ended = np.flatnonzero(left <= 0)
        buckets[ended], left[ended] = web.new_hosts(len(ended)), web.pages_left(len(ended))
    trials = defaultdict(list)
    for change, weights in changes(cluster.weights):
        changed = Cluster(weights, copy.deepcopy(cluster.usual))
        changed.moves = dict(cluster.moves)
        started = time.process_time()
        changed.owners()
        trials["rehash"].append(time.process_time() - started)
        trials[change].append(moved(owners, changed.settle(loads), hosts))
    return {name: fmean(values) for name, values in trials.items()} | {
        "hashed": busiest(hashed_work, nodes),
        "levelled": busiest(work, nodes),
        "drift": drift,
        "messages": messages_a_page(web, owners, buckets),
    }


def messages_a_page(web: Web, owners: list[str], buckets: np.ndarray, commits: int = 200) -> float:
    """A commit writes once to each other node that it has links for. No link is cached."""
    pages = NODE_RATE * INTERVAL
    targets = web.random.choice(buckets, (commits, round(pages * LINKS_OFF_HOST)))
    writes = fmean(len({owners[bucket] for bucket in links} - {owners[0]}) for links in targets)
    return (writes + INTERVAL / HEARTBEAT) / pages


def seed_list(web: Web, cluster: Cluster) -> Figures:
    """Hosts as they come, all begun at once and crawled to the end, in steps that double."""
    nodes, hashed = len(cluster.weights), cluster.owners()
    buckets, sizes = web.new_hosts(SEEDS_A_NODE * nodes), web.sizes(SEEDS_A_NODE * nodes)
    figures = {"all host": sizes.max() * nodes / sizes.sum()}
    work, hashed_work = Counter(), Counter()
    for start, end in pairwise([0, *(round(HOUR * 2.0**power) for power in range(-9, 10))]):
        buckets, sizes = buckets[sizes > start], sizes[sizes > start]
        owners = cluster.settle(web.loads(buckets, sizes - start))
        fetched = web.by_bucket(buckets, np.minimum(sizes, end) - start)
        work.update(by_node(owners, fetched))
        hashed_work.update(by_node(hashed, fetched))
        span = "hour" if end <= HOUR else "all"
        figures[f"{span} hashed"] = busiest(hashed_work, nodes)
        figures[f"{span} levelled"] = busiest(work, nodes)
    return figures


def simulate(nodes: int, seed: int) -> Figures:
    web = Web(BUCKETS_FOR[nodes], seed)
    weights = {f"cluster{seed}-node{number}": 1.0 for number in range(nodes)}
    usual, started = Rendezvous(web.buckets), time.process_time()
    usual.assign(weights)
    figures = {"first hash": time.process_time() - started}
    for crawl in (running_crawl, seed_list):
        figures |= crawl(web, Cluster(weights, usual))
    return figures


def rows(nodes: int) -> tuple[dict[str, str], dict[str, str]]:
    trials = [simulate(nodes, seed) for seed in range(CLUSTERS_OF[nodes])]
    worst = {name: f"{max(trial[name] for trial in trials):.2f}" for name in trials[0]}
    mean = {name: fmean(trial[name] for trial in trials) for name in trials[0]}
    running = {
        "Nodes": f"{nodes:,}",
        "Buckets": f"{BUCKETS_FOR[nodes]:,}",
        "Busiest, hash alone": worst["hashed"],
        "With moves": worst["levelled"],
        "Moved by a join": f"{mean['join'] * nodes:.2f}/N",
        "By a loss": f"{mean['loss'] * nodes:.2f}/N",
        "By load, an hour": f"{mean['drift']:.2%}",
        "Messages a page": f"{mean['messages']:.2f}",
        "First hash, s": f"{mean['first hash']:.2f}",
        "Rehash, ms": f"{mean['rehash'] * 1e3:.0f}",
    }
    seeds = {
        "Nodes": f"{nodes:,}",
        "First hour: hash alone": worst["hour hashed"],
        "First hour: with moves": worst["hour levelled"],
        "All pages: hash alone": worst["all hashed"],
        "All pages: with moves": worst["all levelled"],
        "All pages: largest host": worst["all host"],
    }
    return running, seeds


def main() -> None:
    sizes = [int(word) if word.isdecimal() else 0 for word in sys.argv[1:]] or list(BUCKETS_FOR)
    if not set(sizes) <= BUCKETS_FOR.keys():
        sys.exit(f"Give numbers of nodes among {list(BUCKETS_FOR)}.")
    running, seeds = zip(*map(rows, sizes), strict=True)
    print("Work is in multiples of the mean node's, in the worst of the clusters tried.\n")
    print(f"A running crawl:\n\n{markdown(running)}\n\nA seed list:\n\n{markdown(seeds)}")


if __name__ == "__main__":
    main()
