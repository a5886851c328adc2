"""A whole cluster in virtual time, over a made-up web. The fixture `cluster` makes one.

The sessions, the frontier, the store, the journal and the downloader middlewares are the product's.
Only Scrapy's engine, the spider, DNS and the wire are stand-ins.

    sim = cluster({"a.test/": Page(links=["/1"]), "a.test/1": Page(status=503)}, DOWNLOAD_DELAY=2)
    node = sim.start("a")
    sim.run(60)
    node.cut_off()
"""

import asyncio
import itertools
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from math import inf
from types import SimpleNamespace
from urllib.parse import urljoin

from scrapy import Request, Spider
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.exceptions import CannotResolveHostError, DownloadTimeoutError
from scrapy.http import Response
from scrapy.settings import Settings
from scrapy.signalmanager import SignalManager
from scrapy.statscollectors import StatsCollector

from distcrawl.cluster.config import CrawlConfig, NodeConfig, parse_values
from distcrawl.cluster.crawl import Crawl, total
from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.cluster.seeds import pack_seeds
from distcrawl.core.clock import Clock
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.codec import Codec, Fingerprinter, link_request
from distcrawl.frontier.direct import DirectDownloads
from distcrawl.frontier.fetch import Event, FetchDeferred, InFlight, State
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.guard import Guard
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.resolver import Resolver
from distcrawl.node.session import SessionLoop
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.results.journal import Journal, Kind, Results, scan
from distcrawl.store.sqlite import SqliteStore
from distcrawl.store.sqlite.database import Database
from distcrawl.store.values import CrawlRecord
from distcrawl.web.networks import PUBLIC
from distcrawl.web.urls import host_of
from middlewares.politeness import AffinityMiddleware, PolitenessMiddleware
from middlewares.robots import RobotsMiddleware
from tests.frontier.virtualtime import Process, VirtualLoop

EPOCH = 1_800_000_000.0  # The store's time of day as a simulation starts.
DEFAULTS = {"CLUSTER_BUCKETS": 8, "POLITENESS_IP_DELAY": 0}
STORE_LATENCY = 0.001
LATENCY = 0.1


@dataclass
class Page:
    links: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # The spider downloads these directly.
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: str = ""
    latency: float = LATENCY
    error: Exception | None = None  # In place of a response.


class PageResponse(Response):
    page: Page


@dataclass
class Visit:
    node: str
    host: str
    path: str
    sent: float
    ended: float = inf


def site(host, pages, **each):
    """Routes for a home page that links to so many others."""
    paths = [f"/{number}" for number in range(1, pages + 1)]
    return {f"{host}/": Page(paths, **each)} | {host + path: Page(**each) for path in paths}


def pauses(visits):
    """From the end of each visit to the start of the next. An overlap is negative."""
    return [later.sent - earlier.ended for earlier, later in itertools.pairwise(visits)]


def intervals(visits):
    return [later.sent - earlier.sent for earlier, later in itertools.pairwise(visits)]


