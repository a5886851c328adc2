"""Sitemaps in a crawl: those that robots.txt names, and seeds that fetch out to be one."""

import re
from collections.abc import Iterable, Iterator

from scrapy import Request
from scrapy.http import Response

from distcrawl.cluster.crawl import Crawl
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.frontier import Frontier
from distcrawl.node.reading import already_read
from distcrawl.web.limits import PageRefused
from distcrawl.web.scope import same_site
from distcrawl.web.sitemaps import MAX_BYTES, Sitemap, looks_like_sitemap, read_sitemap
from distcrawl.web.urls import host_of

MOST_NESTING = 5  # The protocol allows one index, and sites nest a few.
_LIKELY_TYPE = re.compile(r"xml|text/|gzip|gunzip|octet-stream|rss|atom", re.IGNORECASE)


def may_be_sitemap(request: Request, content_type: str) -> bool:
    if "sitemap" in request.meta:
        return True
    return _is_suspected(request) and bool(_LIKELY_TYPE.search(content_type or "text/"))


def is_sitemap(response: Response) -> bool:
    could_be = "sitemap" in response.meta or _is_suspected(response)
    return could_be and looks_like_sitemap(response.body[:4096])


def _is_suspected(link: Request | Response) -> bool:
    """A page may link to a sitemap before an index names it, and it is fetched only once."""
    return link.meta["depth"] == 0 or "sitemap" in link.url


def is_wanted(crawl: Crawl, request: Request) -> bool:
    """A sitemap is only a means, so it may lie outside the scope and `allow`. By the protocol,
    robots.txt may name one on any host, and an index only those of its own site."""
    url = request.url
    if "sitemap" not in request.meta:
        return crawl.admits(url)
    meta = request.meta
    is_named = meta["sitemap"] == 1 or crawl.in_scope(url) or same_site(url, meta["referer"])
    return is_named and not crawl.config_for(host_of(url)).denies(url)


def named_in_robots(
    frontier: Frontier, robots_url: str, references: Iterable[str], network: str
) -> list[Request]:
    """A host that only holds another's sitemap has no say, or one host would lead to the next."""
    if not ((config := frontier.crawl.config).sitemaps and frontier.crawl.in_scope(robots_url)):
        return []
    urls = (config.normaliser.normalise(reference, robots_url) for reference in references)
    return list(requests_for(frontier, filter(None, urls), robots_url, network, nesting=1))


def read(
    frontier: Frontier, response: Response, network: str
) -> tuple[Iterator[Request], list[str]]:
    """Requests for an index's sitemaps, and the pages' URLs. Raises PageRefused."""
    sitemap = already_read(response, Sitemap) or read_sitemap(
        response.url, response.body, frontier.crawl.config.normaliser
    )
    nesting = response.meta.get("sitemap", 1)
    if sitemap.sitemaps and nesting >= MOST_NESTING:
        raise PageRefused(f"sitemap indexes nested more than {MOST_NESTING} deep")
    nested = requests_for(frontier, sitemap.sitemaps, response.url, network, nesting + 1)
    return nested, sitemap.pages


def requests_for(
    frontier: Frontier, urls: Iterable[str], referer: str, network: str, nesting: int
) -> Iterator[Request]:
    """A sitemap has depth 1, as do its pages, however deep it is nested."""
    size = frontier.crawl.config.max_size
    for url in urls:
        request = link_request(url, 1, referer, network=network)
        request.meta.update(sitemap=nesting, download_maxsize=size and max(size, MAX_BYTES))
        if is_wanted(frontier.crawl, request):
            yield request
        else:
            frontier.stats.skip("sitemap outside scope or deny")
