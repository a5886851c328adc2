"""What a spider tells its node. The defaults are right for any Scrapy spider."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from scrapy import Request

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.store.values import Entry
from distcrawl.web.targets import rooted


def _is_admitted(crawl: Crawl, request: Request) -> bool:
    url = rooted(request.url)  # It may have no host.
    return url is None or crawl.admits(url)


@dataclass(frozen=True, kw_only=True)
class SpiderHooks:
    spec: CrawlSpec
    # The request for a seed. With None, the spider's start() gives the seeds, once for the crawl.
    seed_request: Callable[[str], Request] | None = None
    # Whether a queued link is still within the crawl.
    wants: Callable[[Crawl, Request], bool] = field(default=_is_admitted)
    # For a URL found again at a smaller depth: its links from there, or None to fetch it again.
    follow_again: Callable[[Request], Iterable[Request] | None] = lambda request: ()
    # For a robots.txt's URL, the sitemaps that it names, and the network that served it.
    sitemaps: Callable[[str, list[str], str], Iterable[Request]] = lambda url, named, network: ()
    # Told of a request that failed or was skipped, so that finding it again costs no fetch.
    dead_end: Callable[[Request], None] = lambda request: None
    # Told of a lease that an earlier owner left, and may have sent. Gives its host's wait, in s.
    inherit: Callable[[Entry], float] = lambda entry: 0.0
    # Many of a host's requests may be leased at once, though none can then overtake them.
    reads_ahead: bool = False
    # The spider asks the seen cache before it makes a request, and gives each URL one record.
    # Otherwise the scheduler asks, and items and unfiltered requests are named by their origin.
    is_keyed_by_url: bool = False
    # The spider keeps a Document with each fetch. Otherwise one is made of HTML when needed.
    extracts: bool = False
