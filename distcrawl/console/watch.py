"""Keeping an eye on a crawl: one look a second, however many pages are open.

Invariant: after any trouble the crawl is opened afresh, since the store may have gone back in
time. Until that works, the last status stands, and `trouble` says why it is old.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.errors import CrawlError
from distcrawl.ops.control.status import crawl_status
from distcrawl.ops.report.history import History, Sample
from distcrawl.store.base import StoreUnavailable

INTERVAL = 1.0
PATIENCE = 5.0
RECENT_SECONDS = 300
DEPARTURES_SECONDS = 600

Answer = TypeVar("Answer")
Opener = Callable[[], AbstractAsyncContextManager[Crawl]]


class Watch:
    def __init__(self, open_crawl: Opener, earlier: Iterable[Sample] = ()) -> None:
        self.status: dict[str, Any] = {}
        self.trouble: str | None = None
        self.history = History()
        self.recent: list[Sample] = []
        self.has_looked = asyncio.Event()
        self._open_crawl = open_crawl
        self._crawl: Crawl | None = None
        self._crawl_id: str | None = None
        self._departures: dict[str, float] = {}
        self._looking = asyncio.Lock()
        self._looked_at = 0.0
        for sample in earlier:
            self._remember(sample)

    async def ask(self, question: Callable[[Crawl], Awaitable[Answer]]) -> Answer:
        """The one way to the crawl, since only one caller is told of a lost connection."""
        if (crawl := self._crawl) is None:
            raise StoreUnavailable(self.trouble)
        try:
            return await question(crawl)
        except StoreUnavailable as error:
            if crawl is self._crawl:
                self._crawl, self.trouble = None, str(error)
            raise

    def view(self) -> dict[str, Any]:
        age = round(time.monotonic() - self._looked_at, 1)
        return self.status | {"trouble": self.trouble, "age": age}

    async def run(self) -> None:
        """Until cancelled. Trouble before the first look is the caller's to report."""
        while True:
            try:
                async with self._open_crawl() as self._crawl:
                    while True:
                        await self.look()
                        await asyncio.sleep(INTERVAL)
            except CrawlError as error:
                if not self.has_looked.is_set():
                    raise
                self._crawl, self.trouble = None, str(error)
            await asyncio.sleep(INTERVAL)

    async def look(self) -> None:
        async with self._looking:  # Or an older status could replace a newer one.
            await self.ask(self._look_at)

    async def _look_at(self, crawl: Crawl) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                status = await crawl_status(crawl)
                is_there = await crawl.store.describe() == crawl.record
        except TimeoutError:
            raise StoreUnavailable(
                f"{crawl.store.location} has not answered for {PATIENCE:g} s. Check that it runs."
            ) from None
        if not is_there:  # Or an emptied store would pass for a crawl with no work.
            raise CrawlError(f"{crawl.store.location} no longer holds this crawl.")
        if self._crawl_id not in (None, crawl.record.id):  # Deleted, and begun anew.
            self.history, self.recent = History(), []
        self._crawl_id = crawl.record.id
        if self._is_worth_plotting(status):
            self._remember(Sample(status["time"], status["fetched"], status["queued"]))
        self.status = status | {"store": crawl.store.location, "gone": self._gone(status)}
        self.trouble, self._looked_at = None, time.monotonic()
        self.has_looked.set()

    def _is_worth_plotting(self, status: dict[str, Any]) -> bool:
        """A crawl that has ended must not be squeezed into a corner of its chart."""
        last = self.recent[-1][1:] if self.recent else None
        return bool(status["nodes"]) or last != (status["fetched"], status["queued"])

    def _remember(self, sample: Sample) -> None:
        if self.recent and sample.time <= self.recent[-1].time:
            return
        self.history.add(sample)
        self.recent.append(sample)
        while self.recent[0].time < sample.time - RECENT_SECONDS:
            del self.recent[0]

    def _gone(self, status: dict[str, Any]) -> list[dict[str, Any]]:
        """The store forgets a node that has left or died, and an operator would want to know."""
        now, live = status["time"], {node["node"] for node in status["nodes"]}
        self._departures |= {node["node"]: now for node in self.status.get("nodes", ())}
        self._departures = {
            node: left
            for node, left in self._departures.items()
            if node not in live and left > now - DEPARTURES_SECONDS
        }
        return [{"node": node, "time": left} for node, left in self._departures.items()]
