"""The items of a near-duplicate page go no further.

A page is judged once, by the document that is kept with its fetch, and all its items fare alike.

Invariant: every item that waits for the index is given an answer or an error. With an error its
page stays unsettled, and is fetched again.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from scrapy.http import HtmlResponse, Response

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.fetch import Event, Fetch, FetchDeferred
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.node import itemtools
from distcrawl.node.node import Node
from distcrawl.node.origin import current_origin
from distcrawl.node.reactor import MOST, LoopThrottle
from distcrawl.node.reading import already_read
from distcrawl.spiders.site import Judge, SiteSpider
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.duplicates import Query, deduplicate
from distcrawl.store.results.journal import Kind
from distcrawl.web.neardup.detector import Detector, SignedPage, Verdict, duplicate_fields
from distcrawl.web.page import Document, Page, PageReader, PageRefused
from distcrawl.web.urls import EXACT, host_of

GATHER = 0.02  # Seconds for which pages wait for others to share a call to the store.
LONG_TEXT = 500_000  # Characters. Signing so many takes up to a tenth of a second.


@dataclass(slots=True)
class _Check:
    """One page against the index."""

    document: Document | None
    signed: SignedPage | None = None
    verdict: Verdict | None = None
    is_indexed: bool = False
    replaces: Verdict | None = None  # Names a copy that was kept before it.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class NearDuplicatePipeline:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._normaliser = EXACT
        self._reader = PageReader(self._normaliser, describes=False)
        self._detector: Detector | None = None
        self._queries: list[Query] = []
        # More than come in, so a backlog shrinks.
        self._throttle = LoopThrottle(node.gaps, MOST * 3 // 2)
        self._signing = asyncio.Lock()  # Each further thread would take the GIL from the reactor.
        self._asking = asyncio.Lock()
        self._batch: asyncio.Task[None] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        pipeline = cls(Node.of(crawler))
        crawler.signals.connect(pipeline.item_lost, signals.item_dropped)
        crawler.signals.connect(pipeline.item_lost, signals.item_error)
        return pipeline

    async def process_item(self, item: Any) -> Any:
        config, origin = self._node.crawl.config, current_origin.get()
        if not (config.neardup_enabled and origin and (fetch := origin.fetch)):
            return item
        if origin.duplicate_check is None:
            origin.duplicate_check = _Check(fetch.document or self._extract(origin.response))
        check: _Check = origin.duplicate_check
        if not (check.document and check.document.is_markup):
            return item
        if fetch.loan:
            return await fetch.loan.judge(self, check.document, item)
        try:
            async with check.lock:
                if not (check.verdict or check.is_indexed):
                    await self._judge(check, check.document, fetch)
        except FetchDeferred:  # A probe was cut short, and has left the page unsettled.
            raise DropItem("it will be fetched again", log_level="DEBUG") from None
        except StoreUnavailable as error:
            fetch.report(Event.ABANDON)
            self._node.report(error)
            # Scrapy would log any other error with the whole page, for every page in hand.
            raise DropItem("it will be fetched again", log_level="DEBUG") from None
        if not config.neardup_drop:
            adapter, declared = (
                itemtools.ItemAdapter(item),
                itemtools.ItemAdapter.get_field_names_from_class(type(item)),
            )
            adapter.update(
                {
                    k: v
                    for k, v in duplicate_fields(check.verdict).items()
                    if declared is None or k in declared
                }
            )
        elif check.verdict:
            raise DropItem(f"near-duplicate of {check.verdict.original}", log_level="DEBUG")
        return item

    async def item_lost(self) -> None:
        """No page may stay dropped for one that a later pipeline did not keep. Scrapy waits for
        this, so the page's commit does."""
        origin = current_origin.get()
        check: _Check | None = origin.duplicate_check if origin else None
        if not (origin and origin.fetch and check and check.document):
            return
        async with check.lock:
            if check.is_indexed and not origin.has_kept_item:
                check.is_indexed = False
                try:
                    await self._ask(Query(check.document.url, None))
                except CrawlError as error:
                    origin.fetch.report(Event.ABANDON)
                    self._node.report(error)

    def _extract(self, response: Response | None) -> Document | None:
        if self._node.hooks.extracts or not isinstance(response, HtmlResponse):
            return None
        if (url := self._normaliser.normalise(response.url)) is None:
            return None
        try:
            page = already_read(response, Page) or self._reader.read(
                url, response.text.encode(), "text/html; charset=utf-8"
            )
            return Document(url, page)
        except PageRefused:
            return None

    async def _judge(self, check: _Check, document: Document, fetch: Fetch) -> None:
        node, url, drops = self._node, document.url, self._node.crawl.config.neardup_drop
        check.signed = check.signed or await self._sign(document)
        query = Query(url, check.signed, fetch.entry if drops else None)
        await self._ask(query)
        revisit = revisit_of(fetch.request)
        if revisit and not query.verdict:  # If that withdrew its old text, this adds the new.
            await self._ask(query)
        spider = node.crawler.spider
        judge = spider.judge if drops and isinstance(spider, SiteSpider) else None
        if judge and document.page.metadata.canonical == url:
            query = await self._prefer_canonical(judge, check, fetch, query)
        verdict = check.verdict = query.verdict
        check.is_indexed = verdict is None
        if verdict and judge and await judge.set_aside_copy(fetch, document, verdict.original):
            return
        if verdict:
            node.crawler.stats.inc_value("neardup/duplicates")
            referer = fetch.request.meta.get("referer") if fetch.document else None
            node.frontier.traps.saw_duplicate(url, referer, verdict.original)
        if verdict and drops:
            is_listed = revisit or node.frontier.repeats.includes(fetch, url)
            kind = Kind.NOW_DUPLICATE if is_listed else Kind.DUPLICATE
            node.results.journal.record(kind, {"url": url, **duplicate_fields(verdict)})
            fetch.report(Event.DUPLICATE)

    async def _prefer_canonical(
        self, judge: Judge, check: _Check, fetch: Fetch, query: Query
    ) -> Query:
        """A page that is its own canonical URL takes the place of a copy on its host that is not,
        such as a print view. The copy leaves the results only once this page is in them."""
        url, verdict, repeats = query.url, query.verdict, self._node.frontier.repeats
        if (
            verdict
            and self._node.crawl.config.merge_url_variants
            and host_of(verdict.original) == host_of(url)
            and await judge.may_replace(verdict.original)
        ):
            await self._node.in_flight.wait_for_record(verdict.original)
            await self._ask(Query(verdict.original, None, successor=query.entry))
            await self._ask(query := Query(url, query.signed, query.entry))
            check.replaces = None if query.verdict else verdict
        elif not verdict and (noted := await repeats.withdrawal_by(fetch, Kind.NOW_DUPLICATE)):
            check.replaces = Verdict(noted[0], noted[1], {}, None)
        if check.replaces:
            self._node.crawler.signals.connect(self.item_kept, signals.item_scraped)
        return query

    def item_kept(self) -> None:
        origin = current_origin.get()
        check: _Check | None = origin.duplicate_check if origin else None
        if origin and origin.fetch and check and check.document and (copy := check.replaces):
            noted = copy.original, copy.similarity
            self._node.frontier.repeats.note_withdrawal(origin.fetch, Kind.NOW_DUPLICATE, noted)
            fields = duplicate_fields(copy._replace(original=check.document.url))
            reason = "that is its canonical URL (MERGE_URL_VARIANTS)"
            record = {"url": copy.original, **fields, "reason": reason}
            self._node.results.journal.record(Kind.NOW_DUPLICATE, record)
            check.replaces = None

    async def _sign(self, document: Document) -> SignedPage:
        """By yielding, the pages of a pass are signed together, while that code is cached."""
        await asyncio.sleep(0)
        config = self._node.crawl.config
        choice = config.neardup_algorithm, config.neardup_threshold
        if len(document.page.text) + 10 * len(document.page.all_blocks) > LONG_TEXT:
            async with self._signing:
                return await asyncio.to_thread(_sign_alone, choice, document)
        if self._detector is None or self._detector.choice != choice:
            self._detector = Detector(*choice)
        return _signed_by(self._detector, document)

    async def _ask(self, query: Query) -> None:
        self._queries.append(query)
        if self._batch is None:
            self._batch = asyncio.create_task(self._ask_for_batch())
        await asyncio.shield(self._batch)
        origin = current_origin.get()
        if not (origin and origin.fetch and origin.fetch.was_lent):  # Its item is on another node.
            await self._throttle.wait()  # Or the whole batch would reach later pipelines at once.

    async def _ask_for_batch(self) -> None:
        await asyncio.sleep(GATHER)
        frontier = self._node.frontier
        async with self._asking:  # A slow store gets larger batches, not a queue of small ones.
            queries, self._queries, self._batch = self._queries, [], None
            orphans = await deduplicate(frontier.crawl.store, queries)
        frontier.outbox.entries += frontier.recrawl.judged_anew(orphans)


def _sign_alone(choice: tuple[str, float | None], document: Document) -> SignedPage:
    """For a thread, which may not share what the node's detector has learned."""
    return _signed_by(Detector(*choice), document)


def _signed_by(detector: Detector, document: Document) -> SignedPage:
    signed = detector.sign(document.url, document.page)
    if not signed.skip_reason:
        _ = signed.record  # Or a large batch would make them all in one call.
    return signed
