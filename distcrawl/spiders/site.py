"""The spider for web sites: one record a page, and every link within the scope."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response

from distcrawl.cluster.config import CrawlConfig, parse_values
from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.core.notices import notices
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.fetch import Event
from distcrawl.frontier.recrawl import (
    FETCHED_VERSION,
    SITEMAP,
    is_unchanged,
    revisit_of,
    version_of,
)
from distcrawl.node.reading import Workers
from distcrawl.spiders import sitemaps
from distcrawl.spiders.base import LinkSpider
from distcrawl.spiders.extractors import (
    Extractor,
    FileExtractor,
    HtmlExtractor,
    content_type_of,
    media_type_of,
)
from distcrawl.web.page import Document, Page, PageRefused, robots_directives
from distcrawl.web.seeds import read_seeds
from distcrawl.web.urls import Normaliser, origin_of, target_of

_MOST_LINKS_IF_MOVED = 3  # A seed with a meta refresh and no more links than this has moved.
_NO_CONTENT = (202, 204, 205)  # With these, an answer that shows nothing is no page.


class SiteSpider(LinkSpider):
    name = "site"
    extractors: ClassVar[Sequence[type[Extractor]]] = (HtmlExtractor, FileExtractor)

    def __init__(self, seeds: str | None = None, crawl: str | None = None, **arguments: Any):
        super().__init__(**arguments)
        self.seeds = seeds
        self._extractors: list[Extractor] = []
        self.hooks = self._hooks_for(
            CrawlSpec(crawl or self.name, self._values, self._read_seeds if seeds else None, seeds),
            wants=sitemaps.is_wanted,
            sitemaps=lambda *found: sitemaps.named_in_robots(self.node.frontier, *found),
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._drop_unwanted, signals.headers_received)
        return spider

    @property
    def normaliser(self) -> Normaliser:
        return self.node.crawl.config.normaliser

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        url = self._url_of(response)
        try:
            if sitemaps.is_sitemap(response):
                yield from self._parse_sitemap(response, url)
            elif "sitemap" in response.meta and not self.node.crawl.admits(url):
                self._report(response, Event.SKIP, "not a sitemap")
            elif response.status in _NO_CONTENT and _is_empty(response):
                self._report_no_content(response)
            elif extractor := self._extractor_for(response.headers, response.body[:1024]):
                yield from self._parse_document(response, extractor.extract(url, response))
            else:
                self._report(response, Event.SKIP, "not HTML, and not in FILE_TYPES")
        except PageRefused as refusal:
            self._report(response, Event.FAIL, str(refusal))

    async def read_large(self, response: Response, workers: Workers) -> None:
        """The reading middleware calls this first, and `parse` then finds the work done."""
        if "depth" in response.meta and sitemaps.is_sitemap(response):
            strip = self.node.crawl.config.strip_parameters
            await workers.read(response, self._url_of(response), response.body, None, strip)
        elif extractor := self._extractor_for(response.headers, response.body[:1024]):
            await extractor.read_large(self._url_of(response), response, workers)

    def record(self, response: Response, url: str, page: Page) -> dict[str, Any]:
        return {
            "url": url,
            "status": response.status,
            **page.record_fields(),
            "content_type": media_type_of(content_type_of(response.headers)),
            **self._provenance(response),
        }

    def _url_of(self, response: Response) -> str:
        url = response.url
        return ("redirect_urls" in response.meta and self.normaliser.normalise(url)) or url

    def _extractor_for(self, headers: Headers, start: bytes | None) -> Extractor | None:
        config, content_type = self.node.crawl.config, content_type_of(headers)
        if not self._extractors or self._extractors[0].config is not config:
            self._extractors = [kind(config) for kind in self.extractors]
        for extractor in self._extractors:
            if extractor.accepts(content_type, start):
                return extractor
        return None

    def _parse_document(
        self, response: Response, document: Document
    ) -> Iterator[Request | dict[str, Any]]:
        meta, url, page = response.meta, document.url, document.page
        if response.status in _NO_CONTENT and document.is_markup and not (page.text or page.links):
            self._report_no_content(response)
            return
        noindex, nofollow = _directives(response)
        links = [] if nofollow or page.nofollow else page.links
        if document.is_markup:
            self._note_page(response, url, page)
            network = self._network_of(response)
            self._remember(url, meta["depth"], links, network)
            yield from self._follow(url, meta["depth"], links, network)
        revisit = revisit_of(response.request)
        if noindex or page.noindex:
            self._report(response, Event.SKIP, "noindex")
            if revisit and response.request:
                self.node.frontier.recrawl.gone(response.request, revisit, "noindex")
        elif revisit or "found_again" not in meta:
            record = {**self.record(response, url, page), **document.fields}
            version = version_of(response, record, links)
            meta[FETCHED_VERSION] = url, version
            if not (revisit and is_unchanged(revisit, version)):
                if fetch := self.node.fetch_of(response.request):
                    fetch.document = document
                yield record

    def _note_page(self, response: Response, url: str, page: Page) -> None:
        frontier, meta = self.node.frontier, response.meta
        if page.bad_links:
            frontier.stats.skip("broken link", page.bad_links)
        if page.refresh and meta["depth"] == 0 and len(page.links) <= _MOST_LINKS_IF_MOVED:
            frontier.follow_moved_seed(page.refresh)
        if not revisit_of(response.request):  # Or a page would be a repeat of itself.
            frontier.traps.saw_page(url, meta["referer"], page.title, page.text)
        for listener in frontier.link_listeners if "found_again" not in meta else ():
            listener(url, page.links)

    def _parse_sitemap(self, response: Response, url: str) -> Iterator[Request]:
        network = self._network_of(response)
        nested, pages = sitemaps.read(self.node.frontier, response, network)
        self._report(response, Event.PASS_ON, "")
        response.meta[FETCHED_VERSION] = url, SITEMAP
        yield from nested
        yield from self._follow(url, 0, pages, network)

    def _read_seeds(self, config: CrawlConfig | None) -> Iterator[str]:
        assert self.seeds
        warn: Callable[[str], None] = (lambda _: None) if config else notices.warning
        if config is None:
            values = parse_values({"STRIP_PARAMETERS": self.settings["STRIP_PARAMETERS"]})
            config = CrawlConfig().with_values(values)
        warned = False
        for url in read_seeds(self.seeds, config.normaliser, warn):
            if "@" in url and url != (bare := origin_of(url) + target_of(url)):
                url = bare  # Or the password would be in every record.
                if not warned:
                    warn(f"The login in the seed {url} is not used. Set HTTPAUTH_*.")
                    warned = True
            yield url

    def _report(
        self, response: Response, event: Event, detail: str, code: Code = Code.OTHER
    ) -> None:
        if fetch := self.node.fetch_of(response.request):
            fetch.report(event, Reason(code, detail))

    def _report_no_content(self, response: Response) -> None:
        """A 202 withholds a page, as a firewall's challenge does, so `retry` may yet get it."""
        event = Event.FAIL if response.status == 202 else Event.SKIP
        self._report(response, event, f"{response.status} with no content", Code.HTTP)

    def _drop_unwanted(self, headers: Headers, request: Request) -> None:
        if "depth" in request.meta and not (
            self._extractor_for(headers, None)
            or sitemaps.may_be_sitemap(request, content_type_of(headers))
        ):
            raise StopDownload(fail=False)


def _is_empty(response: Response) -> bool:
    is_unread = "download_stopped" in response.flags and response.status == 202
    return not response.body and (not is_unread or response.headers.get("Content-Length") == b"0")


def _directives(response: Response) -> tuple[bool, bool]:
    if b"X-Robots-Tag" not in response.headers:
        return False, False
    tags = response.headers.getlist(b"X-Robots-Tag")
    return robots_directives(tag.decode("latin-1") for tag in tags)
