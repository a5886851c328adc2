"""Scrapy's scheduler interface over the node. No call here waits for the store.

Invariant: a request that cannot be stored is a listed failure, and no run succeeds while one is
missing. The page that gave it is kept among the store's failures, and the next run fetches that
page again. One that no page gave cannot be had again, so the message log tells every later run.
"""

from functools import partial
from typing import Self

import scrapy_redis.scheduler
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from scrapy_redis.spiders import RedisMixin
from twisted.internet.defer import Deferred

from distcrawl.cluster.retry import retry_failures
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.fetch import WAKE_UP
from distcrawl.node.internals import handle_output_in_order
from distcrawl.node.log import exit_with, hide_aftermath
from distcrawl.node.node import Node
from distcrawl.node.origin import Origin, current_origin
from distcrawl.node.runner import NodeRunner
from distcrawl.node.scrapyredis import StartUrlFeeder
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import Counts
from distcrawl.web.networks import NETWORK
from distcrawl.web.targets import spelt_network


class Scheduler(scrapy_redis.scheduler.Scheduler):  # type: ignore[misc]
    """scrapy-redis's scheduler with leases in place of its pops, and the store in place of its
    queue and duplicate filter. It always persists: no node's exit wipes a shared crawl."""

    def __init__(self, node: Node) -> None:
        super().__init__(server=None, persist=True)
        self.stats = node.crawler.stats
        self._node = node
        self._runner = NodeRunner(node)
        self._was_started = False  # An earlier run has run the spider's start().
        self._unstored: set[bool] = set()  # Whether a page gave one that could not be stored.

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Node.of(crawler))

    def open(self, spider: Spider) -> Deferred[None]:
        self.spider = spider
        handle_output_in_order(self._node.crawler.engine.scraper)
        return deferred_from_coro(self._open(spider))

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close())

    def enqueue_request(self, request: Request) -> bool:
        if request is WAKE_UP:
            return True
        origin = current_origin.get()
        try:
            is_new = self._enqueue(request, origin)
        except UnstorableRequest as error:
            self._list_unstored(request, origin, error)
            self.stats.inc_value("scheduler/unserializable")
            return False
        self.stats.inc_value("scheduler/enqueued" if is_new else "dupefilter/filtered")
        return is_new

    def next_request(self) -> Request | None:
        self._runner.engine_runs.set()
        if request := self._node.in_flight.next_request():
            self.stats.inc_value("scheduler/dequeued")
        else:
            self._runner.sweep()
        return request

    def has_pending_requests(self) -> bool:
        """Only the cluster knows the end, and then the runner closes the spider."""
        return True

    def __len__(self) -> int:
        """The URLs queued in this node's buckets, as last counted."""
        return Counts(*self._node.session.status().counts).queued if self._node.sessions else 0

    def __bool__(self) -> bool:
        return True

    async def _open(self, spider: Spider) -> None:
        node = self._node
        try:
            await self._runner.open(spider)
            unstored = node.crawl.control.unstored
            if True in unstored:
                await retry_failures(
                    node.crawl, lambda f: Reason.parse(f.reason).code is Code.UNSTORED
                )
            if False in unstored:
                self._fail_at_end(unstored[False], is_from_page=False)
        except CrawlError as error:
            hide_aftermath(error, node.crawler)
            raise
        if node.crawl.store.shared and node.config.shares_pages:
            from distcrawl.node.spread.sharing import PageSharing  # A single node never needs it.

            assert node.sessions
            node.sessions.share_pages(partial(PageSharing, node))
        self._was_started = node.session.is_seeded and not node.hooks.seed_request
        if isinstance(spider, RedisMixin):
            self._feeder = StartUrlFeeder(node, spider)

    async def _close(self) -> None:
        node = self._node
        await self._runner.close()
        if node.error:
            exit_with(node.error, node.crawler)
        elif self._was_started and node.is_finished and not node.frontier.stats.outcomes:
            notices.warning(
                f"This node found nothing left to do in the crawl {node.crawl.name}. To crawl "
                "afresh, add -s SCHEDULER_FLUSH_ON_START=True, or -a crawl=NAME and a new JOBDIR."
            )

    def _enqueue(self, request: Request, origin: Origin | None) -> bool:
        frontier, meta = self._node.frontier, request.meta
        if origin and origin.fetch and (origin.response is not None or NETWORK not in meta):
            meta[NETWORK] = origin.fetch.network
        elif NETWORK not in meta:  # A redirect has its network, and any other is a seed.
            meta[NETWORK] = spelt_network(request.url)
        if frontier.hooks.is_keyed_by_url:
            frontier.outbox.entries.append(frontier.codec.encode(request))
            return True
        fingerprint = frontier.codec.fingerprint(request)

        def store(_key: str = "") -> bool:
            entry = frontier.codec.encode(request)
            if origin and request.dont_filter:
                entry = entry._replace(fingerprint=origin.name_request(fingerprint))
            frontier.outbox.entries.append(entry)
            return True

        if request.dont_filter:
            return store()
        return bool(frontier.seen[meta[NETWORK]].fresh([fingerprint.hex()], 0, store))

    def _list_unstored(self, request: Request, origin: Origin | None, error: Exception) -> None:
        frontier, page = self._node.frontier, origin.fetch if origin else None
        cause = str(error).removeprefix(f"{request} ")  # A long URL must not crowd it out.
        referer = page.request.url if page else None
        reason = frontier.set_aside(Kind.FAILURE, request.url, cause, referer)
        notices.error(f"{error}.")
        if page:
            page.is_complete = False
        if (is_from_page := page is not None) not in self._unstored:
            summary = f"{request.url[:200]} {reason}"
            self._fail_at_end(summary, is_from_page=is_from_page)
            # Among the writes, so that it is in the log before start() counts as done.
            frontier.outbox.writes.append(
                partial(frontier.crawl.announce, "unstored", [is_from_page, summary])
            )

    def _fail_at_end(self, summary: str, *, is_from_page: bool) -> None:
        self._unstored.add(is_from_page)
        remedy = "crawl afresh with -s SCHEDULER_FLUSH_ON_START=True"
        if False not in self._unstored:
            remedy = "run the same command to fetch the pages that gave them again"
        self._node.error_at_end = CrawlError(
            f"{summary}. `distcrawl export JOBDIR --failures` lists all such requests. "
            f"Mend the spider, then {remedy}."
        )
