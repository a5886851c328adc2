"""Scrapy's scheduler interface over the node. No call here waits for the store."""

from typing import Self

import scrapy_redis.scheduler
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from distcrawl.errors import CrawlError
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.turn import WAKE_UP
from distcrawl.node import Node
from distcrawl.notices import notices
from distcrawl.plan import Plan
from distcrawl.store.values import Tally


class Scheduler(scrapy_redis.scheduler.Scheduler):  # type: ignore[misc]
    """scrapy-redis's scheduler with leases in place of its pops, and the store in place of its
    queue and duplicate filter. It always persists: no node's exit wipes a shared crawl."""

    def __init__(self, node: Node) -> None:
        super().__init__(server=None, persist=True)
        self._node = node

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        scheduler = cls(Node.of(crawler))
        scheduler.stats = crawler.stats
        return scheduler

    def open(self, spider: Spider) -> Deferred[None]:
        self.spider = spider
        if not isinstance(plan := getattr(spider, "plan", None), Plan):
            raise CrawlError(f"The spider {spider.name} is not distcrawl's. Subclass SiteSpider.")
        return deferred_from_coro(self._node.open(spider, plan))

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._node.close())

    def enqueue_request(self, request: Request) -> bool:
        if request is WAKE_UP:
            return True
        kit = self._node.kit
        try:
            kit.outbox.entries.append(kit.codec.encode(request))
        except UnstorableRequest as error:
            notices.error(f"{error}.")
            return False
        self.stats.inc_value("scheduler/enqueued")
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
        return Tally(*tenure.term.status().tally).queued if tenure else 0

    def __bool__(self) -> bool:
        return True
