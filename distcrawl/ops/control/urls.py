"""Where one URL stands in the store."""

from typing import NamedTuple

from scrapy import Request, Spider
from scrapy.utils.request import fingerprint as stock_fingerprint

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.errors import CrawlError
from distcrawl.frontier.codec import (
    Codec,
    Fingerprinter,
    UnstorableRequest,
    crossing_fingerprint,
    link_request,
)
from distcrawl.store.values import Entry, Failure
from distcrawl.web import gnutella
from distcrawl.web.gnutella.addresses import PEERS
from distcrawl.web.networks import NETWORKS
from distcrawl.web.seeds import Notation, read_list, web_notation
from distcrawl.web.urls import Normaliser, host_of

_CODEC = Codec(Spider("control"), Fingerprinter().fingerprint)
_STOCK_CODEC = Codec(Spider("control"), stock_fingerprint)


class Whereabouts(NamedTuple):
    bucket: int
    fingerprint: bytes
    depth: int | None = None  # None if it was never seen.
    ahead: int | None = None  # If it is queued: the entries that come first, leased ones too.
    first: Entry | None = None  # The head of the queue that it waits in.
    kept: Failure | None = None


def link_entry(url: str) -> Entry:
    return _CODEC.encode(link_request(url, 0, None))


def url_in(entry: Entry) -> str | None:
    """None for a request that only its own spider can read."""
    try:
        return _CODEC.decode(entry).url
    except UnstorableRequest:
        return None


def notation_of(crawl: Crawl) -> Notation:
    return PEERS if crawl.protocol == gnutella.PROTOCOL else web_notation(crawl.config.normaliser)


def typed_url(text: str, crawl: Crawl) -> str:
    """Read as a seed is, so a bare host will do."""
    notation = notation_of(crawl)
    try:
        (url,) = read_list(f" {text} ", notation, lambda _: None)
    except (CrawlError, ValueError):
        raise CrawlError(
            f"{text} is no {crawl.protocol} address. Give one like {notation.example}"
        ) from None
    return url


def typed_host(text: str) -> str:
    url = Normaliser().normalise(text if "://" in text else f"http://{text}")
    if url is None:
        raise CrawlError(f"{text} is no host. Give a name like www.a.org; `hosts` lists them.")
    return host_of(url)


async def locate(crawl: Crawl, url: str) -> Whereabouts:
    """Finds a plain GET, under our fingerprint or under Scrapy's, which add-on crawls have."""
    store, host = crawl.store, host_of(url)
    plain = [link_entry(url).fingerprint, _STOCK_CODEC.fingerprint(Request(url))]
    crossing = [crossing_fingerprint(each, network) for each in plain for network in NETWORKS]
    for fingerprint in (*plain, *crossing):
        found = Whereabouts(crawl.bucket_of(host), fingerprint)
        if (depth := await store.seen_depth(found.bucket, fingerprint)) is not None:
            break
    else:
        return found
    found = found._replace(depth=depth)
    for _ in range(2):  # It may move between the leases and the queue while they are read.
        leased = [entry for entry in await store.leased([found.bucket]) if entry.host == host]
        if any(entry.fingerprint == fingerprint for entry in leased):
            return found._replace(ahead=0)
        ahead, first = len(leased), None
        async for entries in store.waiting(found.bucket, host):
            for entry in entries:
                if entry.fingerprint == fingerprint:
                    return found._replace(ahead=ahead, first=first or next(iter(leased), None))
                ahead, first = ahead + 1, first or entry
    return found._replace(kept=await store.find_failure(found.bucket, fingerprint, depth))
