"""Peers per CPU-second on a simulated Gnutella network, and its graph after a kill -9.

    python -m benchmarks.gnutella [--peers 10000]

CPU time is that of the nodes, from start to exit, and of Redis. Politeness is the default, but
that a servent and the crawler both take 5 s, not 300, as the least time between two crawls.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.meter import metered, private_redis
from benchmarks.table import markdown
from distcrawl.cli.demo.gnutella import Simulation
from tests.gnutella.crawls import differences, start
from tests.nodes import Nodes
from tests.servers import wait_until

CRAWL_DELAY = 5
SETTINGS = {"DOWNLOAD_DELAY": None, "DOWNLOAD_TIMEOUT": 5, "GNUTELLA_REVISIT_DELAY": CRAWL_DELAY}


def run(name: str, peers: int, *, cluster: bool = False, browse: bool = False) -> dict[str, str]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Simulation(peers, crawl_gap=CRAWL_DELAY) as network,
    ):
        started = time.monotonic()
        with metered() as usage, ExitStack() as stack:
            values = SETTINGS | {"seeds": network.seed, "browse": int(browse), "allow": None}
            if cluster:
                values["REDIS_URL"], _ = stack.enter_context(private_redis(Path(folder)))
            nodes = stack.enter_context(closing(Nodes(Path(folder))))
            members = [start(nodes, job, **values) for job in ("abc" if cluster else "a")]
            if cluster:
                wait_until(lambda: len(network.contacts) > peers / 3, "a third of the crawl")
                members[0].kill()
            for member in members[cluster:]:
                member.process.wait()
                member.wait()  # Checks how it ended.
        seconds = time.monotonic() - started
        wrong = differences(network, *(member.job for member in members))
    visits = network.contacts.values()
    repeated = sum(len({contact.request for contact in each}) < len(each) for each in visits)
    return {
        "Crawl": name,
        "Peers": f"{peers:,}",
        "Links": f"{len(network.links):,}",
        "Wrong peers or links": f"{len(wrong)}",
        "Asked again": f"{repeated}",
        "Too soon": f"{network.too_soon}",
        "Seconds": f"{seconds:.0f}",
        "Peers per CPU-second": f"{peers / usage.cpu_seconds:,.0f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", type=int, default=10_000)
    size = max(parser.parse_args().peers, 20)
    rows = [
        run("One node", size),
        run("One node, browse=1", size, browse=True),
        run("Three nodes on Redis, one killed", size, cluster=True),
    ]
    print(markdown(rows))
