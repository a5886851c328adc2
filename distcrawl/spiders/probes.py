"""Asking a site for a URL while one of its pages is in hand, to learn how it behaves.

A probe is a direct download, so it waits for its host's slot and obeys robots.txt. It gives no
record and no link. If it is cut short, the page that asked stays unsettled.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

from cachetools import TTLCache
from scrapy import Request
from scrapy.http import Response

from distcrawl.frontier.fetch import FetchDeferred
from distcrawl.node.node import Node
from distcrawl.web.actions import acts
from distcrawl.web.page import Page, PageRefused

PROBE = "distcrawl_probe"  # In meta. Its redirects are followed here, and only within the crawl.
MOST_HOPS = 3
KEPT_CHARACTERS = 4_000_000
KEPT_SECONDS = 3600


class Answer(NamedTuple):
    url: str  # After redirects.
    status: int = 0  # 0 if none came.
    page: Page | None = None


def _size(answer: Answer) -> int:
    page = answer.page
    size = 3 * len(page.text) + 100 * (len(page.links) + len(page.all_blocks)) if page else 0
    return min(500 + size, KEPT_CHARACTERS)


class Prober:
    def __init__(self, node: Node, read: Callable[[Response], Awaitable[Page | None]]) -> None:
        self._node = node
        self._read = read
        self._answers = TTLCache[str, Answer](KEPT_CHARACTERS, KEPT_SECONDS, getsizeof=_size)
        self._asking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def ask(self, url: str) -> Answer:
        """Once for all pages that want the same URL. Raises FetchDeferred."""
        async with self._asking.setdefault(url, asyncio.Lock()):
            if (answer := self._answers.get(url)) is None:
                answer = self._answers[url] = await self.ask_again(url)
            return answer

    async def ask_again(self, url: str) -> Answer:
        crawl = self._node.crawl
        for _ in range(MOST_HOPS + 1):
            is_allowed = crawl.admits(url) and not (crawl.config.skip_action_links and acts(url))
            if not is_allowed or (response := await self._download(url)) is None:
                break
            if not (
                300 <= response.status < 400 and (location := response.headers.get("Location"))
            ):
                try:
                    return Answer(url, response.status, await self._read(response))
                except PageRefused:
                    break
            url = crawl.config.normaliser.normalise(location.decode(errors="replace"), url) or url
        return Answer(url)

    async def _download(self, url: str) -> Response | None:
        node, pattern = self._node, self._node.crawl.config.render_pattern
        meta = {PROBE: True, "verbatim_url": True, "dont_retry": True}
        if pattern and re.search(pattern, url):
            meta["playwright"] = True
        node.crawler.stats.inc_value("site/probes")
        try:
            return await node.crawler.engine.download_async(Request(url, meta=meta))
        except FetchDeferred:
            raise
        except Exception:  # Whatever a download can fail by: the page is then kept as it is.
            return None
