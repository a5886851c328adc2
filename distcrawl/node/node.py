"""A node: one process's share of a crawl, from opening its folder to its last commit."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import cast

from scrapy import Request, Spider
from scrapy.crawler import Crawler

from distcrawl.cluster.config import CrawlConfig, NodeConfig
from distcrawl.cluster.control import message
from distcrawl.cluster.enrolment import NO_SEEDS, apply_new_values, crawl_gone, enrol
from distcrawl.cluster.membership import Clock
from distcrawl.cluster.retry import retry_on_resume
from distcrawl.cluster.seeds import pack_seeds, stamp_of
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, new_folder_name
from distcrawl.core.notices import notices
from distcrawl.core.openfiles import raise_open_file_limit
from distcrawl.frontier.codec import Codec
from distcrawl.frontier.equipment import Equipment
from distcrawl.frontier.guard import Guard
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.loans import Loans
from distcrawl.frontier.resolver import Resolver
from distcrawl.frontier.turn import Fetch, InFlight
from distcrawl.node.download.asides import Asides
from distcrawl.node.download.downloader import Downloader
from distcrawl.node.flush import flush
from distcrawl.node.log import log_to_file
from distcrawl.node.poison import PoisonPages
from distcrawl.node.render.chromium import launch_options
from distcrawl.node.session import Session
from distcrawl.node.tenure import SessionLoop
from distcrawl.store.base import CrawlGone
from distcrawl.store.choose import choose_store, uses_redis
from distcrawl.store.results.journal import Journal
from distcrawl.store.results.keeper import Results
from distcrawl.store.values import Counts
from distcrawl.web.targets import spelt_network
from distcrawl.web.urls import host_of

logger = logging.getLogger(__name__)

WATCH_INTERVAL = 0.05


class Node:
    """A crawler's components share one, by `Node.of`. The scheduler opens and closes it."""

    job: JobDir
    kit: Equipment
    poison_pages: PoisonPages
    results: Results

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.options = NodeConfig.from_settings(crawler.settings)
        self.resolver = Resolver.from_settings(crawler.settings)
        self.turns = InFlight(self._wake_engine)
        self.asides = Asides(self._loans, crawler.settings.getfloat("DOWNLOAD_TIMEOUT"))
        self.tenure: SessionLoop | None = None
        self.error: CrawlError | None = None
        self.counts: Counts | None = None  # The crawl's counts, once the node has closed.
        self.is_starting = True  # The spider's start() may still give requests.
        self.awaits_seeds = False  # From a Redis key.
        self.is_ending = False
        self.engine_has_run = False
        self.started_at = time.monotonic()
        self._values = self.options.values  # As Scrapy's components have them.
        self._closing: asyncio.Task[None] | None = None
        self._joined = asyncio.Event()
        self._cleanup = AsyncExitStack()

    @staticmethod
    @cache
    def of(crawler: Crawler) -> "Node":
        return Node(crawler)

    @property
    def is_finished(self) -> bool:
        """The whole crawl, on every node."""
        return self.tenure is not None and self.tenure.term.result is not None

    @property
    def is_busy(self) -> bool:
        """With work that is yet to reach the frontier."""
        return self.is_starting or self.awaits_seeds

    def fetch_of(self, request: Request | None) -> Fetch | None:
        return self.turns.by_request.get(request) if request else None

    def fail(self, error: CrawlError) -> None:
        """Stop, and exit with this error. The first one stands."""
        self.error = self.error or error

    def before_closing(self, callback: Callable[[], Awaitable[None]]) -> None:
        """Runs after the last commit, while the store and the folder are still open."""
        self._cleanup.push_async_callback(callback)

    def close_spider(self, reason: str) -> None:
        closing = self.crawler.engine.close_spider_async
        self._closing = self._closing or asyncio.create_task(closing(reason=reason))

    def network_of_robots(self, url: str) -> str:
        """That of the file which the URL has led to."""
        assert self.tenure
        host = self.tenure.term.frontier.hosts.active.get(host_of(url))
        return host.robots.network_of(url) if host else spelt_network(url)

    async def store_outbox(self) -> None:
        """Returns once the store has all requests that were scheduled before the call."""
        outbox = self.kit.outbox
        goal = outbox.entries_stored + len(outbox.entries)
        while self.tenure and outbox.entries_stored < goal:
            self.tenure.term.frontier.checkpoint.hurry()
            await asyncio.sleep(WATCH_INTERVAL / 5)

    def sweep(self) -> None:
        slot = self.crawler.engine.scraper.slot
        for turn in self.turns.sweep(slot.active if slot else set()):
            self.poison_pages.clear(turn)

    async def open(self, spider: Spider, plan: SpiderHooks) -> None:
        try:
            await self._equip(spider, plan)
            await self._join()
        except CrawlError as error:
            self.fail(error)
            raise

    async def _equip(self, spider: Spider, plan: SpiderHooks) -> None:
        settings = self.crawler.settings
        self._downloader.turns, self._downloader.asides = self.turns, self.asides
        self.turns.send = self._downloader.send_lent
        if self.options.values["RENDER_PATTERN"]:
            launch_options(settings)
        raise_open_file_limit(self.options.concurrency)
        self.job = job = JobDir(Path(settings["JOBDIR"] or new_folder_name(plan.name)))
        stamp, flushes = stamp_of(plan.seeds_source), settings.getbool("SCHEDULER_FLUSH_ON_START")
        are_known = stamp and not flushes and job.has_read(stamp)
        seeds = await pack_seeds(plan.seeds()) if plan.seeds and not are_known else None
        if not (seeds or uses_redis(settings) or job.store.exists()):
            raise CrawlError(f"No seeds, and no crawl to resume. {NO_SEEDS}")
        store = choose_store(settings, job.store, plan.name)
        self._cleanup.push_async_callback(store.close)
        warnings = await store.open() if store.shared else []  # Before a folder is made.
        job.acquire()
        self._cleanup.callback(job.release)
        clock = Clock()
        try:
            self._cleanup.enter_context(log_to_file(job.log, settings))
            self.results = Results(Journal(job.journal, clock))
            self._cleanup.callback(self.results.journal.file.close)
            self.poison_pages = PoisonPages(job.marks, 2 * self.options.concurrency)
        except OSError as error:
            raise job.unwritable(error) from None
        if not store.shared:
            warnings += await store.open()
        if seeds and flushes:
            await flush(store, job, plan.name, settings)
        values = {**plan.values, **self.options.politeness}
        plan = replace(plan, defaults={**self.options.values, **plan.defaults})
        crawl = await enrol(store, job, plan, seeds, values, self.options.buckets)
        crawl.on_config = self._follow
        self._follow(crawl.config)
        self._downloader.guard = guard = Guard(crawl, self.resolver)
        self.kit = Equipment(
            name=job.node,
            options=self.options,
            plan=plan,
            crawl=crawl,
            clock=clock,
            codec=Codec(spider, self.crawler.request_fingerprinter.fingerprint, guard.is_open),
            resolver=self.resolver,
            guard=guard,
            results=self.results,
            turns=self.turns,
        )
        job.state.seeds_stamp = stamp or job.state.seeds_stamp  # Saved once the node has joined.
        for warning in warnings:
            notices.warning(warning)

    def _follow(self, config: CrawlConfig) -> None:
        self._downloader.follow({n: config.values()[n] for n in config.changed_by(self._values)})
        self.resolver.override(config.dns_overrides)
        self._values = config.values()

    async def close(self) -> None:
        self.is_ending = True
        self.asides.give_up()
        try:
            async with self._cleanup:
                if self.tenure:
                    self.counts = await self.tenure.close()
                    self._take_error(self.tenure)
        except CrawlError as error:
            self.fail(error)

    async def _join(self) -> None:
        self.tenure = tenure = SessionLoop(
            self.kit, self._new_term, self._on_joined, self._downloader.abort_all
        )
        while not self._joined.is_set():
            self._take_error(tenure)
            if self.error:
                raise self.error
            await asyncio.sleep(0.002)
        self._cleanup.callback(asyncio.create_task(self._watch(tenure)).cancel)

    def _new_term(self) -> Session:
        return Session(self.kit, sweep=self.sweep, is_starting=lambda: self.is_busy)

    def _loans(self) -> Loans | None:
        term = self.tenure.term if self.tenure else None
        return term.frontier.loans if term and term.is_running else None

    async def _on_joined(self, resumed: bool) -> None:
        if self._joined.is_set():
            await self._check_start_is_kept()
            return
        crawl = self.kit.crawl
        if in_hand := self.poison_pages.left_by_crash:
            await crawl.store.send(message("died holding", [mark.hex() for mark in in_hand]))
            in_hand.clear()
        await crawl.read_log()
        values = {**self.kit.plan.values, **self.options.politeness}
        await apply_new_values(crawl, self.job, values, resumed=resumed)
        await retry_on_resume(crawl, self.job, resumed=resumed)
        self._joined.set()

    async def _check_start_is_kept(self) -> None:
        kit = self.kit
        has_started = kit.plan.is_guest and not (self.is_starting or kit.outbox.errands)
        if has_started and not await kit.crawl.store.seeded():
            raise CrawlError(
                f"{kit.crawl.store.location} has lost its latest writes, and perhaps some start "
                "requests. Run the same command to queue them again."
            )

    async def _watch(self, tenure: SessionLoop) -> None:
        """Scrapy waits for every download before it tells a scheduler of a stop, so look for it."""
        engine = self.crawler.engine
        told_to_stop = partial(self.kit.crawl.tells_to_stop, self.kit.name)
        while not (self.error or self.is_finished or told_to_stop()):
            is_closing = engine._slot and engine._slot.closing  # As by CLOSESPIDER_ITEMCOUNT.
            if is_closing or (self.engine_has_run and not engine.running):
                break
            await asyncio.sleep(WATCH_INTERVAL)
            self._take_error(tenure)
        self.is_ending = True
        tenure.wind_down()
        while not (self.engine_has_run or engine.running):  # A pipeline may be slow to open.
            await asyncio.sleep(WATCH_INTERVAL)
        if (self.error or told_to_stop()) and engine.running:
            self.close_spider("error" if self.error else "shutdown")
        elif self.is_finished and self.kit.plan.is_guest:
            self.close_spider("finished")  # At max_pages, its idle handlers have no say.
        elif self.is_finished:
            self._wake_engine()
        elif self.turns.downloading:
            notices.info("Stopping once the requests in flight have ended.")
        deadline = time.monotonic() + self.options.stop_grace * (not self.error)
        while time.monotonic() < deadline and tenure.term.membership.time_left() > 0:
            await asyncio.sleep(WATCH_INTERVAL)
        self.asides.give_up()
        self._downloader.abort_all()

    def _take_error(self, tenure: SessionLoop) -> None:
        if self.error or (error := tenure.error()) is None:
            return
        if isinstance(error, CrawlGone):
            error = crawl_gone(self.kit.crawl.store, self.job)
        elif not isinstance(error, CrawlError):
            logger.error("The node failed", exc_info=error)
            error = CrawlError(
                f"distcrawl failed with {error!r}; see {self.job.log}. Nothing is lost: "
                "run the same command to resume."
            )
        self.fail(error)

    def _wake_engine(self) -> None:
        if slot := self.crawler.engine._slot:  # `engine.crawl` would send a signal too.
            slot.nextcall.schedule()

    @property
    def _downloader(self) -> Downloader:
        return cast(Downloader, self.crawler.engine.downloader)
