"""A crawl of 10 million URLs on 100,000 hosts, beside one a tenth of its size, on both stores.

    python -m benchmarks.size --stores FOLDER

The first run fills the stores in FOLDER, which takes some minutes and 1.2 GB. Each run then starts
real nodes on copies of them. It needs Linux.
"""

import argparse
import asyncio
import json
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.large import web
from benchmarks.large.filling import FACTS, VISITED, WAITING, fill, web_of
from benchmarks.large.trial import Figures, Trial
from benchmarks.meter import BenchmarkError
from benchmarks.table import markdown
from distcrawl.cli.demo.server import State

STORES = {"SQLite": Trial.on_sqlite, "Redis": Trial.on_redis}
ROWS: dict[str, tuple[Callable[[Figures], float | None], float, str]] = {
    "CPU ms a page": (lambda f: f.page_cpu, 1e3, ".2f"),
    "Wall ms a page": (lambda f: f.page_wall, 1e3, ".2f"),
    "CPU s to resume": (lambda f: f.resume_cpu, 1, ".2f"),
    "Wall s to resume": (lambda f: f.resume_wall, 1, ".2f"),
    "CPU s for `status`": (lambda f: f.status_cpu, 1, ".2f"),
    "Hosts visited": (lambda f: f.hosts_visited, 1, ",.0f"),
    "Node's peak MB": (lambda f: f.peak_bytes, 1e-6, ".0f"),
    "Longest call in the reactor, ms": (lambda f: f.longest_call[0], 1e3, ".0f"),
    "Longest pass of the reactor, ms": (lambda f: f.longest_pass, 1e3, ".0f"),
    "Longest garbage collection, ms": (lambda f: f.longest_collection, 1e3, ".0f"),
    "Longest call in Redis, ms": (lambda f: f.longest_in_redis, 1e3, ".0f"),
    "Idle node, % of a core": (lambda f: f.idle_share, 100, ".1f"),
}
COMPARED = 5  # The first so many rows get a ratio.


def redis_row(filled: Path, hosts: int) -> dict[str, str]:
    growth = json.loads((filled / FACTS).read_text())
    return {
        "URLs known": f"{hosts * (VISITED + WAITING):,}",
        "Bytes a visited URL": f"{growth['visit'] / hosts / VISITED:.1f}",
        "Bytes a waiting URL": f"{growth['queue'] / hosts / WAITING:.1f}",
        "Bytes a host, for its notes": f"{(growth['create'] + growth['note']) / hosts:.0f}",
        "Redis MB": f"{sum(growth.values()) / 1e6:.0f}",
    }


def node_rows(results: dict[str, dict[int, Figures]]) -> list[dict[str, str]]:
    rows = []
    for number, (name, (read, scale, form)) in enumerate(ROWS.items()):
        row = {"": name}
        for store, by_size in results.items():
            values = [read(figures) for figures in by_size.values()]
            for hosts, value in zip(by_size, values, strict=True):
                row[f"{store}, {hosts:,} hosts"] = (
                    "" if value is None else f"{value * scale:{form}}"
                )
            if len(values) > 1:
                row[f"{store}, ratio"] = (
                    f"{values[-1] / values[0]:.2f}" if number < COMPARED else ""
                )
        rows.append(row)
    return rows


async def measure(filled: Path, hosts: int, store: str, pages: int) -> Figures:
    state = State(web_of(hosts), latency=0.0)
    with tempfile.TemporaryDirectory(dir=filled.parent) as folder:
        async with await web.serve(state):
            figures = await STORES[store](Trial(filled, Path(folder), state), pages)
    print(f"{store}, {hosts:,} hosts: the longest call was in {figures.longest_call[1]}")
    return figures


async def run(options: argparse.Namespace) -> None:
    folders = {hosts: options.stores.resolve() / str(hosts) for hosts in options.hosts}
    for hosts, filled in folders.items():
        if not (filled / FACTS).exists():
            print(f"Filling {filled}", flush=True)
            await fill(filled, hosts)
    results = {
        store: {n: await measure(filled, n, store, options.pages) for n, filled in folders.items()}
        for store in options.store
    }
    print(f"\n{markdown([redis_row(filled, hosts) for hosts, filled in folders.items()])}")
    print(f"\n{markdown(node_rows(results))}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a large crawl beside a small one.")
    option = parser.add_argument
    option("--stores", type=Path, required=True, help="the folder that keeps the filled stores")
    option("--hosts", type=int, nargs="+", default=[10_000, 100_000], help="each with 100 URLs")
    option("--store", choices=STORES, nargs="+", default=list(STORES))
    option("--pages", type=int, default=5_000, help="to fetch in each trial")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    try:
        asyncio.run(run(parser.parse_args()))
    except BenchmarkError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
