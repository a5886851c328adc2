"""FIELDS: more fields of a record, by CSS or XPath.

CSS is matched in the tree that the page is read from. XPath needs a second parse, by lxml, which
is made only for a crawl that has such a field.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from distcrawl.web.blocks import HEADINGS, names, one_line
from distcrawl.web.limits import PageRefused
from distcrawl.web.nodes import Tree, parser_of

# Each has a name, a query, and whether it takes all matches. Plain tuples can go to a worker.
Fields = tuple[tuple[str, str, bool], ...]
Value = str | float | bool

# Matches that lie inside each other are read again and again. This is for one field's markup.
MOST_REPEATED = 2_000_000

# A field may take the place of other metadata, which is a guess, but of none of these.
_RESERVED = names(
    "url status content_type title text site_name canonical depth referer fetched_at node size "
    "sha256 text_error duplicate_of similarity change"
)
_EXAMPLE = '{"price": ".price::text", "tags": [".tag::text"]}'
_IS_XPATH = re.compile(r"\s*(?:\.{0,2}/|[a-z-]*\()").match
_PSEUDO_ELEMENT = re.compile(r"::(text|attr\(\s*['\"]?[^\s'\"()]+['\"]?\s*\))\s*(?:,|$)")
_UNSHOWN = names("script style template")
_APART = HEADINGS | names(
    "address article aside blockquote br dd div dl dt figcaption footer header hr li ol option p "
    "pre section table td th tr ul"
)


def parse_fields(value: Any) -> dict[str, str | list[str]]:
    """The setting, as JSON or as a mapping. Raises ValueError."""
    if value in (None, "", "none", "None"):
        return {}
    try:
        table = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        table = None
    if not isinstance(table, Mapping):
        raise ValueError(f"give names with selectors, as in {_EXAMPLE}")
    for name, query in table.items():
        if not (isinstance(name, str) and name and name.isprintable()):
            raise ValueError(f"{name!r} is no name for a field")
        if name in _RESERVED:
            raise ValueError(f"a record has its own {name}. Choose another name, such as my_{name}")
        is_list = isinstance(query, list) and len(query) == 1
        if not isinstance(text := query[0] if is_list else query, str):
            raise ValueError(f"give {name} one selector, in a list for all matches: {_EXAMPLE}")
        (_check_xpath if _IS_XPATH(text) else _check_css)(name, text)
    return dict(table)


def as_fields(table: Mapping[str, str | list[str]]) -> Fields:
    return tuple(
        (name, query, False) if isinstance(query, str) else (name, query[0], True)
        for name, query in table.items()
    )


def read_fields(fields: Fields, tree: Tree, html: bytes) -> dict[str, Any]:
    """Raises PageRefused past the limit."""
    if not fields:
        return {}
    page, values = _Matcher(parser_of(tree), html), dict[str, Any]()
    for name, query, takes_all in fields:
        matches = (value for value in page.matches(name, query) if value != "")
        values[name] = (list(matches) or None) if takes_all else next(matches, None)
    return values


def text_of(element: LexborNode) -> str:
    """All that it shows, on one line."""
    parts = []
    for node in element.traverse(include_text=True):
        if node.tag in _APART or ((before := node.prev) is not None and before.tag in _APART):
            parts.append(" ")
        parent = node.parent if node.is_text_node else None
        if parent is not None and (parent.tag not in _UNSHOWN or parent.mem_id == element.mem_id):
            parts.append(node.text_content or "")
    return one_line("".join(parts))


class _Matcher:
    def __init__(self, tree: LexborHTMLParser, html: bytes) -> None:
        self._tree = tree
        self._html = html

    def matches(self, name: str, query: str) -> Iterator[Value]:
        room = MOST_REPEATED + 2 * len(self._html)

        def spend(characters: int) -> None:
            nonlocal room
            if (room := room - characters) < 0:
                raise PageRefused(f"the matches of {name} lie too deep in each other (FIELDS)")

        return (self._by_xpath if _IS_XPATH(query) else self._by_css)(query, spend)

    def _by_css(self, query: str, spend: Callable[[int], None]) -> Iterator[Value]:
        for selector, takes in _css_parts(query):
            elements = {element.mem_id: element for element in self._tree.css(selector)}
            if takes == "text":
                yield from map(one_line, _own_texts(elements))
                continue
            for element in elements.values():
                if takes:
                    yield (element.attrs.get(takes[1:]) or "").strip()
                else:
                    spend(len(element.html or ""))
                    yield text_of(element)

    def _by_xpath(self, query: str, spend: Callable[[int], None]) -> Iterator[Value]:
        from lxml import etree

        try:
            result = _xpath(query)(self._lxml_root)
        except etree.XPathError as error:  # A predicate is checked only where something matches.
            raise PageRefused(f"the XPath {query} failed: {error} (FIELDS)") from None
        for match in result if isinstance(result, list) else [result]:
            if isinstance(match, float):
                if math.isfinite(match):
                    yield int(match) if match.is_integer() and abs(match) < 2**53 else match
            elif etree.iselement(match):
                spend(len(markup := etree.tostring(match, encoding=str, with_tail=False)))
                yield _lxml_text_of(match) if isinstance(match.tag, str) else markup
            else:
                yield match if isinstance(match, bool) else one_line(str(match))

    @cached_property
    def _lxml_root(self) -> Any:
        """From the tree, so that XPath sees what CSS and a browser see, such as <tbody>."""
        from lxml import etree

        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
        return etree.fromstring((self._tree.html or "<html>").encode(errors="replace"), parser)


def _own_texts(elements: Mapping[int, LexborNode]) -> Iterator[str]:
    """The text nodes that are their children, in document order."""
    walked: set[int] = set()
    for key, element in elements.items():
        for node in () if key in walked else element.traverse(include_text=True):
            walked.add(node.mem_id)
            if node.is_text_node and node.parent is not None and node.parent.mem_id in elements:
                yield node.text_content or ""


def _lxml_text_of(element: Any) -> str:
    from lxml import etree

    parts = []
    for event, node in etree.iterwalk(element, events=("start", "end", "comment")):
        parts.append(" " * (node.tag in _APART))
        if event != "start":
            parts.append("" if node is element else node.tail or "")
        elif node is element or node.tag not in _UNSHOWN:
            parts.append(node.text or "")
    return one_line("".join(parts))


@lru_cache(maxsize=1024)
def _css_parts(query: str) -> list[tuple[str, str]]:
    """Each selector, with what it takes: `text`, `@name`, or nothing for the whole element."""
    pieces = _PSEUDO_ELEMENT.split(query)
    parts: list[tuple[str, str]] = []
    for selector, pseudo in zip(pieces[::2], pieces[1::2], strict=False):
        takes = pseudo if pseudo == "text" else "@" + pseudo[5:-1].strip(" '\"")
        if not selector or selector[-1].isspace():  # As in Scrapy: the element and all within it.
            selector = f"{selector},{selector}*" if selector.strip() else "*"
        if parts and parts[-1][1] == takes:  # One search keeps the document's order.
            selector = f"{parts.pop()[0]},{selector}"
        parts.append((selector, takes))
    return [*parts, (pieces[-1], "")] if pieces[-1] or not parts else parts


@lru_cache(maxsize=1024)
def _xpath(query: str) -> Any:
    from lxml import etree

    namespaces = {"re": "http://exslt.org/regular-expressions"}
    return etree.XPath(query, namespaces=namespaces, smart_strings=False)


def _check_css(name: str, query: str) -> None:
    try:
        for selector, _ in _css_parts(query):
            LexborHTMLParser("").css_first(selector)
    except (SelectolaxError, UnicodeError):
        raise ValueError(
            f"{query!r}, for {name}, is no CSS selector. Give one such as '.price', "
            "'.price::text' or 'img::attr(src)', or an XPath such as '//h1/text()'"
        ) from None


def _check_xpath(name: str, query: str) -> None:
    from lxml import etree

    try:
        _xpath(query)(etree.Element("html"))
    except (etree.XPathError, ValueError, re.error) as error:
        raise ValueError(
            f"{query!r}, for {name}, is no XPath ({error}). Give one such as '//h1/text()'"
        ) from None
