"""The spider for a Gnutella network: one record a peer, and every peer that one names."""

from collections.abc import Iterable, Iterator
from typing import Any, Self, cast

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from distcrawl import __version__
from distcrawl.cluster.config import ARGUMENTS, GNUTELLA_ARGUMENTS
from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.core.notices import notices
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.node.download.gnutella import PeerResponse, Revisits
from distcrawl.spiders.base import LinkSpider
from distcrawl.store.values import Entry
from distcrawl.web.gnutella import PROTOCOL
from distcrawl.web.gnutella.addresses import PEERS, url_of
from distcrawl.web.gnutella.visit import Peer
from distcrawl.web.networks import PUBLIC
from distcrawl.web.seeds import read_list
from distcrawl.web.targets import spelt_network

OVERRIDDEN = "overridden"  # In meta: DNS_OVERRIDES gave the address, so the peer counts as public.
DEFAULTS = {
    "scope": "any",
    "POLITENESS_IP_DELAY": 0.0,  # A peer's host is its address, so DOWNLOAD_DELAY covers it.
    "ROBOTSTXT_OBEY": False,
    "NEARDUP_ENABLED": False,
    "USER_AGENT": f"distcrawl/{__version__}",
}
_FOR_HTTP = (
    "middlewares.robots.RobotsMiddleware",
    "middlewares.rendering.RenderingMiddleware",
    "middlewares.redirects.RedirectMiddleware",
    "middlewares.recrawl.RecrawlMiddleware",
    "middlewares.cookies.CookiesMiddleware",
    "scrapy.downloadermiddlewares.httpauth.HttpAuthMiddleware",
    "scrapy.downloadermiddlewares.defaultheaders.DefaultHeadersMiddleware",
    "scrapy.downloadermiddlewares.useragent.UserAgentMiddleware",
    "scrapy.downloadermiddlewares.retry.RetryMiddleware",
    "scrapy.downloadermiddlewares.httpcompression.HttpCompressionMiddleware",
    "scrapy.downloadermiddlewares.httpproxy.HttpProxyMiddleware",
    "scrapy.downloadermiddlewares.httpcache.HttpCacheMiddleware",
)
_COMPONENTS: dict[str, dict[str, Any]] = {
    "DOWNLOAD_HANDLERS": {PROTOCOL: "distcrawl.node.download.gnutella.GnutellaHandler"},
    "DOWNLOADER_MIDDLEWARES": {
        "middlewares.gnutella.VisitMiddleware": 600,
        **dict.fromkeys(_FOR_HTTP),
    },
    "SPIDER_MIDDLEWARES": {"scrapy.spidermiddlewares.httperror.HttpErrorMiddleware": None},
    "ITEM_PIPELINES": {"pipelines.neardup.NearDuplicatePipeline": None},
}


class GnutellaSpider(LinkSpider):
    name = "gnutella"
    crawl_arguments = ARGUMENTS | GNUTELLA_ARGUMENTS
    revisits: Revisits

    def __init__(self, seeds: str | None = None, crawl: str | None = None, **arguments: Any):
        super().__init__(**arguments)
        self._nearer: dict[str, int] = {}  # Depths found for peers whose visit is not over.
        read = (lambda config: read_list(seeds, PEERS, notices.warning)) if seeds else None
        self.hooks = self._hooks_for(
            CrawlSpec(crawl or self.name, self._values, read, seeds, "", PROTOCOL, DEFAULTS),
            wants=lambda crawl, request: crawl.admits(request.url),
            follow_again=self._follow_without_visit,
            inherit=self._inherit,
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider, settings = super().from_crawler(crawler, *args, **kwargs), crawler.settings
        for name, table in _COMPONENTS.items():  # Also into a table that the user has given.
            settings.set(name, settings.getdict(name) | table, "cmdline")
        spider.revisits = Revisits.from_settings(settings)
        return spider

    def parse(self, response: Response) -> Iterator[dict[str, Any]]:
        peer, url, meta = cast(PeerResponse, response).peer, response.url, response.meta
        meta["depth"] = min(meta["depth"], self._nearer.pop(url, meta["depth"]))
        self._remember(url, meta["depth"], self.queue_neighbours(peer, meta), _network(url, meta))
        yield {**peer, "url": url, **self._provenance(response)}

    def queue_neighbours(self, peer: Peer, meta: dict[str, Any]) -> list[str]:
        """Gives their URLs. The way through the engine would cost more than the handshake."""
        named = dict.fromkeys([*(peer["peers"] or ()), *(peer["leaves"] or ()), *peer["hints"]])
        url, links = url_of(peer["address"]), list(map(url_of, named))
        requests = self._follow(url, meta["depth"], links, _network(url, meta))
        self.node.frontier.enqueue(requests)
        return links

    def _follow_without_visit(self, request: Request) -> Iterable[Request]:
        """A page may be fetched again for its links, but a peer would take that amiss."""
        if (links := self._follow_again(request)) is None:
            self._nearer[request.url] = request.meta["depth"]
        return links or []

    def _inherit(self, entry: Entry) -> float:
        try:
            return (
                0.0
                if entry.again
                else self.revisits.inherit(self.node.frontier.codec.decode(entry))
            )
        except UnstorableRequest:  # The frontier will record that.
            return 0.0


def _network(url: str, meta: dict[str, Any]) -> str:
    return PUBLIC if OVERRIDDEN in meta else spelt_network(url)
