"""Scrapy's downloader without its slots, which would apply DOWNLOAD_DELAY a second time.

It also tells each callback and pipeline which fetch it works on, and marks each request with the
network of the page that led to it.

A response may be lent to another node before the last middlewares, those that are `is_portable`.
Their `process_response` needs nothing of the download, and gives a response.
"""

import asyncio
from contextlib import suppress
from functools import partial

from scrapy import Request, Spider, signals
from scrapy.core import downloader
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.downloadermiddlewares.redirect import BaseRedirectMiddleware
from scrapy.downloadermiddlewares.useragent import UserAgentMiddleware
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    IgnoreRequest,
)
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from distcrawl.cluster.config import HEADERS, CrawlConfig
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.direct import in_download
from distcrawl.frontier.fetch import WAKE_UP, Fetch, FetchDeferred, Result, State
from distcrawl.frontier.guard import Refused
from distcrawl.frontier.outcomes import note_redirect
from distcrawl.frontier.prefetch import VERDICT, Verdict
from distcrawl.node import internals
from distcrawl.node.download.handler import HttpHandler
from distcrawl.node.node import Node
from distcrawl.node.origin import Origin, current_origin
from distcrawl.node.reactor import LoopThrottle
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import Outcome
from distcrawl.web.networks import NETWORK, PUBLIC
from distcrawl.web.targets import network_of_host, queue_of, spelt_network

Answer = Response | Request

MOST_DEFERRALS = 5  # In a row, of a host's requests that had connected.
_GUARDED = ("http", "https", "ftp")  # Only our own handler asks the guard by itself.
_NOT_FOR_THE_SPIDER = (State.DEFERRED, State.REQUEUED, State.ABANDONED)
_ERRORS = {
    Code.DNS: CannotResolveHostError,
    Code.NO_DNS: CannotResolveHostError,
    Code.NO_ROUTE: DownloadConnectionRefusedError,
    Code.CONNECT: DownloadConnectionRefusedError,
    Code.TIMEOUT: DownloadTimeoutError,
}


