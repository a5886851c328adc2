"""The spider for web sites: one record a page, and every link within the scope."""

import inspect
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.http import Headers, Response

from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.core.errors import CrawlError
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.fetch import Event, Fetch
from distcrawl.frontier.frontier import SeenCache
from distcrawl.frontier.recrawl import (
    DROPPED,
    FETCHED_VERSION,
    SITEMAP,
    needs_record,
    revisit_of,
    version_of,
)
from distcrawl.node.reading import Workers
from distcrawl.spiders import sitemaps
from distcrawl.spiders.base import LinkSpider
from distcrawl.spiders.documents import DocumentReader, directives_of, header_of
from distcrawl.spiders.extractors import (
    Extractor,
    FileExtractor,
    HtmlExtractor,
    content_type_of,
    media_type_of,
)
from distcrawl.spiders.link import Link, LinkSource
from distcrawl.spiders.outcomes import redirect, set_aside
from distcrawl.spiders.seeds import seed_urls
from distcrawl.store.results.journal import Kind
from distcrawl.store.results.linkgraph import Role, record_links
from distcrawl.web.actions import acts
from distcrawl.web.falsepages import (
    forward_of,
    is_bot_check,
    is_shell,
    script_links,
)
from distcrawl.web.links import refresh_delay
from distcrawl.web.page import Document, Page, PageRefused
from distcrawl.web.references import NO_LINKS
from distcrawl.web.urls import Normaliser
from distcrawl.web.variants import tokens_in

IS_VARIANT = "distcrawl_variant"  # In meta, once a pipeline has found the page at another URL.

HOOKS = ("process_record", "should_follow", "link_priority")
_MOST_LINKS_IF_MOVED = 3  # A seed with a meta refresh and no more links than this has moved.
_NO_CONTENT = (202, 204, 205)  # With these, an answer that shows nothing is no page.
_REMEMBERED_ACTIONS = 20_000
_BOT_CHECK = "a bot check came in place of the page (SKIP_FALSE_PAGES)"
_SHELL = "a shell that scripts fill: set RENDER_PATTERN, and `retry` it (SKIP_FALSE_PAGES)"
ACTS = "a link that acts, such as add-to-cart or log-out (SKIP_ACTION_LINKS)"


class Judge(Protocol):
    """What probes find out about sites. Its coroutines raise FetchDeferred and CrawlError."""

    def without_sessions(self, url: str, links: list[str]) -> list[str]:
        """A page's links, less the tokens that its site is known to add."""

    def sessions_of(self, url: str) -> list[tuple[str, int]]:
        """The name and the length of each kind of those tokens."""

    def add_sessions(self, url: str, kinds: list[tuple[str, int]]) -> None: ...

    async def set_aside_copy(self, fetch: Fetch, document: Document, original: str) -> bool:
        """Whether a duplicate has proved to be a soft 404."""

    async def may_replace(self, url: str) -> bool:
        """Whether a kept page is known not to be its own canonical URL."""


