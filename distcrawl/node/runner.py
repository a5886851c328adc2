"""A node's life: opening its folder and its crawl, joining, stopping, and the last commit."""

import asyncio
import logging
from typing import cast

from scrapy import Spider, signals
from scrapy.exceptions import CloseSpider, DontCloseSpider
from twisted.python.failure import Failure

from distcrawl.cluster.control import message
from distcrawl.cluster.enrolment import NO_SEEDS, apply_new_values, crawl_gone, enrol
from distcrawl.cluster.retry import retry_on_resume
from distcrawl.cluster.seeds import pack_seeds, stamp_of
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.core.openfiles import raise_open_file_limit
from distcrawl.frontier.codec import Codec
from distcrawl.frontier.fetch import Fetch, Result
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.guard import Guard
from distcrawl.node import internals
from distcrawl.node.destination import Destination
from distcrawl.node.download.downloader import Downloader
from distcrawl.node.flush import flush
from distcrawl.node.log import log_to_file
from distcrawl.node.node import Node
from distcrawl.node.origin import current_origin
from distcrawl.node.render.chromium import launch_options
from distcrawl.node.scrapyd import is_hosted
from distcrawl.node.session import SessionLoop
from distcrawl.store.base import CrawlGone
from distcrawl.store.choose import choose_store, uses_redis
from distcrawl.store.results.journal import Journal, Results

logger = logging.getLogger(__name__)

IDLE_INTERVAL = 5.0  # As between Scrapy's own spider_idle signals.