class Web(Resolver):
    """`routes` maps "host/path" to a Page, or to a function of the visit. Others are a 404.

    Each host has a public address of its own, unless `address_of` gives it one.
    """

    def __init__(self, routes):
        super().__init__(size=1, timeout=1)
        self.routes = routes
        self.visits = []
        self.address_of = {}
        self.unreachable = lambda host: None  # The error with which connecting to it fails.
        self.has_dns = True
        self.time_to_resolve = lambda host: 0

    async def addresses(self, host):
        if not self.has_dns and host not in self.address_of:
            raise CannotResolveHostError(str(Reason(Code.NO_DNS, host)))
        if seconds := self.time_to_resolve(host):
            await asyncio.sleep(seconds)
        return (self.address_of.setdefault(host, f"1.0.0.{len(self.address_of) + 1}"),)

    async def gets_answer(self, host):
        return self.has_dns

    async def main_address(self, host):
        return (await self.addresses(host))[0]

    def visits_to(self, host, path=None):
        return [v for v in self.visits if v.host == host and path in (None, v.path)]

    def requests(self):
        """How often each "host/path" was asked for, robots.txt aside."""
        return Counter(v.host + v.path for v in self.visits if v.path != "/robots.txt")

    async def answer(self, node, request, timeout):
        now, host = asyncio.get_running_loop().time, host_of(request.url)
        self.visits.append(visit := Visit(node, host, request.url.partition(host)[2], now()))
        page = self.routes.get(host + visit.path, Page(status=404))
        page = page(visit) if callable(page) else page
        visit.ended = visit.sent + min(page.latency, timeout)  # Even if the node is frozen by then.
        try:
            await asyncio.sleep(visit.ended - visit.sent)
        finally:
            visit.ended = min(visit.ended, now())
        if page.latency > timeout:
            raise DownloadTimeoutError(f"timed out after {timeout:g} s (DOWNLOAD_TIMEOUT)")
        if page.error:
            raise page.error
        response = PageResponse(request.url, page.status, page.headers, page.body.encode())
        response.page = page
        return response


class RemoteDatabase(Database):
    """As if across a network, which may be down."""

    def __init__(self, path):
        super().__init__(path)
        self.refuses = False
        self.answers = asyncio.Event()
        self.answers.set()

    @asynccontextmanager
    async def _transaction(self, *, writes):
        await asyncio.sleep(STORE_LATENCY)
        await self.answers.wait()
        if self.refuses:
            raise StoreUnavailable("The store cannot be reached.")
        async with super()._transaction(writes=writes) as sql:
            yield sql


