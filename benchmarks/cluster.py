"""Real nodes on one Redis, judged by the test web's own record.

    python -m benchmarks.cluster [politeness | scaling | redis]

politeness  60 hosts that ask for Crawl-delay: 0.5, in calm and through faults; leases of 10 s.
scaling     Eight nodes against one, where latency is the bound.
redis       Redis's CPU for a page, by what it is spent on.
"""

import json
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from redis import Redis

from benchmarks.membership import spent
from benchmarks.meter import BenchmarkError, private_redis
from benchmarks.table import markdown
from distcrawl.cli.demo.testweb import WebProcess
from tests.nodes import Nodes, Process, distcrawl, export

HOSTS, CRAWL_DELAY, FREEZE = 60, 0.5, 25
LATENCY, IN_FLIGHT, HOSTS_A_NODE, PAGES_A_HOST = 1.0, 8, 24, 40
NODE_RATE = 400  # Pages a second, of a node that has a core to itself.

Start = Callable[[str], Process]
Play = Callable[[WebProcess, Start], list[Process]]


class Ground(NamedTuple):
    web: WebProcess
    start: Start
    redis: Redis


@contextmanager
def ground(web: WebProcess, **values: Any) -> Iterator[Ground]:
    with (
        tempfile.TemporaryDirectory() as folder,
        private_redis(Path(folder)) as (url, _),
        Redis.from_url(url) as client,
        web,
        closing(Nodes(Path(folder))) as nodes,
    ):
        values |= {"seeds": web.seeds, "REDIS_URL": url}
        yield Ground(web, lambda job: nodes.start(job, **values), client)


def longest_wait(web: WebProcess, since: float, seconds: float) -> str:
    """After a fault: the longest that any host then went without a request."""
    time.sleep(seconds)
    last = dict.fromkeys(range(HOSTS), since)
    waits = []
    for arrival in web.arrivals():
        if arrival.arrived > since:
            waits.append(arrival.arrived - last[arrival.host])
            last[arrival.host] = arrival.arrived
    return f"{max(*waits, time.monotonic() - min(last.values())):.1f} s"


def calm(web: WebProcess, start: Start) -> list[Process]:
    return [start(name) for name in "abc"]


def faults(web: WebProcess, start: Start) -> list[Process]:
    frozen, killed, stopped = calm(web, start)
    time.sleep(6)
    joiner = start("joiner")
    time.sleep(6)
    lines = distcrawl("export", joiner.job).stdout.split("\n")[:-1]
    hosts = {json.loads(line)["url"].split("/")[2] for line in lines}
    print(f"A fourth node got {len(hosts)} of {HOSTS} hosts; {web.stats()['refetched']} refetched.")
    frozen.signal(signal.SIGSTOP)
    print(f"SIGSTOP: hosts waited at most {longest_wait(web, time.monotonic(), FREEZE)}.")
    frozen.signal(signal.SIGCONT)
    time.sleep(4)
    killed.kill()
    print(f"kill -9: hosts waited at most {longest_wait(web, time.monotonic(), 14)}.")
    stopped.signal(signal.SIGTERM)
    print(f"SIGTERM: hosts waited at most {longest_wait(web, time.monotonic(), 4)}.\n")
    return [frozen, killed, stopped, joiner]


def run(name: str, pages: int, play: Play) -> dict[str, str]:
    web = WebProcess(hosts=HOSTS, pages=pages, crawl_delay=CRAWL_DELAY, latency=0.02)
    with ground(web, DOWNLOAD_DELAY=0.1) as place:
        members = play(web, place.start)
        for member in members:
            member.process.wait()
        stats, exported = web.stats(), len(export(*(member.job for member in members)))
    return {
        "Crawl": name,
        "Pages": f"{stats['pages']:,}",
        "Missing": f"{stats['pages'] - exported}",
        "Refetched": f"{stats['refetched']}",
        "Least gap, s": f"{stats['gap_min']:.3f}",
        "Median gap, s": f"{stats['gap_median']:.3f}",
        "Most in flight a host": f"{stats['most_in_flight_per_host']}",
    }


def politeness() -> None:
    print(markdown([run("Three nodes", 30, calm), run("Through the faults", 125, faults)]))


