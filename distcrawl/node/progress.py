"""What a node prints of its crawl: the progress, live or as plain lines, and the summary."""

import asyncio
import re
import shlex
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Self

from scrapy import signals
from scrapy.crawler import Crawler

from distcrawl.cluster.config import checked, number
from distcrawl.cluster.status import Status
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import HAS_JOINED, duration, notices, printable
from distcrawl.core.reasons import Code
from distcrawl.frontier.recrawl import show_changes
from distcrawl.node.log import terminal
from distcrawl.node.node import Node
from distcrawl.node.scrapyd import is_hosted
from distcrawl.store.values import Counts
from distcrawl.web import WHY_NOT_COMPILED

LIVE_INTERVAL = 0.5
RATE_WINDOW = 10.0
MUCH = 0.2  # The share of failures at which the summary says why.

NEVER_BEGAN = "Stopped before the crawl began."

_SECRET_SETTING = re.compile(r"((?:REDIS_PARAMS|\w*PASS\w*|\w*SECRET\w*)=).*", re.DOTALL)
_URL_SECRET = re.compile(r"(://[^/:@]*:).*(?=@)|(password=)[^&]*")


def _are_whole(statuses: Collection[Status]) -> bool:
    """Then even lower counts are true: the store has lost writes."""
    return bool(statuses) and all(status.counted and status.has_its_buckets for status in statuses)


def _backoffs(node: Node) -> str:
    """Empty unless every host waits, when the node would look as if it hung."""
    hosts, outage = node.session.buckets.hosts, node.frontier.health.outage
    waiting = hosts.backing_off()
    if not waiting or (not outage and (hosts.inactive or len(waiting) < len(hosts.active))):
        return ""
    host = min(waiting, key=lambda host: host.throttle.backoff_until)
    whom = host.name + f" and {len(waiting) - 1:,} more" * (len(waiting) > 1)
    cause = printable(str(host.trouble.reason)) if host.trouble else "it asked to wait"
    wait = duration(max(host.throttle.backoff_until - node.clock.monotonic(), 0))
    return f"waiting for {'the network' if outage else whom} ({cause}), next try in {wait}"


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
            f"requests to a host. {HAS_JOINED} {self._node.job.folder}."
        )
        if WHY_NOT_COMPILED:
            notices.info(f"The page reader is not compiled, so it is slower: {WHY_NOT_COMPILED}.")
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
        elif (uploader := node.results.uploader) and uploader.outage:
            figures["state"] = f"waiting for {uploader.url}"
        elif session.is_running and node.hooks.seed_request and not session.is_seeded:
            figures["state"] = "queueing the seeds"
        elif backoffs := _backoffs(node):
            figures["state"] = backoffs
        elif count := sum(status.backing_off for status in statuses):
            figures["backing off"] = f"{count:,}"
        if node.crawl.store.shared:
            figures["nodes"] = f"{len(statuses)}"
            if statuses[-1].degraded:
                figures["store"] = "degraded"
        return figures


def verdict(node: Node) -> CrawlError | None:
    """Why the node did not do its job, if it did not."""
    if node.error or node.sessions is None:
        return node.error
    stats, counts = node.frontier.stats, node.counts
    if node.is_finished and counts and not (counts.fetched or node.crawl.control.recrawls):
        example = f" ({stats.first_problem})" if stats.first_problem else ""
        if not counts.failed:
            return CrawlError(f"No seed gave a page{example}. Start a new crawl from other seeds.")
        if Code.SPIDER_ERROR.value in example:
            log = node.crawler.settings["LOG_FILE"] or node.job.log
            remedy = f"Mend it, and run the same command. The traceback is in {log}."
            return CrawlError(f"The spider raised an error, and gave no page{example}. {remedy}")
        remedy = "Check the seeds and the network, and try again."
        return CrawlError(f"Every seed was unreachable or refused{example}. {remedy}")
    return None


