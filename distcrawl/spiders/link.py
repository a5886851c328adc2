"""What the site spider's hooks are told of a link."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from ada_url import join_url
from scrapy.http import Response

from distcrawl.spiders.extractors import content_type_of
from distcrawl.web.blocks import one_line
from distcrawl.web.dom import parse_html
from distcrawl.web.page import Page, markup_of
from distcrawl.web.urls import Normaliser

LONGEST_TEXT = 500


@dataclass
class LinkSource:
    """A page or a sitemap. The words of its links are read only if a hook asks for them."""

    url: str
    response: Response
    page: Page | None  # None for a sitemap.
    normaliser: Normaliser

    @cached_property
    def texts(self) -> dict[str, str]:
        if self.page is None:
            return {}
        response, base = self.response, self.url
        encoding, html = markup_of(base, response.body, content_type_of(response.headers))
        tree = parse_html(html)
        if element := tree.css_first("base[href]"):
            with suppress(ValueError):
                base = join_url(base, element.attrs.sget("href"))
        found: dict[str, dict[str, None]] = {}
        for anchor in tree.css("a[href],area[href]"):
            if not (text := one_line(anchor.text()[: 10 * LONGEST_TEXT])):
                picture = anchor.css_first("[alt]")
                text = one_line(picture.attrs.sget("alt")) if picture else ""
            if text and (
                url := self.normaliser.normalise(anchor.attrs.sget("href"), base, encoding)
            ):
                found.setdefault(url, {})[text] = None
        return {url: " ".join(texts)[:LONGEST_TEXT] for url, texts in found.items()}


@dataclass(frozen=True)
class Link:
    """A link within the crawl's scope, on one page or in a sitemap."""

    url: str  # Absolute and normalised.
    depth: int  # That of the page that it leads to.
    _source: LinkSource = field(repr=False)

    @property
    def referer(self) -> str:
        return self._source.url

    @property
    def text(self) -> str:
        """The words of the page's links to this URL, or their pictures' `alt`. May be empty."""
        return self._source.texts.get(self.url, "")

    @property
    def page_title(self) -> str:
        return self._source.page.title if self._source.page else ""

    @property
    def page_text(self) -> str:
        """The main text of the page that holds the link, as plain text."""
        return self._source.page.text if self._source.page else ""
