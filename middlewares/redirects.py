"""Redirects, read as a browser reads them, and queued for the target's owner like any link."""

from typing import Self
from urllib.parse import quote

from cachetools import FIFOCache
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import redirect
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from distcrawl.frontier.fetch import Skipped
from distcrawl.node import internals
from distcrawl.node.node import Node
from distcrawl.store.results.journal import Kind
from distcrawl.web.urls import Normaliser
from middlewares.cookiegates import CookieGates

REDIRECTS = (301, 302, 303, 307, 308)
REMEMBERED = 10_000
VISITS = 2  # A site may set a cookie and send us back, so one return to a URL is no loop.

_ASCII = bytes(range(0x20, 0x7F))
_EXACT = Normaliser(strip_parameters=())


def location_of(response: Response) -> str | None:
    location = response.headers.get(b"Location") if response.status in REDIRECTS else None
    return None if location is None else quote(location, safe=_ASCII)


class RedirectMiddleware(redirect.RedirectMiddleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler.settings)
        self.crawler = crawler
        self._node = Node.of(crawler)
        self._targets: FIFOCache[str, str] = FIFOCache(REMEMBERED)
        self._seed_hops: FIFOCache[str, None] = FIFOCache(REMEMBERED)
        self._led_out: FIFOCache[str, None] = FIFOCache(REMEMBERED)
        self._gates = CookieGates()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        location = location_of(response)
        if location is None or request.meta.get("dont_redirect"):
            return response
        normaliser = self._node.crawl.config.normaliser
        target = normaliser.normalise(location, request.url)
        if target is None:
            raise IgnoreRequest(f"redirects to {location!r}, which is no web address")
        exact = _EXACT.normalise(location, request.url) or target
        asked = [*request.meta.get("redirect_urls", ()), request.url]
        chain = [normaliser.normalise(url) or url for url in asked]
        if asked.count(exact) >= VISITS:
            raise IgnoreRequest("redirect loop")
        if len(chain) > self.max_redirect_times:
            raise IgnoreRequest(
                f"more than {self.max_redirect_times} redirects (REDIRECT_MAX_TIMES)"
            )
        fetch = self._node.fetch_of(request)
        source = chain[-1]
        comes_back = target in chain or self._leads_to(target, source)
        self._targets[source] = target
        if is_page := bool(fetch and fetch.entry):  # Else a page asked for it, as for a script.
            comes_back |= self._check_scope(request, source, target)
        # A site that sends us back may insist on the very parameters that we strip.
        url = exact if comes_back else target
        redirected = internals.redirected(self, request, response, url)
        redirected.dont_filter = comes_back
        if fetch and is_page:
            for page in self._gates.let_through(fetch, response, target):
                self.crawler.engine.crawl(page)
            self._gates.note_redirect(fetch, response, redirected)
            record = {"url": source, "target": target, "referer": request.meta.get("referer")}
            self._node.results.journal.record(Kind.REDIRECT, record)
        redirected.meta.pop("retry_times", None)
        return redirected

    def _check_scope(self, request: Request, source: str, target: str) -> bool:
        """True if a seed leads to a URL that was fetched as a mere link, and must be again."""
        if request.meta.get("depth") and source not in self._seed_hops:
            if not self._node.hooks.wants(self._node.crawl, request.replace(url=target)):
                self._led_out[source] = None
                raise Skipped("redirects outside scope, allow or deny")
            return False
        self._node.frontier.follow_moved_seed(target)
        self._seed_hops[target] = None  # It may be queued as a link already.
        return target in self._led_out

    def _leads_to(self, url: str | None, goal: str) -> bool:
        """Two queued URLs that redirect to each other would each be dropped as already seen."""
        for _ in range(self.max_redirect_times):
            url = self._targets.get(url) if url else None
            if url == goal:
                return True
        return False
