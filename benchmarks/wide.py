"""One node on more hosts than any of its caches holds, so that all are full at once.

    python -m benchmarks.wide [HOSTS]

With default settings it fetches as many pages as there are hosts, and queues their links. It needs
Linux.
"""

import asyncio
import resource
import sys
import tempfile
from pathlib import Path

from benchmarks import meter
from benchmarks.contestants import DISTCRAWL, JOBDIR
from benchmarks.large import probe, web
from benchmarks.large.filling import SEEDS, web_of
from benchmarks.table import markdown
from distcrawl.demo.server import State

HOSTS = 40_000


async def measure(hosts: int, folder: Path) -> dict[str, str]:
    pages = web_of(hosts)
    state = State(pages, latency=0.0)
    (folder / SEEDS).write_text("\n".join(pages.url(host, 0) for host in range(hosts)))
    command = [*DISTCRAWL, "crawl", "site", "-a", f"seeds={SEEDS}", "-a", f"max_pages={hosts}"]
    command += ["-s", f"JOBDIR={JOBDIR}", "-s", probe.SETTING]
    async with await web.serve(state):
        with meter.metered() as usage:
            await asyncio.to_thread(meter.run, command, folder, usage)
    call, place = probe.longest(folder, "call")
    return {
        "Hosts visited": f"{len(state.record.last_arrival):,}",
        "CPU ms/page": f"{1000 * usage.cpu_seconds / hosts:.2f}",
        "Peak MB": f"{usage.peak_bytes / 1e6:.0f}",
        "Longest collection, ms": f"{1000 * probe.longest(folder, 'collection')[0]:.0f}",
        "Longest call, ms": f"{1000 * call:.0f}",
        "In": place,
    }


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(map(str.isdecimal, sys.argv[1:])):
        sys.exit(__doc__)
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with tempfile.TemporaryDirectory() as name:
        print(markdown([asyncio.run(measure(int([HOSTS, *sys.argv[1:]][-1]), Path(name)))]))
