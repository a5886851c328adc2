"""The spider of an audit: the site spider, which also asks for everything that a page refers to.

Invariant: each target in a page's links is queued, or is noted there as passed over, with the
reason. So the journals alone tell what is broken, and what was not checked.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings
from xxhash import xxh3_64_hexdigest

from distcrawl.cluster.config import ARGUMENTS, AUDIT_ARGUMENTS
from distcrawl.cluster.crawl import Crawl
from distcrawl.core.reasons import Code
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.fetch import Event
from distcrawl.node.reading import is_large
from distcrawl.spiders import sitemaps
from distcrawl.spiders.documents import header_of
from distcrawl.spiders.site import ACTS, SiteSpider
from distcrawl.store.results.linkgraph import Role, record_links
from distcrawl.web.blocks import names
from distcrawl.web.falsepages import is_bot_check
from distcrawl.web.page import Document, Page, PageRefused
from distcrawl.web.references import ALL_LINKS
from distcrawl.web.urls import host_of, origin_of
from distcrawl.web.variants import return_address, stem_of, tokens_in

OUTSIDE = "outside the audit (--external checks such links)"
DENIED = "it matches deny"
TOO_DEEP = "deeper than max_depth"

_GUESSED = "distcrawl_guessed"  # In meta: no page and no robots.txt need name this URL.
_OF_FILES = names("img source script video audio track embed object input image use")
_FILE_RELATIONS = ("stylesheet", "icon", "manifest", "preload")


class AuditSpider(SiteSpider):
    name = "audit"
    crawl_arguments: ClassVar[Mapping[str, object]] = ARGUMENTS | AUDIT_ARGUMENTS
    handle_httpstatus_list = (403, 405)  # Firewalls send their checks with these.

    def __init__(self, **arguments: Any):
        super().__init__(**arguments)
        self.hooks = replace(self.hooks, wants=_is_wanted)

    @classmethod
    def update_settings(cls, settings: BaseSettings) -> None:
        super().update_settings(settings)
        settings.set("RECORD_LINKS", ALL_LINKS, "cmdline")
        settings.set("MERGE_URL_VARIANTS", False, "cmdline")  # Each link is tried as it is spelt.
        table = {"middlewares.outside.OutsideHostsMiddleware": 560}
        table |= settings.getdict("DOWNLOADER_MIDDLEWARES")
        settings.set("DOWNLOADER_MIDDLEWARES", table, "cmdline")

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        meta, url = response.meta, self._reader.url_of(response)
        is_inside = not meta["depth"] or "sitemap" in meta or self.node.crawl.admits(url)
        is_read = is_inside and (
            sitemaps.is_sitemap(response) or self._reader.extractor_of(response)
        )
        # A guess may redirect to a real page, which is fetched only once.
        is_guess = _GUESSED in meta and (meta[_GUESSED] == url or response.status >= 300)
        if is_guess and not (response.status < 300 and sitemaps.is_sitemap(response)):
            detail = f"{response.status}{' with no sitemap' * (response.status < 300)}"
            self._report(response, Event.SKIP, detail, Code.HTTP)
        elif is_read and response.status < 300:
            yield from super().parse(response)
        elif self._is_bot_check(response):
            self._report(response, Event.FAIL, "a bot check came in its place")
        elif response.status >= 300:
            self._report(response, Event.FAIL, str(response.status), Code.HTTP)
        else:
            record_links(self.node.results.journal, url, {}, Role.CHECKED)
            self._report(response, Event.SKIP, "a file" if is_inside else "outside", Code.CHECKED)

    def document_of(self, response: Response) -> Document | None:
        """`noindex` and `nofollow` are for search engines. Visitors still meet those links."""
        if (document := super().document_of(response)) is None:
            return None
        return document._replace(page=replace(document.page, noindex=False, nofollow=False))

    def _is_bot_check(self, response: Response) -> bool:
        try:
            document = None if is_large(response.body) else self.document_of(response)
        except PageRefused:
            return False
        header = partial(header_of, response)
        return document is not None and is_bot_check(document.page, response.status, header)

    def _note_links(self, response: Response, url: str, page: Page) -> None:
        is_shell = self._is_shell(response, page)
        facts = {
            "passed_over": self._queue_targets(response, url, page),
            "is_seed": not response.meta["depth"],
            "max_pages": self.node.crawl.config.max_pages,
            "canonical": page.metadata.canonical,
            "digest": _digest_of(url, page),
            # What a visitor sees there comes from a script, or after a login.
            "is_stand_in": is_shell or ("has_password" in page.signs and _is_gate(response, url)),
        }
        record_links(self.node.results.journal, url, {**page.references, **facts}, Role.PAGE)
        if facts["is_seed"] and self.node.crawl.config.sitemaps:
            self._guess_sitemap(url, self._network_of(response))

    def _guess_sitemap(self, seed: str, network: str) -> None:
        """Site generators write this file, and often no robots.txt. To lack it is no failure."""
        url = f"{origin_of(seed)}/sitemap.xml"
        # As one that an index names, it may not redirect to another site.
        for request in sitemaps.requests_for(self.node.frontier, [url], seed, network, nesting=2):
            request.meta.update({_GUESSED: url, "handle_httpstatus_all": True, "dont_retry": True})
            self.node.frontier.enqueue([request])

    def _queue_targets(self, response: Response, url: str, page: Page) -> dict[str, str]:
        """Gives those that are not queued, each with the reason."""
        frontier, crawl, references = self.node.frontier, self.node.crawl, page.references
        depth, limit = response.meta["depth"], crawl.config.max_depth
        actions = set(page.signs.get("actions", ()) if crawl.config.skip_action_links else ())
        passed_over, pages, leaves = {}, [], []
        columns = (references.get(name, ()) for name in ("targets", "tags", "rels"))
        for target, tag, rel in dict.fromkeys(zip(*columns, strict=True)):
            if "/" not in target:
                continue
            if target in actions:
                passed_over[target] = ACTS
            elif not crawl.admits(target):
                if reason := _why_not_checked(crawl, target):
                    passed_over[target] = reason
                else:
                    leaves.append(target)
            elif _is_file(tag, rel):
                leaves.append(target)
            elif limit is not None and depth >= limit:
                passed_over[target] = TOO_DEEP
            else:
                pages.append(target)
        network = self._network_of(response)
        frontier.enqueue(self._follow(url, depth, list(dict.fromkeys(pages)), network))
        # These lead no further, so they lie as deep as their page. Only a seed has depth 0.
        depth = max(depth, 1)
        known_at = 0 if limit is None else depth
        frontier.enqueue(
            link_request(target, depth, url, network=network)
            for target in frontier.seen[network].fresh(dict.fromkeys(leaves), known_at, bool)
            if self._is_followed(target, url)
        )
        return passed_over


def _is_wanted(crawl: Crawl, request: Request) -> bool:
    if sitemaps.is_wanted(crawl, request):
        return True
    return "sitemap" not in request.meta and not _why_not_checked(crawl, request.url)


def _why_not_checked(crawl: Crawl, url: str) -> str | None:
    """For a URL that is not crawled."""
    if crawl.config_for(host_of(url)).denies(url):
        return DENIED
    return None if crawl.config.external else OUTSIDE


def _is_file(tag: str, rel: str) -> bool:
    return tag in _OF_FILES or (tag == "link" and any(n in rel.lower() for n in _FILE_RELATIONS))


def _is_gate(response: Response, url: str) -> bool:
    return "redirect_urls" in response.meta or return_address(url) is not None


def _digest_of(url: str, page: Page) -> str:
    """The same for the usual spellings of one page's URL, such as / and /index.html, and in
    any session."""
    url = next((token.bare for token in tokens_in(url) if token.is_named_session), url)
    place = host_of(url).removeprefix("www."), stem_of(url), url.partition("?")[2]
    return xxh3_64_hexdigest("\n".join([*place, page.title, page.text]).encode(errors="replace"))
