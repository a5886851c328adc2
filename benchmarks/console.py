"""What the console costs, with 100,000 hosts and 100 nodes.

The console's crawl is staged in a Redis of its own: the queues and the members are real entries,
and no node runs.
"""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import orjson
import psutil

from benchmarks.table import markdown
from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.hashing import BUCKETS
from distcrawl.cluster.status import Status
from distcrawl.store.redis import RedisStore
from distcrawl.store.values import CrawlRecord, Entry, Member, bucket_of
from tests.console.consoles import Console
from tests.nodes import Nodes
from tests.servers import RedisServer

HOSTS, NODES, LEASE = 100_000, 100, 3600
SECONDS = 30


async def stage(url: str) -> None:
    store = RedisStore(url, "site")
    await store.open()
    record = await store.create(
        CrawlRecord("staged", BUCKETS, 0, Crawl.define("", CrawlConfig())), []
    )
    for number in range(HOSTS // 1000):
        entries: dict[int, list[Entry]] = {}
        for n in range(number * 1000, (number + 1) * 1000):
            entry = Entry(f"host-{n}.test", n.to_bytes(8, "little"), 0, 0, b"\0\0/\n")
            entries.setdefault(bucket_of(entry.host, BUCKETS), []).append(entry)
        await store.add(entries, revisit=False)
    status = Status(hosts=HOSTS // NODES, has_its_buckets=True).pack()
    page = {"time": time.time(), "url": "http://host-0.test/", "title": "A page", "status": 200}
    for number in range(NODES):
        member = Member(f"node-{number}", f"token-{number}", 1.0)
        await store.join(record.id, member, LEASE)
        await store.heartbeat(record.id, member, LEASE, busy=True, status=status)
        await store.set_recent_pages(
            member.node, orjson.dumps({"pages": [page] * 12, "duplicates": []})
        )
    await store.close()


def console_figures(folder: Path) -> Iterator[tuple[str, str]]:
    with RedisServer(folder) as redis, closing(Nodes(folder)) as nodes:
        asyncio.run(stage(redis.url))
        console = Console.start(nodes, "--redis", redis.url)
        processes = [psutil.Process(each.pid) for each in (console.process.process, redis.process)]

        def timed(path: str) -> float:
            started = time.perf_counter()
            console.get(path)
            return time.perf_counter() - started

        yield "First list of hosts", f"{timed('hosts'):.2f} s"
        before, searches = [sum(each.cpu_times()[:2]) for each in processes], []
        started = time.monotonic()
        for second in range(0, SECONDS, 2):  # As an open page asks.
            searches.append(timed(f"hosts?search=-{second}"))
            for path in ("status", "history", "failures", "recent", "status", "history"):
                console.get(path)
            time.sleep(2)
        yield "A search, median", f"{1000 * sorted(searches)[len(searches) // 2]:.0f} ms"
        for name, process, earlier in zip(("Console", "Redis"), processes, before, strict=True):
            share = (sum(process.cpu_times()[:2]) - earlier) / (time.monotonic() - started)
            yield f"{name}, with a page open", f"{share:.0%} of a core"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        figures = list(console_figures(Path(folder)))
    print(markdown([{"What": what, "Cost": cost} for what, cost in figures]))


if __name__ == "__main__":
    main()
