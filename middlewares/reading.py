"""Responses are read before the spider gets them, so that its callback is quick."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from scrapy import Request, signals
from scrapy.exceptions import NotConfigured
from scrapy.http import HtmlResponse, Response

from distcrawl.node.node import Node
from distcrawl.node.reading import is_large
from distcrawl.spiders.site import SiteSpider
from distcrawl.web.urls import EXACT
from middlewares.base import NodeMiddleware


class ReadingMiddleware(NodeMiddleware):
    """For large responses. A downloader middleware, since a response that waits in Scrapy's scraper
    stops all downloads. Here it holds only its own host's slot."""

    is_portable = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        node.crawler.signals.connect(node.workers.close, signals.spider_closed)

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Response]:
        if is_large(response.body) and response.status < 300:
            fetch = self.node.fetch_of(request)
            if fetch and fetch.entry:
                return self._read(request, response)
        return response

    async def _read(self, request: Request, response: Response) -> Response:
        response.request = response.request or request  # As the engine will.
        self.node.pages_being_read += 1
        try:
            await self._parse(response)
        finally:
            self.node.pages_being_read -= 1
        return response

    async def _parse(self, response: Response) -> None:
        if read_large := getattr(self.node.crawler.spider, "read_large", None):
            await read_large(response, self.node.workers)
        elif isinstance(response, HtmlResponse):
            with suppress(Exception):  # The callback gets it again, if it selects anything.
                await asyncio.to_thread(lambda: response.selector)  # lxml releases the GIL.
            if self.node.crawl.config.neardup_enabled and (url := EXACT.normalise(response.url)):
                body = response.text.encode()
                await self.node.workers.read(response, url, body, "text/html; charset=utf-8", ())


class ReadAheadMiddleware(NodeMiddleware):
    """The last spider middleware. Scrapy yields to the loop between it and the callback, so the
    pages of a pass are all read and then all handled, each step while its code is cached."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        spider = node.crawler.spider
        if not isinstance(spider, SiteSpider) or type(spider).parse is not SiteSpider.parse:
            raise NotConfigured
        self._spider = spider

    def process_spider_input(self, response: Response) -> None:
        self._spider.read_ahead(response)
