"""Telling the checkpoint what became of each response, since finished is not succeeded.

Invariant: a page whose item a pipeline did not keep is never settled as a page.
"""

import errno
from collections.abc import AsyncIterator
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from distcrawl.cluster.retry import NOT_KEPT
from distcrawl.core.errors import CrawlError
from distcrawl.core.reasons import describe
from distcrawl.frontier.turn import Fetch
from distcrawl.node.node import Node
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.values import Outcome
from middlewares.base import NodeMiddleware

ERRORS_TO_STOP = 20  # In a row: the pipeline is down, and crawling on would only waste requests.


class CheckpointMiddleware(NodeMiddleware):
    """A spider middleware."""

    _errors_in_a_row = 0
    _kept_at_last_error = 0

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        middleware = cls(Node.of(crawler))
        crawler.signals.connect(middleware.spider_error, signals.spider_error)
        crawler.signals.connect(middleware.item_error, signals.item_error)
        return middleware

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            async for output in start:
                yield output
        finally:
            self.node.is_starting = False

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        turn = self._turn_of(response)
        if turn and isinstance(exception, HttpError):
            turn.conclude(Outcome.FAILED, f"HTTP {response.status}")
        elif turn and isinstance(exception, CloseSpider):
            turn.missed = True

    def spider_error(self, failure: Failure, response: Response | Failure | None) -> None:
        if (turn := self._turn_of(response)) and failure.value:
            turn.conclude(Outcome.FAILED, f"spider error: {describe(failure.value)}")

    def item_error(self, failure: Failure, response: Response | Failure | None) -> None:
        error, node = failure.value, self.node
        assert error
        turn = self._turn_of(response)
        if isinstance(error, StoreUnavailable) and turn and node.tenure:
            turn.missed = True  # It stays leased, and the next term takes it up.
            node.tenure.term.interrupt(error)
            return
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error = CrawlError(
                f"A pipeline cannot write: {error.strerror}. Nothing is lost: "
                "make room, then run the same command to resume."
            )
        try:
            if isinstance(error, CrawlError):
                raise error
            self._note_unkept(error)
        except CrawlError as fatal:
            node.fail(fatal)
            if turn:
                turn.missed = True
        else:
            if turn:
                turn.conclude(Outcome.FAILED, f"{NOT_KEPT}: {describe(error)}")

    def _note_unkept(self, error: BaseException) -> None:
        node = self.node
        node.kit.stats.pipeline_error = describe(error)
        if not node.job.state.has_unkept_pages:
            node.job.state.has_unkept_pages = True
            node.job.save_state()
        kept = node.crawler.stats.get_value("item_scraped_count", 0)
        self._errors_in_a_row = 1 + self._errors_in_a_row * (kept == self._kept_at_last_error)
        self._kept_at_last_error = kept
        if self._errors_in_a_row >= ERRORS_TO_STOP:
            raise node.kit.stats.unkept_pages(node.job.log)

    def _turn_of(self, result: Response | Failure | None) -> Fetch | None:
        return self.node.fetch_of(getattr(result, "request", None))


class SuspectMiddleware(NodeMiddleware):
    """A downloader middleware: marks a page as in hand before anything reads its body."""

    async def process_response(self, request: Request, response: Response) -> Response:
        turn = self.node.fetch_of(request)
        if turn and turn.entry:
            fingerprint = turn.entry.fingerprint
            is_suspect = fingerprint in self.node.kit.crawl.control.deaths
            await self.node.poison_pages.mark(turn, fingerprint, is_suspect=is_suspect)
        return response
