"""The downloader for guests: it tells each callback and pipeline what it works on."""

from contextlib import suppress

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    IgnoreRequest,
)
from scrapy.http import Response
from twisted.internet.defer import Deferred

from distcrawl.frontier.prefetch import VERDICT
from distcrawl.frontier.turn import Fetch, Result
from distcrawl.node.arguments import arguments_of
from distcrawl.node.download.asides import in_download
from distcrawl.node.download.downloader import Downloader
from distcrawl.node.download.handler import HttpHandler
from distcrawl.node.origin import Origin, current_origin
from distcrawl.store.values import Outcome
from distcrawl.web.networks import NETWORK
from distcrawl.web.targets import spelt_network

# A host that fails for robots.txt is asked for nothing else, so errbacks hear of that failure.
_ERRORS = {
    "cannot resolve": CannotResolveHostError,
    "cannot connect": DownloadConnectionRefusedError,
    "timed out": DownloadTimeoutError,
}


class GuestDownloader(Downloader):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self.arguments = arguments_of(crawler)  # The scheduler is made too late to see them.

    async def _pass_through(self, turn: Fetch) -> Response | Request:
        current_origin.set(None)
        if verdict := turn.request.meta.pop(VERDICT, None):
            outcome, reason = verdict
            if outcome == Outcome.SKIPPED:
                raise IgnoreRequest(reason)
            cause = reason.removeprefix("robots.txt: ")
            errors = (error for start, error in _ERRORS.items() if cause.startswith(start))
            raise next(errors, DownloadFailedError)(reason)
        return await super()._pass_through(turn)

    async def _send(self, turn: Fetch, request: Request) -> Response:
        """Only our own handler asks the guard, so it is asked here for FTP and a project's own."""
        scheme = request.url.partition(":")[0].lower()
        is_ours = isinstance(self.handlers._get_handler(scheme), HttpHandler)
        if scheme in ("http", "https", "ftp") and not is_ours:
            with suppress(CannotResolveHostError):  # The handler may have its own way.
                await self.guard.addresses(turn.host.name, self.guard.led_from(request))
        return await super()._send(turn, request)

    def _asking_page(self, request: Request) -> Fetch | None:
        origin = current_origin.get()
        outer = in_download.get()
        if outer:  # A middleware asks, on behalf of its own request.
            network = outer.network if outer.passed_gate_at else self.guard.led_from(outer.request)
            request.meta.setdefault(NETWORK, network)
        elif origin and "redirect_urls" not in request.meta:  # A redirect is marked already.
            request.meta[NETWORK] = (
                origin.turn.network if origin.turn else spelt_network(request.url)
            )
        return origin.turn if origin else None

    def _deliver(self, turn: Fetch, result: Result, done: Deferred[Response | Request]) -> None:
        response = result if isinstance(result, Response) else None
        name = turn.entry.fingerprint if turn.entry else b""
        token = current_origin.set(Origin(name, turn, response))
        try:
            super()._deliver(turn, result, done)
        finally:
            current_origin.reset(token)
