"""What a Redis Cluster costs beside one server, in CPU time for the same crawl.

python -m benchmarks.redis_cluster [--hosts 40] [--pages 100] [--delay 0]
"""

import argparse
import resource
import tempfile
from contextlib import closing
from pathlib import Path

import psutil

from distcrawl.cli.demo.testweb import WebProcess
from tests.nodes import Nodes
from tests.servers import RedisCluster, RedisServer


def crawl(
    folder: Path, url: str, servers: list[RedisServer], options: argparse.Namespace
) -> list[float]:
    """Milliseconds of CPU a page: the node's, with its start, and the servers'."""

    def spent() -> list[float]:
        node = resource.getrusage(resource.RUSAGE_CHILDREN)
        redis = sum(sum(psutil.Process(each.process.pid).cpu_times()[:2]) for each in servers)
        return [node.ru_utime + node.ru_stime, redis]

    web = WebProcess(hosts=options.hosts, pages=options.pages)
    with web, closing(Nodes(folder)) as nodes:
        before = spent()
        nodes.crawl(seeds=web.seeds, REDIS_URL=url, DOWNLOAD_DELAY=options.delay)
        after = spent()
        pages = web.stats()["pages"]
    return [1000 * (end - start) / pages for start, end in zip(before, after, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosts", type=int, default=40)
    parser.add_argument("--pages", type=int, default=100)
    parser.add_argument("--delay", type=float, default=0)
    options = parser.parse_args()
    print("| Store | Node, ms of CPU a page | Servers, ms of CPU a page |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name, RedisServer(Path(name, "redis")) as server:
        node, redis = crawl(Path(name), server.url, [server], options)
        print(f"| One server | {node:.2f} | {redis:.2f} |", flush=True)
    for replicas in (0, 1):
        with tempfile.TemporaryDirectory() as name:
            config = ("--appendfsync", "always")
            with RedisCluster(name, *config, replicas=replicas, node_timeout=15) as cluster:
                node, redis = crawl(Path(name), cluster.url, cluster.servers, options)
        print(f"| 3 primaries, {3 * replicas} replicas | {node:.2f} | {redis:.2f} |", flush=True)


if __name__ == "__main__":
    main()
