"""A crawl's hosts: their queues, their speed, and why each waits. All is read from the store."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

import msgpack

from distcrawl.cluster.config import WEB
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import owners_in
from distcrawl.cluster.status import Status
from distcrawl.core.notices import duration, printable
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.throttle import SLOW_ANSWER, HostThrottle
from distcrawl.store.values import ROBOTS, STATE, Failure, by_bucket, note_name
from distcrawl.web.urls import Normaliser, host_of

STEP = 64  # Buckets that are read at once, so that nodes' calls come in between.
NOTES_AT_ONCE = 500

_OF_THROTTLE = ("crawl_delay", "interval", "latency")  # In a host's note.


class HostRow(NamedTuple):
    name: str
    queued: int
    node: str | None
    held_back: int = 0


class HostState(NamedTuple):
    why: str  # It waits.
    answer_seconds: float | None  # None until its owner has stored one.
    pages_per_second: float | None  # At most, by its delay and its answers.


async def held_back(crawl: Crawl) -> AsyncIterator[Failure]:
    store = crawl.store
    counts = await store.counts(range(crawl.record.buckets))
    parked = await store.parked([bucket for bucket, own in counts.items() if own.skipped])
    for bucket in (bucket for bucket, count in parked.items() if count):
        async for failures in store.failures(bucket):
            for failure in failures:
                if Reason.parse(failure.reason).code is Code.HELD_BACK:
                    yield failure


async def list_hosts(crawl: Crawl) -> list[HostRow]:
    """The hosts that have URLs waiting, are blocked or have values of their own. Blocked ones come
    first, since their queues empty; then the longest queues."""
    store = crawl.store
    await crawl.read_log()
    owners, control = owners_in(await store.list_members(), crawl.record.buckets), crawl.control
    bucket_counts = await store.counts(range(crawl.record.buckets))
    buckets = [bucket for bucket, counts in bucket_counts.items() if counts.queued]
    held = Counter[str]()
    async for failure in held_back(crawl):
        held[failure.entry.host] += 1
    steered = [host for host, values in control.host_values.items() if values]
    queued = Counter(dict.fromkeys([*control.blocked, *steered, *held], 0))
    for start in range(0, len(buckets), STEP):
        queued.update(await store.waiting_hosts(buckets[start : start + STEP]))
        queued.update(entry.host for entry in await store.leased(buckets[start : start + STEP]))
    ranked = sorted(queued, key=lambda name: (name not in control.blocked, -queued[name], name))
    return [HostRow(n, queued[n], owners[crawl.bucket_of(n)] or None, held[n]) for n in ranked]


def named_by(text: str, rows: Sequence[HostRow]) -> list[HostRow]:
    """`text` is part of a name, or a host as it is copied: with its port, or in a URL."""
    text = text.strip().lower()
    if found := [row for row in rows if text in row.name]:
        return found
    url = Normaliser().normalise(text if "://" in text else f"http://{text}")
    return [row for row in rows if row.name == host_of(url)] if url else []


def waiting_for(text: str, rows: Sequence[HostRow], states: Sequence[HostState]) -> list[HostRow]:
    """The hosts whose reason has `text` in it."""
    text = text.strip().lower()
    return [row for row, state in zip(rows, states, strict=True) if text in state.why.lower()]


async def explain_hosts(crawl: Crawl, rows: Sequence[HostRow]) -> list[HostState]:
    """By the state that each host's owner has stored."""
    store = crawl.store
    statuses = {n: Status.unpack(s) for n, s in (await store.list_members()).statuses.items()}
    states, now = [], await store.now()
    for start in range(0, len(rows), NOTES_AT_ONCE):
        some = rows[start : start + NOTES_AT_ONCE]
        names = (
            (crawl.bucket_of(row.name), note_name(row.name, subject))
            for row in some
            for subject in (ROBOTS, STATE)
        )
        notes = await store.read_host_state(by_bucket(names))
        for row in some:
            packed, config = notes.get(note_name(row.name, STATE)), crawl.config_for(row.name)
            note = msgpack.unpackb(packed) if packed else {}
            throttle = HostThrottle(**{name: note.get(name, 0.0) for name in _OF_THROTTLE})
            node = statuses.get(row.node or "", Status())
            why = _obstacle(crawl, row, note, node, now)
            pace = max(throttle.pace(config.delay, config.concurrency), config.address_delay)
            rate = 1 / pace if throttle.latency and not why else None
            if not why and config.obey_robots and note_name(row.name, ROBOTS) not in notes:
                why = "waiting for its robots.txt"
            why = why or _limit(crawl, row, throttle, node)
            states.append(HostState(why, throttle.latency or None, rate and float(f"{rate:.2g}")))
    return states


def _obstacle(crawl: Crawl, row: HostRow, note: dict[str, Any], node: Status, now: float) -> str:
    """What keeps the host from being crawled at all, if anything does."""
    if row.name in crawl.control.blocked:
        return "blocked"
    if row.held_back and not row.queued:
        return "a limit or a pattern holds its URLs back"
    if not row.queued:
        return "it has no work"
    if row.node is None:
        return "no node is running"
    if crawl.control.paused:
        return "the crawl is paused"
    wait = note.get("rest_until", 0) - now
    next_try = f"next try in {duration(wait)}" if wait > 0 else "being tried now"
    if node.outage:
        return f"waiting for its node's network ({printable(node.outage)}); {next_try}"
    if failures := note.get("strikes"):
        cause = printable(note.get("reason", "refused or timed out"))
        left = note.get("patience", 0) - note.get("waited", 0)
        end = f"; given up in {duration(left)} at the earliest" if left > 0 else ""
        return f"backing off ({cause}; failures in a row: {failures}); {next_try}{end}"
    if wait > 0:
        asked = "Retry-After" if crawl.protocol == WEB else "GNUTELLA_REVISIT_DELAY"
        return f"backing off ({asked}); {next_try}"
    return ""


def _limit(crawl: Crawl, row: HostRow, throttle: HostThrottle, node: Status) -> str:
    """What sets the rate of a host that is being crawled."""
    config = crawl.config_for(row.name)
    delay = throttle.delay(config.delay)
    if throttle.interval > max(delay, throttle.latency):
        return f"{throttle.interval:.2g} s between requests (it refused or slowed at a higher rate)"
    if throttle.latency > max(SLOW_ANSWER, delay * config.concurrency):
        return f"it answers slowly, in {duration(throttle.latency)}"
    if throttle.crawl_delay > config.delay:
        return f"{throttle.crawl_delay:g} s between requests (its Crawl-delay)"
    if node.saturated:
        return "its node is full (CONCURRENT_REQUESTS)"
    if config.address_delay > config.delay:
        return f"{config.address_delay:g} s between requests to its address (POLITENESS_IP_DELAY)"
    if config.delay:
        return f"{config.delay:g} s between requests (DOWNLOAD_DELAY)"
    return f"as fast as it answers, {config.concurrency} at a time"
