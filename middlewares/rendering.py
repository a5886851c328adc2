"""Chosen pages go through a browser on their way to the spider."""

import asyncio
import re
from typing import TYPE_CHECKING, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import HtmlResponse, Response

from distcrawl.errors import CrawlError
from distcrawl.frontier.turn import TurnMissed
from distcrawl.node import Node
from distcrawl.plan import Plan
from distcrawl.render.chromium import launch_options

if TYPE_CHECKING:
    from distcrawl.render.browser import Browser


class RenderingMiddleware:
    """It comes after redirects, retries and decompression, and so sees only final pages."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._pattern = node.options.render_pattern and re.compile(node.options.render_pattern)
        self._tabs = asyncio.Semaphore(node.options.render_tabs)
        self._browser: Browser | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        node = Node.of(crawler)
        is_ours = isinstance(getattr(crawler.spider, "plan", None), Plan)
        if is_ours and not node.options.render_pattern:
            raise NotConfigured
        middleware = cls(node)
        crawler.signals.connect(middleware.close, signals.engine_stopped)
        return middleware

    async def process_response(self, request: Request, response: Response) -> Response:
        node = self._node
        turn = node.turn_of(request)
        if not (turn and isinstance(response, HtmlResponse)):
            return response
        is_page = turn.entry and response.status == 200
        if not (request.meta.get("playwright") or (is_page and self._chooses(request.url))):
            return response
        try:
            async with node.asides.stand_aside(turn), self._tabs:
                return await self._open().render(request, response, node.options.render_timeout)
        except CrawlError as error:
            node.fail(error)
            raise TurnMissed from None
        except Exception:
            if node.is_ending:  # Ctrl-C has reached the browser too.
                raise TurnMissed from None
            raise

    async def close(self) -> None:
        if self._browser:
            await self._browser.close()

    def _chooses(self, url: str) -> bool:
        return bool(self._pattern and self._pattern.search(url))

    def _open(self) -> "Browser":
        if self._browser is None:
            options = launch_options(self._node.crawler.settings)
            from distcrawl.render.browser import Browser  # Playwright is an optional extra.

            self._browser = Browser(self._node.crawler, options)
        return self._browser
