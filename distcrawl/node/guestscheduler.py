"""The scheduler for a spider that has no plan of its own, and expects Scrapy's ways."""

import asyncio
from collections.abc import Coroutine
from typing import Any, cast

from scrapy import Request, Spider, signals
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy_redis.spiders import RedisMixin
from twisted.python.failure import Failure

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.node.guestdownloader import GuestDownloader
from distcrawl.node.origin import current_origin
from distcrawl.node.rediskey import Feeder
from distcrawl.node.scheduler import Scheduler
from distcrawl.web.networks import NETWORK
from distcrawl.web.targets import spelt_network

# A crawl is made with seeds. This one stands for `start()`, and is never fetched.
START = "http://start.invalid/"
IDLE_INTERVAL = 5.0  # As between Scrapy's own spider_idle signals.


class GuestScheduler(Scheduler):
    _tasks: tuple[asyncio.Task[None], ...] = ()
    _was_seeded = False

    def plan_of(self, spider: Spider) -> SpiderHooks:
        name = getattr(spider, "crawl", None)
        return SpiderHooks(
            name=name if isinstance(name, str) else spider.name,
            values={"scope": "any"},
            seeds=lambda: [START],
            seed_request=None,
            follow_again=lambda request: (),
            sitemaps=lambda url, named: (),
            dead_end=lambda request: None,
            may_end=self._may_end,
            is_guest=True,
            arguments=cast(GuestDownloader, self._node.crawler.engine.downloader).arguments,
        )

    async def open_node(self, spider: Spider) -> None:
        await super().open_node(spider)
        node = self._node
        assert node.tenure
        self._was_seeded = node.tenure.term.membership.reply.seeded > 0
        if isinstance(spider, RedisMixin):
            node.awaits_seeds = True
            self._feeder = Feeder(node, spider)
            node.crawler.signals.connect(self._start_feeding, signals.engine_started)

    async def close_node(self) -> None:
        for task in self._tasks:
            task.cancel()
        await super().close_node()
        node = self._node
        if self._was_seeded and node.is_finished and not node.kit.stats.outcomes:
            notices.warning(
                f"This node found nothing left to do in the crawl {node.kit.plan.name}. To crawl "
                "afresh, add -s SCHEDULER_FLUSH_ON_START=True, or -a crawl=NAME and a new JOBDIR."
            )

    def enqueue(self, request: Request) -> bool:
        kit, origin = self._node.kit, current_origin.get()
        if not (origin and origin.turn):  # A start request is a seed.
            request.meta[NETWORK] = spelt_network(request.url)
        elif origin.response is not None or NETWORK not in request.meta:  # Else it is a redirect.
            request.meta[NETWORK] = origin.turn.network
        fingerprint = kit.codec.fingerprint(request)
        if request.dont_filter:
            return self._store(request, fingerprint)
        # It counts as known only if it could be stored.
        known, key = kit.seen[request.meta[NETWORK]], fingerprint.hex()
        return bool(known.fresh([key], 0, lambda _: self._store(request, fingerprint)))

    def _store(self, request: Request, fingerprint: bytes) -> bool:
        kit, origin = self._node.kit, current_origin.get()
        entry = kit.codec.encode(request)
        if origin and request.dont_filter:
            entry = entry._replace(fingerprint=origin.name_request(fingerprint))
        kit.outbox.entries.append(entry)
        return True

    def _start_feeding(self) -> None:
        self._run(self._feed())

    async def _feed(self) -> None:
        try:
            await self._feeder.run()
        except CrawlError as error:
            self._node.fail(error)

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks += (asyncio.create_task(work),)

    async def _may_end(self) -> bool:
        """Scrapy would send spider_idle only once the node has wound down, too late for more."""
        node = self._node
        slot = node.crawler.engine.scraper.slot
        if node.is_ending:
            return True
        if node.is_busy or not (slot and slot.is_idle()):
            return False
        current_origin.set(None)
        answers = node.crawler.signals.send_catch_log(
            signals.spider_idle, spider=self.spider, dont_log=(DontCloseSpider, CloseSpider)
        )
        raised = [answer.value for _, answer in answers if isinstance(answer, Failure)]
        if node.kit.outbox.entries:
            return False
        if any(isinstance(each, DontCloseSpider) for each in raised):
            await asyncio.sleep(IDLE_INTERVAL)
            return False
        reason = next((each.reason for each in raised if isinstance(each, CloseSpider)), "finished")
        node.close_spider(reason)
        return True
