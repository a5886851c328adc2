"""The spider for web sites: one record a page, and every link within the scope."""

import difflib
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response

from distcrawl.errors import CrawlError
from distcrawl.frontier.codec import link_request
from distcrawl.node import Node
from distcrawl.notices import notices
from distcrawl.plan import Plan
from distcrawl.policy import ARGUMENTS, parse_values
from distcrawl.spiders.linkmemory import LinkMemory
from distcrawl.store.values import MAX_DEPTH, Outcome
from distcrawl.web.page import Page, PageReader, PageRefused, is_html, robots_directives
from distcrawl.web.seeds import read_seeds
from distcrawl.web.urls import Normaliser

_HTML_START = b"<!doctype html>"


class SiteSpider(Spider):
    name = "site"
    normaliser: Normaliser

    def __init__(self, seeds: str | None = None, crawl: str | None = None, **arguments: Any):
        # scrapyd passes `_job`, and a subclass declares its own arguments as class attributes.
        known = ["seeds", "crawl", *ARGUMENTS]
        for name in arguments:
            if name not in known and not name.startswith("_") and not hasattr(self, name):
                close = difflib.get_close_matches(name, known, n=1)
                remedy = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
                raise CrawlError(f"The spider {self.name} has no argument {name}. {remedy}")
        super().__init__(**arguments)
        self.seeds = seeds
        self.plan = Plan(
            name=crawl or self.name,
            values=parse_values({name: arguments[name] for name in ARGUMENTS if name in arguments}),
            seeds=self._read_seeds if seeds else None,
            seed_request=lambda url: link_request(url, 0, None),
            follow_again=self._follow_again,
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.normaliser = Normaliser(crawler.settings.getlist("STRIP_PARAMETERS"))
        crawler.signals.connect(spider._drop_unwanted, signals.headers_received)
        return spider

    @cached_property
    def node(self) -> Node:
        return Node.of(self.crawler)

    @cached_property
    def _reader(self) -> PageReader:
        return PageReader(self.normaliser)

    @cached_property
    def _memory(self) -> LinkMemory:
        memory = LinkMemory(self.node.job.links)
        self.crawler.signals.connect(memory.close, signals.engine_stopped)
        return memory

    async def start(self) -> AsyncIterator[Request]:
        """The cluster queues the seeds. This goes on from where a smaller max_depth stopped."""
        limit = self.node.kit.crawl.policy.max_depth
        for url, depth, links in self._memory.at_edge(MAX_DEPTH if limit is None else limit):
            for request in self._follow(url, depth, links):
                yield request

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        meta, url = response.meta, response.url
        if "redirect_urls" in meta:
            url = self.normaliser.normalise(url) or url
        content_type = _content_type(response.headers)
        if not is_html(content_type, response.body[:1024]):
            self._conclude(response, Outcome.SKIPPED, "not HTML")
            return
        try:
            page = self._reader.read(url, response.body, content_type)
        except PageRefused as refusal:
            self._conclude(response, Outcome.FAILED, str(refusal))
            return
        tags = response.headers.getlist(b"X-Robots-Tag")
        noindex, nofollow = robots_directives(tag.decode("latin-1") for tag in tags)
        if page.bad_links:
            self.node.kit.account.skip("broken link", page.bad_links)
        links = [] if nofollow or page.nofollow else page.links
        self._remember(response, url, links)
        yield from self._follow(url, meta["depth"], links)
        if noindex or page.noindex:
            self._conclude(response, Outcome.SKIPPED, "noindex")
        elif "found_again" not in meta:
            yield self.record(response, url, page)

    def record(self, response: Response, url: str, page: Page) -> dict[str, Any]:
        kit = self.node.kit
        return {
            "url": url,
            "status": response.status,
            "title": page.title,
            "text": page.text,
            "site_name": page.site_name,
            "content_type": _content_type(response.headers).partition(";")[0].strip().lower(),
            "depth": response.meta["depth"],
            "referer": response.meta["referer"],
            "fetched_at": datetime.fromtimestamp(kit.clock(), UTC).isoformat("T", "milliseconds"),
            "node": kit.name,
        }

    def _read_seeds(self) -> Iterator[str]:
        assert self.seeds
        return read_seeds(self.seeds, self.normaliser, notices.warning)

    def _follow(self, referer: str, depth: int, links: Sequence[str]) -> list[Request]:
        kit = self.node.kit
        limit = kit.crawl.policy.max_depth
        if limit is not None and depth >= limit:
            return []
        fresh = kit.known_links.fresh(links, 0 if limit is None else depth + 1, kit.crawl.admits)
        return [link_request(url, depth + 1, referer) for url in fresh]

    def _remember(self, response: Response, url: str, links: Sequence[str]) -> None:
        limit, depth = self.node.kit.crawl.policy.max_depth, response.meta["depth"]
        if limit is not None:
            try:
                self._memory.keep(url, links, depth if depth >= limit else None)
            except CrawlError as error:
                self.node.fail(error)

    def _follow_again(self, request: Request) -> list[Request] | None:
        links = self._memory.links_of(request.url)
        return None if links is None else self._follow(request.url, request.meta["depth"], links)

    def _conclude(self, response: Response, outcome: Outcome, reason: str) -> None:
        if turn := self.node.turn_of(response.request):
            turn.conclude(outcome, reason)

    def _drop_unwanted(self, headers: Headers, request: Request) -> None:
        """Stops at the headers unless the body could be HTML."""
        if "depth" in request.meta and not is_html(_content_type(headers), _HTML_START):
            raise StopDownload(fail=False)


def _content_type(headers: Headers) -> str:
    return (headers.get(b"Content-Type") or b"").decode("latin-1")
