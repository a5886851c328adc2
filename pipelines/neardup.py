"""The first pipeline: near-duplicates go no further.

Invariant: every item that waits for the index is given an answer or an error. With an error its
page stays unsettled, and is fetched again.
"""

import asyncio
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from distcrawl.cluster.config import CrawlConfig
from distcrawl.core.errors import CrawlError
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.node.loopthrottle import MOST, LoopThrottle
from distcrawl.node.node import Node
from distcrawl.node.record import PageRecord
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.duplicates import Query, sift
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import Outcome
from distcrawl.web.neardup.detector import Detector, SignedPage, marks

GATHER = 0.02  # Seconds for which pages wait for others to share a call to the store.


class NearDuplicatePipeline:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._detector: Detector | None = None
        self._cases: list[Query] = []
        self._throttle = LoopThrottle(
            MOST * 3 // 2
        )  # More than come in, or a backlog would never shrink.
        self._sifting = asyncio.Lock()
        self._batch: asyncio.Task[None] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        pipeline = cls(Node.of(crawler))
        crawler.signals.connect(pipeline.item_lost, signals.item_dropped)
        crawler.signals.connect(pipeline.item_lost, signals.item_error)
        return pipeline

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, PageRecord):
            return item
        try:
            return await self._keep_or_drop(item)
        except StoreUnavailable as error:
            self._leave_unsettled(item, error)
            # Scrapy would log any other error with the whole page, for every page in hand.
            raise DropItem("it will be fetched again", log_level="DEBUG") from None

    async def _keep_or_drop(self, item: PageRecord) -> dict[str, Any]:
        config, record = self._node.kit.crawl.config, dict(item)
        if not config.neardup_enabled:
            return record
        turn = self._node.fetch_of(item.request)
        signed = await self._sign(item, config)
        case = Query(item.url, signed, turn.entry if turn and config.neardup_drop else None)
        await self._sift(case)
        revisit = revisit_of(item.request)
        if revisit and not case.verdict:  # If that withdrew its old text, this files the new.
            await self._sift(case)
        verdict = case.verdict
        item.was_offered = verdict is None
        if verdict:
            self._node.crawler.stats.inc_value("neardup/duplicates")
            self._node.kit.traps.saw_duplicate(item.url, item.get("referer"), verdict.original)
        if not config.neardup_drop:
            return record | marks(verdict)
        if not verdict:
            return record
        kind = Kind.NOW_DUPLICATE if revisit else Kind.DUPLICATE
        self._node.results.journal.record(kind, {"url": item.url, **marks(verdict)})
        if turn:
            turn.conclude(Outcome.DUPLICATE)
        raise DropItem(f"near-duplicate of {verdict.original}", log_level="DEBUG")

    async def _sign(self, item: PageRecord, config: CrawlConfig) -> SignedPage:
        """By yielding, the pages of a pass take each step together, while its code is cached."""
        await asyncio.sleep(0)
        signed = self._detector_for(config).sign(item.url, item.page)
        if not signed.exemption:
            await asyncio.sleep(0)
            _ = signed.record  # Made here, or a large batch would make all of its in one call.
        return signed

    async def item_lost(self, item: Any) -> None:
        """A later pipeline did not keep the page. Scrapy waits for this, so its settling does."""
        if not (isinstance(item, PageRecord) and item.was_offered):
            return
        try:
            await self._sift(Query(item.url, None))
        except CrawlError as error:
            self._leave_unsettled(item, error)

    def _leave_unsettled(self, item: PageRecord, error: CrawlError) -> None:
        """The page stays leased, and the next term takes it up."""
        node = self._node
        if turn := node.fetch_of(item.request):
            turn.missed = True
        if isinstance(error, StoreUnavailable) and node.tenure:
            node.tenure.term.interrupt(error)
        else:
            node.fail(error)

    def _detector_for(self, config: CrawlConfig) -> Detector:
        choice = config.neardup_algorithm, config.neardup_threshold
        if self._detector is None or self._detector.choice != choice:
            self._detector = Detector(*choice)
        return self._detector

    async def _sift(self, case: Query) -> None:
        self._cases.append(case)
        if self._batch is None:
            self._batch = asyncio.create_task(self._sift_batch())
        await asyncio.shield(self._batch)
        await self._throttle.wait()  # Or the whole batch would reach the later pipelines at once.

    async def _sift_batch(self) -> None:
        await asyncio.sleep(GATHER)
        kit = self._node.kit
        async with self._sifting:  # A slow store gets larger batches, not a queue of small ones.
            cases, self._cases, self._batch = self._cases, [], None
            orphans = await sift(kit.crawl.store, cases)
        kit.outbox.entries += kit.visits.judged_anew(orphans)
