"""How a crawl's cost grows with its size, and its speed with its nodes.

    python -m benchmarks.growth pages [SIZE...]     # default: 10000 100000
    python -m benchmarks.growth nodes [COUNT...]    # default: 1 and 2, and 4 on more cores

Both crawl 40 hosts of plain pages, with every default feature on. The web's server and Redis share
the cores with the nodes. Ratios are to the first row.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import meter
from benchmarks.compare import measure
from benchmarks.contestants import CONTESTANTS
from benchmarks.peers.task import SEEDS
from benchmarks.table import markdown
from distcrawl.cli.demo.testweb import WebProcess

HOSTS = 40
PAGES_FOR_NODES = 20_000

Row = dict[str, object]


def by_pages(sizes: list[int], name: str) -> list[Row]:
    rounds = {}
    for size in sizes:
        with WebProcess(hosts=HOSTS, pages=max(size // HOSTS, 1)) as web:
            rounds[size] = measure(CONTESTANTS[name], web)
    first = rounds[sizes[0]]
    return [
        {
            name: f"{size:,} pages",
            "Size": f"{size / sizes[0]:.1f}x",
            "CPU": f"{size * one.cpu_ms_per_page / sizes[0] / first.cpu_ms_per_page:.1f}x",
            "Time": f"{size / one.pages_per_second / sizes[0] * first.pages_per_second:.1f}x",
            "Memory": f"{one.peak_megabytes / first.peak_megabytes:.1f}x",
            "CPU ms/page": f"{one.cpu_ms_per_page:.2f}",
            "Peak MB": f"{one.peak_megabytes:.0f}",
            "Missing": one.missing,
        }
        for size, one in rounds.items()
    ]


def by_nodes(counts: list[int], pages: int) -> list[Row]:
    """Pages/s is by the web's record, from its first request to its last."""
    rows: list[Row] = []
    speeds = []
    with WebProcess(hosts=HOSTS, pages=max(pages // HOSTS, 1)) as web:
        for count in counts:
            web.reset()
            cpu_seconds = _crawl_with(count, web.seeds)
            stats = web.stats()
            speeds.append(stats["fetched"] / stats["seconds"])
            rows.append(
                {
                    "Nodes": count,
                    "Pages/s": f"{speeds[-1]:.0f}",
                    "Ratio": f"{speeds[-1] / speeds[0]:.2f}x",
                    "CPU ms/page": f"{1000 * cpu_seconds / stats['fetched']:.2f}",
                    "Missing": stats["missing"],
                    "Refetched": stats["refetched"],
                }
            )
    return rows


def _crawl_with(nodes: int, seeds: list[str]) -> float:
    """Gives the CPU seconds of the nodes and Redis."""
    with (
        tempfile.TemporaryDirectory() as temporary,
        meter.metered() as usage,
        meter.private_redis(Path(temporary)) as (url, _),
        ThreadPoolExecutor(nodes) as threads,
    ):
        command = [word.replace("{redis}", url) for word in CONTESTANTS["distcrawl-redis"].command]

        def run(number: int) -> None:
            (folder := Path(temporary, str(number))).mkdir()
            (folder / SEEDS).write_text("\n".join(seeds))
            meter.run(command, folder, meter.Usage())

        list(threads.map(run, range(nodes)))
    return usage.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("by", choices=("pages", "nodes"))
    parser.add_argument("numbers", nargs="*", type=int)
    parser.add_argument("--pages", type=int, default=PAGES_FOR_NODES, help="in all, for `nodes`")
    options = parser.parse_args()
    if min([options.pages, *options.numbers]) < 1:
        parser.error("every number must be at least 1")
    if options.by == "nodes":
        counts = options.numbers or [1, 2, 4][: 2 + ((os.cpu_count() or 1) > 4)]
        print(markdown(by_nodes(counts, options.pages)))
        return
    for name in ("distcrawl", "distcrawl-redis"):
        print(markdown(by_pages(options.numbers or [10_000, 100_000], name)), end="\n\n")


if __name__ == "__main__":
    try:
        main()
    except meter.BenchmarkError as error:
        sys.exit(str(error))
