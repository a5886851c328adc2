"""One site on all nodes: how much sooner several nodes finish it than one.

    python -m benchmarks.one_site [--slow callback] [--nodes 3] [--delay 0.1]

One host has 1,200 pages, and each takes 40 ms of a blocking sleep, so the nodes need no cores of
their own. Times run from the start of the processes to the last one's exit.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.table import markdown
from tests.nodes import Nodes, exported_urls
from tests.servers import RedisCluster, RedisServer
from tests.sites import Site, gaps
from tests.spread.onesite import most_at_once, tree
from tests.spread.plugins import KINDS, SETTINGS

CONCURRENCY = 12


def crawl(count: int, options: argparse.Namespace) -> tuple[float, dict[str, object]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        (RedisCluster if options.cluster else RedisServer)(Path(folder, "redis")) as redis,
        closing(Site(tree(options.pages, options.latency))) as site,
        closing(Nodes(Path(folder))) as nodes,
    ):
        values = {
            "seeds": site.url("/p/0"),
            "REDIS_URL": redis.url,
            "DOWNLOAD_DELAY": options.delay,
            "CONCURRENT_REQUESTS_PER_DOMAIN": CONCURRENCY,
        }
        started = time.monotonic()
        members = [
            nodes.start(f"node{n}", **values, **SETTINGS, **KINDS[options.slow])
            for n in range(count)
        ]
        for member in members:
            member.process.wait()
        seconds = time.monotonic() - started
        jobs = [member.wait().job for member in members]
        assert len(exported_urls(*jobs)) == options.pages
        kept = [(job / "journal.jsonl").read_bytes().count(b'["page",') for job in jobs]
        pages = [visit for visit in site.visits if visit.path.startswith("/p/")]
        return seconds, {
            "Pages by node": " + ".join(map(str, kept)),
            "Requests": len(pages),
            "Most at once": most_at_once(pages),
            "Least gap, s": f"{min(gaps(site.visits)):.3f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--slow", choices=KINDS, default="callback")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--pages", type=int, default=1200)
    parser.add_argument("--delay", type=float, default=0, help="DOWNLOAD_DELAY")
    parser.add_argument("--latency", type=float, default=0.02, help="of the server")
    parser.add_argument("--cluster", action="store_true", help="on a Redis Cluster")
    options = parser.parse_args()
    runs = [(count, *crawl(count, options)) for count in options.nodes]
    rows = [
        {"Nodes": count, "Seconds": f"{seconds:.1f}", "Speed-up": f"{runs[0][1] / seconds:.2f}"}
        | seen
        for count, seconds, seen in runs
    ]
    print(markdown(rows))


if __name__ == "__main__":
    main()