def last_lines(node: Node) -> Iterator[str]:
    if node.sessions is None:
        yield NEVER_BEGAN
        return
    seconds, unit = time.monotonic() - node.started_at, node.crawl.unit
    line = outcome(node.counts, seconds, is_finished=node.is_finished, unit=unit)
    stats = node.frontier.stats
    shared = node.crawl.store.shared
    yield line + (f" in the cluster; {stats.fetched:,} fetched by this node." if shared else ".")
    if node.is_finished and not (shared or stats.outcomes or stats.skips or stats.revisits):
        yield from _nothing_to_do(node)
    if changes := node.frontier.recrawl.changes:
        yield f"Recrawl, in this run: {show_changes(changes)}."
        yield f"Changes: distcrawl recrawl {shlex.quote(str(node.job.folder))} --list"
    if (counts := node.counts) and counts.failed > MUCH * (tried := counts.failed + counts.fetched):
        line = f"Much of the crawl failed: {counts.failed:,} of {tried:,} URLs."
        yield line + (f" In this run: {_commonest(stats.failures, 3)}." if stats.failures else "")
    if stats.skips:
        yield f"Skipped in this run: {_commonest(stats.skips, 6)}."
    yield from next_steps(
        node.crawl.config.results_url or node.job.folder,
        node.counts,
        is_finished=node.is_finished,
        command=_command(node),
        others=" (add the other nodes' folders)" * (shared and not node.crawl.config.results_url),
        unit=unit,
    )


def _nothing_to_do(node: Node) -> Iterator[str]:
    """The counts are the whole crawl's, so a second run looks as if it had fetched them."""
    if node.counts and not node.counts.queued:
        yield (
            "The crawl was finished already, so this run fetched nothing. "
            "To crawl afresh, add -s SCHEDULER_FLUSH_ON_START=True."
        )
        if node.crawler.spider and node.crawler.spider.name == "site":
            folder = shlex.quote(str(node.job.folder))
            yield f"To fetch only what has changed, first run: distcrawl recrawl {folder}"


def _commonest(reasons: Counter[str], most: int) -> str:
    return "; ".join(f"{printable(reason)} ({n:,})" for reason, n in reasons.most_common(most))


def outcome(counts: Counts | None, seconds: float, *, is_finished: bool, unit: str = "page") -> str:
    limited = is_finished and counts and counts.queued
    state = "Reached max_pages" if limited else "Finished" if is_finished else "Stopped"
    line = f"{state} after {duration(seconds)}"
    if counts:
        shown = {
            unit if counts.pages == 1 else f"{unit}s": counts.pages,
            "duplicate" if counts.duplicates == 1 else "duplicates": counts.duplicates,
            "failed": counts.failed,
            "skipped": counts.skipped,
            "queued": counts.queued,
        }
        line += ": " + ", ".join(f"{count:,} {name}" for name, count in shown.items())
    return line


def next_steps(
    results: Path | str,
    counts: Counts | None,
    *,
    is_finished: bool,
    command: str,
    others: str,
    unit: str = "page",
) -> Iterator[str]:
    folder = shlex.quote(str(results))
    yield f"Results: distcrawl export {folder} > {unit}s.jsonl{others}"
    if counts and counts.failed:
        yield f"Failures: distcrawl export {folder} --failures"
    if not is_finished:
        yield f"To resume: {command}"
    elif counts and counts.queued:
        larger = f"max_pages={2 * counts.fetched}"
        command, count = re.subn(r"\bmax_pages=\d+", larger, command)
        yield f"To go on, resume with a larger max_pages: {command}" + f" -a {larger}" * (not count)


def without_secrets(words: Iterable[str]) -> str:
    return shlex.join(_URL_SECRET.sub(r"\1\2***", _SECRET_SETTING.sub(r"\1***", w)) for w in words)


def _command(node: Node) -> str:
    if is_hosted(vars(node.crawler.spider)):
        return f"schedule it again with JOBDIR={node.job.folder}"
    program = "scrapy" if "scrapy" in Path(sys.argv[0]).parts[-2:] else "distcrawl"
    words = [program, "crawl", *(word for word in sys.argv[1:] if word != "crawl")]
    if not node.crawler.settings["JOBDIR"]:
        words += ["-s", f"JOBDIR={node.job.folder}"]
    return without_secrets(words)
