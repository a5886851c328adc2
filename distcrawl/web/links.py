"""A page's links, resolved once for all the pages of a host that share them."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from itertools import compress
from typing import NamedTuple

from ada_url import join_url
from selectolax.lexbor import LexborHTMLParser, LexborNode
from stringzilla import contains

from distcrawl.web.actions import acts_if_nofollow
from distcrawl.web.blocks import names
from distcrawl.web.dom import tag_id
from distcrawl.web.limits import PageRefused
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.text.roles import Attributes
from distcrawl.web.urls import Normaliser

MAX_LINKS = 50_000  # Distinct, fragments aside.
MAX_LINK_CHARACTERS = 32_000_000  # Of all resolved links, which repeat the base URL.
CACHE_BYTES = 24_000_000
_ENTRY_BYTES = 150  # Two string headers and a place in a dict.

BAD = "bad"
OTHER_SCHEME = "other scheme"
_SCHEME = re.compile(r"[\x00- ]*([a-z][a-z0-9+.\t\n\r-]*):", re.IGNORECASE).match
_SAME_DOCUMENT = re.compile(r"[\x00- ]*(?:https?:[\x00- ]*)?(?:[?#]|$)", re.IGNORECASE).match
_FOLDER = re.compile(r"(https?://[^/]*)[^?#]*/").match
# A reference to a folder, and then a path that resolving would leave as it is.
_PLAIN = re.compile(
    r"(/|https?://[\w.:-]++/|(?:\.\./)*+)((?:[\w~-][\w.~-]*+(?:/|(?=#|\Z)))++)#?", re.ASCII
).fullmatch
_REFRESH = re.compile(
    r"""\s*[\d.]+(?:\s*[;,]\s*|\s+)(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))""",
    re.IGNORECASE | re.DOTALL,
).match
_DELAY = re.compile(r"\s*(\d{0,9})").match
_NO_PAGES = names("stylesheet preload preconnect dns-prefetch icon")  # The usual ones, for speed.
_SEQUENCE = names("next prev previous first last")
# A script sends such a link with another method than GET.
_METHODS = ("data-method", "data-turbo-method")
_CHANGING = names("post put patch delete")
_LINKING = "a,area,frame,iframe"
_ANCHOR = tag_id("a")
_HEADER_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_HEADER_PARAMETER = re.compile(r';\s*(\w+)\s*=\s*(?:"([^"]*)"|([^;,\s]*))')
_LONGEST_CACHED = 1_000
_acts_if_nofollow = lru_cache(maxsize=4096)(acts_if_nofollow)  # A site repeats most of them.


class Held(NamedTuple):
    """A page's links in document order, as columns."""

    hrefs: list[str]  # A fragment is cut to its mark.
    elements: list[LexborNode]
    attributes: list[Attributes]

    def distinct(self) -> "Held":
        rows = dict(zip(self.hrefs, range(len(self.hrefs)), strict=True))
        return self.only(list(rows.values()))

    def only(self, rows: list[int]) -> "Held":
        hrefs, elements, attributes = self
        return Held(
            [hrefs[row] for row in rows],
            [elements[row] for row in rows],
            [attributes[row] for row in rows],
        )


class Links(NamedTuple):
    urls: list[str]
    refresh: str | None
    bad: int
    refresh_delay: (
        float | None
    )  # None also for a refresh that only a browser with no scripts obeys.
    in_head: list[str]  # The pages that <link> names.
    actions: list[str]  # Those of `urls` that the markup shows to act.
    resolve: Callable[[str], str | None]  # For other references of this page.
    resolve_all: Callable[[Iterable[str]], list[str]]  # Gives URLs, BAD and OTHER_SCHEME.
    base: str
    held: Held
    targets: list[str]  # For each of `held`, as `resolve_all` gives them.


