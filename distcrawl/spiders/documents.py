"""From a response to a document: its URL, the extractor that takes it, and what its headers add."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast
from weakref import WeakKeyDictionary

from scrapy.http import Headers, Response

from distcrawl.cluster.config import CrawlConfig
from distcrawl.core.recent import Recent
from distcrawl.node.node import Node
from distcrawl.node.reading import Workers
from distcrawl.spiders import sitemaps
from distcrawl.spiders.extractors import Extractor, HtmlExtractor, content_type_of
from distcrawl.web.falsepages import true_type
from distcrawl.web.links import pages_in_header
from distcrawl.web.page import EMPTY_PAGE, Document, Page, is_html, robots_directives
from distcrawl.web.pdf import PDF, is_pdf, is_unlabelled, may_name_pdf
from distcrawl.web.urls import origin_of
from distcrawl.web.variants import bare_url_in

_BORROWED_SITES = 100


class DocumentReader:
    """The site spider has one. It follows the crawl's values as they change."""

    def __init__(self, node: Node, kinds: Sequence[type[Extractor]]) -> None:
        self._node = node
        self._kinds = kinds
        self._extractors: list[Extractor] = []
        self._site_names = Recent[str, str](_BORROWED_SITES)  # As their owners know them.
        self._ahead: WeakKeyDictionary[Response, Document | Exception | None] = WeakKeyDictionary()

    @property
    def _config(self) -> CrawlConfig:
        return self._node.crawl.config

    def read(self, response: Response) -> Document | None:
        """None if no extractor takes it. Raises PageRefused."""
        if response not in self._ahead:
            return self._read(response)
        if isinstance(self._ahead[response], Exception):
            raise cast(Exception, self._ahead.pop(response))  # In a variable, it would be a cycle.
        return cast("Document | None", self._ahead.pop(response))

    def read_ahead(self, response: Response) -> None:
        """The next `read` of this response gives the result, or raises the error."""
        try:
            self._ahead[response] = self._read(response)
        except Exception as error:
            self._ahead[response] = error

    def _read(self, response: Response) -> Document | None:
        if (extractor := self.extractor_of(response)) is None:
            return None
        document = extractor.extract(self.url_of(response), response)
        if self._site_names and document.is_markup and not document.page.site_name:
            name = self._site_names.get(origin_of(document.url))
            document = document._replace(page=replace(document.page, site_name=name))
        if directives_of(response)[0]:
            document = document._replace(page=replace(document.page, noindex=True))
        if document.is_markup and b"Link" in response.headers:
            return document._replace(
                page=self._with_link_header(response, document.url, document.page)
            )
        return document

    async def read_large(self, response: Response, workers: Workers) -> None:
        if "depth" in response.meta and sitemaps.is_sitemap(response):
            strip = self._config.strip_parameters
            await workers.read(response, self.url_of(response), response.body, None, strip)
        elif extractor := self.extractor_of(response):
            await extractor.read_large(self.url_of(response), response, workers)

    def url_of(self, response: Response) -> str:
        if not (chain := response.meta.get("redirect_urls")):
            return response.url
        url = self._config.normaliser.normalise(response.url) or response.url
        return (self._config.merge_url_variants and bare_url_in(chain, url)) or url

    def true_type_of(self, response: Response) -> str | None:
        if self._config.skip_false_pages and (found := true_type(response.body)):
            return found if is_html(content_type_of(response.headers), b"") else None
        return None

    def extractor_of(self, response: Response) -> Extractor | None:
        """A file that is labelled as HTML, or a PDF that is labelled as any bytes, gets its own
        type, if FILE_TYPES wants that."""
        if found := self.true_type_of(response):
            if self.extractor_for(Headers({b"Content-Type": found}), None) is None:
                return None
            response.headers[b"Content-Type"] = found
        extractor = self.extractor_for(response.headers, response.body[:1024])
        if extractor or not is_pdf(response.body):
            return extractor
        if extractor := self._extractor_if_pdf(response.headers):
            response.headers[b"Content-Type"] = PDF
        return extractor

    def may_want(self, url: str, headers: Headers) -> bool:
        """Whether a body is worth downloading."""
        if self.extractor_for(headers, None):
            return True
        disposition = (headers.get(b"Content-Disposition") or b"").decode("latin-1")
        return self._extractor_if_pdf(headers) is not None and may_name_pdf(url, disposition)

    def _extractor_if_pdf(self, headers: Headers) -> Extractor | None:
        if is_unlabelled(content_type_of(headers)):
            return self.extractor_for(Headers({b"Content-Type": PDF}), None)
        return None

    def extractor_for(self, headers: Headers, start: bytes | None) -> Extractor | None:
        config, content_type = self._config, content_type_of(headers)
        if not self._extractors or self._extractors[0].config is not config:
            self._extractors = [kind(config) for kind in self._kinds]
        for extractor in self._extractors:
            if extractor.accepts(content_type, start):
                return extractor
        return None

    def site_name_of(self, url: str) -> str | None:
        extractor = self.extractor_for(Headers({b"Content-Type": b"text/html"}), None)
        if isinstance(extractor, HtmlExtractor):
            return extractor.with_site_name(url, EMPTY_PAGE).site_name
        return None

    def borrow_site_name(self, url: str, name: str) -> None:
        self._site_names[origin_of(url)] = name

    def _with_link_header(self, response: Response, url: str, page: Page) -> Page:
        value = b",".join(response.headers.getlist(b"Link")).decode(errors="replace")
        for reference, is_canonical in pages_in_header(value):
            if (target := self._config.normaliser.normalise(reference, url)) and not is_canonical:
                page.signs.setdefault("head_links", []).append(target)
            elif target and not page.metadata.canonical:
                page = replace(page, metadata=page.metadata._replace(canonical=target))
        return page


def header_of(response: Response, name: str) -> str:
    """In lower case, and empty if there is none."""
    return (response.headers.get(name) or b"").decode("latin-1").lower()


def directives_of(response: Response) -> tuple[bool, bool]:
    """Whether the headers say noindex, and nofollow."""
    if b"X-Robots-Tag" not in response.headers:
        return False, False
    tags = response.headers.getlist(b"X-Robots-Tag")
    return robots_directives(tag.decode("latin-1") for tag in tags)
