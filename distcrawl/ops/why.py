"""What became of one URL, by the nodes' journals, the store and the crawl's rules."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from scrapy import Request, Spider
from scrapy.utils.request import fingerprint as stock_fingerprint

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import owners_in
from distcrawl.core.errors import CrawlError
from distcrawl.frontier.codec import (
    Codec,
    Fingerprinter,
    UnstorableRequest,
    crossing_fingerprint,
    link_request,
)
from distcrawl.ops.hosts import HostRow, explain_hosts
from distcrawl.store.results.export import journals_in
from distcrawl.store.results.journal import Kind, scan_all
from distcrawl.store.values import ROBOTS, Entry, Failure, note_name
from distcrawl.web import gnutella
from distcrawl.web.actions import acts
from distcrawl.web.gnutella.addresses import PEERS
from distcrawl.web.networks import NETWORKS
from distcrawl.web.robots import RobotsCache, Rules
from distcrawl.web.seeds import Notation, read_list, web_notation
from distcrawl.web.urls import Normaliser, host_of, origin_of, target_of

_CODEC = Codec(Spider("control"), Fingerprinter().fingerprint)
_STOCK_CODEC = Codec(Spider("control"), stock_fingerprint)

MAX_EVENTS = 10


class UrlState(NamedTuple):
    """What the store knows of a URL."""

    bucket: int
    fingerprint: bytes
    depth: int | None = None  # None if it was never seen.
    ahead: int | None = None  # If it is queued: the entries that come first, leased ones too.
    first: Entry | None = None  # The head of the queue that it waits in.
    failure: Failure | None = None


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


def read_seeds(sources: Sequence[str], crawl: Crawl, warn: Callable[[str], None]) -> list[str]:
    """Read URLs and files of URLs. Logins are left out, since the result goes to the log."""
    urls = (url for source in sources for url in read_list(source, notation_of(crawl), warn))
    return [origin_of(url) + target_of(url) for url in urls]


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


async def locate(crawl: Crawl, url: str) -> UrlState:
    """Find a plain GET, under our fingerprint or under Scrapy's, which add-on crawls have."""
    store, host = crawl.store, host_of(url)
    plain = [link_entry(url).fingerprint, _STOCK_CODEC.fingerprint(Request(url))]
    crossing = [crossing_fingerprint(each, network) for each in plain for network in NETWORKS]
    for fingerprint in (*plain, *crossing):
        found = UrlState(crawl.bucket_of(host), fingerprint)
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
    return found._replace(failure=await store.find_failure(found.bucket, fingerprint, depth))


async def why(crawl: Crawl, url: str, folders: Sequence[Path]) -> AsyncIterator[str]:
    for event in (events := await asyncio.to_thread(_last_events, url, folders)):
        yield event
    found = await locate(crawl, url)
    if found.depth is None:
        if not events:
            yield f"Never queued: {await _rule_against(crawl, url)}."
        elif url in crawl.control.forgotten:
            yield "Forgotten since."
    elif found.ahead is not None:
        yield await _place_in_queue(crawl, url, found)
    elif found.failure and not events:
        yield f"Not fetched: {found.failure.reason}."
    elif not events and await _robots_forbid(crawl, url):
        yield "Skipped: forbidden by robots.txt."
    elif not events and (results := crawl.config.results_url):
        yield f"Visited. To read its record: distcrawl why URL {results} --redis URL"
    elif not events:
        yield (
            "Visited, by a node whose folder was not given. Name the folders, as in `distcrawl "
            "why URL FOLDER... --redis URL` or `distcrawl console FOLDER... --redis URL`."
        )


def why_by_results(text: str, folders: Sequence[Path]) -> list[str]:
    """With no store, so it knows nothing of the queue or of the crawl's rules."""
    url = Normaliser().normalise(text if "://" in text else f"http://{text}") or text
    return (
        _last_events(url, folders)
        or (_last_events(text, folders) if text != url else [])
        or ["The results have no record of it. To learn why, add --redis URL or --job DIR."]
    )


