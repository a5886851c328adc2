"""A node's side of the console, the report and the graph.

Invariant: nothing here can fail a crawl, and a node with no news does no work. What is recorded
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

from distcrawl.cluster.crawl import total
from distcrawl.core.errors import CrawlError
from distcrawl.node.node import Node
from distcrawl.node.sidefiles import HISTORY, HOST_LINKS, HostLinks, append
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
        self._links = HostLinks()
        self._news = asyncio.Event()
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
        node.frontier.link_listeners.append(self._links.saw_page)
        node.before_closing(self._finish)
        self._task = asyncio.create_task(self._run())

    def saw_record(self, kind: Kind, at: float, record: Mapping[str, Any]) -> None:
        if kind is Kind.PAGE:
            self._pages.append((at, record))
        if record.get("duplicate_of"):
            self._duplicates.append((at, record))
        self._news.set()

    async def _run(self) -> None:
        self._sample(await self._from_store(total(self._node.crawl)))
        while True:
            await self._news.wait()
            self._news.clear()
            self._save(HOST_LINKS, self._links.take())
            if self._node.session.is_running:
                if time.monotonic() >= self._next_sample:
                    self._sample(self._counts_by_heartbeats())
                await self._pin()
            await asyncio.sleep(INTERVAL)

    async def _finish(self) -> None:
        assert self._task
        self._task.cancel()
        self._save(HOST_LINKS, self._links.take())
        if self._node.counts:  # So the store answers.
            self._sample(self._node.counts)
            await self._pin()

    def _counts_by_heartbeats(self) -> Counts | None:
        """Costs no call to the store. None while buckets change hands, and counts are missing."""
        statuses = self._node.session.statuses()
        counts = Counts.total([status.counts for status in statuses])
        is_whole = counts.added and all(
            status.counted and status.has_its_buckets for status in statuses
        )
        return counts if is_whole else None

    def _sample(self, counts: Counts | None) -> None:
        if counts is not None:
            now = time.monotonic()
            self._next_sample = now + min((now - self._node.started_at) * GAP_SHARE, LONGEST_GAP)
            self._save(
                HISTORY, [(round(self._node.clock.store_time(), 3), counts.fetched, counts.queued)]
            )

    def _save(self, name: str, rows: Iterable[Any]) -> None:
        path = self._node.job.folder / name
        try:
            append(path, rows)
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
