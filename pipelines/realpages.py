"""The first pipeline: the site spider's record goes on only for a real page, at its own URL.

It comes before the near-duplicate index, so that no real page is dropped for one that ends here.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem, NotConfigured
from scrapy.http import Response
from xxhash import xxh3_64_digest

from distcrawl.core.errors import CrawlError
from distcrawl.core.recent import Recent
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.fetch import Event, Fetch, FetchDeferred, State
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.frontier.repeats import Repeats
from distcrawl.node.node import Node
from distcrawl.node.origin import current_origin
from distcrawl.node.reading import is_large
from distcrawl.spiders.gates import Gates, gate_in
from distcrawl.spiders.originals import Original, Originals
from distcrawl.spiders.outcomes import redirect, set_aside
from distcrawl.spiders.probes import Prober
from distcrawl.spiders.site import IS_VARIANT, SiteSpider
from distcrawl.spiders.soft404 import Soft404s, Suspicion
from distcrawl.store.duplicates import page_key
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import Duplicate
from distcrawl.web.page import Document, Page
from distcrawl.web.urls import host_of

SOFT_404 = "a soft 404: a made-up URL gives the same page (SKIP_FALSE_PAGES)"
REMEMBERED_URLS = 50_000


class RealPagePipeline:
    def __init__(self, node: Node, spider: SiteSpider) -> None:
        self._node = node
        self._spider = spider
        self._gates = Gates(node)
        self._without_page = Recent[int, bool](REMEMBERED_URLS)  # Seen, so not queued again.
        self._dropped = Recent[int, bool](REMEMBERED_URLS)  # So there is nothing to withdraw.
        self._forget_sites(0)
        spider.judge = self

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if not isinstance(crawler.spider, SiteSpider):
            raise NotConfigured
        pipeline = cls(Node.of(crawler), crawler.spider)
        crawler.signals.connect(pipeline.item_lost, signals.item_dropped)
        return pipeline

    def open_spider(self) -> None:
        self._node.results.journal.listeners.append(self._saw_record)

    @property
    def _repeats(self) -> Repeats:
        return self._node.frontier.repeats

    def _saw_record(self, kind: Kind, time: float, record: Mapping[str, Any]) -> None:
        if kind in (Kind.REDIRECT, Kind.FAILURE):
            self._without_page[hash(record["url"])] = True

    async def process_item(self, item: Any) -> Any:
        origin = current_origin.get()
        fetch = origin.fetch if origin else None
        if not (origin and fetch and (document := fetch.document) and document.is_markup):
            return item
        if fetch.loan:
            return await fetch.loan.judge(self, document, item)
        await asyncio.sleep(0)  # The pages of a pass are judged together, while the code is cached.
        if fetch.state is State.ANSWERED and not origin.has_kept_item:
            try:
                await self._judge(fetch, document)
            except (FetchDeferred, CrawlError) as error:
                fetch.report(Event.ABANDON)
                if isinstance(error, CrawlError):
                    self._node.report(error)
                raise DropItem("it will be fetched again", log_level="DEBUG") from None
        if fetch.state in (State.SKIPPED, State.PASSED_ON, State.DUPLICATE):
            raise DropItem(f"no page of its own: {fetch.reason}", log_level="DEBUG")
        return item

    async def item_lost(self) -> None:
        fetch = (origin := current_origin.get()) and origin.fetch
        if fetch and fetch.document and fetch.state not in (State.ANSWERED, State.ABANDONED):
            self._dropped[hash(fetch.document.url)] = True

    def _forget_sites(self, recrawls: int) -> None:
        """A recrawl is there to find what has changed."""
        prober = Prober(self._node, self._read)
        self._recrawls = recrawls
        self._soft_404s = Soft404s(self._node, prober)
        self._originals = Originals(self._node, prober)

    async def _read(self, response: Response) -> Page | None:
        if is_large(response.body):
            await self._spider.read_large(response, self._node.workers)
        document = self._spider.document_of(response)
        return document.page if document and document.is_markup else None

    async def _judge(self, fetch: Fetch, document: Document) -> None:
        crawl, url, page, meta = self._node.crawl, document.url, document.page, fetch.request.meta
        config = crawl.config
        if crawl.control.recrawls != self._recrawls:
            self._forget_sites(crawl.control.recrawls)
        is_seed = not meta["depth"]
        self._dropped.pop(hash(url), None)
        if withdrawn := await self._repeats.withdrawal_by(fetch, Kind.NOW_SKIP):
            self._soft_404s.remember(url)
        suspicion = config.skip_false_pages and self._soft_404s.suspect(url, page, is_seed=is_seed)
        if suspicion and await self._is_soft_404(fetch, document, suspicion):
            self._skip_soft_404(fetch, url)
            if earlier := self._soft_404s.take_earlier(suspicion) or withdrawn:
                await self._withdraw(earlier, fetch)
            return
        original = config.merge_url_variants and await self._originals.find(url, page)
        # A URL that has led here twice gives its page only to probes.
        if original and meta.get("redirect_urls", []).count(original.url) < 2:
            await self._merge(fetch, url, original)
            return
        gate = config.skip_interstitials and gate_in(
            url, page, was_redirected="redirect_urls" in meta
        )
        if gate and (kept := await self._gates.kept_as(gate, url)) != url:
            reason = f"a gate that is kept already, as {kept} (SKIP_INTERSTITIALS)"
            set_aside(self._node, fetch, Event.SKIP, reason)
            return
        self._originals.note_kept(url, page)

    async def _is_soft_404(self, fetch: Fetch, document: Document, suspicion: Suspicion) -> bool:
        was_redirected = "redirect_urls" in fetch.request.meta
        return await self._soft_404s.confirm(
            document.url, document.page, suspicion, was_redirected=was_redirected
        )

    def without_sessions(self, url: str, links: list[str]) -> list[str]:
        return self._originals.without_sessions(url, links)

    def sessions_of(self, url: str) -> list[tuple[str, int]]:
        return self._originals.sessions_of(url)

    def add_sessions(self, url: str, kinds: list[tuple[str, int]]) -> None:
        self._originals.add_sessions(url, kinds)

    async def may_replace(self, url: str) -> bool:
        return await self._originals.may_replace(url)

    async def set_aside_copy(self, fetch: Fetch, document: Document, original: str) -> bool:
        crawl, url, page = self._node.crawl, document.url, document.page
        is_judged = crawl.config.skip_false_pages and fetch.request.meta["depth"]
        suspicion = is_judged and self._soft_404s.suspect_copy(url, page, original)
        if not (suspicion and await self._is_soft_404(fetch, document, suspicion)):
            return False
        self._skip_soft_404(fetch, url)
        if fetch.entry:  # The index has it as a duplicate, so it may be queued again.
            self._repeats.leases.add(fetch.entry.fingerprint)
        if suspicion.earlier and await crawl.store.seen_depth(*self._place(original)):  # No seed.
            await self._withdraw(original, fetch)
        return True

    async def _merge(self, fetch: Fetch, url: str, original: Original) -> None:
        reason = f"{original.reason} (MERGE_URL_VARIANTS)"
        fetch.request.meta[IS_VARIANT] = True
        if not original.is_fetched:
            is_spent = self._without_page.pop(hash(original.url), False)
            is_spent |= original.url in fetch.request.meta.get("redirect_urls", ())
            is_spent = is_spent or await self._has_failed(original.url)
            redirect(self._node, fetch, url, original.url, reason, though_seen=is_spent)
            return
        if entry := fetch.entry:  # So that it is fetched again if the original goes.
            key = page_key(original.url)
            entry = entry._replace(fingerprint=xxh3_64_digest(entry.fingerprint + key))
            await self._node.crawl.store.add_duplicates([Duplicate(key, entry)])
        is_listed = revisit_of(fetch.request) or self._repeats.includes(fetch, url)
        if is_listed:  # The index may have it, and drop its original for it.
            self._node.frontier.recrawl.unindex(url)
        kind = Kind.NOW_DUPLICATE if is_listed else Kind.DUPLICATE
        record = {"url": url, "duplicate_of": original.url, "similarity": 1.0, "reason": reason}
        self._node.results.journal.record(kind, record)
        fetch.report(Event.DUPLICATE)

    def _place(self, url: str) -> tuple[int, bytes]:
        fingerprint = self._node.frontier.codec.fingerprint(link_request(url, 0, None))
        return self._node.crawl.bucket_of(host_of(url)), fingerprint

    async def _has_failed(self, url: str) -> bool:
        store, place = self._node.crawl.store, self._place(url)
        depth = await store.seen_depth(*place)
        return depth is not None and await store.find_failure(*place, depth) is not None

    def _skip_soft_404(self, fetch: Fetch, url: str) -> None:
        set_aside(self._node, fetch, Event.SKIP, SOFT_404)
        if self._repeats.includes(fetch, url) and not revisit_of(fetch.request):
            referer = fetch.request.meta["referer"]  # A plain skip would replace no earlier page.
            self._node.frontier.set_aside(Kind.NOW_SKIP, url, SOFT_404, referer)

    async def _withdraw(self, url: str, cause: Fetch) -> None:
        """For a page that was kept before a second one gave cause for a probe."""
        self._soft_404s.remember(url)
        # The cause is no longer ANSWERED, so no two wait for each other.
        await self._node.in_flight.wait_for_record(url)
        if hash(url) not in self._dropped:
            self._repeats.note_withdrawal(cause, Kind.NOW_SKIP, url)
            self._node.frontier.set_aside(Kind.NOW_SKIP, url, SOFT_404)
