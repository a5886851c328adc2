"""A page's links, resolved once for all the pages of a host that share them."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import compress
from typing import NamedTuple

from ada_url import join_url

from distcrawl.web.anchors import Related, acting_hrefs, hrefs_in, related_in
from distcrawl.web.blocks import names
from distcrawl.web.limits import PageRefused
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.nodes import Node, Tree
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
_SEQUENCE = names("next prev previous first last")
_MAY_NAME_A_PAGE = ",".join(["link[hreflang]", *[f"link[rel~={name} i]" for name in _SEQUENCE]])
_HEADER_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_HEADER_PARAMETER = re.compile(r';\s*(\w+)\s*=\s*(?:"([^"]*)"|([^;,\s]*))')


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
    related: list[Related]
    # Every link but those to a fragment of the page, with its target as `resolve_all` gives it.
    elements: list[Node]
    targets: list[str]


class LinkReader:
    """Resolves links, and caches each href by the part of the base URL that it depends on."""

    def __init__(self, normaliser: Normaliser) -> None:
        self._normaliser = normaliser
        self._caches: dict[tuple[str, str], dict[str, str]] = {}
        self._cached_bytes = 0

    def read(self, tree: Tree, declared: Declared, url: str, encoding: str) -> Links:
        base = _base_of(tree, url)
        refresh = next(filter(_target_of, declared.refreshes), None)
        hrefs, elements = hrefs_in(tree, refresh, (refresh and _target_of(refresh)) or "")
        related = related_in(tree)
        in_head = _pages_in_head(tree)
        all_elements = elements
        if _excess(len(hrefs) + len(in_head), base):  # Then a repeated link counts once.
            distinct = dict(zip(hrefs, elements, strict=True))
            if excess := _excess(len(distinct) + len(in_head), base):
                raise PageRefused(excess)
            hrefs, elements = list(distinct), list(distinct.values())
        resolve_all = partial(self._resolve_all, base=base, encoding=encoding)
        targets = resolve_all(hrefs)
        urls = dict.fromkeys(targets)
        bad = len(set(compress(hrefs, map(BAD.__eq__, targets)))) if BAD in urls else 0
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
            for some in (in_head, acting_hrefs(tree, all_elements, related))
        )
        if "#" in hrefs:
            kept = [href != "#" for href in hrefs]
            elements, targets = list(compress(elements, kept)), list(compress(targets, kept))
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
            related,
            elements,
            targets,
        )

    def _resolve_all(self, hrefs: Iterable[str], base: str, encoding: str) -> list[str]:
        in_page: dict[str, str] = {}

        def resolve(href: str) -> str:
            return in_page.get(href) or in_page.setdefault(
                href, self._resolve(base, encoding, href)
            )

        folder = _FOLDER(base)
        if not folder:
            return [resolve(href) for href in hrefs]
        if self._cached_bytes > CACHE_BYTES:
            self._caches.clear()
            self._cached_bytes = 0
        anywhere = self._cache("", encoding)
        in_site = self._cache(folder[1], encoding)  # With no final slash, unlike a folder.
        in_folder = self._cache(folder[0], encoding)

        def resolve_new(href: str) -> str:
            """Most new links need the URL parser only for their folder, which is known."""
            plain = _PLAIN(href)
            if href[0] == "/":
                cache = in_site
            elif href.startswith(("http://", "https://")):
                cache = anywhere
            elif plain or not _SAME_DOCUMENT(href):
                cache = in_folder
            else:
                return resolve(href)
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
            in_site.get(href)
            or anywhere.get(href)
            or in_folder.get(href)
            or in_page.get(href)
            or resolve_new(href)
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


def _excess(count: int, base: str) -> str | None:
    if count > MAX_LINKS:
        return f"more than {MAX_LINKS:,} links"
    if count * len(base) > MAX_LINK_CHARACTERS:
        return f"links of more than {MAX_LINK_CHARACTERS:,} characters in all"
    return None


def _base_of(tree: Tree, url: str) -> str:
    for element in tree.tags("base"):
        if "href" in element.attrs:
            try:
                base = join_url(url, element.attrs.sget("href"))
            except ValueError:
                return url
            return url if base.startswith(("data:", "javascript:")) else base
    return url


def _target_of(refresh: Node) -> str | None:
    return refresh_target(refresh.attrs.sget("content"))


def _pages_in_head(tree: Tree) -> list[str]:
    links = [link.attributes for link in tree.css(_MAY_NAME_A_PAGE)]
    hrefs = [link.get("href") for link in links if _names_a_page(link)]
    return list(dict.fromkeys(filter(None, hrefs)))


def _names_a_page(link: Mapping[str, str | None]) -> bool:
    relations = (link.get("rel") or "").lower().split()
    is_translation = "hreflang" in link and "alternate" in relations
    if not is_translation and _SEQUENCE.isdisjoint(relations):
        return False
    return "stylesheet" not in relations and "html" in (link.get("type") or "html").lower()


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