class Node(Process):
    """One process of the cluster. To its sessions it is the `Engine`."""

    is_busy = False

    def __init__(self, cluster, name, settings):
        super().__init__(cluster.loop)
        self.name = name
        self.journal = cluster.folder / f"{len(cluster.nodes)}.jsonl"
        self.time_to_connect = 0.0
        self.proxy = None
        self.sessions = None
        self._web = cluster.web
        self._settings = settings
        self._store = cluster.new_store()
        self._database = self._store._database = RemoteDatabase(cluster.path)
        skew = 777 * len(cluster.nodes)  # No two nodes' clocks agree.
        self.clock = Clock(cluster.loop.time, lambda: cluster.loop.time() + skew)
        self._in_flight = InFlight(lambda: cluster.loop.call_soon(self._take_requests))
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._direct = DirectDownloads(self._slots, self._timeout)
        self._middlewares = self._build_middlewares()
        self._downloads, self._tasks, self._scraping = set(), set(), set()
        self._stopping = asyncio.Event()
        self.task = self.spawn(self._run())

    def cut_off(self, *, silently=False):
        """From the store. Calls fail at once, or with `silently` they hang."""
        self._database.refuses = True
        if silently:
            self._database.answers.clear()

    def reconnect(self):
        self._database.refuses = False
        self._database.answers.set()

    def kill(self):
        """To the others, a dead process is one that stays frozen."""
        self.freeze()

    def stop(self):
        """As at Ctrl-C."""
        self._stopping.set()

    def fetch_of(self, request):
        return self._in_flight.by_request.get(request)

    async def joined(self, resumed):
        pass

    async def may_end(self):
        return not self._scraping

    async def send(self, fetch):
        self._downloads.add(task := asyncio.create_task(self._pass_through(fetch)))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self._downloads.remove(task)
        return FetchDeferred() if task.cancelled() else task.exception() or task.result()

    def sweep(self):
        self._in_flight.sweep(self._scraping)

    def abort_downloads(self):
        for task in self._downloads:
            task.cancel()

    def _build_middlewares(self):
        self.crawler = crawler = SimpleNamespace(settings=self._settings, signals=SignalManager())
        crawler.stats, crawler.spider = StatsCollector(crawler), SimpleNamespace(crawler=crawler)
        retry = RetryMiddleware.from_crawler(crawler)
        in_order = (
            AffinityMiddleware(self),
            RobotsMiddleware(self),
            retry,
            PolitenessMiddleware(self),
        )
        return DownloaderMiddlewareManager(*in_order, crawler=crawler)

    def _slots(self):
        session = self.sessions.session
        return session.buckets.slots if session.is_running else None

    async def _run(self):
        journal = Journal(self.journal, self.clock.store_time)
        try:
            await self._store.open()
            crawl = Crawl(self._store, await self._store.describe())
            await crawl.follow_scope()
            self.frontier = Frontier(
                node=self.name,
                config=NodeConfig.from_settings(self._settings),
                hooks=SpiderHooks(
                    spec=CrawlSpec(crawl.name, {}, None),
                    seed_request=lambda url: link_request(url, 0, None),
                    reads_ahead=True,
                    is_keyed_by_url=True,
                ),
                crawl=crawl,
                clock=self.clock,
                codec=Codec(Spider(crawl.name), Fingerprinter().fingerprint),
                resolver=self._web,
                guard=Guard(crawl, self._web),
                results=Results(journal),
                in_flight=self._in_flight,
            )
            self.sessions = SessionLoop(self.frontier, self)
            self.sessions.task.add_done_callback(lambda _: self.stop())
            await self._stopping.wait()
            self.sessions.wind_down()
            await asyncio.gather(*self._tasks)
            await self.sessions.close()
            if self.sessions.task.done() and not self.sessions.task.cancelled():
                self.sessions.task.result()
        finally:
            journal.file.close()
            await self._store.close()

    def _take_requests(self):
        while request := self._in_flight.next_request():
            self._tasks.add(
                task := asyncio.create_task(self._crawl(self._in_flight.claim(request)))
            )
            task.add_done_callback(self._tasks.remove)
            task.add_done_callback(lambda task: task.cancelled() or task.result())

    async def _crawl(self, fetch):
        result = await self.send(fetch)
        self._scraping.add(fetch.request)
        self._in_flight.downloaded(fetch, result)
        if fetch.entry and fetch.state is State.ANSWERED:
            await self._parse(fetch, result)
        self._scraping.remove(fetch.request)
        self.sweep()

    async def _pass_through(self, fetch):
        async def handler(request):
            request.meta["proxy"] = self.proxy
            await asyncio.sleep(self.time_to_connect)
            if error := self._web.unreachable(fetch.host.name):
                raise error.with_traceback(None)
            await fetch.ready_to_send()
            fetch.send()
            response = await self._web.answer(self.name, request, self._timeout)
            fetch.answered_at = self.clock.monotonic()
            return response

        return await self._middlewares.download_async(handler, fetch.request)

    async def _parse(self, fetch, response):
        if response.status >= 300:
            fetch.report(Event.FAIL, Reason(Code.HTTP, str(response.status)))
            return
        url, page, depth = response.url, response.page, fetch.request.meta["depth"]
        links = [urljoin(url, link) for link in page.links]
        self.frontier.enqueue(link_request(link, depth + 1, url, network=PUBLIC) for link in links)
        files = await asyncio.gather(*(self._file(urljoin(url, f), fetch) for f in page.files))
        if fetch.state is State.ANSWERED:
            self.frontier.results.journal.record(Kind.PAGE, {"url": url, "files": files})

    async def _file(self, url, page):
        """Its status, or why there is none."""
        result = Request(url)
        while isinstance(result, Request):
            result = await self._direct.download(result, page)
        return result.status if isinstance(result, Response) else str(result)


