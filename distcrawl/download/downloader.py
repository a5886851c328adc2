"""Scrapy's downloader without its slots, which would apply DOWNLOAD_DELAY a second time."""

import asyncio
from functools import partial

from scrapy import Request, Spider, signals
from scrapy.core import downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.defer import Deferred

from distcrawl.frontier.turn import WAKE_UP, TurnMissed, Turns
from distcrawl.store.values import Outcome

Result = Response | Request


class Downloader(downloader.Downloader):
    turns: Turns  # The node sets it.

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._tasks: set[asyncio.Task[Result]] = set()

    def fetch(self, request: Request, spider: Spider | None = None) -> Deferred[Result]:
        self.active.add(request)
        done: Deferred[Result] = Deferred()
        task = asyncio.create_task(self.middleware.download_async(self._send, request))
        self._tasks.add(task)
        task.add_done_callback(partial(self._leave, request, done))
        return done

    def abort_all(self) -> None:
        """Their requests keep their places in the queue."""
        for task in self._tasks:
            task.cancel()

    async def _send(self, request: Request) -> Response:
        tell = partial(self.signals.send_catch_log, request=request, spider=self.crawler.spider)
        tell(signals.request_reached_downloader)
        try:
            response = await self.handlers.download_request_async(request)
            tell(signals.response_downloaded, response=response)
            return response
        finally:
            tell(signals.request_left_downloader)

    def _leave(self, request: Request, done: Deferred[Result], task: asyncio.Task[Result]) -> None:
        self._tasks.remove(task)
        self.active.remove(request)
        result = TurnMissed() if task.cancelled() else task.exception() or task.result()
        if turn := self.turns.by_request.get(request):
            self.turns.downloaded(turn, result)
            if turn.entry is None or turn.missed or turn.outcome == Outcome.REQUEUED:
                result = WAKE_UP  # The frontier has dealt with it, and the spider must not hear.
        if isinstance(result, BaseException):
            done.errback(result)
        else:
            done.callback(result)
