"""Scrapy's scheduler interface over the node. No call here waits for the store."""

from typing import Self

import scrapy_redis.scheduler
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.turn import WAKE_UP
from distcrawl.node.exit import exit_with, hide_aftermath, is_our_project
from distcrawl.node.node import Node
from distcrawl.node.unstored import Unstored
from distcrawl.store.values import Counts


class Scheduler(scrapy_redis.scheduler.Scheduler):  # type: ignore[misc]
    """scrapy-redis's scheduler with leases in place of its pops, and the store in place of its
    queue and duplicate filter. It always persists: no node's exit wipes a shared crawl."""

    def __init__(self, node: Node) -> None:
        super().__init__(server=None, persist=True)
        self._node = node
        self._unstored = Unstored(node)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        scheduler = cls(Node.of(crawler))
        scheduler.stats = crawler.stats
        return scheduler

    def open(self, spider: Spider) -> Deferred[None]:
        self.spider = spider
        return deferred_from_coro(self.open_node(spider))

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self.close_node())

    def plan_of(self, spider: Spider) -> SpiderHooks:
        if not isinstance(plan := getattr(spider, "plan", None), SpiderHooks):
            raise CrawlError(
                f"The spider {spider.name} needs distcrawl's add-on. In place of SCHEDULER, set "
                'ADDONS = {"distcrawl.Addon": 0}.'
            )
        return plan

    async def open_node(self, spider: Spider) -> None:
        try:
            await self._node.open(spider, self.plan_of(spider))
            await self._unstored.try_again()
        except CrawlError as error:
            if not is_our_project(self._node.crawler.settings):
                hide_aftermath(error, self._node.crawler)
            raise

    async def close_node(self) -> None:
        node = self._node
        await node.close()
        if self._unstored.error:
            node.fail(self._unstored.error)
        error = node.error
        if not error and node.tenure and node.kit.stats.pipeline_error:
            error = node.kit.stats.unkept_pages(node.job.log)
        if error and not is_our_project(node.crawler.settings):  # Else our command tells it.
            exit_with(error, node.crawler)

    def enqueue_request(self, request: Request) -> bool:
        if request is WAKE_UP:
            return True
        try:
            is_new = self.enqueue(request)
        except UnstorableRequest as error:
            self._unstored.add(request, error)
            self.stats.inc_value("scheduler/unserializable")
            return False
        self.stats.inc_value("scheduler/enqueued" if is_new else "dupefilter/filtered")
        return is_new

    def enqueue(self, request: Request) -> bool:
        kit = self._node.kit
        kit.outbox.entries.append(kit.codec.encode(request))
        return True

    def next_request(self) -> Request | None:
        self._node.engine_has_run = True
        if request := self._node.turns.next_request():
            self.stats.inc_value("scheduler/dequeued")
        else:
            self._node.sweep()
        return request

    def has_pending_requests(self) -> bool:
        return not self._node.is_finished

    def __len__(self) -> int:
        """The URLs queued in this node's buckets, as last counted."""
        tenure = self._node.tenure
        return Counts(*tenure.term.status().counts).queued if tenure else 0

    def __bool__(self) -> bool:
        return True
