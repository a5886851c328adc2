"""distcrawl beside its peers, one after another, on the same web.

CPU is the user and system time of all of a contestant's processes, with start-up and Redis.
Pages/s runs from launch to exit. What was fetched comes from the web's own record.
"""

import argparse
import compileall
import os
import platform
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import chart, grounds, meter
from benchmarks.contestants import CONTESTANTS, Contestant
from benchmarks.peers.task import CONCURRENCY, CONCURRENCY_PER_HOST, SEEDS
from benchmarks.table import markdown
from distcrawl.web import WHY_NOT_COMPILED

OURS = ("distcrawl", "distcrawl-redis")
GROUNDS = {
    "markup": grounds.markup_web,
    "http": grounds.test_web,
    "tls": grounds.test_web_over_tls,
    "real": grounds.real_site,
}


@dataclass(frozen=True)
class Round:
    cpu_ms_per_page: float
    pages_per_second: float
    peak_megabytes: float
    records: int
    missing: int
    refetched: int
    forbidden: int


def measure(contestant: Contestant, web: grounds.Ground) -> Round:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / SEEDS).write_text("\n".join(web.seeds))
        web.reset()
        with meter.metered() as usage:
            if contestant.needs_redis:
                with meter.private_redis(folder) as (url, server):
                    command = [word.replace("{redis}", url) for word in contestant.command]
                    meter.run(command, folder, usage, [server])
            else:
                meter.run(contestant.command, folder, usage)
        stats = web.stats()
        if not stats["fetched"]:
            raise meter.BenchmarkError("It fetched nothing.")
        return Round(
            cpu_ms_per_page=1000 * usage.cpu_seconds / stats["fetched"],
            pages_per_second=stats["fetched"] / usage.wall_seconds,
            peak_megabytes=usage.peak_bytes / 1e6,
            records=contestant.count_records(folder),
            missing=stats["missing"],
            refetched=stats["refetched"],
            forbidden=stats["forbidden_fetched"],
        )


def cpu_costs(results: dict[str, list[Round]]) -> dict[str, float]:
    return {name: median(r.cpu_ms_per_page for r in rounds) for name, rounds in results.items()}


def report(results: dict[str, list[Round]]) -> str:
    """Costs are the median of the rounds; counts are those of the worst."""
    cpu = cpu_costs(results)
    figures = [
        {
            "Crawler": name,
            "CPU ms/page": f"{cpu[name]:.2f}",
            "Pages/s": f"{median(r.pages_per_second for r in rounds):.0f}",
            "Peak MB": f"{median(r.peak_megabytes for r in rounds):.0f}",
            "Records": min(r.records for r in rounds),
            "Missing": max(r.missing for r in rounds),
            "Refetched": max(r.refetched for r in rounds),
            "Forbidden": max(r.forbidden for r in rounds),
        }
        for name, rounds in results.items()
    ]
    peers = [name for name in results if name not in OURS]
    ratios = [
        {"Pages per CPU-second": name}
        | {f"vs {peer}": f"{cpu[peer] / cpu[name]:.2f}x" for peer in peers}
        for name in results
        if name in OURS and peers
    ]
    return "\n\n".join(markdown(rows) for rows in (figures, ratios) if rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CONTESTANTS), help="default: %(default)s")
    parser.add_argument(
        "--on",
        choices=GROUNDS,
        default="markup",
        help="large pages like real sites' (default), plain pages by http or tls, or a real site",
    )
    parser.add_argument(
        "--markup", type=Path, metavar="FILE", help="JSON Lines with `html`: a page for each host"
    )
    parser.add_argument("--hosts", type=int, default=40)
    parser.add_argument("--pages", type=int, help="pages per host; default: 50, or 100 plain ones")
    parser.add_argument("--rounds", type=int, default=1, help="report the median of this many")
    parser.add_argument("--chart", type=Path, help="also draw the result in this SVG file")
    options = parser.parse_args()
    if unknown := set(options.only.split(",")) - set(CONTESTANTS):
        parser.error(f"no contestant {min(unknown)!r}; choose from {', '.join(CONTESTANTS)}")
    if options.markup and options.on != "markup":
        parser.error(f"--markup does not go with --on {options.on}")
    if options.pages is None:
        options.pages = 50 if options.on == "markup" else 100
    if min(options.hosts, options.pages, options.rounds) < 1:
        parser.error("--hosts, --pages and --rounds must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    results: dict[str, list[Round]] = {name: [] for name in options.only.split(",")}
    for package in ("distcrawl", "middlewares", "pipelines"):  # As pip did for the peers.
        compileall.compile_dir(meter.ROOT / package, quiet=1)
    ground = GROUNDS[options.on]
    if options.markup:
        ground = partial(grounds.markup_web, file=options.markup)
    with ground(options.hosts, options.pages) as (name_of_web, web):
        # Contestants take turns, so that a slow spell of the machine falls on all alike.
        for number in range(1, options.rounds + 1):
            for name, rounds in results.items():
                print(f"Round {number} of {options.rounds}: {name}", file=sys.stderr)
                rounds.append(measure(CONTESTANTS[name], web))
    print(
        f"\n{name_of_web}; {CONCURRENCY} requests in flight, "
        f"{CONCURRENCY_PER_HOST} a host; Python {platform.python_version()} on "
        f"{os.cpu_count()} {platform.machine()} cores; "
        f"page reader {'not ' * bool(WHY_NOT_COMPILED)}compiled\n\n{report(results)}"
    )
    if options.chart:
        speeds = {name: 1000 / cost for name, cost in cpu_costs(results).items()}
        options.chart.write_text(chart.bars(f"Pages per CPU-second: {name_of_web}", speeds, OURS))


if __name__ == "__main__":
    try:
        main()
    except meter.BenchmarkError as error:
        sys.exit(str(error))
