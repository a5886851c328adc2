"""Why is this page missing: from the nodes' journals, the store and the crawl's rules."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import owners_in
from distcrawl.ops.control.hosts import HostRow, explain_hosts
from distcrawl.ops.control.urls import Whereabouts, locate, url_in
from distcrawl.store.buckets import ROBOTS, note_name
from distcrawl.store.results.export import journals_in
from distcrawl.store.results.journal import Kind, record_in, scan
from distcrawl.web.robots import RobotsCache, Rules
from distcrawl.web.urls import host_of, origin_of

MOST_EVENTS = 10


async def why(crawl: Crawl, url: str, folders: Sequence[Path]) -> AsyncIterator[str]:
    events = (await asyncio.to_thread(lambda: sorted(_events(url, folders))))[-MOST_EVENTS:]
    for time, text in events:
        yield f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC  {text}"
    found = await locate(crawl, url)
    if found.depth is None:
        if not events:
            yield f"Never queued: {await _rule_against(crawl, url)}."
        elif url in crawl.control.forgotten:
            yield "Forgotten since."
    elif found.ahead is not None:
        yield await _place_in_queue(crawl, url, found)
    elif found.kept and not events:
        yield f"Not fetched: {found.kept.reason}."
    elif not events:
        forbidden = await _robots_forbid(crawl, url)
        yield (
            "Skipped: forbidden by robots.txt."
            if forbidden
            else "Visited, by a node whose folder was not given. Name the folders after the URL."
        )


def _events(url: str, folders: Sequence[Path]) -> Iterator[tuple[float, str]]:
    for path in journals_in(folders):
        with path.open("rb") as file:
            for line in scan(path, lambda _: None):
                if line.key == url and line.kind not in (Kind.VISIT, Kind.NEARER):
                    file.seek(line.offset)
                    yield line.time, _describe(line.kind, record_in(file.readline()))


def _describe(kind: str, record: dict[str, Any]) -> str:
    linked = f" Linked from {record['referer']}" if record.get("referer") else ""
    match kind:
        case Kind.PAGE if "node" in record:
            return f"Fetched by {record['node']}, at depth {record.get('depth')}.{linked}"
        case Kind.PAGE:
            return "Fetched."
        case Kind.DUPLICATE | Kind.NOW_DUPLICATE:
            similarity = record["similarity"]
            return f"Dropped as a duplicate of {record['duplicate_of']} (similarity {similarity})."
        case Kind.FAILURE:
            return f"Failed: {record['reason']}.{linked}"
        case Kind.SKIP:
            return f"Skipped: {record['reason']}.{linked}"
        case Kind.GONE:
            return f"Gone: {record['reason']}."
        case Kind.REDIRECT:
            return f"Redirected to {record['target']}"
    return f"{kind.capitalize()}."


async def _place_in_queue(crawl: Crawl, url: str, found: Whereabouts) -> str:
    host = host_of(url)
    node = owners_in(await crawl.store.list_members(), crawl.record.buckets)[found.bucket]
    (throttle,) = await explain_hosts(crawl, [HostRow(host, 0, node or None)])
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
    within = "" if config.max_depth is None else f" within max_depth={config.max_depth}"
    return f"no link to it has been followed{within} (nofollow is obeyed); `add` queues it"


async def _robots_forbid(crawl: Crawl, url: str) -> bool:
    host, files = host_of(url), RobotsCache()
    name = note_name(host, ROBOTS)
    if note := (await crawl.store.read_host_state({crawl.bucket_of(host): [name]})).get(name):
        files.unpack(note)
    rules = files.look_up(origin_of(url), crawl.config.robots_token, now=0)
    return crawl.config_for(host).obey_robots and isinstance(rules, Rules) and not rules.allows(url)
