"""Scrapy's cookies, kept in the store, so that all nodes and later runs share a login.

The site spider's jar holds a preference, such as a language, under a marked name. Such a cookie is
sent only to a page that has turned us away without it.
"""

from collections.abc import Awaitable, Callable
from functools import cached_property, partial

from scrapy import Request
from scrapy.downloadermiddlewares import cookies
from scrapy.http import Response
from scrapy.http.cookies import IPV4_RE, potential_domain_matches
from scrapy.utils.httpobj import urlparse_cached

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.fetch import FetchDeferred
from distcrawl.node.cookies import Changes, Domain, Jars
from distcrawl.node.internals import use_bundled_suffix_list
from distcrawl.node.node import Node
from distcrawl.spiders.probes import PROBE
from distcrawl.web.networks import NETWORK
from distcrawl.web.preferences import is_preference
from middlewares.redirects import TEMPORARY

# Of a host. Browsers keep 180, and most servers refuse a header of 8 kB.
MOST_COOKIES, MOST_BYTES = 180, 7_000
ALWAYS_KEPT = 6  # A few large cookies are a login in parts, and its server takes them.

_MARK = b"distcrawl-preference."
_WITHHELD = "distcrawl_withheld"  # In meta, until the response comes.
_INSISTS = "distcrawl_insists"  # In meta: the URL that must get them.
_TURNED_AWAY = (*TEMPORARY, 401, 403)

use_bundled_suffix_list()


class CookiesMiddleware(cookies.CookiesMiddleware):
    """Its hooks give an awaitable only when they need the store."""

    _stored: Jars | None = None

    def process_request(self, request: Request) -> Awaitable[None] | None:  # type: ignore[override]
        stored = self._jars()
        has_any = stored.may_have_cookies or request.cookies or b"Cookie" in request.headers
        if not has_any or request.meta.get("dont_merge_cookies"):
            return None
        if request.cookies or not stored.are_current(_domains_of(request)):
            return self._add_cookies(stored, request)
        super().process_request(request)
        self._withhold_preferences(request)
        return None

    def process_response(  # type: ignore[override]
        self, request: Request, response: Response
    ) -> Awaitable[Response] | Response:
        was_withheld = request.meta.pop(_WITHHELD, False)
        if b"Set-Cookie" not in response.headers and not was_withheld:
            return response
        marked = self._with_marks(request, response)
        if was_withheld and response.status in _TURNED_AWAY and marked is response:
            self._ask_with_preferences(request)
        stored = self._jars()
        changes = _changes_by(partial(super().process_response, request, marked), stored, request)
        return self._save(stored, changes, response) if changes else response

    @cached_property
    def _node(self) -> Node:
        return Node.of(self.crawler)

    def _jars(self) -> Jars:
        """They are read anew in each session, since the store may have gone back in time."""
        node = self._node
        if self._stored is None or self._stored.session is not node.session:
            self._stored = Jars(node.crawl, node.session, has_old_notes=not node.hooks.seed_request)
            self.jars = self._stored.by_key
        return self._stored

    async def _add_cookies(self, stored: Jars, request: Request) -> None:
        if not stored.are_current(domains := _domains_of(request)):
            await self._sync(stored, domains, {})
        if changes := _changes_by(partial(super().process_request, request), stored, request):
            await self._sync(stored, [], changes)
        self._withhold_preferences(request)

    def _with_marks(self, request: Request, response: Response) -> Response:
        """For the jar alone. The same response, if it sets no preference."""
        node = self._node
        if not (node.hooks.extracts and node.crawl.config.withhold_preference_cookies):
            return response
        is_link = bool(request.meta.get("depth")) or PROBE in request.meta

        def mark(line: bytes) -> bytes:
            name, _, value = line.decode("latin-1").partition(";")[0].partition("=")
            chooses = is_preference(name.strip(), value.strip(), request.url, is_link=is_link)
            return _MARK + line.lstrip() if chooses else line

        lines = response.headers.getlist(b"Set-Cookie")
        if (marked := list(map(mark, lines))) == lines:
            return response
        return Response(response.url, headers={b"Set-Cookie": marked})

    def _withhold_preferences(self, request: Request) -> None:
        if _MARK not in (header := request.headers.get(b"Cookie") or b""):
            return
        meta = request.meta
        is_sent_back = request.url in meta.get("redirect_urls", ()) or "gate_passes" in meta
        if is_sent_back or meta.get(_INSISTS) == request.url or meta.get("dont_redirect"):
            request.headers[b"Cookie"] = header.replace(_MARK, b"")
            return
        meta[_WITHHELD] = True
        if others := [pair for pair in header.split(b"; ") if not pair.startswith(_MARK)]:
            request.headers[b"Cookie"] = b"; ".join(others)
        else:
            del request.headers[b"Cookie"]

    def _ask_with_preferences(self, request: Request) -> None:
        """Besides following the answer, which may be an ordinary redirect."""
        if (fetch := self._node.fetch_of(request)) and fetch.entry and not fetch.entry.again:
            depth, referer = request.meta["depth"], request.meta.get("referer")
            again = link_request(request.url, depth, referer, network=request.meta.get(NETWORK))
            again.meta[_INSISTS], again.dont_filter = request.url, True
            self._node.frontier.enqueue([again])

    async def _save(self, stored: Jars, changes: Changes, response: Response) -> Response:
        await self._sync(stored, [], changes)
        return response

    async def _sync(self, stored: Jars, domains: list[Domain], changes: Changes) -> None:
        try:
            await stored.sync(domains, changes)
        except CrawlError as error:
            self._node.report(error)
            raise FetchDeferred from None


def _changes_by(hook: Callable[[], object], stored: Jars, request: Request) -> Changes:
    before = {domain: stored.cookies_of(domain) for domain in _domains_of(request)}
    hook()
    after = {domain: stored.cookies_of(domain) for domain in before}
    _evict(after, before)
    return {
        domain: {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}
        for domain, old in before.items()
        if (new := after[domain]) != old
    }


def _evict(cookies: Changes, before: Changes) -> None:
    """RFC 6265, 5.3. From the middle: the oldest may be a login, and the newest a gate's."""
    sizes = {
        (domain, key): len(f"{fields['name']}={fields['value']}; ")
        for domain, each in cookies.items()
        for key, fields in each.items()
        if fields
    }
    old = [
        (domain, key) for domain, key in sizes if cookies[domain][key] == before[domain].get(key)
    ]
    size = sum(sizes.values())
    while len(sizes) > MOST_COOKIES or (size > MOST_BYTES and len(sizes) > ALWAYS_KEPT):
        domain, key = old.pop(len(old) // 2) if old else next(reversed(sizes))
        size -= sizes.pop((domain, key))
        del cookies[domain][key]


def _domains_of(request: Request) -> list[Domain]:
    """Those in which Scrapy's jar looks for the request's cookies."""
    if not (host := urlparse_cached(request).hostname):
        return []
    names = [host, f".{host}"] if IPV4_RE.search(host) else potential_domain_matches(host)
    if "." not in host:
        names += potential_domain_matches(f"{host}.local")
    return [Domain(request.meta.get("cookiejar"), name) for name in names]
