"""A cluster's politeness by the test web's own record, in calm and through faults.

    python -m benchmarks.cluster

60 hosts that ask for Crawl-delay: 0.5, and nodes with the default lease of 10 s.
"""

import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.meter import private_redis
from benchmarks.table import markdown
from distcrawl.demo.process import WebProcess
from tests.nodes import Nodes, Process, export

HOSTS, CRAWL_DELAY, FREEZE = 60, 0.5, 25

Start = Callable[[str], Process]
Play = Callable[[WebProcess, Start], list[Process]]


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
    hosts = {record["url"].split("/")[2] for record in export(joiner.job)}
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


def run(
    name: str, pages: int, play: Callable[[WebProcess, Start], list[Process]]
) -> dict[str, str]:
    with (
        tempfile.TemporaryDirectory() as folder,
        private_redis(Path(folder)) as (url, _),
        WebProcess(hosts=HOSTS, pages=pages, crawl_delay=CRAWL_DELAY, latency=0.02) as web,
        closing(Nodes(Path(folder))) as nodes,
    ):
        values = {"seeds": web.seeds, "REDIS_URL": url, "DOWNLOAD_DELAY": 0.1}
        members = play(web, lambda job: nodes.start(job, **values))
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


if __name__ == "__main__":
    print(markdown([run("Three nodes", 30, calm), run("Through the faults", 125, faults)]))