class Cluster:
    """Time stands still between calls. The seeds are the routes' home pages, unless given."""

    def __init__(self, folder, monkeypatch, routes, seeds=None, **settings):
        self.loop = VirtualLoop()
        self.folder, self.path = folder, folder / "store.sqlite"
        self.web = Web(routes)
        self.nodes = []
        self._errors = []
        self._step = LATENCY / 2  # Between looks at a condition.
        self._monkeypatch = monkeypatch
        self._settings = DEFAULTS | settings
        self.loop.set_exception_handler(lambda _, context: self._errors.append(context))
        store_clock = SimpleNamespace(time=lambda: EPOCH + self.now)
        for module in ("locks", "members", "store"):
            monkeypatch.setattr(f"distcrawl.store.sqlite.{module}.time", store_clock)
        seeds = seeds or [route for route in routes if route.endswith("/")]
        self.crawl = self._wait(self._create([f"http://{seed}" for seed in seeds]))

    @property
    def now(self):
        return self.loop.time()

    def start(self, name, **settings):
        """With the name of one that has ended, this is its restart."""
        self.nodes.append(Node(self, name, self._with(settings)))
        return self.nodes[-1]

    def poll_slowly(self):
        """For a test of hours, whose cost is all in heartbeats, commits and scans."""
        self._step = 5.0
        for name in (
            "node.session.HEARTBEAT",
            "node.session.SCAN_INTERVAL",
            "frontier.checkpoint.INTERVAL",
        ):
            self._monkeypatch.setattr(f"distcrawl.{name}", self._step)

    def run(self, seconds):
        self._wait(asyncio.sleep(seconds))

    def run_until(self, condition, within=600.0):
        async def poll():
            deadline = self.now + within
            while not (self._errors or condition()):
                assert self.now < deadline, f"not within {within:g} s"
                await asyncio.sleep(self._step)

        self._wait(poll())

    def finish(self, within=600.0):
        """Runs until the nodes that are not frozen have ended. Gives the store's counts."""
        self.run_until(lambda: all(n.is_frozen or n.task.done() for n in self.nodes), within)
        return self.counts()

    def counts(self):
        return self._wait(total(self.crawl))

    def announce(self, kind, content):
        """As an operator's command does."""
        self._wait(self.crawl.announce(kind, content))

    def owner_of(self, host):
        bucket = self.crawl.bucket_of(host)
        for node in self.nodes:
            session = node.sessions and node.sessions.session
            is_live = session and session.is_running and not node.is_frozen
            if is_live and session.buckets.hosts.is_open(bucket):
                return node
        return None

    def records(self, kind=Kind.PAGE):
        """Of all journals, by "host/path"."""
        lines = [line for node in self.nodes for line in scan(node.journal, self._errors.append)]
        return {
            line.key.removeprefix("http://"): line.record for line in lines if line.kind == kind
        }

    def new_store(self):
        store = SqliteStore(self.path, "site")
        store.shared = True  # The same contract as Redis's, with a clock that a test can set.
        return store

    def close(self):
        self.loop.run_until_complete(self._end_all())
        self.loop.close()

    def _with(self, own):
        settings = Settings()
        settings.setmodule("distcrawl.settings")
        settings.setdict(self._settings | own, "cmdline")
        return settings

    def _wait(self, work):
        result = self.loop.run_until_complete(work)
        for node in self.nodes:
            if node.task.done():
                node.task.result()
        for context in self._errors:
            raise AssertionError(context) from context.get("exception")
        return result

    async def _create(self, urls):
        node, seeds = NodeConfig.from_settings(self._with({})), await pack_seeds(urls)
        arguments = {name: value for name, value in self._settings.items() if name.islower()}
        config = CrawlConfig().with_values(node.values | parse_values(arguments))
        draft = CrawlRecord(
            "id", node.buckets, len(seeds.chunks), Crawl.define(seeds.digest, config)
        )
        store = self.new_store()
        await store.open()
        return Crawl(store, await store.create(draft, seeds.chunks))

    async def _end_all(self):
        for node in self.nodes:
            node.thaw()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)
        await self.crawl.store.close()
