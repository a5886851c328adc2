"""What a spider tells the node about its crawl."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from scrapy import Request

from distcrawl.cluster.config import WEB, CrawlConfig, Values
from distcrawl.store.values import Entry


@dataclass(frozen=True)
class SpiderHooks:
    name: str
    values: Values  # The scope and limits that the user gave.
    seeds: Callable[[], Iterable[str]] | None
    seed_request: Callable[[str], Request] | None  # None if the spider's start() does the seeding.
    # For a URL found again at a smaller depth: its links from there, or None to fetch it again.
    follow_again: Callable[[Request], Iterable[Request] | None]
    # For a robots.txt's URL and the sitemaps that it names.
    sitemaps: Callable[[str, list[str]], Iterable[Request]]
    # Told of a request that failed or was skipped, so that finding it again costs no fetch.
    dead_end: Callable[[Request], None]
    # Asked when nothing is left to do, and may then queue more.
    may_end: Callable[[], Awaitable[bool]] | None = None
    is_guest: bool = False  # The spider was written for plain Scrapy.
    seeds_source: str | None = None  # What `seeds` reads, if that may be a file.
    seeds_under: Callable[[CrawlConfig], Iterable[str]] | None = None  # As those values spell them.
    arguments: str = ""  # A guest's, as one text. It may hold secrets.
    protocol: str = WEB
    defaults: Values = field(default_factory=dict)  # For a new crawl, where the user gave none.
    # Told of a lease that an earlier owner left, and may have sent. Gives its host's rest, in s.
    inherit: Callable[[Entry], float] = lambda _: 0.0
