"""`distcrawl node`: what crosses the network between PCs, and what a join costs.

    python -m benchmarks.nodes

The PCs are network namespaces, so it needs root. Their cables' counters give the bytes, with the
packets' headers. Three nodes crawl the test web; then the store is filled up with visited URLs,
and a fourth joins.
"""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from benchmarks.table import markdown
from distcrawl.cli.demo.sites import GeneratedWeb, corpus
from distcrawl.cluster.hashing import BUCKETS
from distcrawl.ops.launch.mesh.registry import store_url
from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.keys import key_groups
from distcrawl.store.values import BucketDump
from tests.mesh.network import WEB, Network
from tests.mesh.pcs import SECRET, Pcs, client, eventually, view_from
from tests.nodes import Nodes
from tests.sites import Site

HOSTS, PAGES, DELAY = 60, 5000, 0.5
QUIET = 4.0  # Seconds with no move, after which a join counts as done.


class Trial:
    def __init__(self, nodes: Nodes, network: Network, site: Site, neardup: bool) -> None:
        names = [f"host{n}.test" for n in range(HOSTS)]
        web = GeneratedWeb(origins=[site.url("", name) for name in names], pages=PAGES)

        def answer(visit):
            host = names.index(visit.host)
            page = web.page_at(host, visit.path)
            return "" if page is None else web.html(host, page)

        corpus()  # Built now, or each of the server's threads would build it.
        site.routes["*"] = answer
        self.network, self.site = network, site
        self.pcs = Pcs(
            nodes,
            [web.url(host, 0) for host in range(HOSTS)],
            network.addresses,
            network.prefix,
            DNS_OVERRIDES=dict.fromkeys(names, WEB),
            ALLOW_PRIVATE_ADDRESSES=1,
            DOWNLOAD_DELAY=DELAY,
            POLITENESS_IP_DELAY=0,
            NEARDUP_ENABLED=int(neardup),
        )

    def inside(self, act: Callable[[], object]):
        return self.network.inside(0, act)

    def await_rest(self) -> float:
        """Gives the time of the last move."""
        last, since = None, 0.0
        while last is None or time.monotonic() - since < QUIET:
            if (holders := self.inside(lambda: view_from(self.pcs.addresses[0]).holders)) != last:
                last, since = holders, time.monotonic()
            time.sleep(0.2)
        return since

    def traffic(self, seconds: float) -> tuple[float, float]:
        """Bytes and pages a second."""
        sent, pages = self.network.bytes_sent(), len(self.site.visits)
        time.sleep(seconds)
        return (self.network.bytes_sent() - sent) / seconds, (
            len(self.site.visits) - pages
        ) / seconds

    def fill(self, visited: int) -> None:
        async def load() -> None:
            store = RedisStore(store_url(self.pcs.addresses[:1], SECRET), "site")
            await store.open()
            for bucket in range(BUCKETS):
                seen = [(os.urandom(8), 3) for _ in range(visited // BUCKETS)]
                await store.load(bucket, BucketDump(seen=seen))
            await store.close()

        self.inside(lambda: asyncio.run(load()))

    def share_of_joiner(self) -> tuple[float, int]:
        """Of the buckets, and the bytes of all their keys as they travel, waiting URLs included."""
        servers = self.pcs.addresses[3].servers
        home = max(servers, key=lambda server: len(view_from(server).own.slots))
        slots = view_from(home).own.slots
        groups = [g for g in key_groups("site", BUCKETS) if g.name.isdigit() and g.slot in slots]
        with client(home) as connection:
            dumps = [(key, connection.dump(key)) for group in groups for key in group.keys]
        return len(groups) / BUCKETS, sum(len(key) + len(dump) for key, dump in dumps if dump)

    def run(self, seconds: float, visited: int) -> dict[str, str]:
        pcs = self.pcs
        for number in range(3):
            pcs.start(number)
        pcs.await_safety(0, 1, 2)
        self.await_rest()
        busy, pages = self.traffic(seconds)
        pcs.command(0, "pause")
        self.fill(visited)
        time.sleep(QUIET)
        idle, _ = self.traffic(QUIET)

        sent, started = self.network.bytes_sent(), time.monotonic()
        pcs.start(3)
        pcs.await_safety(0, 1, 2, 3)
        moved_at = self.await_rest()
        extra = self.network.bytes_sent() - sent - idle * (time.monotonic() - started)
        share, moved = self.inside(self.share_of_joiner)

        pcs.command(0, "resume")
        restarted = time.monotonic()
        pcs.start(4)
        journal = pcs.folder(4) / "crawler" / "journal.jsonl"
        eventually(lambda: journal.exists() and b'["page"' in journal.read_bytes(), "a page")
        crawls_after = time.monotonic() - restarted
        self.await_rest()
        visits = [(visit.host, visit.path) for visit in self.site.visits]
        return {
            "Pages a second": f"{pages:.0f}",
            "Between 3 PCs when paused, kB/s": f"{idle / 1000:.0f}",
            "Between them beyond that, bytes a page": f"{(busy - idle) / pages:,.0f}",
            "Share of the buckets moved to a fourth": f"{share:.1%}",
            "Frontier moved, bytes a visited URL in it": f"{moved / (share * visited):.1f}",
            "Between all PCs, replicas too, bytes a visited URL": f"{extra / visited:.1f}",
            "Until it has its whole share, s": f"{moved_at - started:.1f}",
            "Until a fifth has stored a page, s": f"{crawls_after:.1f}",
            "Refetched in all": f"{len(visits) - len(set(visits))}",
        }


def measure(seconds: float, visited: int, *, neardup: bool) -> dict[str, str]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Network(5) as network,
        closing(network.on_the_web(lambda: Site(address=WEB))) as site,
        closing(Nodes(Path(folder))) as nodes,
    ):
        return Trial(nodes, network, site, neardup).run(seconds, visited)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=15, help="of crawling")
    parser.add_argument("--visited", type=int, default=1_000_000, help="URLs before the join")
    options = parser.parse_args()
    on, off = (measure(options.seconds, options.visited, neardup=each) for each in (True, False))
    rows = [{"": name, "Default": on[name], "NEARDUP_ENABLED=0": off[name]} for name in on]
    print(markdown(rows))


if __name__ == "__main__":
    main()
