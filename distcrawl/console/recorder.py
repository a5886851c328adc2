"""A node's side of the console and the report.

Invariant: nothing here can fail a crawl, and a node with no news writes nothing. What is recorded
is for people to look at, so a crash may lose its last second.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any, Self, TypeVar

import orjson
from scrapy import signals
from scrapy.crawler import Crawler

from distcrawl.cluster.counts import as_listed
from distcrawl.cluster.crawl import total
from distcrawl.core.errors import CrawlError
from distcrawl.node.node import Node
from distcrawl.node.sidefiles import HISTORY, HistoryRow, append
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import Counts

logger = logging.getLogger(__name__)

INTERVAL = 1.0
STORE_PATIENCE = 2.0
PINNED = 12  # Of pages, and of duplicate pairs.
LONGEST_TEXT = 300
GAP_SHARE, LONGEST_GAP = 1 / 300, 60.0  # Samples are this share of the node's age apart.

Answer = TypeVar("Answer")
Sighting = tuple[float, Mapping[str, Any]]


class Recorder:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._pages: deque[Sighting] = deque(maxlen=PINNED)
        self._duplicates: deque[Sighting] = deque(maxlen=PINNED)
        self._has_news = False
        self._last: HistoryRow | None = None
        self._fetched = 0  # By this process, at the last row.
        self._next_sample = -math.inf
        self._task: asyncio.Task[None] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        recorder = cls(Node.of(crawler))
        crawler.signals.connect(recorder.start, signals.spider_opened)
        return recorder

    def start(self) -> None:
        node = self._node
        node.results.journal.listeners.append(self.saw_record)
        node.before_closing(self._finish)
        self._task = asyncio.create_task(self._run())

    def saw_record(self, kind: Kind, at: float, record: Mapping[str, Any]) -> None:
        if kind is Kind.PAGE:
            self._pages.append((at, record))
        if record.get("duplicate_of"):
            self._duplicates.append((at, record))
        self._has_news = True

    async def _run(self) -> None:
        node, had_news = self._node, False
        while True:
            has_news, self._has_news = self._has_news, False
            if node.session.is_running or self._last is None:
                state = "paused" if node.crawl.control.paused else "running"
                # What was in flight at a pause is committed after its news.
                is_settling = state == "paused" and (has_news or had_news)
                if self._last is None or state != self._last.state or is_settling:
                    await self._sample(await self._from_store(total(node.crawl)), state)
                elif has_news and time.monotonic() >= self._next_sample:
                    await self._sample(self._counts_by_heartbeats(), state)
                if has_news:
                    await self._pin()
            had_news = has_news
            await asyncio.sleep(INTERVAL)

    async def _finish(self) -> None:
        assert self._task
        self._task.cancel()
        if counts := self._node.counts:  # So the store answers.
            self._write(counts, "finished" if self._node.is_finished else "stopped")
            await self._pin()

    def _counts_by_heartbeats(self) -> Counts | None:
        """Costs no call to the store. None while buckets change hands, and counts are missing."""
        statuses = self._node.session.statuses()
        counts = Counts.total([status.counts for status in statuses])
        is_whole = counts.added and all(
            status.counted and status.has_its_buckets for status in statuses
        )
        return counts if is_whole else None

    async def _sample(self, counts: Counts | None, state: str) -> None:
        if counts and (listed := await self._from_store(as_listed(self._node.crawl, counts))):
            self._write(listed, state)

    def _write(self, counts: Counts, state: str) -> None:
        node, now = self._node, time.monotonic()
        self._next_sample = now + min((now - node.started_at) * GAP_SHARE, LONGEST_GAP)
        fetched, at = node.frontier.stats.fetched, round(node.clock.store_time(), 3)
        new = fetched - self._fetched if self._last else None
        self._last = HistoryRow(at, counts.fetched, counts.queued, new, state)
        self._fetched = 0 if new is None else fetched
        path = node.job.folder / HISTORY
        try:
            append(path, [tuple(self._last)])
        except OSError as error:
            logger.info("Cannot write %s: %s", path, error.strerror)

    async def _pin(self) -> None:
        frontier = self._node.frontier
        note = {
            "pages": _brief(self._pages, "url", "title", "agent", "status"),
            "duplicates": _brief(self._duplicates, "url", "duplicate_of", "similarity"),
        }
        await self._from_store(
            frontier.crawl.store.set_recent_pages(frontier.node, orjson.dumps(note))
        )

    async def _from_store(self, call: Awaitable[Answer]) -> Answer | None:
        try:
            async with asyncio.timeout(STORE_PATIENCE):
                return await call
        except StoreUnavailable as error:
            # Only one caller is told of a lost connection, and writes may have gone with it.
            self._node.session.interrupt(error)
        except (CrawlError, TimeoutError) as error:
            logger.debug("The recorder goes on without the store: %r", error)
        return None


def _brief(sightings: Iterable[Sighting], *fields: str) -> list[dict[str, Any]]:
    """Another spider's items may lack the fields, or hold anything in them."""

    def short(value: Any) -> Any:
        return value if isinstance(value, int | float | None) else str(value)[:LONGEST_TEXT]

    return [
        {"time": at} | {field: short(record.get(field)) for field in fields}
        for at, record in sightings
        if record.get("url")
    ]
