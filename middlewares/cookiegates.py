"""Sites that send every request without some cookie to one URL, which sets it and redirects again.

Such a gate is soon a URL already seen, and the pages that were sent to it would be lost.
"""

from cachetools import FIFOCache
from scrapy import Request
from scrapy.http import Response

from distcrawl.frontier.codec import link_request
from distcrawl.frontier.fetch import Fetch
from distcrawl.web.urls import host_of

TEMPORARY = (302, 303, 307)
MOST_PASSES = 2  # The cookie may expire, so once may not do.
REMEMBERED_TARGETS = 1000
REMEMBERED_SOURCES = 64


class CookieGates:
    def __init__(self) -> None:
        # By target, until it is known whether that is a gate. Only one request for it is queued.
        self._turned_away: FIFOCache[str, list[Request]] = FIFOCache(REMEMBERED_TARGETS)

    def note_redirect(self, fetch: Fetch, response: Response, redirected: Request) -> None:
        request, target = fetch.request, redirected.url
        redirected.meta.pop("turned_away", None)
        if (
            response.status not in TEMPORARY
            or request.meta.get("gate_passes", 0) >= MOST_PASSES
            or host_of(target) != fetch.host.name
        ):
            return
        had = _names(request.headers.getlist(b"Cookie"), most=None) | _names_set_by(response)
        redirected.meta["turned_away"] = [request.url, sorted(had)]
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
