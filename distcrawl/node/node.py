"""A node as Scrapy's components see it: one process's share of a crawl."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import cached_property, partial
from pathlib import Path

from scrapy import Request
from scrapy.crawler import Crawler

from distcrawl.cluster.config import NodeConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.core.clock import Clock
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, default_folders, new_folder_name
from distcrawl.frontier.direct import DirectDownloads, SlotClient
from distcrawl.frontier.fetch import Fetch, InFlight
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.resolver import Resolver
from distcrawl.node.internals import wake_engine
from distcrawl.node.poison import PoisonPages
from distcrawl.node.reactor import Gaps
from distcrawl.node.reading import Workers
from distcrawl.node.session import Session, SessionLoop
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.results.journal import Results
from distcrawl.store.values import Counts


class Node:
    """The add-on owns it, and the scheduler's `NodeRunner` opens and closes it.

    Scrapy builds its components before the store can be reached. So they may keep the node, but
    use its `job`, `session`, `frontier`, `crawl` and `results` only from `open_spider` on.
    """

    def __init__(self, crawler: Crawler, hooks: SpiderHooks) -> None:
        settings = crawler.settings
        self.crawler = crawler
        self.hooks = hooks
        self.config = NodeConfig.from_settings(settings)
        self.job = JobDir(Path(settings["JOBDIR"] or new_folder_name(hooks.spec.name)))
        self.clock = Clock()
        self.resolver = Resolver.from_settings(settings)
        self.in_flight = InFlight(partial(wake_engine, crawler))
        self.direct = DirectDownloads(self._slots, settings.getfloat("DOWNLOAD_TIMEOUT"))
        self.started_at = self.clock.monotonic()
        self.sessions: SessionLoop | None = None  # Once it has found its crawl.
        self.is_starting = True  # The spider's start() may still give requests.
        self.gaps = Gaps()
        self.workers = Workers()  # The reading middleware ends them.
        self.pages_being_read = 0  # Large ones, by workers or in threads.
        self.awaits_seeds = False  # From a Redis key.
        self.stopping = asyncio.Event()
        self.cleanup = AsyncExitStack()
        self.error: CrawlError | None = None
        self.error_at_end: CrawlError | None = None  # For one that need not stop the crawl.
        self.counts: Counts | None = None  # The crawl's, once the node has closed.

    @staticmethod
    def of(crawler: Crawler) -> "Node":
        for addon in crawler.addons.addons:
            if isinstance(node := getattr(addon, "node", None), Node):
                return node
        raise CrawlError('distcrawl needs its add-on. Set ADDONS = {"distcrawl.Addon": 0}.')

    def take_up_folder(self, crawl_id: str) -> None:
        """With no JOBDIR: a free folder of the same crawl, if possible the one with its feeds."""
        feeds = list(map(str, self.crawler.settings.getdict("FEEDS")))
        jobs = default_folders(self.hooks.spec.name)
        for job in sorted(jobs, key=lambda job: not any(map(job.has_feed, feeds))):
            with suppress(CrawlError, OSError):
                job.read_state()
                if job.state.shared and job.state.crawl_id == crawl_id:
                    job.acquire()
                    self.job = job
                    return

    @cached_property
    def poison_pages(self) -> PoisonPages:
        return PoisonPages(self.job.marks, 2 * self.config.concurrency)

    @property
    def session(self) -> Session:
        assert self.sessions, "the node is not open yet"
        return self.sessions.session

    @cached_property
    def frontier(self) -> Frontier:
        assert self.sessions, "the node is not open yet"
        return self.sessions.frontier

    @cached_property
    def crawl(self) -> Crawl:
        return self.frontier.crawl

    @cached_property
    def results(self) -> Results:
        return self.frontier.results

    @property
    def is_finished(self) -> bool:
        """The whole crawl, on every node."""
        return self.sessions is not None and self.session.result is not None

    def fetch_of(self, request: Request | None) -> Fetch | None:
        return self.in_flight.by_request.get(request) if request else None

    def fail(self, error: CrawlError) -> None:
        """Stop, and exit with this error. The first one stands."""
        self.error = self.error or error
        self.stopping.set()

    def report(self, error: CrawlError) -> None:
        """Like `fail`, but an outage of the store only ends the session."""
        if isinstance(error, StoreUnavailable):
            self.session.interrupt(error)
        else:
            self.fail(error)

    def before_closing(self, callback: Callable[[], Awaitable[None]]) -> None:
        """Runs after the last commit, while the store and the folder are still open."""
        self.cleanup.push_async_callback(callback)

    def _slots(self) -> SlotClient | None:
        return self.session.buckets.slots if self.sessions and self.session.is_running else None
