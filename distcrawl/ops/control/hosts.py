"""Why is this host slow."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgpack

from distcrawl.cluster.config import WEB
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import owners_in
from distcrawl.cluster.status import Status
from distcrawl.store.buckets import ROBOTS, STATE, by_bucket, note_name


class HostRow(NamedTuple):
    name: str
    queued: int
    node: str | None


async def list_hosts(crawl: Crawl) -> list[HostRow]:
    """Those that have work or are blocked, the longest queue first."""
    store = crawl.store
    await crawl.read_log()
    owners = owners_in(await store.list_members(), crawl.record.buckets)
    bucket_counts = await store.counts(range(crawl.record.buckets))
    buckets = [bucket for bucket, tally in bucket_counts.items() if tally.queued]
    queued = Counter(dict.fromkeys(crawl.control.blocked, 0))
    for start in range(0, len(buckets), 64):  # In steps, so that nodes' calls come in between.
        queued.update(await store.waiting_hosts(buckets[start : start + 64]))
        queued.update(entry.host for entry in await store.leased(buckets[start : start + 64]))
    ranked = sorted(queued.items(), key=lambda item: (-item[1], item[0]))
    return [HostRow(name, count, owners[crawl.bucket_of(name)] or None) for name, count in ranked]


async def explain_hosts(crawl: Crawl, rows: Sequence[HostRow]) -> list[str]:
    """From what each owner has noted in the store, so no node need be asked."""
    store = crawl.store
    names = (
        (crawl.bucket_of(row.name), note_name(row.name, subject))
        for row in rows
        for subject in (ROBOTS, STATE)
    )
    notes, now = await store.read_host_state(by_bucket(names)), await store.now()
    statuses = (await store.list_members()).statuses
    behind = {node for node, packed in statuses.items() if Status.unpack(packed).behind}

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
        if (rest := state.get("rest_until", 0) - now) > 0:
            strikes = state["strikes"]
            asked = "Retry-After" if crawl.protocol == WEB else "GNUTELLA_REVISIT_DELAY"
            cause = f"refusals or time-outs in a row: {strikes}" if strikes else asked
            return f"resting for {rest:,.0f} s more ({cause})"
        if config.obey_robots and note_name(row.name, ROBOTS) not in notes:
            return "waiting for its robots.txt"
        if (crawl_delay := state.get("crawl_delay", 0)) > config.delay:
            return f"{crawl_delay:g} s between requests (its Crawl-delay)"
        if row.node in behind:
            return "its node is full (CONCURRENT_REQUESTS)"
        if config.address_delay > config.delay:
            return (
                f"{config.address_delay:g} s between requests to its address (POLITENESS_IP_DELAY)"
            )
        if config.delay:
            return f"{config.delay:g} s between requests (DOWNLOAD_DELAY)"
        return f"as fast as it answers, {config.concurrency} at a time"

    return [explain(row) for row in rows]
