"""Everything that the crawler takes from an HTML page, from one parse."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import filterfalse
from typing import Any, NamedTuple

from frostwork.encoding import bom_encoding, detect_encoding
from w3lib.encoding import html_to_unicode, http_content_type_encoding
from xxhash import xxh3_64_intdigest

from distcrawl.web.blocks import Block, names, one_line
from distcrawl.web.dom import parse_html
from distcrawl.web.fields import read_fields
from distcrawl.web.genre import genre_of
from distcrawl.web.limits import PageRefused
from distcrawl.web.links import LinkReader
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.metadata.reader import Metadata, read_metadata
from distcrawl.web.metadata.site_name import SiteNames, declared_name, name_in_title
from distcrawl.web.nodes import Node, Tree
from distcrawl.web.references import References, read_references
from distcrawl.web.robots import PRODUCT_TOKEN
from distcrawl.web.signs import Signs, read_signs
from distcrawl.web.text.reader import TextOptions, read_text
from distcrawl.web.urls import Normaliser, host_of

__all__ = ["Block", "Page", "PageReader", "PageRefused", "is_html", "robots_directives"]

DEFAULT_OPTIONS = TextOptions()

_PARSER_MEMORY = 8 << 20
_HTML_TYPES = names("text/html application/xhtml+xml")
_UNKNOWN_TYPES = names("unknown/unknown application/unknown */*")
_MEDIA_TYPE = re.compile(r"(?:^|,)\s*([\w.+*-]+/[\w.+*-]+)\s*(?=[;,\s]|$)")
_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*(?=<!doctype html|<html))?<(?:!--|(?:!doctype html"
    rb"|html|head|script|iframe|h1|div|font|table|a|style|title|b|body|br|p|meta)[\s>])",
    re.IGNORECASE,
).match
_charset_of = lru_cache(maxsize=256)(http_content_type_encoding)
_EMPTY_ELEMENT = re.compile(rb"<(a|div|iframe|script|span|style|textarea|title)(\s[^<>]*)?/>")
# A colon after one of these gives a value; after any other word, it names a crawler.
_VALUED_DIRECTIVES = names("max-snippet max-image-preview max-video-preview unavailable_after")
_DIRECTIVE = re.compile(r"([\w-]+)(\s*:)?")


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    text: str  # The blocks, one to a line.
    markdown: str | None  # The same, where TEXT_FORMAT asks for it.
    blocks: list[Block]  # The main content.
    all_blocks: list[Block]  # The same, with the boilerplate and whatever else lies beside it.
    site_name: str | None
    metadata: Metadata
    links: list[str]  # Normalised and distinct, in document order.
    refresh: str | None  # Where a meta refresh leads. It is in `links` too.
    bad_links: int  # Distinct links that are no URL. Other schemes, such as mailto, don't count.
    references: References  # For the link graph, by RECORD_LINKS.
    noindex: bool
    nofollow: bool
    digest: int  # Of its bytes. It tells short pages apart that differ in a picture or a script.
    signs: Signs
    fields: dict[str, Any] = field(default_factory=dict)  # Those that FIELDS names.

    def record_fields(self) -> dict[str, Any]:
        text = self.text if self.markdown is None else self.markdown
        return {
            "title": self.title,
            "text": text,
            "site_name": self.site_name,
            **self.metadata._asdict(),
            **self.fields,
        }


EMPTY_PAGE = Page(
    title="",
    text="",
    markdown=None,
    blocks=[],
    all_blocks=[],
    site_name=None,
    metadata=Metadata(),
    links=[],
    refresh=None,
    bad_links=0,
    references={},
    noindex=False,
    nofollow=False,
    digest=0,
    signs={},
)


class PageReader:
    """Reads pages, and remembers within bounds what a host's pages have in common."""

    def __init__(
        self,
        normaliser: Normaliser,
        options: TextOptions = DEFAULT_OPTIONS,
        *,
        learns_names: bool = True,
        describes: bool = True,
    ) -> None:
        """A page that is only compared with others needs no description: metadata and signs."""
        self._describes = describes
        self._options = options
        self._may_select_code = bool(options.fields or options.content_selector)
        self._links = LinkReader(normaliser)
        self._learns_names = learns_names
        self._site_names = SiteNames()
        # Once glibc has freed a block this large, it keeps as much for reuse. Else it returns the
        # parser's memory to the system after each page, and faulting it in outweighs the parsing.
        bytes(_PARSER_MEMORY)

    def read(self, url: str, body: bytes, content_type: str) -> Page:
        """Read the page at a normalised URL. Raises PageRefused past a limit."""
        encoding, html = markup_of(url, body, content_type)
        tree = parse_html(html, keeps_code=self._may_select_code)
        fields = read_fields(self._options.fields, tree, html)
        declared = Declared(tree)
        links = self._links.read(tree, declared, url, encoding)
        title = _title_of(tree)
        references = read_references(tree, links, self._options.links, title)
        title = title or declared.first("og:title")
        text = read_text(tree, self._options, url, title=title, genre=genre_of(declared, url))
        title = title or _headline_of(text.blocks)
        host, site_name = host_of(url), declared_name(declared)
        metadata, signs = Metadata(), Signs()
        if self._describes:
            site = site_name or name_in_title(title, host) or ""
            metadata = read_metadata(tree, declared, text.blocks, url, title, site, links.resolve)
            signs = read_signs(tree, links, text.blocks)
            if not site_name and self._learns_names:
                site_name = self._site_names.from_title(host, title)
        noindex, nofollow = robots_directives(
            declared.meta.get("robots", []) + declared.meta.get(PRODUCT_TOKEN, [])
        )
        return Page(
            title=title,
            text=text.plain,
            markdown=text.markdown,
            blocks=text.blocks,
            all_blocks=text.all_blocks,
            site_name=site_name,
            metadata=metadata,
            links=links.urls,
            refresh=links.refresh,
            bad_links=links.bad,
            references=references,
            noindex=noindex,
            nofollow=nofollow,
            digest=xxh3_64_intdigest(body),
            signs=signs,
            fields=fields,
        )

    def with_site_name(self, url: str, page: Page) -> Page:
        """For a page from a reader that learns no names."""
        name = page.site_name or self._site_names.from_title(host_of(url), page.title)
        return replace(page, site_name=name)


