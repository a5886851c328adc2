"""Scrapy's downloader without its slots, which would apply DOWNLOAD_DELAY a second time."""

import asyncio
from functools import partial

from scrapy import Request, Spider, signals
from scrapy.core import downloader
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.redirect import BaseRedirectMiddleware
from scrapy.downloadermiddlewares.useragent import UserAgentMiddleware
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from distcrawl.cluster.config import Values
from distcrawl.frontier.guard import Guard
from distcrawl.frontier.turn import WAKE_UP, Fetch, FetchDeferred, InFlight, Result
from distcrawl.node.download.asides import Asides, in_download
from distcrawl.node.download.chain import Answer, Chain
from distcrawl.node.loopthrottle import LoopThrottle
from distcrawl.store.values import Outcome
from distcrawl.web.networks import NETWORK, PUBLIC
from distcrawl.web.targets import network_of_host, queue_of

# Where Scrapy's middlewares keep their copies of settings that are the crawl's.
_COPIES = {
    "USER_AGENT": (UserAgentMiddleware, "user_agent"),
    "DOWNLOAD_MAXSIZE": (HttpCompressionMiddleware, "_max_size"),
    "REDIRECT_MAX_TIMES": (BaseRedirectMiddleware, "max_redirect_times"),
}


class Downloader(downloader.Downloader):
    turns: InFlight  # The node sets all three.
    asides: Asides
    guard: Guard

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._tasks: set[asyncio.Task[Answer]] = set()
        self._throttle = LoopThrottle()
        self._chain = Chain(self.middleware)

    def fetch(self, request: Request, spider: Spider | None = None) -> Deferred[Answer]:
        if (turn := self.turns.claim(request)) is None:
            return deferred_from_coro(self._fetch_aside(request))
        done: Deferred[Answer] = Deferred()
        leave = partial(self._leave, turn, done)
        self._enter(turn).add_done_callback(partial(self._throttle.add, leave))
        return done

    async def send_lent(self, turn: Fetch) -> Result:
        task = self._enter(turn)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self._tasks.remove(task)
            self.active.remove(turn.request)
        result = _result_of(task)
        turn.missed = isinstance(result, FetchDeferred)
        return result

    def follow(self, changes: Values) -> None:
        for name, (kind, attribute) in _COPIES.items():
            for middleware in self.middleware.middlewares:
                if name in changes and isinstance(middleware, kind):
                    setattr(middleware, attribute, changes[name])

    def abort_all(self) -> None:
        """Their requests keep their places in the queue."""
        for task in self._tasks:
            task.cancel()

    async def _fetch_aside(self, request: Request) -> Answer:
        page = self._asking_page(request)
        if request in self.turns.by_request:  # A callback fetches its own request again.
            request = request.copy()
        if network_of_host(host := queue_of(request.url)) != PUBLIC:  # Before its robots.txt.
            await self.guard.addresses(host, self.guard.led_from(request))
        result = await self.asides.download(request, page)
        if isinstance(result, BaseException):
            raise result
        return result

    def _asking_page(self, request: Request) -> Fetch | None:
        return None

    def _enter(self, turn: Fetch) -> asyncio.Task[Answer]:
        self.active.add(turn.request)
        task = asyncio.create_task(self._pass_through(turn))
        self._tasks.add(task)
        return task

    async def _pass_through(self, turn: Fetch) -> Answer:
        """A retry keeps its request's network, and a redirect takes its response's."""
        in_download.set(turn)
        request = turn.request
        if turn.entry is None and (errand := turn.host.robots.errands.get(request.url)):
            request.meta.setdefault(NETWORK, errand.network)
        network = turn.network = self.guard.led_from(request)  # That stays if it fails.
        answer = await self._chain.download(partial(self._send, turn), request)
        if turn.passed_gate_at is None and turn.network != network_of_host(turn.host.name):
            turn.network = PUBLIC  # A cache has answered, and knows no address.
        if isinstance(answer, Request) and (turn.passed_gate_at or "redirect_urls" in answer.meta):
            answer.meta[NETWORK] = network if answer.url == request.url else turn.network
        return answer

    async def _send(self, turn: Fetch, request: Request) -> Response:
        tell = partial(self.signals.send_catch_log, request=request, spider=self.crawler.spider)
        tell(signals.request_reached_downloader)
        try:
            response = await self.handlers.download_request_async(request)
            turn.network = self.guard.served_from(turn.host.name, request, response)
            tell(signals.response_downloaded, response=response)
            return response
        finally:
            tell(signals.request_left_downloader)

    def _leave(self, turn: Fetch, done: Deferred[Answer], task: asyncio.Task[Answer]) -> None:
        self._tasks.remove(task)
        self.active.remove(turn.request)
        in_download.set(None)  # This may run in a context that another download left.
        result = _result_of(task)
        self.turns.downloaded(turn, result)
        if turn.entry is None or turn.missed or turn.outcome == Outcome.REQUEUED:
            result = WAKE_UP  # The frontier has dealt with it, and the spider must not hear.
        self._deliver(turn, result, done)

    def _deliver(self, turn: Fetch, result: Result, done: Deferred[Answer]) -> None:
        if isinstance(result, BaseException):
            done.errback(result)
        else:
            done.callback(result)


def _result_of(task: asyncio.Task[Answer]) -> Result:
    return FetchDeferred() if task.cancelled() else task.exception() or task.result()
