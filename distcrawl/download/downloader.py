"""Scrapy's downloader without its slots, which would apply DOWNLOAD_DELAY a second time."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from scrapy import Request, Spider, signals
from scrapy.core import downloader
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.defer import Deferred

from distcrawl.frontier.turn import WAKE_UP, TurnMissed, Turns
from distcrawl.store.values import Outcome

Result = Response | Request


class _Ration:
    """Lets responses through to the spider a few on each pass of the loop.

    A burst of them, with a slow callback or pipeline, would keep heartbeats and commits waiting
    for longer than a lease.
    """

    SLOW_PASS = 0.1
    MOST = 64

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()
        self._size = 4
        self._last_pass: float | None = None  # None while no pass is planned.

    def add(self, work: Callable[[asyncio.Task[Result]], None], task: asyncio.Task[Result]) -> None:
        self._waiting.append(partial(work, task))
        if self._last_pass is None:
            self._plan_pass()

    def _plan_pass(self) -> None:
        self._last_pass = time.monotonic()
        asyncio.get_running_loop().call_soon(self._pass, self._last_pass)

    def _pass(self, last_pass: float) -> None:
        if time.monotonic() - last_pass > self.SLOW_PASS:
            self._size = 1
        elif len(self._waiting) > self._size:
            self._size = min(self._size + 1, self.MOST)
        batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
        self._last_pass = None
        if self._waiting:
            self._plan_pass()
        for work in batch:
            work()


class Downloader(downloader.Downloader):
    turns: Turns  # The node sets it.

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._tasks: set[asyncio.Task[Result]] = set()
        self._ration = _Ration()

    def fetch(self, request: Request, spider: Spider | None = None) -> Deferred[Result]:
        self.active.add(request)
        done: Deferred[Result] = Deferred()
        task = asyncio.create_task(self.middleware.download_async(self._send, request))
        self._tasks.add(task)
        task.add_done_callback(partial(self._ration.add, partial(self._leave, request, done)))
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
