"""Chosen pages go through a browser on their way to the spider."""

import asyncio
import re
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.direct import without_slot
from distcrawl.frontier.fetch import Fetch, FetchDeferred
from distcrawl.node.node import Node
from distcrawl.node.render.chromium import launch_options

if TYPE_CHECKING:
    from distcrawl.node.render.browser import Browser


class RenderingMiddleware:
    """It comes after redirects, retries and decompression, and so sees only final pages."""

    is_portable = True

    def __init__(self, node: Node) -> None:
        self._node = node
        self._tabs = asyncio.Semaphore(node.config.render_tabs)
        self._browser: Browser | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        middleware = cls(Node.of(crawler))
        crawler.signals.connect(middleware.close, signals.engine_stopped)
        return middleware

    def process_response(
        self, request: Request, response: Response
    ) -> Response | Awaitable[Response]:
        pattern, is_asked = (
            self._node.crawl.config.render_pattern,
            request.meta.get("playwright"),
        )
        fetch = self._node.fetch_of(request) if pattern or is_asked else None
        if not (fetch and isinstance(response, HtmlResponse)):
            return response
        is_page = fetch.entry and response.status == 200
        if is_asked or (is_page and pattern and re.search(pattern, request.url)):
            return self._render(fetch, response)
        return response

    async def _render(self, fetch: Fetch, response: Response) -> Response:
        node = self._node
        try:
            async with without_slot(fetch), self._tabs:
                return await self._open().render(fetch, response, node.crawl.config.render_timeout)
        except CrawlError as error:
            node.fail(error)
            raise FetchDeferred from None
        except Exception:
            if node.stopping.is_set():  # Ctrl-C has reached the browser too.
                raise FetchDeferred from None
            raise

    async def close(self) -> None:
        if self._browser:
            await self._browser.close()

    def _open(self) -> "Browser":
        if self._browser is None:
            options = launch_options(self._node.crawler.settings)
            from distcrawl.node.render.browser import Browser  # Playwright is an optional extra.

            self._browser = Browser(self._node.crawler, options)
        return self._browser
