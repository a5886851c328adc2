"""One real node on a copy of a filled store: it crawls, is killed and resumed, and is paused."""

import asyncio
import contextlib
import os
import re
import shutil
import statistics
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import redis

from benchmarks.contestants import DISTCRAWL, JOBDIR
from benchmarks.large import probe
from benchmarks.large.filling import EMBEDDED, SEEDS, SHARED
from benchmarks.meter import BenchmarkError, _running, metered, private_redis
from distcrawl.cli.demo.server import State

RESUMES = 3
PAGES_BEFORE_A_KILL = 300
TIME_TO_QUIETEN, IDLE_TIME = 2.0, 8.0
PATIENCE = 120.0  # With no request at all.


@dataclass
class Figures:
    page_cpu: float = 0.0  # With that of Redis. All times are in seconds.
    page_wall: float = 0.0
    resume_cpu: float = 0.0
    resume_wall: float = 0.0
    status_cpu: float = 0.0
    idle_share: float = 0.0
    peak_bytes: int = 0
    hosts_visited: int = 0
    longest_call: tuple[float, str] = (0.0, "")
    longest_pass: float = 0.0
    longest_collection: float = 0.0
    longest_in_redis: float | None = None  # By the clock, as its slow log has it.


class Trial:
    def __init__(self, filled: Path, folder: Path, web: State) -> None:
        self._filled = filled
        self._folder = folder
        self._web = web
        self._figures = Figures()
        self._servers: list[psutil.Process] = []
        self._settings = [f"JOBDIR={JOBDIR}"]
        self._target = ["--job", JOBDIR]

    async def on_sqlite(self, pages: int) -> Figures:
        (self._folder / JOBDIR).mkdir()
        shutil.copy(self._filled / EMBEDDED, self._folder / JOBDIR)
        os.sync()  # Or the node's first checkpoint would wait for the whole copy.
        return await self._run(pages)

    async def on_redis(self, pages: int) -> Figures:
        data = shutil.copytree(self._filled / SHARED, self._folder / SHARED)
        with private_redis(data) as (url, server), redis.Redis.from_url(url) as client:
            while client.info("persistence")["loading"]:
                await asyncio.sleep(0.1)
            client.config_set("slowlog-log-slower-than", 1000, "slowlog-max-len", 100_000)
            client.slowlog_reset()
            self._servers, self._target = [server], ["--redis", url]
            self._settings.append(f"REDIS_URL={url}")
            figures = await self._run(pages)
            durations = [entry[2] for entry in client.execute_command("SLOWLOG", "GET", -1)]
            figures.longest_in_redis = max(durations, default=1000) / 1e6
        return figures

    async def _run(self, pages: int) -> Figures:
        figures = self._figures
        async with self._node() as node:
            await self._fetch(node, 1)
            cpu, wall = _cpu(node, *self._servers), time.monotonic()
            fetched = await self._fetch(node, pages)
            figures.page_cpu = (_cpu(node, *self._servers) - cpu) / fetched
            figures.page_wall = (time.monotonic() - wall) / fetched
            with metered() as usage:
                await self._command("status")
            figures.status_cpu = usage.cpu_seconds
        resumes = []
        for left in reversed(range(RESUMES)):
            cpu, wall = _cpu(*self._servers), time.monotonic()
            async with self._node() as node:
                await self._fetch(node, 1)
                resumes.append((_cpu(node, *self._servers) - cpu, time.monotonic() - wall))
                await self._fetch(node, PAGES_BEFORE_A_KILL)
                if not left:
                    figures.idle_share = await self._idle_share(node)
        figures.resume_cpu, figures.resume_wall = map(statistics.median, zip(*resumes, strict=True))
        figures.hosts_visited = len(self._web.record.last_arrival)
        figures.longest_call = probe.longest(self._folder, "call")
        figures.longest_pass, _ = probe.longest(self._folder, "pass")
        figures.longest_collection, _ = probe.longest(self._folder, "collection")
        return figures

    @contextlib.asynccontextmanager
    async def _node(self) -> AsyncIterator[psutil.Popen]:
        """With default settings. It ends by kill -9."""
        command = [*DISTCRAWL, "crawl", "site", "-a", f"seeds={self._filled / SEEDS}"]
        for setting in (*self._settings, probe.SETTING):
            command += ["-s", setting]
        with _running(command, self._folder) as node:
            yield node
            self._figures.peak_bytes = max(self._figures.peak_bytes, _peak_bytes(node))
            node.kill()
        await asyncio.sleep(0.2)  # For the web to read its last requests.

    async def _fetch(self, node: psutil.Popen, pages: int) -> int:
        """Waits for at least so many more pages, and counts them."""
        record = self._web.record
        before = record.fetches.total()
        arrivals, deadline = len(record.arrivals), time.monotonic() + PATIENCE
        while len(record.arrivals) < arrivals + pages or record.fetches.total() < before + pages:
            if record.arrivals:
                deadline = max(deadline, record.arrivals[-1].arrived + PATIENCE)
            if node.poll() is not None or time.monotonic() > deadline:
                log = next(self._folder.glob("python*.log")).read_text()
                raise BenchmarkError(f"The node has stopped fetching:\n{log[-2000:]}")
            await asyncio.sleep(0.01)
        return record.fetches.total() - before

    async def _idle_share(self, node: psutil.Popen) -> float:
        await self._command("pause")
        journal, size = self._folder / JOBDIR / "journal.jsonl", -1
        while size != (size := journal.stat().st_size):  # The pages in hand are finished first.
            await asyncio.sleep(TIME_TO_QUIETEN)
        before = _cpu(node)
        await asyncio.sleep(IDLE_TIME)
        return (_cpu(node) - before) / IDLE_TIME

    async def _command(self, name: str) -> None:
        command = await asyncio.create_subprocess_exec(
            *DISTCRAWL, name, *self._target, cwd=self._folder, stdout=asyncio.subprocess.DEVNULL
        )
        if await command.wait():
            raise BenchmarkError(f"`distcrawl {name}` failed.")


def _cpu(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _peak_bytes(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024
