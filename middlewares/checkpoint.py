"""Reporting to each fetch what the spider and the pipelines made of it, since finished is not
succeeded.

Invariant: a page whose item a pipeline did not keep is never settled as a page.
"""

import errno
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from distcrawl.core.errors import CrawlError
from distcrawl.core.reasons import NO_REASON, Code, Reason, describe
from distcrawl.frontier.direct import without_slot
from distcrawl.frontier.fetch import Event, Fetch
from distcrawl.node.node import Node
from distcrawl.node.start import Starter
from middlewares.base import NodeMiddleware

ERRORS_TO_STOP = 20  # In a row: the pipeline is down, and crawling on would only waste requests.


class StartMiddleware(NodeMiddleware):
    """The outermost spider middleware, so that other nodes run no part of `start()`."""

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            gives_seeds = self.node.hooks.seed_request is None
            async for output in Starter(self.node).start(start) if gives_seeds else start:
                yield output
        finally:
            self.node.is_starting = False


class CheckpointMiddleware(NodeMiddleware):
    """A spider middleware."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._errors_in_a_row = self._kept_at_last_error = 0
        node.crawler.signals.connect(self.spider_error, signals.spider_error)
        node.crawler.signals.connect(self.item_error, signals.item_error)

    def process_spider_exception(self, response: Response, exception: Exception) -> None:
        if isinstance(exception, HttpError):
            self._report(response, Event.FAIL, Reason(Code.HTTP, str(response.status)))
        elif isinstance(exception, CloseSpider):
            self._report(response, Event.ABANDON)

    def spider_error(self, failure: Failure, response: Response | Failure | None) -> None:
        if failure.value:
            self._report(response, Event.FAIL, Reason(Code.SPIDER_ERROR, describe(failure.value)))

    def item_error(self, failure: Failure, response: Response | Failure | None) -> None:
        error = failure.value
        assert error
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error = CrawlError(
                f"A pipeline cannot write: {error.strerror}. Nothing is lost: "
                "make room, then run the same command to resume."
            )
        try:
            if isinstance(error, CrawlError):
                raise error
            self._note_unkept(error)
        except CrawlError as ours:
            (self.node.report if response is not None else self.node.fail)(ours)
            self._report(response, Event.ABANDON)
        else:
            self._report(response, Event.FAIL, Reason(Code.NOT_KEPT, describe(error)))

    def _note_unkept(self, error: BaseException) -> None:
        node = self.node
        node.error_at_end = CrawlError(
            f"A pipeline failed ({describe(error)}; see {node.job.log}), so some pages were not "
            "kept. Mend it, then run the same command to fetch them again."
        )
        if not node.job.state.has_unkept_pages:
            node.job.state.has_unkept_pages = True
            node.job.save_state()
        kept = node.crawler.stats.get_value("item_scraped_count", 0)
        self._errors_in_a_row = 1 + self._errors_in_a_row * (kept == self._kept_at_last_error)
        self._kept_at_last_error = kept
        if self._errors_in_a_row >= ERRORS_TO_STOP:
            raise node.error_at_end

    def _report(
        self, result: Response | Failure | None, event: Event, reason: Reason = NO_REASON
    ) -> None:
        if fetch := self.node.fetch_of(getattr(result, "request", None)):
            fetch.report(event, reason)


class PoisonMiddleware(NodeMiddleware):
    """A downloader middleware: marks a page as in hand before anything reads its body."""

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Response]:
        fetch = self.node.fetch_of(request)
        if fetch and fetch.entry:
            if fetch.entry.fingerprint in self.node.crawl.control.deaths:
                return self._mark_suspect(fetch, fetch.entry.fingerprint, response)
            self.node.poison_pages.mark(fetch, fetch.entry.fingerprint)
        return response

    async def _mark_suspect(self, fetch: Fetch, fingerprint: bytes, response: Response) -> Response:
        async with without_slot(fetch):  # The one that it waits for may need the same host.
            await self.node.poison_pages.wait_until_alone(fetch)
            self.node.poison_pages.mark(fetch, fingerprint)
        return response
