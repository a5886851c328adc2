"""Redirects, read as a browser reads them, and queued for the target's owner like any link."""

from typing import Self
from urllib.parse import quote

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import redirect
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from distcrawl.core.reasons import Code
from distcrawl.core.recent import Recent
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.fetch import Fetch, Skipped
from distcrawl.node import internals
from distcrawl.node.node import Node
from distcrawl.spiders.probes import PROBE
from distcrawl.store.results.journal import Kind
from distcrawl.web.actions import acts
from distcrawl.web.urls import EXACT, host_of
from distcrawl.web.variants import bare_url_in

TEMPORARY = (302, 303, 307)
MOST_PASSES = 2  # The cookie may expire, so once may not do.
REMEMBERED_TARGETS = 1000
REMEMBERED_SOURCES = 64

REDIRECTS = (301, 302, 303, 307, 308)
REMEMBERED = 10_000
VISITS = 2  # A site may set a cookie and send us back, so one return to a URL is no loop.
LOOP = "distcrawl_loop"  # In meta: its URLs, which a `retry` must ask for again.

_ASCII = bytes(range(0x20, 0x7F))


class CookieGates:
    """For sites that send every request without some cookie to one URL, which sets it and redirects
    again. Such a gate is soon a URL already seen, and the pages sent to it would be lost."""

    def __init__(self) -> None:
        # By target, until it is known whether that is a gate. Only one request for it is queued.
        self._turned_away: Recent[str, list[Request]] = Recent(REMEMBERED_TARGETS)

    def note_redirect(self, fetch: Fetch, response: Response, redirected: Request) -> None:
        request, target = fetch.request, redirected.url
        redirected.meta.pop("turned_away", None)
        if (
            response.status not in TEMPORARY
            or request.meta.get("gate_passes", 0) >= MOST_PASSES
            or host_of(target) != fetch.host.name
        ):
            return
        redirected.meta["turned_away"] = [request.url, sorted(cookie_names(request, response))]
        if target == fetch.host.cookie_gate:
            redirected.dont_filter = True
        elif len(sources := self._turned_away.setdefault(target, [])) < REMEMBERED_SOURCES:
            sources.append(redirected)

    def let_through(self, fetch: Fetch, response: Response, target: str) -> list[Request]:
        """For a redirect that proves to be a gate: the pages that it did not send us back to."""
        request, host = fetch.request, fetch.host
        others = self._turned_away.pop(request.url, [])
        if "turned_away" not in request.meta:
            return []
        if request.url != host.cookie_gate:
            # Many sites set the same cookies on every response. A gate gives a missing one.
            if not _names_set_by(response).difference(request.meta["turned_away"][1]):
                return []
            host.cookie_gate = request.url
            fetch.slot.save_host()
        sources = {each.meta["turned_away"][0]: each for each in (request, *others)}
        return [
            _second_try(url, each, fetch.network) for url, each in sources.items() if url != target
        ]


def cookie_names(request: Request, response: Response) -> set[bytes]:
    """Those that the next request will have."""
    return _names(request.headers.getlist(b"Cookie"), most=None) | _names_set_by(response)


def _names_set_by(response: Response) -> set[bytes]:
    return _names(response.headers.getlist(b"Set-Cookie"), most=1)


def _names(headers: list[bytes], most: int | None) -> set[bytes]:
    pairs = (pair for header in headers for pair in header.split(b";")[:most])
    return {pair.partition(b"=")[0].strip() for pair in pairs}


def _second_try(url: str, at_gate: Request, network: str) -> Request:
    request = link_request(url, at_gate.meta["depth"], at_gate.meta.get("referer"), network=network)
    request.meta["gate_passes"] = at_gate.meta.get("gate_passes", 0) + 1
    request.dont_filter = True
    return request


def location_of(response: Response) -> str | None:
    location = response.headers.get(b"Location") if response.status in REDIRECTS else None
    return None if location is None else quote(location, safe=_ASCII)


class RedirectMiddleware(redirect.RedirectMiddleware):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler.settings)
        self.crawler = crawler
        self._node = Node.of(crawler)
        self._seed_hops: Recent[str, None] = Recent(REMEMBERED)
        self._led_out: Recent[str, None] = Recent(REMEMBERED)
        self._gates = CookieGates()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        location = location_of(response)
        if location is None or request.meta.get("dont_redirect") or PROBE in request.meta:
            return response
        normaliser = self._node.crawl.config.normaliser
        target = normaliser.normalise(location, request.url)
        if target is None:
            raise IgnoreRequest(f"redirects to {location!r}, which is no web address")
        exact = EXACT.normalise(location, request.url) or target
        asked = [*request.meta.get("redirect_urls", ()), request.url]
        chain = [normaliser.normalise(url) or url for url in asked]
        if asked.count(exact) >= VISITS:
            raise IgnoreRequest(Code.LOOP.value)
        if len(chain) > self.max_redirect_times:
            raise IgnoreRequest(
                f"more than {self.max_redirect_times} redirects (REDIRECT_MAX_TIMES)"
            )
        fetch = self._node.fetch_of(request)
        source = chain[-1]
        loops = self._node.frontier.loops
        comes_back = loops.comes_back(chain, target) or target in request.meta.get(LOOP, ())
        if is_page := bool(fetch and fetch.entry):  # Else a page asked for it, as for a script.
            comes_back |= self._check_scope(request, source, target)
        if self._node.crawl.config.merge_url_variants and bare_url_in(chain, target):
            target, comes_back = source, True  # Its page will be kept under the source.
        # A site that sends us back may insist on the very parameters that we strip.
        url = exact if comes_back else target
        redirected = internals.redirected(self, request, response, url)
        redirected.dont_filter = comes_back
        if target in chain:
            redirected.meta[LOOP] = chain
        if fetch and is_page:
            for page in self._gates.let_through(fetch, response, target):
                self.crawler.engine.crawl(page)
            self._gates.note_redirect(fetch, response, redirected)
            record = {"url": source, "target": target, "referer": request.meta.get("referer")}
            if "#" in location:  # It takes the place of the link's own.
                record["fragment"] = location.partition("#")[2]
            self._node.results.journal.record(Kind.REDIRECT, record)
            if not comes_back:
                loops.begin_trace(source, request)
        redirected.meta.pop("retry_times", None)
        return redirected

    def _check_scope(self, request: Request, source: str, target: str) -> bool:
        """True if a seed leads to a URL that was fetched as a mere link, and must be again."""
        if request.meta.get("depth") and source not in self._seed_hops:
            if not self._node.hooks.wants(self._node.crawl, request.replace(url=target)):
                self._led_out[source] = None
                raise Skipped("redirects outside scope, allow or deny")
            if self._node.crawl.config.skip_action_links and acts(target):
                raise Skipped("redirects to a URL that acts (SKIP_ACTION_LINKS)")
            return False
        self._node.frontier.follow_moved_seed(target)
        self._seed_hops[target] = None  # It may be queued as a link already.
        return target in self._led_out
