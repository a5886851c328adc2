"""The spider for web sites: one record a page, and every link within the scope."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response

from distcrawl.cluster.config import CrawlConfig, parse_values
from distcrawl.core.notices import notices
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.recrawl import (
    FETCHED_VERSION,
    SITEMAP,
    is_unchanged,
    revisit_of,
    version_of,
)
from distcrawl.node.record import PageRecord
from distcrawl.spiders.base import LinkSpider
from distcrawl.spiders.files import file_fields, is_wanted, read_file
from distcrawl.spiders.sitemaps import Sitemaps, is_sitemap, may_be_sitemap
from distcrawl.store.values import Outcome
from distcrawl.web.links import refresh_target
from distcrawl.web.page import Page, PageReader, PageRefused, is_html, robots_directives
from distcrawl.web.seeds import read_seeds
from distcrawl.web.urls import Normaliser, origin_of, target_of

_HTML_START = b"<!doctype html>"
_LINKS_OF_A_SIGNPOST = 3  # A seed with a meta refresh and no more links than this has moved.


class SiteSpider(LinkSpider):
    name = "site"
    _page_reader: tuple[list[str], PageReader] | None = None

    def __init__(self, seeds: str | None = None, crawl: str | None = None, **arguments: Any):
        super().__init__(**arguments)
        self.seeds = seeds
        self.plan = SpiderHooks(
            name=crawl or self.name,
            values=self._values,
            seeds=self._read_own_seeds if seeds else None,
            seeds_source=seeds,
            seeds_under=lambda config: self._read_seeds(config, lambda _: None),
            seed_request=lambda url: link_request(url, 0, None),
            follow_again=self._follow_again,
            dead_end=self._remember_dead_end,
            sitemaps=lambda url, named: self._sitemaps.named_in_robots(
                url, named, self.node.network_of_robots(url)
            ),
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._drop_unwanted, signals.headers_received)
        return spider

    @property
    def normaliser(self) -> Normaliser:
        return self.node.kit.crawl.config.normaliser

    @property
    def _reader(self) -> PageReader:
        stripped = self.node.kit.crawl.config.strip_parameters
        if self._page_reader is None or self._page_reader[0] != stripped:
            self._page_reader = stripped, PageReader(self.normaliser)
        return self._page_reader[1]

    @cached_property
    def _sitemaps(self) -> Sitemaps:
        return Sitemaps(self.node.kit)

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        meta, url = response.meta, response.url
        if "redirect_urls" in meta:
            url = self.normaliser.normalise(url) or url
        content_type = _content_type(response.headers)
        try:
            if is_sitemap(response):
                yield from self._parse_sitemap(response, url)
            elif "sitemap" in meta and not self.node.kit.crawl.admits(url):
                self._conclude(response, Outcome.SKIPPED, "not a sitemap")
            elif is_html(content_type, response.body[:1024]):
                page = self._reader.read(url, response.body, content_type)
                yield from self._parse_page(response, url, page)
            elif not self._wants_file(content_type):
                self._conclude(response, Outcome.SKIPPED, "not HTML, and not in FILE_TYPES")
            elif self._may_keep(response, noindex=_directives(response)[0]):
                record = self.record(response, url, read_file(response)) | file_fields(response)
                if _is_news(response, url, record, links=()):
                    yield record
        except PageRefused as refusal:
            self._conclude(response, Outcome.FAILED, str(refusal))

    def _parse_page(
        self, response: Response, url: str, page: Page
    ) -> Iterator[Request | dict[str, Any]]:
        kit, meta = self.node.kit, response.meta
        noindex, nofollow = _directives(response)
        if refresh := self._refresh_header(response, url):
            page = replace(page, refresh=refresh, links=[*page.links, refresh])
        if page.bad_links:
            kit.stats.skip("broken link", page.bad_links)
        if page.refresh and meta["depth"] == 0 and len(page.links) <= _LINKS_OF_A_SIGNPOST:
            kit.outbox.messages += kit.crawl.follow_moved_seed(page.refresh)
        if not revisit_of(response.request):  # Or a page would be a repeat of itself.
            kit.traps.saw_page(url, meta["referer"], page.title, page.text)
        for listener in kit.link_listeners if "found_again" not in meta else ():
            listener(url, page.links)
        links = [] if nofollow or page.nofollow else page.links
        network = self._network_of(response)
        self._remember(url, meta["depth"], links, network)
        yield from self._follow(url, meta["depth"], links, network)
        if self._may_keep(response, noindex=noindex or page.noindex):
            record = self.record(response, url, page)
            if _is_news(response, url, record, links):
                yield PageRecord(record, url, page, response.request)

    def _refresh_header(self, response: Response, url: str) -> str | None:
        header = response.headers.get(b"Refresh")
        target = header and refresh_target(header.decode(errors="replace"))
        return self.normaliser.normalise(target, url) if target else None

    def _parse_sitemap(self, response: Response, url: str) -> Iterator[Request]:
        network = self._network_of(response)
        sitemaps, pages = self._sitemaps.read(response, network)
        self._conclude(response, Outcome.PASSED_ON, "")
        response.meta[FETCHED_VERSION] = url, SITEMAP
        yield from sitemaps
        yield from self._follow(url, 0, pages, network)

    def _may_keep(self, response: Response, *, noindex: bool) -> bool:
        revisit = revisit_of(response.request)
        if noindex:
            self._conclude(response, Outcome.SKIPPED, "noindex")
            if revisit and response.request:
                self.node.kit.visits.gone(response.request, revisit, "noindex")
        return not noindex and (revisit is not None or "found_again" not in response.meta)

    def _wants_file(self, content_type: str) -> bool:
        return is_wanted(content_type, self.node.kit.crawl.config.file_types)

    def record(self, response: Response, url: str, page: Page) -> dict[str, Any]:
        return {
            "url": url,
            "status": response.status,
            "title": page.title,
            "text": page.text,
            "site_name": page.site_name,
            "content_type": _content_type(response.headers).partition(";")[0].strip().lower(),
            **self._provenance(response),
        }

    def _read_own_seeds(self) -> Iterator[str]:
        values = parse_values({"STRIP_PARAMETERS": self.settings["STRIP_PARAMETERS"]})
        return self._read_seeds(CrawlConfig().with_values(values), notices.warning)

    def _read_seeds(self, config: CrawlConfig, warn: Callable[[str], None]) -> Iterator[str]:
        assert self.seeds
        warned = False
        for url in read_seeds(self.seeds, config.normaliser, warn):
            if "@" in url and url != (bare := origin_of(url) + target_of(url)):
                url = bare  # Or the password would be in every record.
                if not warned:
                    warn(f"The login in the seed {url} is not used. Set HTTPAUTH_*.")
                    warned = True
            yield url

    def _conclude(self, response: Response, outcome: Outcome, reason: str) -> None:
        if turn := self.node.fetch_of(response.request):
            turn.conclude(outcome, reason)

    def _drop_unwanted(self, headers: Headers, request: Request) -> None:
        content_type = _content_type(headers)
        if "depth" in request.meta and not (
            is_html(content_type, _HTML_START)
            or may_be_sitemap(request, content_type)
            or self._wants_file(content_type)
        ):
            raise StopDownload(fail=False)


def _is_news(response: Response, url: str, record: dict[str, Any], links: Sequence[str]) -> bool:
    """Leaves the version for the journal. False if a recrawl already has that version."""
    version = version_of(response, record, links)
    response.meta[FETCHED_VERSION] = url, version
    revisit = revisit_of(response.request)
    return not (revisit and is_unchanged(revisit, version))


def _directives(response: Response) -> tuple[bool, bool]:
    if b"X-Robots-Tag" not in response.headers:
        return False, False
    tags = response.headers.getlist(b"X-Robots-Tag")
    return robots_directives(tag.decode("latin-1") for tag in tags)


def _content_type(headers: Headers) -> str:
    return (headers.get(b"Content-Type") or b"").decode("latin-1")
