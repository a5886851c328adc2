"""Detects listings whose filters combine without end, as in /shirts?colour=red&size=m.

A URL is read as a set of terms: the segments of its path, and the values of its query. A view is a
page with links that add a term to its own. Terms that views offer, and that lead to views, are
filters. Each filter is always tried alone. Combinations are tried until many in a row have shown
no new link and no new text.
"""

import re
from dataclasses import dataclass, field

from cachetools import LRUCache

from distcrawl.web.page import Page
from distcrawl.web.urls import origin_of, target_of

REMEMBERED = 500_000  # Terms, words and blocks, of all listings.

_FEWEST_OFFERS = 3
_PAIR_PATIENCE = 4  # Few pairs show a given product, and they come in any order.
_MOST_LINKS = 1_000
_MOST_TEXT = 20_000
_SENTENCE = 80  # A shorter block of known words is a caption, such as "12 shirts in red".
_NEW_SHARE = 0.2
_PAGING = re.compile(
    r"(?<![^?&/])(?:p|pg|page\w*|pagina|seite|strona|start|offset|from)[=/-]\d+(?![^&/?])", re.I
)
_VALUES = re.compile(r"[,|+~;]|%2C|%7C|%20", re.IGNORECASE)
_WORD = re.compile(r"\w+")

Terms = frozenset[str]


def terms_of(url: str) -> Terms:
    """Less page numbers, and addresses to return to."""
    path, _, query = _PAGING.sub("", target_of(url)).partition("?")
    terms = [each for segment in path.split("/") for each in _VALUES.split(segment)]
    for parameter in query.split("&") if query else ():
        name, _, values = parameter.partition("=")
        if "/" not in values and "%2F" not in values:
            name = name.partition("%5B")[0].partition("[")[0]
            terms += [f"{name}={value}" for value in _VALUES.split(values) if value]
    return frozenset(filter(None, terms))


@dataclass(slots=True)
class _Listing:
    offered: dict[str, int] = field(default_factory=dict)  # With the size of the first to offer it.
    filters: set[str] = field(default_factory=set)
    tried: set[str] = field(default_factory=set)  # The terms of its views.
    known: set[int] = field(default_factory=set)  # What its views have shown.
    fruitful: set[Terms] = field(default_factory=set)  # Combinations whose last page had news.
    first_links: set[int] | None = None
    has_items: bool = False  # Its views differ in their links. Else they may be tables of figures.
    needs_pairs: bool = False  # A combination has shown what no filter showed alone.
    barren: int = 0  # Combinations in a row that had none.

    def __len__(self) -> int:
        return 10 + len(self.offered) + len(self.tried) + len(self.known) + len(self.fruitful)

    def is_combination(self, terms: Terms) -> bool:
        return terms <= self.tried and len(terms & self.filters) > 1

    def note_offers(self, terms: Terms, offers: list[Terms]) -> None:
        self.tried |= terms
        for term in frozenset().union(*offers):
            # A folder has sub-folders too. But a filter is offered again after another is chosen.
            if self.offered.setdefault(term, len(terms)) != len(terms) or "=" in term:
                self.filters.add(term)

    def has_news(self, page: Page, links: list[Terms]) -> bool:
        linked = set(map(hash, frozenset().union(*links) - self.offered.keys() - self.tried))
        has_new_link, new_text, length = not linked <= self.known, 0, 0
        self.known |= linked
        if self.first_links is None:
            self.first_links = linked
        self.has_items |= linked != self.first_links
        for block in page.blocks:
            if (length := length + len(block.text)) > _MOST_TEXT:
                break
            if (key := hash((block.text,))) not in self.known:
                words = {hash(("word", word)) for word in _WORD.findall(block.text.lower())}
                is_caption = len(block.text) < _SENTENCE and words <= self.known
                if not (is_caption and self.has_items):
                    new_text += len(block.text) - block.link_length
                self.known |= {key, *words}
        least = _NEW_SHARE * min(length, _MOST_TEXT) if self.has_items else 0
        return has_new_link or new_text > least


class Facets:
    """A host's owner sees all its pages, so this state is local. After a restart it is learned
    again."""

    def __init__(self) -> None:
        self._listings = LRUCache[str, _Listing](REMEMBERED, getsizeof=len)

    def saw_page(self, url: str, page: Page) -> None:
        key = _listing_of(url)
        listing = self._listings.get(key)
        if not (listing and listing.filters) and not _may_offer(url, page.links):
            return
        terms, start = terms_of(url), key.removesuffix("?")
        links = [terms_of(link) for link in page.links[:_MOST_LINKS]]
        offers = [
            more - terms
            for link, more in zip(page.links, links, strict=False)
            if terms < more and link.startswith(start) and _listing_of(link) == key
        ]
        listing = listing or _Listing()
        is_view = len(offers) >= _FEWEST_OFFERS
        if is_view:
            listing.note_offers(terms, offers)
        if listing.filters and (is_view or listing.is_combination(terms)):
            if listing.has_news(page, links):
                listing.barren = 0
                listing.needs_pairs |= listing.is_combination(terms)
                listing.fruitful.add(terms)
            elif listing.is_combination(terms):
                listing.barren += 1
                listing.fruitful.discard(terms)
        if len(listing) < REMEMBERED:
            self._listings[key] = listing
        else:
            self._listings.pop(key, None)

    def is_exhausted(self, url: str, limit: int) -> bool:
        """Whether the URL combines the filters of a listing that has nothing more to show."""
        listing = self._listings.get(_listing_of(url)) if self._listings else None
        if listing is None or listing.barren < limit:
            return False
        terms = terms_of(url)
        if listing.needs_pairs and len(terms & listing.filters) == 2:
            limit *= _PAIR_PATIENCE
        return (
            listing.barren >= limit
            and listing.is_combination(terms)
            and terms not in listing.fruitful
        )


def _listing_of(url: str) -> str:
    """Filters in a query belong to its path, and those in a path to its first segment."""
    if "?" in url:
        return _PAGING.sub("", url[: url.index("?")]).rstrip("/") + "?"
    return f"{origin_of(url)}/{url.split('/', 4)[3]}"


def _may_offer(url: str, links: list[str]) -> bool:
    """A quick test, since it is made of every page."""
    if "?" in url:
        part = url[: url.index("?") + 1]
    elif url.count("/", 0, -1) > 3:
        part = url.rstrip("/").rpartition("/")[2]
    else:
        return False
    slashes, length = url.count("/") + ("?" not in url), len(url) + 1
    longer = [link for link in links if len(link) > length and part in link]
    return sum([link.count("/") >= slashes for link in longer]) >= _FEWEST_OFFERS
