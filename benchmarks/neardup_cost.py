"""What near-duplicate detection costs: in a crawl of the test web, and as its index grows.

    python -m benchmarks.neardup_cost [crawl] [growth]

Needs redis-server. CPU time includes Redis's.
"""

import asyncio
import contextlib
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import redis

from benchmarks import meter
from benchmarks.contestants import distcrawl
from benchmarks.peers.task import SEEDS
from benchmarks.table import markdown
from distcrawl.demo.generated import GeneratedWeb
from distcrawl.demo.process import WebProcess
from distcrawl.neardup import DEFAULT_ALGORITHM
from distcrawl.neardup.detector import Detector
from distcrawl.neardup.sieve import Case, sift
from distcrawl.neardup.sources import Document, DocumentReader
from distcrawl.store.base import Store
from distcrawl.store.redis import RedisStore
from distcrawl.store.sqlite import SqliteStore
from distcrawl.web.page import Block

STORES = ("SQLite", "Redis")
HOSTS, PAGES, RUNS = 50, 100, 3
STEP, STEPS, BATCH = 10_000, 10, 20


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


async def fill(store: Store, server_cpu: Callable[[], float], size: Callable[[], int]) -> list[str]:
    """For each step, the CPU time for a parsed page and the index's size for a page."""
    web, detector = GeneratedWeb(origins=[], pages=STEP), Detector(DEFAULT_ALGORITHM)
    blank = DocumentReader().read(Document("blank", b"", ""))
    await store.open()
    cells, empty = [], size()
    for step in range(STEPS):
        seconds = -server_cpu()
        for first in range(0, STEP, BATCH):
            pages = {}
            for number in range(first, first + BATCH):
                text = web.article(step, number)
                blocks, title = [Block("p", one, 0) for one in text], text[0][:50]
                url = f"https://www.site{number % 500}.example/{step}/news/an-article-{number}.html"
                pages[url] = replace(blank, title=title, blocks=blocks, all_blocks=blocks)
            seconds -= time.process_time()
            await sift(store, [Case(url, detector.portray(url, one)) for url, one in pages.items()])
            seconds += time.process_time()
        cost = 1000 * (seconds + server_cpu()) / STEP
        cells.append(f"{cost:.2f} ms, {(size() - empty) / (step + 1) / STEP:.0f} B")
    await store.close()
    return cells


def growth() -> list[dict[str, str]]:
    with tempfile.TemporaryDirectory() as name, meter.private_redis(Path(name)) as (url, _):
        path, client = Path(name, "index.db"), redis.Redis.from_url(url)

        def redis_cpu() -> float:
            return float(sum(client.info("cpu")[f"used_cpu_{mode}"] for mode in ("user", "sys")))

        def file_size() -> int:
            with contextlib.closing(sqlite3.connect(path)) as database:
                query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                return int(database.execute(query).fetchone()[0])

        embedded = asyncio.run(fill(SqliteStore(path, "growth"), lambda: 0.0, file_size))
        shared = asyncio.run(
            fill(RedisStore(url, "growth"), redis_cpu, lambda: client.info()["used_memory"])
        )
    return [
        {"Pages": f"{(step + 1) * STEP:,}", **dict(zip(STORES, cells, strict=True))}
        for step, cells in enumerate(zip(embedded, shared, strict=True))
    ]


if __name__ == "__main__":
    parts = {"crawl": crawl, "growth": growth}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    for part in sys.argv[1:] or parts:
        print(markdown(parts[part]()), end="\n\n")
