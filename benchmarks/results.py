"""Three nodes put their results into S3, while one loses its disk and S3 goes away for a time.

    python -m benchmarks.results [--pages 4500] [--outage 15] [--warc]

It needs redis-server and rclone on PATH, as `make test` leaves them in .venv/bin.
"""

import argparse
import shutil
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from distcrawl.cli.demo.testweb import WebProcess
from tests.nodes import Nodes, exported_urls
from tests.s3 import S3Server, objects_in
from tests.servers import RedisServer, wait_until

HOSTS = 30


def megabytes(nodes) -> list[int]:
    return [psutil.Process(node.process.pid).memory_info().rss >> 20 for node in nodes]


def run(stack: ExitStack, folder: Path, options: argparse.Namespace) -> None:
    web = stack.enter_context(WebProcess(hosts=HOSTS, pages=options.pages // HOSTS))
    redis = stack.enter_context(RedisServer(folder / "redis"))
    s3 = stack.enter_context(S3Server(folder / "s3"))
    nodes = stack.enter_context(closing(Nodes(folder)))
    values = {"REDIS_URL": redis.url, "RESULTS_URL": s3.url, "WARC_ENABLED": options.warc}
    values |= {"DOWNLOAD_DELAY": options.delay, "seeds": web.seeds}
    lost, *others = [nodes.start(f"node{n}", **values) for n in range(3)]
    redis.wait_until_shared(3)

    def wait_for_share(share: float) -> None:
        wait_until(lambda: web.stats()["fetched"] >= share * options.pages, "the crawl to go on")

    wait_for_share(0.25)
    lost.kill()
    shutil.rmtree(lost.job)
    wait_for_share(0.5)
    s3.kill()
    before, pages = megabytes(others), web.stats()["fetched"]
    time.sleep(options.outage)
    after, pages = megabytes(others), web.stats()["fetched"] - pages
    s3.start()
    for node in others:
        node.wait()
    urls, objects = exported_urls(s3.url), objects_in(s3.root)
    assert urls == sorted(web.urls)
    print(f"{len(urls):,} pages, each once; {web.stats()['refetched']:,} fetched again")
    print(f"{len(objects)} objects, {sum(each.stat().st_size for each in objects):,} bytes")
    print(f"In the outage: {pages:,} pages fetched; the nodes' MB went from {before} to {after}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pages", type=int, default=4500)
    parser.add_argument("--outage", type=float, default=15, help="seconds")
    parser.add_argument("--delay", type=float, default=0.1, help="DOWNLOAD_DELAY")
    parser.add_argument("--warc", action="store_true")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        run(stack, Path(folder), parser.parse_args())


if __name__ == "__main__":
    main()