class LinkReader:
    """Resolves links, and caches each href by the part of the base URL that it depends on."""

    def __init__(self, normaliser: Normaliser) -> None:
        self._normaliser = normaliser
        self._caches: dict[tuple[str, str], dict[str, str]] = {}
        self._cached_bytes = 0

    def read(self, tree: LexborHTMLParser, declared: Declared, url: str, encoding: str) -> Links:
        base = _base_of(tree, url)
        refresh = next(filter(_target_of, declared.refreshes), None)
        held = _links_in(tree, refresh)
        acting = _acting_hrefs(tree, held)
        in_head = [href for link in declared.links if (href := _page_named_by(link))]
        in_head = list(dict.fromkeys(in_head))
        most = min(MAX_LINKS, MAX_LINK_CHARACTERS // max(len(base), 1)) - len(in_head)
        if len(held.hrefs) > most and len((held := held.distinct()).hrefs) > most:
            if len(held.hrefs) + len(in_head) > MAX_LINKS:
                raise PageRefused(f"more than {MAX_LINKS:,} links")
            raise PageRefused(f"links of more than {MAX_LINK_CHARACTERS:,} characters in all")
        resolve_all = partial(self._resolve_all, base=base, encoding=encoding)
        targets = resolve_all(held.hrefs)
        urls = dict.fromkeys(targets)
        bad = resolve_all(set(held.hrefs)).count(BAD) if BAD in urls else 0
        urls.pop(BAD, None)
        urls.pop(OTHER_SCHEME, None)
        resolve = partial(self._normaliser.normalise, base=base, encoding=encoding)
        target, delay = None, None
        if refresh is not None:
            content = refresh.attrs.sget("content")
            target = resolve(refresh_target(content) or "")
            if refresh.parent is None or refresh.parent.tag != "noscript":
                delay = refresh_delay(content)
        named, actions = (
            [url for url in resolve_all(some) if "/" in url] if some else []
            for some in (in_head, acting)
        )
        return Links(
            list(urls),
            target,
            bad,
            delay,
            named,
            actions,
            resolve,
            resolve_all,
            base,
            held,
            targets,
        )

    def _resolve_all(self, hrefs: Iterable[str], base: str, encoding: str) -> list[str]:
        resolve = partial(self._resolve, base, encoding)
        folder = _FOLDER(base)
        if not folder:
            return [resolve(href) for href in hrefs]
        if self._cached_bytes > CACHE_BYTES:
            self._caches.clear()
            self._cached_bytes = 0
        anywhere = self._cache("", encoding)
        in_site = self._cache(folder[1], encoding)  # With no final slash, unlike a folder.
        in_folder = self._cache(folder[0], encoding)
        in_page: dict[str, str] = {}

        def resolve_new(href: str) -> str:
            """Most new links need the URL parser only for their folder, which is known."""
            if href in in_page:
                return in_page[href]
            plain = _PLAIN(href)
            if href[0] == "/":
                cache = in_site
            elif href.startswith(("http://", "https://")):
                cache = anywhere
            elif plain or not _SAME_DOCUMENT(href):
                cache = in_folder
            else:
                return in_page.setdefault(href, resolve(href))
            if plain:
                prefix = plain[1] or "./"
                url = cache.get(prefix) or keep(cache, prefix, resolve(prefix))
                if url[-1] == "/":
                    return keep(cache, href, url + plain[2])
            return keep(cache, href, resolve(href))

        def keep(cache: dict[str, str], href: str, url: str) -> str:
            cache[href] = url
            self._cached_bytes += len(href) + len(url) + _ENTRY_BYTES
            return url

        return [
            in_site.get(href) or anywhere.get(href) or in_folder.get(href) or resolve_new(href)
            for href in hrefs
        ]

    def _cache(self, prefix: str, encoding: str) -> dict[str, str]:
        cache = self._caches.get((prefix, encoding))
        if cache is None:
            cache = self._caches[prefix, encoding] = {}
            self._cached_bytes += len(prefix) + 2 * _ENTRY_BYTES
        return cache

    def _resolve(self, base: str, encoding: str, href: str) -> str:
        if url := self._normaliser.normalise(href, base, encoding):
            return url
        scheme = _SCHEME(href) or _SCHEME(base)
        return OTHER_SCHEME if scheme and scheme[1].lower() not in ("http", "https") else BAD


def _base_of(tree: LexborHTMLParser, url: str) -> str:
    for element in tree.tags("base"):
        if "href" in element.attrs:
            try:
                base = join_url(url, element.attrs.sget("href"))
            except ValueError:
                return url
            return url if base.startswith(("data:", "javascript:")) else base
    return url


def _links_in(tree: LexborHTMLParser, refresh: LexborNode | None) -> Held:
    def of_other(element: LexborNode) -> str | None:
        if (tag := element.tag) != "meta":
            return element.attrs.get("href" if tag == "area" else "src")
        return _target_of(element) if refresh and element.mem_id == refresh.mem_id else None

    elements = tree.css(_LINKING + ",meta" * (refresh is not None))
    attributes = [element.attributes for element in elements]
    hrefs = [
        (own.get("href") if element.tag_id == _ANCHOR else of_other(element)) or ""
        for element, own in zip(elements, attributes, strict=True)
    ]
    hrefs = [href[: href.index("#") + 1] if "#" in href else href for href in hrefs]
    held = Held(hrefs, elements, attributes)
    return held if all(hrefs) else held.only(list(compress(range(len(hrefs)), hrefs)))


def _target_of(refresh: LexborNode) -> str | None:
    return refresh_target(refresh.attrs.sget("content"))


def _page_named_by(link: Mapping[str, str | None]) -> str | None:
    return link.get("href") if link.get("rel") not in _NO_PAGES and _names_a_page(link) else None


def _names_a_page(link: Mapping[str, str | None]) -> bool:
    relations = (link.get("rel") or "").lower().split()
    is_translation = "hreflang" in link and "alternate" in relations
    if not is_translation and _SEQUENCE.isdisjoint(relations):
        return False
    return "stylesheet" not in relations and "html" in (link.get("type") or "html").lower()


def _acting_hrefs(tree: LexborHTMLParser, held: Held) -> list[str]:
    acting = {
        href: None
        for element, link in zip(held.elements, held.attributes, strict=True)
        if "rel" in link
        and _is_nofollow(link)
        and (href := link.get("href"))
        and _acts_if_nofollow(href[:_LONGEST_CACHED], element.text()[:_LONGEST_CACHED])
    }
    if contains(tree.raw_html, b"-method"):
        acting |= {link.get("href") or "": None for link in filter(_is_not_get, held.attributes)}
    for link in held.attributes if acting else ():
        # One URL may show a page to a plain link, and delete it for another.
        if (href := link.get("href")) in acting and not (_is_nofollow(link) or _is_not_get(link)):
            del acting[href or ""]
    return list(filter(None, acting))


def _is_nofollow(link: Attributes) -> bool:
    return "nofollow" in (link.get("rel") or "").lower()


def _is_not_get(link: Mapping[str, str | None]) -> bool:
    return any((link.get(name) or "").lower() in _CHANGING for name in _METHODS)


def pages_in_header(value: str) -> list[tuple[str, bool]]:
    """From a Link header: each reference to a page, and whether that is the canonical one."""
    found = []
    for reference, parameters in _HEADER_LINK.findall(value):
        link = {name.lower(): a or b for name, a, b in _HEADER_PARAMETER.findall(parameters)}
        is_canonical = "canonical" in link.get("rel", "").lower().split()
        if is_canonical or _names_a_page(link):
            found.append((reference, is_canonical))
    return found


def refresh_delay(content: str) -> float:
    return float(found[1] or 0) if (found := _DELAY(content)) else 0


def refresh_target(content: str) -> str | None:
    """The URL in a meta refresh or a Refresh header, as written."""
    target = _REFRESH(content)
    return (target[1] or target[2] or target[3] or None) if target else None