class NodeRunner:
    """The scheduler's. To the node's sessions it is the `Engine`."""

    def __init__(self, node: Node) -> None:
        self.engine_runs = asyncio.Event()
        self._node = node
        self._engine = node.crawler.engine
        self._downloader = cast(Downloader, self._engine.downloader)
        self._destination = Destination(node)
        self._values = {**node.hooks.spec.values, **node.config.chosen}
        self._joined: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._close_reason = "finished"
        self._closing: asyncio.Task[None] | None = None

    async def open(self, spider: Spider) -> None:
        node = self._node
        try:
            node.sessions = sessions = SessionLoop(await self._open_frontier(spider), self)
            sessions.task.add_done_callback(self._take_error)
            await asyncio.wait([self._joined, sessions.task], return_when=asyncio.FIRST_COMPLETED)
            if node.error:
                raise node.error
        except CrawlError as error:
            node.fail(error)
            raise
        internals.before_closing_spider(self._engine, node.stopping.set)
        node.cleanup.callback(asyncio.create_task(self._stop_when_asked(sessions)).cancel)

    async def close(self) -> None:
        node = self._node
        node.stopping.set()
        node.direct.give_up()
        try:
            async with node.cleanup:
                if node.sessions:
                    node.counts = await node.sessions.close()
                    self._take_error(node.sessions.task)
        except CrawlError as error:
            node.fail(error)
        node.error = node.error or node.error_at_end

    async def _open_frontier(self, spider: Spider) -> Frontier:
        node, settings = self._node, self._node.crawler.settings
        job, spec, config, cleanup = node.job, node.hooks.spec, node.config, node.cleanup
        if config.values["RENDER_PATTERN"]:
            launch_options(settings)
        raise_open_file_limit(config.concurrency)
        stamp, flushes = stamp_of(spec.seeds_source), settings.getbool("SCHEDULER_FLUSH_ON_START")
        are_known = stamp and not flushes and job.has_read(stamp)
        seeds = await pack_seeds(spec.seeds(None)) if spec.seeds and not are_known else None
        if not (seeds or uses_redis(settings) or job.store.exists()):
            raise CrawlError(f"No seeds, and no crawl to resume. {NO_SEEDS}")
        store = choose_store(settings, job.store, spec.name)
        cleanup.push_async_callback(store.close)
        warnings = await store.open() if store.shared else []  # Before a folder is made.
        if store.shared and not settings["JOBDIR"] and (record := await store.describe()):
            node.take_up_folder(record.id)
        job = node.job
        job.acquire()
        cleanup.callback(job.release)
        try:
            cleanup.enter_context(log_to_file(job.log, settings, always=is_hosted(vars(spider))))
            warnings += [] if store.shared else await store.open()
            await self._destination.check(store)
            if seeds and flushes:
                await flush(store, job, spec.name, settings, self._destination.check_unused)
            results = Results(Journal(job.journal, node.clock.store_time))
            cleanup.callback(results.journal.file.close)
            node.poison_pages.open()
        except OSError as error:
            raise job.unwritable(error) from None
        values = {**config.values, **spec.defaults, **self._values}
        crawl = await enrol(store, job, spec, seeds, values, config.buckets)
        crawl.config_listeners.append(self._downloader.follow)
        self._downloader.follow(crawl.config)
        job.state.seeds_stamp = stamp or job.state.seeds_stamp  # Saved once the node has joined.
        for warning in warnings:
            notices.warning(warning)
        guard = Guard(crawl, node.resolver)
        return Frontier(
            node=job.node,
            config=config,
            hooks=node.hooks,
            crawl=crawl,
            clock=node.clock,
            codec=Codec(spider, node.crawler.request_fingerprinter.fingerprint, guard.is_open),
            resolver=node.resolver,
            guard=guard,
            results=results,
            in_flight=node.in_flight,
        )

    @property
    def is_busy(self) -> bool:
        return self._node.is_starting or self._node.awaits_seeds

    async def joined(self, resumed: bool) -> None:
        node, crawl = self._node, self._node.crawl
        if self._joined.done():
            is_done = not (
                node.hooks.seed_request or node.is_starting or node.frontier.outbox.writes
            )
            if is_done and not await crawl.store.seeded():
                raise CrawlError(
                    f"{crawl.store.location} has lost its latest writes, and perhaps some start "
                    "requests. Run the same command to queue them again."
                )
            return
        if in_hand := node.poison_pages.left_by_crash:
            await crawl.store.send(message("died holding", [mark.hex() for mark in in_hand]))
            in_hand.clear()
        await crawl.read_log()
        await apply_new_values(crawl, node.job, self._values, resumed=resumed)
        await retry_on_resume(crawl, node.job, resumed=resumed)
        await self._destination.open()
        self._joined.set_result(None)

    async def may_end(self) -> bool:
        """Scrapy would send spider_idle only once the node has wound down, too late for more."""
        node, slot = self._node, self._engine.scraper.slot
        if node.stopping.is_set():
            return True
        if self.is_busy or not (slot and slot.is_idle()):
            return False
        current_origin.set(None)
        answers = node.crawler.signals.send_catch_log(
            signals.spider_idle, spider=node.crawler.spider, dont_log=(DontCloseSpider, CloseSpider)
        )
        raised = [answer.value for _, answer in answers if isinstance(answer, Failure)]
        if node.frontier.outbox.entries:
            return False
        if any(isinstance(each, DontCloseSpider) for each in raised):
            await asyncio.sleep(IDLE_INTERVAL)
            return False
        reasons = (each.reason for each in raised if isinstance(each, CloseSpider))
        self._close_reason = next(reasons, "finished")
        return True

    async def send(self, fetch: Fetch) -> Result:
        return await self._downloader.send(fetch)

    def sweep(self) -> None:
        slot = self._engine.scraper.slot
        for fetch in self._node.in_flight.sweep(slot.active if slot else set()):
            self._node.poison_pages.clear(fetch)

    def abort_downloads(self) -> None:
        self._downloader.abort_all()

    def stop(self) -> None:
        self._node.stopping.set()

    async def _stop_when_asked(self, sessions: SessionLoop) -> None:
        node = self._node
        await node.stopping.wait()
        sessions.wind_down()
        await self.engine_runs.wait()  # A pipeline may be slow to open.
        if not internals.is_closing(self._engine):
            reason = (
                "error" if node.error else self._close_reason if node.is_finished else "shutdown"
            )
            self._closing = asyncio.create_task(self._engine.close_spider_async(reason=reason))
        elif node.in_flight.downloading:
            notices.info("Stopping once the requests in flight have ended.")
        deadline = node.clock.monotonic() + node.config.stop_grace * (not node.error)
        lease_left = sessions.session.membership.time_left
        while (left := min(deadline - node.clock.monotonic(), lease_left())) > 0:
            await asyncio.sleep(left)
        node.direct.give_up()
        self.abort_downloads()

    def _take_error(self, task: asyncio.Task[None]) -> None:
        node = self._node
        if node.error or not task.done() or task.cancelled() or not (error := task.exception()):
            return
        if isinstance(error, CrawlGone):
            error = crawl_gone(node.crawl.store, node.job)
        elif not isinstance(error, CrawlError):
            logger.error("The node failed", exc_info=error)
            error = CrawlError(
                f"distcrawl failed with {error!r}; see {node.job.log}. Nothing is lost: "
                "run the same command to resume."
            )
        node.fail(error)