def crawl_to_the_end(place: Ground, nodes: int) -> dict[str, Any]:
    for member in [place.start(f"node{number}") for number in range(nodes)]:
        member.process.wait()
        member.wait()
    if (stats := place.web.stats())["missing"]:
        raise BenchmarkError(f"{stats['missing']} pages were not fetched.")
    return stats


class Pace(NamedTuple):
    nodes: int
    stats: dict[str, Any]
    lifetime: float
    redis_cpu: float

    def row(self, alone: "Pace") -> dict[str, object]:
        pages, seconds = self.stats["pages"], self.stats["seconds"]
        return {
            "Nodes": self.nodes,
            "Pages": f"{pages:,}",
            "Refetched": self.stats["refetched"],
            "Pages/s, first request to last": f"{pages / seconds:.1f}",
            "Times one node": f"{self.nodes * alone.stats['seconds'] / seconds:.2f}",
            "Times one node, launch to exit": f"{self.nodes * alone.lifetime / self.lifetime:.2f}",
            "Redis in all, ms a page": f"{self.redis_cpu / pages * 1e3:.2f}",
        }


def pace_of(nodes: int) -> Pace:
    """The web grows with the cluster. No node waits for another to start."""
    web = WebProcess(hosts=HOSTS_A_NODE * nodes, pages=PAGES_A_HOST, latency=LATENCY)
    with ground(web, CONCURRENT_REQUESTS=IN_FLIGHT) as place:
        launched = time.monotonic()
        stats = crawl_to_the_end(place, nodes)
        return Pace(nodes, stats, time.monotonic() - launched, spent(place.redis)[0])


def scaling() -> None:
    """Both crawls mostly wait, so they run side by side, each on its own web and Redis."""
    with ThreadPoolExecutor() as pool:
        alone = pool.submit(pace_of, 1)
        time.sleep(6)  # The eight must not slow its start.
        eight = pace_of(8)
    print(markdown([pace.row(alone.result()) for pace in (alone.result(), eight)]))


def idle_share() -> float:
    """Of a core, that Redis spends while one node only beats and scans its buckets."""
    with ground(WebProcess(hosts=1), DOWNLOAD_DELAY=1000) as place:
        place.start("idle").wait_for("Results and log")
        time.sleep(3)
        before = spent(place.redis)[0]
        time.sleep(5)
        return (spent(place.redis)[0] - before) / 5


def redis_cost(name: str, idle: float, hosts: int, pages: int, **values: Any) -> dict[str, str]:
    """The index's part is what a second crawl, without near-duplicate detection, saves."""
    costs = []
    for detects in (True, False):
        with ground(
            WebProcess(hosts=hosts, pages=pages), NEARDUP_ENABLED=detects, **values
        ) as place:
            before = spent(place.redis)[0]
            stats = crawl_to_the_end(place, nodes=1)
            busy = spent(place.redis)[0] - before - idle * stats["seconds"]
            costs.append(busy / stats["pages"])
    whole, frontier = costs
    return {
        "Crawl": name,
        "Frontier, ms a page": f"{frontier * 1e3:.3f}",
        "Index, ms a page": f"{(whole - frontier) * 1e3:.3f}",
        "Heartbeats and scans, ms a second": f"{idle * 1e3:.1f}",
        f"Nodes of {NODE_RATE} pages/s to a core": f"{1 / (NODE_RATE * whole + idle):.1f}",
    }


def redis() -> None:
    idle = idle_share()
    rows = [
        redis_cost("40 hosts, no delay", idle, 40, 100, CONCURRENT_REQUESTS_PER_DOMAIN=8),
        redis_cost("400 hosts at 1 s", idle, 400, 15, DOWNLOAD_DELAY=1),
        redis_cost("And no gap by address", idle, 400, 15, DOWNLOAD_DELAY=1, POLITENESS_IP_DELAY=0),
    ]
    print(markdown(rows))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (politeness, scaling, redis)}
    if (chosen := " ".join(sys.argv[1:]) or "politeness") not in parts:
        sys.exit(f"Name one of: {', '.join(parts)}.")
    parts[chosen]()
