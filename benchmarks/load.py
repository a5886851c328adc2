"""One node under load: a slow web, very many requests in flight, and many polite hosts.

    python -m benchmarks.load [latency] [flight] [politeness]

Every default feature is on. Times come from launch to exit, or from the web's own record.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks import meter
from benchmarks.contestants import DISTCRAWL, JOBDIR
from benchmarks.peers.task import SEEDS
from benchmarks.table import markdown
from distcrawl.cli.demo.testweb import WebProcess

Row = dict[str, object]


def crawl(web: WebProcess, *arguments: str, **settings: float) -> tuple[meter.Usage, Any]:
    """What it cost, and its status at the end."""
    command = [*DISTCRAWL, "crawl", "site", "-a", f"seeds={SEEDS}", "-s", f"JOBDIR={JOBDIR}"]
    command += [word for argument in arguments for word in ("-a", argument)]
    command += [word for name, value in settings.items() for word in ("-s", f"{name}={value}")]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / SEEDS).write_text("\n".join(web.seeds))
        with meter.metered() as usage:
            meter.run(command, folder, usage)
        status = [*DISTCRAWL, "status", "--json", "--job", str(folder / JOBDIR)]
        return usage, json.loads(subprocess.check_output(status))


def latency() -> Row:
    """The web is larger than the crawl, so that new URLs keep coming, as on the live web."""
    with WebProcess(hosts=250, pages=500, latency=0.2) as web:
        usage, status = crawl(
            web,
            "max_pages=50000",
            DOWNLOAD_DELAY=0,
            CONCURRENT_REQUESTS=1024,
            CONCURRENT_REQUESTS_PER_DOMAIN=8,
        )
        stats = web.stats()
    found = status["fetched"] + status["queued"] + status.get("parked", 0)
    return {
        "Pages, at 200 ms": f"{stats['fetched']:,}",
        "Most in flight": f"{stats['most_in_flight']:,}",
        "Pages/s": f"{stats['fetched'] / usage.wall_seconds:,.0f}",
        "New URLs/s": f"{found / usage.wall_seconds:,.0f}",
        "CPU ms/page": f"{1000 * usage.cpu_seconds / stats['fetched']:.2f}",
        "Peak MB": f"{usage.peak_bytes / 1e6:.0f}",
    }


def flight() -> Row:
    """Answers are slow enough for one core to have sent all requests before the first returns."""
    with WebProcess(hosts=1500, pages=10, latency=20) as web:
        usage, status = crawl(
            web, DOWNLOAD_DELAY=0, CONCURRENT_REQUESTS=10_000, CONCURRENT_REQUESTS_PER_DOMAIN=8
        )
        stats = web.stats()
    return {
        "Most in flight": f"{stats['most_in_flight']:,}",
        "Pages": f"{status['fetched']:,}",
        "Failed": status["failed"],
        "Missing": stats["missing"],
        "Refetched": stats["refetched"],
        "Peak MB": f"{usage.peak_bytes / 1e6:.0f}",
    }


def politeness() -> Row:
    """The allowed rate is one request a second to each host, from the first request to the last."""
    hosts, delay = 200, 1.0
    with WebProcess(hosts=hosts, pages=100) as web:
        crawl(web, DOWNLOAD_DELAY=delay)
        stats, times = web.stats(), defaultdict(list)
        for arrival in web.arrivals():
            times[arrival.host].append(arrival.arrived)
    gaps = sum(len(arrived) - 1 for arrived in times.values())
    return {
        "Hosts, at 1 s": hosts,
        "Requests/s": f"{gaps / stats['seconds']:.1f}",
        "Of the allowed rate": f"{gaps * delay / hosts / stats['seconds']:.1%}",
        "Shortest gap, s": stats["gap_min"],
        "Missing": stats["missing"],
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, flight, politeness)}
    if not parts.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        print(markdown([parts[name]()]), end="\n\n", flush=True)
