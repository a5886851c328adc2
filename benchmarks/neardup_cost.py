"""What near-duplicate detection costs: in a crawl of the test web, and as its index grows.

    python -m benchmarks.neardup_cost [crawl] [growth]

Needs redis-server. CPU time includes Redis's.
"""

import asyncio
import contextlib
import itertools
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import redis

from benchmarks import meter
from benchmarks.contestants import distcrawl
from benchmarks.peers.task import SEEDS
from benchmarks.table import markdown
from distcrawl.cli.demo.sites import GeneratedWeb
from distcrawl.cli.demo.testweb import WebProcess
from distcrawl.ops.dedup import Document, DocumentReader
from distcrawl.store.base import Store
from distcrawl.store.duplicates import Query, deduplicate
from distcrawl.store.redis import RedisStore
from distcrawl.store.sqlite import SqliteStore
from distcrawl.web.neardup import DEFAULT_ALGORITHM
from distcrawl.web.neardup.detector import Detector
from distcrawl.web.page import Block, Page

STORES = ("SQLite", "Redis")
HOSTS, PAGES, RUNS = 50, 100, 3
SIZES, TIMED, BATCH = (10_000, 100_000), 4_000, 20


def crawl_cost(seeds: list[str], store: str, enabled: bool) -> float:
    with tempfile.TemporaryDirectory() as name, meter.metered() as usage:
        folder, options = Path(name), ["-s", f"NEARDUP_ENABLED={enabled}"]
        (folder / SEEDS).write_text("\n".join(seeds))
        with contextlib.ExitStack() as servers:
            if store == "Redis":
                url, _ = servers.enter_context(meter.private_redis(folder))
                options += ["-s", f"REDIS_URL={url}"]
            meter.run(distcrawl(*options).command, folder, usage)
    return 1000 * usage.cpu_seconds / (HOSTS * PAGES)


def crawl() -> list[dict[str, str]]:
    """The least of a few runs, taken in turn so that a busy spell falls on both alike."""
    rows = []
    with WebProcess(hosts=HOSTS, pages=PAGES) as web:
        for store in STORES:
            runs = [[crawl_cost(web.seeds, store, on) for on in (False, True)] for _ in range(RUNS)]
            off, on = map(min, zip(*runs, strict=True))
            figures = {"Off, CPU ms/page": off, "On": on, "Added": on - off}
            rows.append({"Store": store} | {name: f"{ms:.2f}" for name, ms in figures.items()})
    return rows


@dataclass
class Index:
    store: Store
    pages: int  # That it holds before the timing begins.
    server_cpu: Callable[[], float]
    size: Callable[[], int]
    seconds: float = 0.0


def on_sqlite(folder: Path, pages: int) -> Index:
    path = folder / "index.db"

    def size() -> int:
        with contextlib.closing(sqlite3.connect(path)) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(database.execute(query).fetchone()[0])

    return Index(SqliteStore(path, "growth"), pages, lambda: 0.0, size)


def on_redis(url: str, pages: int) -> Index:
    client = redis.Redis.from_url(url)

    def cpu() -> float:
        return float(sum(client.info("cpu")[f"used_cpu_{mode}"] for mode in ("user", "sys")))

    return Index(RedisStore(url, "growth"), pages, cpu, lambda: client.info()["used_memory"])


def batches() -> Iterator[dict[str, Page]]:
    web = GeneratedWeb(origins=[], pages=1)
    blank = DocumentReader().read(Document("blank", b"", ""))
    for first in itertools.count(0, BATCH):
        pages = {}
        for number in range(first, first + BATCH):
            text = web.article(0, number)
            blocks, title = [Block("p", one, 0) for one in text], text[0][:50]
            url = f"https://www.site{number % 500}.example/news/an-article-{number}.html"
            pages[url] = replace(blank, title=title, blocks=blocks, all_blocks=blocks)
        yield pages


async def compare_sizes(indexes: dict[str, Index]) -> list[dict[str, str]]:
    """The indexes take the timed pages in turn, so that a busy spell falls on all alike."""
    source, detector, empty = batches(), Detector(DEFAULT_ALGORITHM), {}
    for name, index in indexes.items():
        await index.store.open()
        empty[name] = index.size()
    for indexed, pages in zip(range(0, max(SIZES), BATCH), source, strict=False):
        signed = [detector.sign(url, page) for url, page in pages.items()]
        for index in indexes.values():
            if indexed < index.pages:
                await deduplicate(index.store, [Query(one.url, one) for one in signed])
    for _ in range(TIMED // BATCH):
        for index in indexes.values():
            pages = next(source)
            index.seconds -= index.server_cpu() + time.process_time()
            queries = [Query(url, detector.sign(url, page)) for url, page in pages.items()]
            await deduplicate(index.store, queries)
            index.seconds += time.process_time() + index.server_cpu()
    rows = []
    for name, index in indexes.items():
        each = (index.size() - empty[name]) / (index.pages + TIMED)
        cost = 1000 * index.seconds / TIMED
        rows.append({"Index": name, "CPU ms/page": f"{cost:.2f}", "Bytes/page": f"{each:.0f}"})
        await index.store.close()
    return rows


def growth() -> list[dict[str, str]]:
    with contextlib.ExitStack() as stack:
        indexes = {}
        for pages in SIZES:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            url, _ = stack.enter_context(meter.private_redis(folder))
            indexes[f"SQLite, {pages:,} pages"] = on_sqlite(folder, pages)
            indexes[f"Redis, {pages:,} pages"] = on_redis(url, pages)
        return asyncio.run(compare_sizes(indexes))


if __name__ == "__main__":
    parts = {"crawl": crawl, "growth": growth}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    for part in sys.argv[1:] or parts:
        print(markdown(parts[part]()), end="\n\n")