def _last_events(url: str, folders: Sequence[Path]) -> list[str]:
    return [
        f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC  {text}"
        for time, text in sorted(_events(url, folders))[-MAX_EVENTS:]
    ]


def _events(url: str, folders: Sequence[Path]) -> Iterator[tuple[float, str]]:
    for _, line in scan_all(journals_in(folders), lambda _: None):
        if line.key == url and line.kind not in (Kind.VISIT, Kind.NEARER, Kind.LINKS):
            yield line.time, _describe(line.kind, line.record)


def _describe(kind: str, record: dict[str, Any]) -> str:
    linked = f" Linked from {record['referer']}" if record.get("referer") else ""
    because = f", since {record['reason']}." if "reason" in record else ""
    match kind:
        case Kind.PAGE if "node" in record:
            unread = f" No text: {record['text_error']}." if record.get("text_error") else ""
            return f"Fetched by {record['node']}, at depth {record.get('depth')}.{unread}{linked}"
        case Kind.PAGE:
            return "Fetched."
        case Kind.DUPLICATE | Kind.NOW_DUPLICATE if because:
            return f"Dropped as a duplicate of {record['duplicate_of']}{because}"
        case Kind.DUPLICATE | Kind.NOW_DUPLICATE:
            similarity = record["similarity"]
            return f"Dropped as a duplicate of {record['duplicate_of']} (similarity {similarity})."
        case Kind.FAILURE:
            return f"Failed: {record['reason']}.{linked}"
        case Kind.NOW_SKIP if not linked:  # Or it ends a fetch, and there may have been no page.
            return f"Taken off the pages: {record['reason']}."
        case Kind.SKIP | Kind.NOW_SKIP:
            return f"Skipped: {record['reason']}.{linked}"
        case Kind.GONE:
            return f"Gone: {record['reason']}."
        case Kind.REDIRECT:
            return f"Redirected to {record['target']}{' ' * bool(because)}{because[2:]}"
    return f"{kind.capitalize()}."


async def _place_in_queue(crawl: Crawl, url: str, found: UrlState) -> str:
    host = host_of(url)
    node = owners_in(await crawl.store.list_members(), crawl.record.buckets)[found.bucket]
    throttle = (await explain_hosts(crawl, [HostRow(host, 1, node or None)]))[0].why
    if not found.ahead:
        return f"Queued, among the next few URLs of {host}: {throttle}."
    example = url_in(found.first) if found.first else None
    first = f", such as {example}" if example else ""
    return f"Queued behind {found.ahead:,} URLs of {host}{first}. That host: {throttle}."


async def _rule_against(crawl: Crawl, url: str) -> str:
    await crawl.follow_scope()
    config = crawl.config_for(host_of(url))
    if not crawl.in_scope(url):
        return f"it is outside the scope ({config.scope})"
    if config.denies(url):
        return f"it matches deny={config.deny}"
    if not config.patterns_allow(url):
        return f"it does not match allow={config.allow}"
    if await _robots_forbid(crawl, url):
        return "robots.txt forbids it"
    if config.skip_action_links and acts(url):
        return "it is a link that acts (SKIP_ACTION_LINKS); `add` queues it"
    within = "" if config.max_depth is None else f" within max_depth={config.max_depth}"
    return f"no link to it has been followed{within} (nofollow is obeyed); `add` queues it"


async def _robots_forbid(crawl: Crawl, url: str) -> bool:
    host, files = host_of(url), RobotsCache()
    name = note_name(host, ROBOTS)
    if note := (await crawl.store.read_host_state({crawl.bucket_of(host): [name]})).get(name):
        files.unpack(note)
    rules = files.look_up(origin_of(url), crawl.config.robots_token, now=0)
    return crawl.config_for(host).obey_robots and isinstance(rules, Rules) and not rules.allows(url)