class SiteSpider(LinkSpider):
    """A subclass may override `process_record`, `should_follow` and `link_priority`, and give
    `seeds` and the other arguments as class attributes. The command line wins over those."""

    name = "site"
    seeds: str | Path | Sequence[str] | None = None
    extractors: ClassVar[Sequence[type[Extractor]]] = (HtmlExtractor, FileExtractor)

    def __init__(self, seeds: str | None = None, crawl: str | None = None, **arguments: Any):
        super().__init__(**arguments)
        given = seeds or self.seeds or self.start_urls
        text = str(given) if isinstance(given, str | Path) else " ".join(given)
        self.seeds = text or None
        read = (lambda config: seed_urls(text, self.settings, config)) if text else None
        kind = type(self)
        own = {name for name in HOOKS if getattr(kind, name) is not getattr(SiteSpider, name)}
        if coroutines := [name for name in own if inspect.iscoroutinefunction(getattr(kind, name))]:
            raise CrawlError(f"{coroutines[0]} of {kind.__name__} cannot be async. Use plain def.")
        self._asks_hooks = bool(own - {"process_record"})
        self._actions = SeenCache(_REMEMBERED_ACTIONS)  # Those that are listed already.
        self.judge: Judge | None = None  # The pipeline for real pages enters itself here.
        self.hooks = self._hooks_for(
            CrawlSpec(
                crawl or self.name,
                self._values,
                read,
                self.seeds,
                hooks=kind.__name__ if own else "",
            ),
            wants=sitemaps.is_wanted,
            reads_ahead="link_priority" not in own,
            sitemaps=lambda *found: sitemaps.named_in_robots(self.node.frontier, *found),
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider._drop_unwanted, signals.headers_received)
        return spider

    def process_record(self, record: dict[str, Any], response: Response) -> dict[str, Any] | None:
        """Give the record to keep, or None to drop it. The page's links are followed either way."""
        return record

    def should_follow(self, link: Link) -> bool:
        """Asked of each link within the scope, on each page that has it."""
        return True

    def link_priority(self, link: Link) -> int:
        """A host's URLs are fetched highest first. A URL keeps the priority of its first link."""
        return 0

    @cached_property
    def _reader(self) -> DocumentReader:
        return DocumentReader(self.node, self.extractors)

    @property
    def normaliser(self) -> Normaliser:
        return self.node.crawl.config.normaliser

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        url = self._reader.url_of(response)
        try:
            if sitemaps.is_sitemap(response):
                yield from self._parse_sitemap(response, url)
            elif "sitemap" in response.meta and not self.node.crawl.admits(url):
                self._report(response, Event.SKIP, "not a sitemap")
            elif response.status in _NO_CONTENT and _is_empty(response):
                self._report_no_content(response)
            elif document := self.document_of(response):
                yield from self._parse_document(response, document)
            elif media_type := self._reader.true_type_of(response):
                reason = f"{media_type}, labelled as HTML (SKIP_FALSE_PAGES)"
                self._set_aside(response, Event.SKIP, reason)
            else:
                self._report(response, Event.SKIP, "not HTML, and not in FILE_TYPES")
        except PageRefused as refusal:
            self._report(response, Event.FAIL, str(refusal))

    async def read_large(self, response: Response, workers: Workers) -> None:
        """The reading middleware calls this first, and `parse` then finds the work done."""
        await self._reader.read_large(response, workers)

    def read_ahead(self, response: Response) -> None:
        """Likewise, for a response that `parse` is sure to read."""
        request, meta = response.request, response.meta
        is_link = request and not request.callback and "depth" in meta and "sitemap" not in meta
        if is_link and response.status == 200 and not sitemaps.is_sitemap(response):
            self._reader.read_ahead(response)

    def document_of(self, response: Response) -> Document | None:
        """None if no extractor takes it. Raises PageRefused."""
        return self._reader.read(response)

    def record(self, response: Response, url: str, page: Page) -> dict[str, Any]:
        return {
            "url": url,
            "status": response.status,
            **page.record_fields(),
            "content_type": media_type_of(content_type_of(response.headers)),
            **self._provenance(response),
        }

    def learn(self, request: Request, url: str, page: Page, links: list[str], network: str) -> None:
        """What the host's owner must note of a page, whichever node has read it."""
        frontier, meta = self.node.frontier, request.meta
        if not revisit_of(request):  # Or a page would be a repeat of itself.
            frontier.traps.saw_page(url, meta["referer"], page.title, page.text)
            if frontier.crawl.config.trap_filter_views:
                frontier.traps.facets.saw_page(url, page)
        self._remember(url, meta["depth"], links, network)

    def knowledge_of(self, url: str) -> Any:
        """What another node needs, to read a page of the URL's site as this one would."""
        name = self._reader.site_name_of(url)
        return [name, self.judge.sessions_of(url) if self.judge else []]

    def adopt(self, url: str, knowledge: Any) -> None:
        name, sessions = knowledge
        if name:
            self._reader.borrow_site_name(url, name)
        if self.judge:
            self.judge.add_sessions(url, sessions)

    def _parse_document(
        self, response: Response, document: Document
    ) -> Iterator[Request | dict[str, Any]]:
        meta, url, page = response.meta, document.url, document.page
        if response.status in _NO_CONTENT and document.is_markup and not (page.text or page.links):
            self._report_no_content(response)
            return
        if document.is_markup and "shown" in page.signs and self._stands_in(response, url, page):
            return
        links = self._links_of(response, url, page)
        if not document.is_markup:
            yield from self._records(response, document, links)
            return
        self._note_page(response, page)
        if "found_again" not in meta or revisit_of(response.request):
            self._note_links(response, url, page)
        network = self._network_of(response)
        chosen, priorities = self._choose(response, url, page, links)
        assert response.request
        if (fetch := self.node.fetch_of(response.request)) and fetch.loan:
            fetch.loan.show(url, page, chosen)
        else:
            self.learn(response.request, url, page, chosen, network)
        if not tokens_in(url):
            yield from self._follow(url, meta["depth"], chosen, network, priorities)
            yield from self._records(response, document, links)
            return
        # The pipelines judge the record first. A copy of a page may give its links new tokens
        # without end, and the page itself has the same links.
        yield from self._records(response, document, links)
        links = self._without_sessions(url, chosen)
        if IS_VARIANT in meta:
            links = [link for link in links if not tokens_in(link)]
        yield from self._follow(url, meta["depth"], links, network, priorities)

    def _choose(
        self, response: Response, url: str, page: Page | None, links: list[str]
    ) -> tuple[list[str], dict[str, int]]:
        """The links that a subclass wants, and their priorities. A sitemap has no page."""
        if not self._asks_hooks:
            return links, {}
        source = LinkSource(url, response, page, self.normaliser)
        depth = response.meta["depth"] + 1 if page else 1
        asked = (Link(link, depth, source) for link in links if self.node.crawl.admits(link))
        priorities = {link.url: self._priority(link) for link in asked if self.should_follow(link)}
        return list(priorities), priorities

    def _priority(self, link: Link) -> int:
        priority = self.link_priority(link)
        try:
            return round(priority)
        except (TypeError, ValueError, OverflowError):
            raise TypeError(f"link_priority must return a number, not {priority!r}") from None

    def _records(
        self, response: Response, document: Document, links: list[str]
    ) -> Iterator[dict[str, Any]]:
        meta, url, page = response.meta, document.url, document.page
        revisit = revisit_of(response.request)
        if page.noindex:
            self._set_aside(response, Event.SKIP, "noindex")
        elif self._is_shell(response, page):
            self._report(response, Event.FAIL, _SHELL)
        elif revisit or "found_again" not in meta:
            record = self._final_record(response, document)
            if record is None:
                meta[FETCHED_VERSION] = url, DROPPED
                self._set_aside(response, Event.SKIP, DROPPED["no_page"])
                return
            version = version_of(response, record, links, self.node.crawl.config)
            meta[FETCHED_VERSION] = url, version
            held = [] if revisit and (page.nofollow or directives_of(response)[1]) else page.links
            if not revisit or needs_record(response, revisit, version, record, held):
                if fetch := self.node.fetch_of(response.request):
                    fetch.document = document
                yield record

    def _final_record(self, response: Response, document: Document) -> dict[str, Any] | None:
        url = document.url
        record = {**self.record(response, url, document.page), **document.fields}
        own_url = record.get("url")
        if (kept := self.process_record(record, response)) is None:
            return None
        if not isinstance(kept, dict):
            raise TypeError(f"process_record must return a dict or None, not {type(kept).__name__}")
        if kept.get("url", own_url) != own_url:
            raise ValueError("process_record must leave `url` as it is, since it names the record")
        return kept if "url" in kept else {"url": own_url, **kept}

    def _stands_in(self, response: Response, url: str, page: Page) -> bool:
        """Settles a bot check, or a page that only forwards."""
        config, fetch = self.node.crawl.config, self.node.fetch_of(response.request)
        header = partial(header_of, response)
        if config.skip_false_pages and is_bot_check(page, response.status, header):
            self._report(response, Event.FAIL, _BOT_CHECK)  # A later `retry` may get the page.
            return True
        delay = refresh_delay(header("Refresh")) if b"Refresh" in response.headers else None
        if not (fetch and config.skip_interstitials and (target := forward_of(url, page, delay))):
            return False
        if not response.meta["depth"]:
            self.node.frontier.follow_moved_seed(target)
        others = [link for link in self._links_of(response, url, page) if link != target]
        others, priorities = self._choose(response, url, page, others)
        self.node.frontier.enqueue(
            self._follow(url, response.meta["depth"], others, fetch.network, priorities)
        )
        is_wanted = self.hooks.wants(self.node.crawl, link_request(target, 1, url))
        if response.meta["depth"] and not is_wanted:
            set_aside(self.node, fetch, Event.SKIP, "redirects outside scope, allow or deny")
        else:
            redirect(self.node, fetch, url, target, "it only forwards there (SKIP_INTERSTITIALS)")
        return True

    def _is_shell(self, response: Response, page: Page) -> bool:
        is_rendered = "playwright" in response.flags
        return self.node.crawl.config.skip_false_pages and not is_rendered and is_shell(page)

    def _links_of(self, response: Response, url: str, page: Page) -> list[str]:
        if page.nofollow or directives_of(response)[1]:
            return []
        config, signs, links = self.node.crawl.config, page.signs, page.links
        if config.follow_head_links and "head_links" in signs:
            links = list(dict.fromkeys(links + signs["head_links"]))
        if config.skip_interstitials and "has_script" in signs:
            links = list(dict.fromkeys(links + script_links(page)))
        if config.skip_action_links and "actions" in signs:
            actions = set(signs["actions"])
            links = [link for link in links if link not in actions]
            for link in self._actions.fresh(signs["actions"], 0, self.node.crawl.admits):
                self._list_action(link, url)
        return self._without_sessions(url, links)

    def _without_sessions(self, url: str, links: list[str]) -> list[str]:
        if self.judge and self.node.crawl.config.merge_url_variants:
            return self.judge.without_sessions(url, links)
        return links

    def _is_followed(self, url: str, referer: str) -> bool:
        if is_action := self.node.crawl.config.skip_action_links and acts(url):
            for link in self._actions.fresh([url], 0, bool):
                self._list_action(link, referer)
        return not is_action

    def _list_action(self, url: str, referer: str) -> None:
        self.node.frontier.stats.skip(self.node.frontier.set_aside(Kind.SKIP, url, ACTS, referer))

    def _set_aside(self, response: Response, event: Event, reason: str) -> None:
        if fetch := self.node.fetch_of(response.request):
            set_aside(self.node, fetch, event, reason)

    def _note_page(self, response: Response, page: Page) -> None:
        frontier, meta = self.node.frontier, response.meta
        if page.bad_links:
            frontier.stats.skip("broken link", page.bad_links)
        if page.refresh and meta["depth"] == 0 and len(page.links) <= _MOST_LINKS_IF_MOVED:
            frontier.follow_moved_seed(page.refresh)

    def _note_links(self, response: Response, url: str, page: Page) -> None:
        if self.node.crawl.config.record_links != NO_LINKS:
            record_links(self.node.results.journal, url, page.references)

    def _note_sitemap(self, url: str, pages: list[str]) -> None:
        if self.node.crawl.config.record_links != NO_LINKS:
            targets = list(filter(self.node.crawl.admits, pages))
            record_links(self.node.results.journal, url, {"targets": targets}, Role.SITEMAP)

    def _parse_sitemap(self, response: Response, url: str) -> Iterator[Request]:
        network = self._network_of(response)
        nested, pages = sitemaps.read(self.node.frontier, response, network)
        self._note_sitemap(url, pages)
        self._report(response, Event.PASS_ON, "")
        response.meta[FETCHED_VERSION] = url, SITEMAP
        yield from nested
        pages, priorities = self._choose(response, url, None, pages)
        yield from self._follow(url, 0, pages, network, priorities)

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
            self._reader.may_want(request.url, headers)
            or sitemaps.may_be_sitemap(request, content_type_of(headers))
        ):
            raise StopDownload(fail=False)


def _is_empty(response: Response) -> bool:
    is_unread = "download_stopped" in response.flags and response.status == 202
    return not response.body and (not is_unread or response.headers.get("Content-Length") == b"0")
