"""The whole crawl's progress: a live display on a terminal, a plain line now and then elsewhere."""

import asyncio
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection
from typing import Self

from scrapy import signals
from scrapy.crawler import Crawler

from distcrawl.cluster.config import checked, number
from distcrawl.cluster.status import Status
from distcrawl.core.notices import duration, notices
from distcrawl.frontier.hosts import HostTable
from distcrawl.node.node import Node
from distcrawl.node.terminal import terminal
from distcrawl.store.values import Counts

LIVE_INTERVAL = 0.5
RATE_WINDOW = 10.0


def _are_whole(statuses: Collection[Status]) -> bool:
    """Then even lower counts are true: the store has lost writes."""
    return bool(statuses) and all(status.counted and status.settled_in for status in statuses)


def _shortest_backoff(hosts: HostTable) -> float:
    """0 unless every host backs off, when the node would look as if it hung."""
    now, active = time.monotonic(), hosts.active.values()
    if hosts.inactive or any(host.throttle.backoff_until <= now for host in active):
        return 0.0
    return min((host.throttle.backoff_until - now for host in active), default=0.0)


class Display(ABC):
    unit = "page"

    def __init__(self, *, interval: float, live: bool) -> None:
        self._interval = interval
        self._live = live
        self._counts = Counts()
        self._samples: deque[tuple[float, int]] = deque()

    async def show(self) -> None:
        """Until cancelled."""
        await (self._show_live() if self._live else self._show_lines())

    @abstractmethod
    async def _figures(self) -> dict[str, str]: ...

    async def _show_lines(self) -> None:
        await asyncio.sleep(min(self._interval, 0.2))
        await self._figures()
        while True:
            await asyncio.sleep(self._interval)
            figures = await self._figures()
            terminal.say(", ".join(f"{name} {value}" for name, value in figures.items()))

    async def _show_live(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.table import Table

        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        with Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        ) as live:
            terminal.print_above_display = console.print
            try:
                while True:
                    await asyncio.sleep(LIVE_INTERVAL)
                    figures = await self._figures()
                    table = Table(box=None, header_style="dim", pad_edge=False)
                    for name in figures:
                        table.add_column(name, justify="right", style="bold", min_width=7)
                    table.add_row(*figures.values())
                    live.update(table, refresh=True)
            finally:
                terminal.print_above_display = None

    def _figures_of(self, statuses: Collection[Status]) -> dict[str, str]:
        # While buckets change hands, or a node has left, some are in nobody's count.
        total = Counts.total([status.counts for status in statuses])
        if total.settled >= self._counts.settled or _are_whole(statuses):
            self._counts = total
        counts = self._counts
        waiting = sum(max(status.hosts - status.in_flight, 0) for status in statuses)
        return {
            "fetched": f"{counts.fetched:,}",
            "queued": f"{counts.queued:,}",
            "failed": f"{counts.failed:,}",
            "duplicates": f"{counts.duplicates:,}",
            f"{self.unit}s/s": f"{self._rate(sum(status.fetched for status in statuses)):,.1f}",
            "hosts waiting": f"{waiting:,}",
        }

    def _rate(self, fetched: int) -> float:
        now = time.monotonic()
        if self._samples and fetched < self._samples[-1][1]:  # A node has left.
            self._samples.clear()
        self._samples.append((now, fetched))
        while len(self._samples) > 2 and self._samples[0][0] < now - RATE_WINDOW:
            self._samples.popleft()
        then, fetched_then = self._samples[0]
        return (fetched - fetched_then) / (now - then) if now > then else 0.0


class Progress(Display):
    def __init__(self, node: Node, *, interval: float, live: bool) -> None:
        super().__init__(interval=interval, live=live)
        self._node = node
        self._task: asyncio.Task[None] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        log_is_on_terminal = settings.getbool("LOG_ENABLED") and not settings["LOG_FILE"]
        progress = cls(
            Node.of(crawler),
            interval=checked("PROGRESS_INTERVAL", settings["PROGRESS_INTERVAL"], number(float, 0)),
            live=sys.stderr.isatty() and not log_is_on_terminal,
        )
        crawler.signals.connect(progress.start, signals.spider_opened)
        crawler.signals.connect(progress.stop, signals.spider_closed)
        return progress

    def start(self) -> None:
        crawl = self._node.crawl
        config, self.unit = crawl.config, crawl.unit
        shared = f" on {crawl.store.location}" if crawl.store.shared else ""
        notices.info(
            f"Crawl {crawl.name}{shared}: scope {config.scope}, {config.delay:g} s between "
            f"requests to a host. Results and log go to {self._node.job.folder}."
        )
        if self._interval:
            self._task = asyncio.create_task(self.show())

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _figures(self) -> dict[str, str]:
        node, session = self._node, self._node.session
        if node.sessions and node.sessions.outage and not session.is_running:
            return self._figures_of([]) | {"state": node.sessions.outage}
        figures = self._figures_of(statuses := session.statuses())
        if node.crawl.control.paused:
            figures["state"] = "paused"
        elif session.is_running and node.hooks.seed_request and not session.is_seeded:
            figures["state"] = "queueing the seeds"
        elif wait := _shortest_backoff(session.buckets.hosts):
            figures["state"] = f"this node's hosts rest for {duration(wait)} more"
        if node.crawl.store.shared:
            figures["nodes"] = f"{len(statuses)}"
            if statuses[-1].degraded:
                figures["store"] = "degraded"
        return figures
