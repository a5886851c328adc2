"""A crawl's state, and why its hosts wait. All is read from the store, and no node is asked."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple

import msgpack

from distcrawl.cluster.config import WEB
from distcrawl.cluster.crawl import Crawl, final_counts, total
from distcrawl.cluster.membership import owners_in
from distcrawl.cluster.status import Status
from distcrawl.core.notices import duration, printable
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.values import ROBOTS, STATE, Counts, Member, by_bucket, note_name

_AMOUNT = re.compile(r"(?<=after )[\d,]+(?= bytes)")


async def running_nodes(crawl: Crawl) -> list[str]:
    return [member.node for member in (await crawl.store.list_members()).members]


async def crawl_status(crawl: Crawl) -> dict[str, Any]:
    store = crawl.store
    await crawl.read_log()
    membership, control = await store.list_members(), crawl.control
    shares = Counter(owners_in(membership, crawl.record.buckets))
    statuses = {m: Status.unpack(membership.statuses.get(m.node, b"")) for m in membership.members}
    counts = await total(crawl)
    limit = crawl.config.max_pages
    could_be_over = not counts.queued or (limit is not None and counts.fetched >= limit)
    if could_be_over and not membership.members and (await final_counts(crawl))[0]:
        state = "finished"
    else:
        state = "paused" if control.paused else "running" if membership.members else "stopped"
    rate = sum(status.rate for status in statuses.values()) if state == "running" else 0.0
    return {
        "crawl": crawl.name,
        "state": state,
        "unit": crawl.unit,
        "time": await store.now(),
        "fetched": counts.fetched,
        "pages": counts.pages,
        "duplicates": counts.duplicates,
        "queued": counts.queued,
        "failed": counts.failed,
        "skipped": counts.skipped,
        "pages_per_second": round(rate, 1),
        "seconds_left": _seconds_left(counts, limit, rate),
        "degraded": any(status.degraded for status in statuses.values()),
        "values": crawl.config.values(),
        "host_values": {host: values for host, values in control.host_values.items() if values},
        "blocked": sorted(control.blocked),
        "nodes": [
            {
                "node": member.node,
                "state": _node_state(member, status, paused=control.paused),
                "weight": member.weight,
                "share": shares[member.node] / crawl.record.buckets,
                "hosts": status.hosts,
                "backing_off": status.backing_off,
                "outage": status.outage or None,
                "in_flight": status.in_flight,
                "fetched": status.fetched,
                "pages_per_second": round(status.rate, 1),
                "behind": status.saturated,
                "confirmed": status.position >= crawl.position,
            }
            for member, status in statuses.items()
        ],
    }


async def follow_status(crawl: Crawl, warn: Callable[[str], None]) -> AsyncIterator[dict[str, Any]]:
    """Yield the status each second until the crawl is finished, and wait through outages."""
    was_down = False
    while True:
        try:
            yield (status := await crawl_status(crawl))
            if status["state"] == "finished":
                return
            was_down = False
        except StoreUnavailable as error:
            if not was_down:
                warn(f"{error} Waiting for it.")
            was_down = True
        await asyncio.sleep(1)


def _seconds_left(counts: Counts, limit: int | None, rate: float) -> int | None:
    """For what is queued now, at the present rate. Links still to be found add to it."""
    left = counts.queued if limit is None else min(counts.queued, max(limit - counts.fetched, 0))
    return round(left / rate) if rate else None


def _node_state(member: Member, status: Status, *, paused: bool) -> str:
    if not member.weight:
        return "leaving"
    if not status.has_its_buckets:
        return "handing over"
    if status.outage and not paused:
        return "no network"
    return "paused" if paused else "crawling" if status.hosts else "idle"


class HostRow(NamedTuple):
    name: str
    queued: int
    node: str | None


async def list_hosts(crawl: Crawl) -> list[HostRow]:
    """List the hosts that have work or are blocked, the longest queue first."""
    store = crawl.store
    await crawl.read_log()
    owners = owners_in(await store.list_members(), crawl.record.buckets)
    bucket_counts = await store.counts(range(crawl.record.buckets))
    buckets = [bucket for bucket, counts in bucket_counts.items() if counts.queued]
    queued = Counter(dict.fromkeys(crawl.control.blocked, 0))
    for start in range(0, len(buckets), 64):  # In steps, so that nodes' calls come in between.
        queued.update(await store.waiting_hosts(buckets[start : start + 64]))
        queued.update(entry.host for entry in await store.leased(buckets[start : start + 64]))
    ranked = sorted(queued.items(), key=lambda item: (-item[1], item[0]))
    return [HostRow(name, count, owners[crawl.bucket_of(name)] or None) for name, count in ranked]


async def explain_hosts(crawl: Crawl, rows: Sequence[HostRow]) -> list[str]:
    """Say why each host waits, from the state that its owner has stored."""
    store = crawl.store
    names = (
        (crawl.bucket_of(row.name), note_name(row.name, subject))
        for row in rows
        for subject in (ROBOTS, STATE)
    )
    notes, now = await store.read_host_state(by_bucket(names)), await store.now()
    statuses = {n: Status.unpack(s) for n, s in (await store.list_members()).statuses.items()}

    def explain(row: HostRow) -> str:
        config = crawl.config_for(row.name)
        packed = notes.get(note_name(row.name, STATE))
        state = msgpack.unpackb(packed) if packed else {}
        if row.name in crawl.control.blocked:
            return "blocked"
        if crawl.control.paused:
            return "the crawl is paused"
        if row.node is None:
            return "no node is running"
        wait = state.get("rest_until", 0) - now
        next_try = f"next try in {duration(wait)}" if wait > 0 else "being tried now"
        if outage := statuses.get(row.node, Status()).outage:
            return f"waiting for its node's network ({printable(outage)}); {next_try}"
        if failures := state.get("strikes"):
            cause = printable(state.get("reason", "refused or timed out"))
            left = state.get("patience", 0) - state.get("waited", 0)
            end = f"; given up in {duration(left)} at the earliest" if left > 0 else ""
            return f"backing off ({cause}; failures in a row: {failures}); {next_try}{end}"
        if wait > 0:
            asked = "Retry-After" if crawl.protocol == WEB else "GNUTELLA_REVISIT_DELAY"
            return f"backing off ({asked}); {next_try}"
        if config.obey_robots and note_name(row.name, ROBOTS) not in notes:
            return "waiting for its robots.txt"
        if (interval := state.get("interval", 0)) > max(config.delay, state.get("crawl_delay", 0)):
            return f"{interval:.2g} s between requests (it refused or slowed at a higher rate)"
        if (crawl_delay := state.get("crawl_delay", 0)) > config.delay:
            return f"{crawl_delay:g} s between requests (its Crawl-delay)"
        if statuses.get(row.node, Status()).saturated:
            return "its node is full (CONCURRENT_REQUESTS)"
        if config.address_delay > config.delay:
            return (
                f"{config.address_delay:g} s between requests to its address (POLITENESS_IP_DELAY)"
            )
        if config.delay:
            return f"{config.delay:g} s between requests (DOWNLOAD_DELAY)"
        return f"as fast as it answers, {config.concurrency} at a time"

    return [explain(row) for row in rows]


def kind_of_reason(reason: str, host: str) -> str:
    """Remove what differs from one URL to the next, so that like failures are counted together."""
    return _AMOUNT.sub("some", reason.replace(f" {host}:", " the host:"))
