"""Sitemaps in a crawl: those that robots.txt names, and seeds that turn out to be one."""

import re
from collections.abc import Iterable

from scrapy import Request
from scrapy.http import Response

from distcrawl.frontier.codec import link_request
from distcrawl.frontier.equipment import Equipment
from distcrawl.web.limits import PageRefused
from distcrawl.web.sitemaps import MAX_BYTES, looks_like_sitemap, read_sitemap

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


class Sitemaps:
    """The pages that a sitemap lists have depth 1, however deep the sitemap is nested."""

    def __init__(self, kit: Equipment) -> None:
        self._kit = kit

    def named_in_robots(
        self, robots_url: str, references: Iterable[str], network: str
    ) -> list[Request]:
        if not (config := self._kit.crawl.config).sitemaps:
            return []
        urls = (config.normaliser.normalise(reference, robots_url) for reference in references)
        return self._requests(filter(None, urls), robots_url, network, nesting=1)

    def read(self, response: Response, network: str) -> tuple[list[Request], list[str]]:
        """Requests for an index's sitemaps, and the pages' URLs. Raises PageRefused."""
        sitemap = read_sitemap(response.url, response.body, self._kit.crawl.config.normaliser)
        nesting = response.meta.get("sitemap", 1)
        if sitemap.sitemaps and nesting >= MOST_NESTING:
            raise PageRefused(f"sitemap indexes nested more than {MOST_NESTING} deep")
        return self._requests(sitemap.sitemaps, response.url, network, nesting + 1), sitemap.pages

    def _requests(
        self, urls: Iterable[str], referer: str, network: str, nesting: int
    ) -> list[Request]:
        requests, size = [], self._kit.crawl.config.max_size
        for url in urls:
            request = link_request(url, 1, referer, network=network)
            request.meta.update(sitemap=nesting, download_maxsize=size and max(size, MAX_BYTES))
            if self._kit.crawl.wants(request):
                requests.append(request)
            else:
                self._kit.stats.skip("sitemap outside scope or deny")
        return requests