class Downloader(downloader.Downloader):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._node = Node.of(crawler)
        self._values = self._node.config.values  # As Scrapy's middlewares have them.
        self._tasks: set[asyncio.Task[Answer]] = set()
        self._throttle = LoopThrottle(self._node.gaps)
        self._portable = internals.take_portable_hooks(self.middleware)
        internals.await_only_awaitables(self.middleware)

    def fetch(self, request: Request, spider: Spider | None = None) -> Deferred[Answer]:
        if (fetch := self._node.in_flight.claim(request)) is None:
            return deferred_from_coro(self._download_directly(request))
        done: Deferred[Answer] = Deferred()
        self._enter(fetch).add_done_callback(partial(self._line_up, fetch, done))
        return done

    def needs_backout(self) -> bool:
        """The dispatcher keeps to CONCURRENT_REQUESTS, and does not count stalled requests."""
        return False

    async def send(self, fetch: Fetch) -> Result:
        """For a direct download that has its slot."""
        task = self._enter(fetch)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self._tasks.remove(task)
            self.active.remove(fetch.request)
        return _result_of(task)

    def follow(self, config: CrawlConfig) -> None:
        """Scrapy's middlewares keep copies of settings that are the crawl's."""
        changed, self._values = config.changed_by(self._values), config.values()
        self._node.resolver.override(config.dns_overrides)
        for middleware in self.middleware.middlewares:
            if "DOWNLOAD_MAXSIZE" in changed:
                internals.set_max_size(middleware, config.max_size)
            if "USER_AGENT" in changed and isinstance(middleware, UserAgentMiddleware):
                middleware.user_agent = config.user_agent or ""
            if "REDIRECT_MAX_TIMES" in changed and isinstance(middleware, BaseRedirectMiddleware):
                middleware.max_redirect_times = config.max_redirects
            if isinstance(middleware, DefaultHeadersMiddleware):
                for name in HEADERS.keys() & changed:
                    internals.set_default_header(middleware, name, self._values[name])

    def abort_all(self) -> None:
        """Their requests keep their places in the queue."""
        for task in self._tasks:
            task.cancel()

    async def _download_directly(self, request: Request) -> Answer:
        guard, origin, outer = self._node.frontier.guard, current_origin.get(), in_download.get()
        page = origin.fetch if origin else None
        if request in self._node.in_flight.by_request:  # A callback fetches its own request again.
            request = request.copy()
        if outer:  # A middleware asks, on behalf of its own request.
            request.meta.setdefault(NETWORK, outer.network)
        elif origin and "redirect_urls" not in request.meta:  # A redirect is marked already.
            request.meta[NETWORK] = page.network if page else spelt_network(request.url)
        try:
            if network_of_host(host := queue_of(request.url)) != PUBLIC:  # Before its robots.txt.
                await guard.addresses(host, guard.led_from(request))
            result = await self._node.direct.download(request, page)
            if isinstance(result, BaseException):
                raise result
        except Refused as refusal:  # FilesPipeline would drop it without a word.
            referer = page.request.url if page else None
            self._node.frontier.set_aside(Kind.FAILURE, request.url, refusal, referer)
            raise
        return result

    def _enter(self, fetch: Fetch) -> asyncio.Task[Answer]:
        self.active.add(fetch.request)
        task = asyncio.create_task(self._pass_through(fetch))
        self._tasks.add(task)
        return task

    async def _pass_through(self, fetch: Fetch) -> Answer:
        in_download.set(fetch)
        current_origin.set(None)
        if fetch.loan and fetch.entry:
            self._node.poison_pages.mark(fetch, fetch.entry.fingerprint)
        answer = (fetch.loan and fetch.loan.response) or await self._ask_middlewares(fetch)
        if isinstance(answer, Request):
            return answer
        sharing = self._node.session.sharing
        if sharing and fetch.entry and not fetch.loan and sharing.lend(fetch, answer):
            return WAKE_UP
        for hook in self._portable:
            if not isinstance(result := hook(request=fetch.request, response=answer), Response):
                result = await result
            answer = result
        return answer

    async def _ask_middlewares(self, fetch: Fetch) -> Answer:
        """A retry keeps its request's network, and a redirect takes its response's."""
        request = fetch.request
        if verdict := request.meta.pop(VERDICT, None):
            raise _error_for(verdict)
        network = fetch.network = self._node.frontier.guard.led_from(request)  # If it fails.
        answer = await self.middleware.download_async(partial(self._send, fetch), request)
        is_cleared = fetch.state is not State.READY
        if not is_cleared and fetch.network != network_of_host(fetch.host.name):
            fetch.network = PUBLIC  # A cache has answered, and knows no address.
        if isinstance(answer, Request) and (is_cleared or "redirect_urls" in answer.meta):
            answer.meta[NETWORK] = network if answer.url == request.url else fetch.network
            if fetch.entry and answer.url != request.url and not self._node.hooks.is_keyed_by_url:
                note_redirect(request, answer)
        return answer

    async def _send(self, fetch: Fetch, request: Request) -> Response:
        guard, scheme = self._node.frontier.guard, request.url.partition(":")[0].lower()
        handler = internals.handler_for(self, scheme) if scheme in _GUARDED else None
        download = self.handlers.download_request_async
        if type(handler) is HttpHandler:
            download = handler.download_request  # Scrapy would parse the URL to choose it.
        elif scheme == "file":
            guard.check_file(request)
        elif scheme in _GUARDED:
            with suppress(CannotResolveHostError):  # The handler may have its own way.
                await guard.addresses(fetch.host.name, guard.led_from(request))
        tell = partial(self.signals.send_catch_log, request=request, spider=self.crawler.spider)
        tell(signals.request_reached_downloader)
        try:
            response = await download(request)
            fetch.network = guard.served_from(fetch.host.name, request, response)
            tell(signals.response_downloaded, response=response)
            fetch.host.deferrals = 0
            return response
        except FetchDeferred:
            fetch.host.deferrals += 1
            if fetch.host.deferrals <= MOST_DEFERRALS:
                raise
            fetch.host.deferrals = 0
            reason = Reason(Code.DROPPED, "no request could be sent on it")
            raise DownloadFailedError(str(reason)) from None
        finally:
            tell(signals.request_left_downloader)

    def _line_up(self, fetch: Fetch, done: Deferred[Answer], task: asyncio.Task[Answer]) -> None:
        if fetch.was_lent:
            self._tasks.remove(task)
            self.active.remove(fetch.request)
            done.callback(WAKE_UP)
        else:
            self._throttle.add(self._leave, fetch, done, task)

    def _leave(self, fetch: Fetch, done: Deferred[Answer], task: asyncio.Task[Answer]) -> None:
        self._tasks.remove(task)
        self.active.remove(fetch.request)
        in_download.set(None)  # This may run in a context that another download left.
        result = _result_of(task)
        self._node.in_flight.downloaded(fetch, result)
        if fetch.entry is None or fetch.state in _NOT_FOR_THE_SPIDER:
            done.callback(WAKE_UP)  # The frontier has dealt with it, and the spider must not hear.
            return
        response = result if isinstance(result, Response) else None
        token = current_origin.set(Origin(fetch.entry.fingerprint, fetch, response))
        try:
            done.errback(result) if isinstance(result, BaseException) else done.callback(result)
        finally:
            current_origin.reset(token)


def _result_of(task: asyncio.Task[Answer]) -> Result:
    return FetchDeferred() if task.cancelled() else task.exception() or task.result()


def _error_for(verdict: Verdict) -> Exception:
    """A host that fails for robots.txt is asked for nothing else, so errbacks hear of that."""
    outcome, reason = verdict
    if outcome == Outcome.SKIPPED:
        return IgnoreRequest(str(reason))
    return _ERRORS.get(reason.root, DownloadFailedError)(str(reason))
