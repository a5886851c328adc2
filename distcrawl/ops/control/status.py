"""Is it working, and when will it end."""

from collections import Counter
from typing import Any

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.ending import final_counts, total
from distcrawl.cluster.membership import owners_in
from distcrawl.cluster.status import Status
from distcrawl.store.values import Counts, Member


async def crawl_status(crawl: Crawl) -> dict[str, Any]:
    store = crawl.store
    await crawl.read_log()
    roster, control = await store.list_members(), crawl.control
    shares = Counter(owners_in(roster, crawl.record.buckets))
    statuses = {m: Status.unpack(roster.statuses.get(m.node, b"")) for m in roster.members}
    tally = await total(crawl)
    limit = crawl.config.max_pages
    could_be_over = not tally.queued or (limit is not None and tally.fetched >= limit)
    if could_be_over and not roster.members and (await final_counts(crawl))[0]:
        state = "finished"
    else:
        state = "paused" if control.paused else "running" if roster.members else "stopped"
    rate = sum(status.rate for status in statuses.values()) if state == "running" else 0.0
    return {
        "crawl": crawl.name,
        "state": state,
        "unit": crawl.unit,
        "time": await store.now(),
        "fetched": tally.fetched,
        "pages": tally.pages,
        "duplicates": tally.duplicates,
        "queued": tally.queued,
        "failed": tally.failed,
        "skipped": tally.skipped,
        "pages_per_second": round(rate, 1),
        "seconds_left": _seconds_left(tally, limit, rate),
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
                "in_flight": status.in_flight,
                "fetched": status.fetched,
                "pages_per_second": round(status.rate, 1),
                "behind": status.behind,
                "confirmed": status.position >= crawl.position,
            }
            for member, status in statuses.items()
        ],
    }


def _seconds_left(tally: Counts, limit: int | None, rate: float) -> int | None:
    """For what is queued now, at the present rate. Links still to be found add to it."""
    left = tally.queued if limit is None else min(tally.queued, max(limit - tally.fetched, 0))
    return round(left / rate) if rate else None


def _node_state(member: Member, status: Status, *, paused: bool) -> str:
    if not member.weight:
        return "leaving"
    if not status.settled_in:
        return "handing over"
    return "paused" if paused else "crawling" if status.hosts else "idle"