def markup_of(url: str, body: bytes, content_type: str) -> tuple[str, bytes]:
    """A page's encoding, and its HTML in UTF-8. The parser replaces bytes that are not valid."""
    name = "utf-8"
    if bom_encoding(body) or detect_encoding(body, _charset_of(content_type), url=url) != "UTF-8":
        name, text = html_to_unicode(content_type, body, url=url)
        body = text.encode(errors="ignore")
    if "xhtml" in content_type:  # As HTML, <script/> would swallow the page.
        body = _EMPTY_ELEMENT.sub(rb"<\1\2></\1>", body)
    return name, body


def robots_directives(header_values: Iterable[str]) -> tuple[bool, bool]:
    """(noindex, nofollow) by X-Robots-Tag values. `name:` addresses the rest of a value."""
    found = set()
    for value in header_values:
        for_us = True
        for item in value.lower().split(","):
            for word, colon in _DIRECTIVE.findall(item):
                if colon and word in _VALUED_DIRECTIVES:
                    break  # `max-image-preview: none` is not `none`.
                if colon and not word.isdigit():
                    for_us = word in (PRODUCT_TOKEN, "robots")
                elif for_us:
                    found.add(word)
    return "noindex" in found or "none" in found, "nofollow" in found or "none" in found


def is_html(content_type: str, body_start: bytes) -> bool:
    """Whether a browser shows this as a page: by its type, or with none by its first bytes."""
    if content_type.startswith("text/html;") and "," not in content_type:
        return True
    types = [t for t in _MEDIA_TYPE.findall(content_type.lower()) if t not in _UNKNOWN_TYPES]
    return types[-1] in _HTML_TYPES if types else bool(_HTML_START(body_start))


def _title_of(tree: Tree) -> str:
    title = tree.css_first("title")  # It stops at the first, which is nearly always the one.
    if title is not None and _is_tooltip(title):
        title = next(filterfalse(_is_tooltip, tree.tags("title")), None)
    return "" if title is None else one_line(title.text())


def _is_tooltip(title: Node) -> bool:
    return title.parent is not None and title.parent.tag in ("svg", "g", "symbol", "path")


def _headline_of(blocks: list[Block]) -> str:
    return next((block.text for block in blocks if block.tag == "h1"), "")


class Document(NamedTuple):
    """What an extractor makes of a response. It is kept with the fetch, so items stay plain."""

    url: str  # Normalised.
    page: Page
    is_markup: bool = (
        True  # Only markup has links, can be a trap, and is compared with other pages.
    )
    fields: Mapping[str, Any] = {}  # For its record, besides those of every page.
