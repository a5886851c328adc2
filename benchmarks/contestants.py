"""How to start each crawler on the task, and how to count what it wrote."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.peers.task import CONCURRENCY, CONCURRENCY_PER_HOST, RESULTS, SEEDS

DISTCRAWL = [sys.executable, "-m", "distcrawl"]
JOBDIR = "job"


@dataclass(frozen=True)
class Contestant:
    command: list[str]  # "{redis}" stands for the URL of a private Redis.
    count_records: Callable[[Path], int]

    @property
    def needs_redis(self) -> bool:
        return any("{redis}" in word for word in self.command)


def distcrawl(*options: str) -> Contestant:
    command = [
        *(*DISTCRAWL, "crawl", "site", "-a", f"seeds={SEEDS}", "-s", f"JOBDIR={JOBDIR}"),
        *("-s", "DOWNLOAD_DELAY=0", "-s", f"CONCURRENT_REQUESTS={CONCURRENCY}"),
        *("-s", f"CONCURRENT_REQUESTS_PER_DOMAIN={CONCURRENCY_PER_HOST}", *options),
    ]
    return Contestant(command, lambda folder: len(export(folder)))


def peer(module: str, *arguments: str) -> Contestant:
    command = [sys.executable, "-m", f"benchmarks.peers.{module}", *arguments]
    return Contestant(command, lambda folder: (folder / RESULTS).read_bytes().count(b"\n"))


def export(folder: Path, *flags: str) -> list[dict[str, Any]]:
    """The records of the crawl that distcrawl ran in this folder."""
    lines = subprocess.check_output([*DISTCRAWL, "export", str(folder / JOBDIR), *flags])
    return [json.loads(line) for line in lines.splitlines()]


CONTESTANTS = {
    "distcrawl": distcrawl(),
    "distcrawl-redis": distcrawl("-s", "REDIS_URL={redis}"),
    "scrapy": peer("with_scrapy"),
    "scrapy-redis": peer("with_scrapy", "{redis}"),
    "crawlee": peer("with_crawlee"),
    "aiohttp": peer("with_aiohttp"),
}
