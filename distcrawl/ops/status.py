"""A crawl's state and counts, for `status`, the console and the report alike.

All is read from the store, and no node is asked.
"""

import asyncio
import re
import shlex
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from distcrawl.cluster.counts import as_listed
from distcrawl.cluster.crawl import Crawl, final_counts
from distcrawl.cluster.membership import owners_in
from distcrawl.cluster.status import Status
from distcrawl.core.notices import plural
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.values import Counts, Member

NAMED = 5
CLEARLY_SLOWER = 1.5  # Among like hosts, the slowest is another each second, and is not named.

_AMOUNT = re.compile(r"(?<=after )[\d,]+(?= bytes)")


async def running_nodes(crawl: Crawl) -> list[str]:
    return [member.node for member in (await crawl.store.list_members()).members]


async def crawl_status(crawl: Crawl) -> dict[str, Any]:
    store = crawl.store
    await crawl.read_log()
    were_present = set(crawl.control.present.items())
    membership = await store.list_members()
    # A node joins before it says so, and says that it leaves before it does.
    await crawl.read_log()
    control, live = crawl.control, {member.node for member in membership.members}
    shares = Counter(owners_in(membership, crawl.record.buckets))
    statuses = {m: Status.unpack(membership.statuses.get(m.node, b"")) for m in membership.members}
    by_bucket = await store.counts(range(crawl.record.buckets))
    counts = Counts.total(list(by_bucket.values()))
    listed = await as_listed(crawl, counts)
    parked = await store.parked([bucket for bucket, own in by_bucket.items() if own.skipped])
    limit = crawl.config.max_pages
    could_be_over = not counts.queued or (limit is not None and counts.fetched >= limit)
    if live:
        state = "paused" if control.paused else "running"
    else:
        state = "finished" if could_be_over and (await final_counts(crawl))[0] else "stopped"
    rate = sum(status.rate for status in statuses.values()) if state == "running" else 0.0
    seconds_left, slowest_host = (
        _time_left(crawl, counts, rate, statuses.values()) if state == "running" else (None, None)
    )
    return {
        "crawl": crawl.name,
        "state": state,
        "paused": control.paused,
        "unit": crawl.unit,
        "time": await store.now(),
        "fetched": listed.fetched,
        "pages": listed.pages,
        "duplicates": listed.duplicates,
        "queued": counts.queued,
        "failed": counts.failed,
        "skipped": listed.skipped,
        "held_back": sum(parked.values()),
        "totals": {
            "fetched": counts.fetched,
            "pages": counts.pages,
            "duplicates": counts.duplicates,
        },
        "pages_per_second": round(rate, 1),
        "seconds_left": seconds_left,
        "slowest_host": slowest_host,
        "degraded": any(status.degraded for status in statuses.values()),
        "values": crawl.config.values(),
        "host_values": {host: values for host, values in control.host_values.items() if values},
        "blocked": sorted(control.blocked),
        "died": sorted(n for n, _ in were_present & control.present.items() if n not in live),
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
                "pages_per_second": round(status.rate, 1) if state == "running" else 0.0,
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


def advice(status: Mapping[str, Any], folders: Sequence[Path | str] = ()) -> Iterator[str]:
    """What an operator should know of this status, and what can be done. `folders` hold results."""
    url = status["values"].get("RESULTS_URL")
    if died := status["died"]:
        names = ", ".join(died[:NAMED]) + f" and {len(died) - NAMED:,} more" * (len(died) > NAMED)
        yield f"Died or cut off: {names}." + " Keep the folder of each: it holds results." * (
            not url
        )
    if count := status["held_back"]:
        blocked = "unblock their hosts, or " * bool(status["blocked"])
        yield (
            f"Held back: {plural(count, 'URL')}. To free them, {blocked}"
            "change the limit or pattern that holds them."
        )
    if status["state"] == "stopped":
        paused = " It is paused too, so then `resume` it." * status["paused"]
        yield f"To go on, run the command that started the crawl.{paused}"
    if status["state"] == "finished":
        if status["queued"]:
            yield "It has reached max_pages. To go on, raise that, and run the crawl's command."
        sources = [url] if url else list(map(str, folders))
        places = shlex.join(sources) or "FOLDER..."
        where = ", ".join(sources) or "each node's JOBDIR"
        yield f"The results are in {where}: `distcrawl export {places} > {status['unit']}s.jsonl`"


def _time_left(
    crawl: Crawl, counts: Counts, rate: float, statuses: Iterable[Status]
) -> tuple[int | None, str | None]:
    """For what is queued now, and the host that sets it, if the present rate does not."""
    limit = None if crawl.control.recrawls else crawl.config.max_pages
    left = counts.queued if limit is None else min(counts.queued, max(limit - counts.fetched, 0))
    spare = counts.queued - left  # So many URLs will not be fetched, and they are the slowest.
    bounds = [
        (max(urls - spare, 0) * pace, host) for host, urls, pace in (s.slowest for s in statuses)
    ]
    seconds, host = max(bounds, default=(0.0, ""))
    if rate and seconds <= CLEARLY_SLOWER * left / rate:
        return round(max(left / rate, seconds)), None
    return (round(seconds), host) if seconds else (None, None)


def _node_state(member: Member, status: Status, *, paused: bool) -> str:
    if not member.weight:
        return "leaving"
    if not status.has_its_buckets:
        return "handing over"
    if status.outage and not paused:
        return "no network"
    return "paused" if paused else "crawling" if status.hosts else "idle"


def kind_of_reason(reason: str, host: str) -> str:
    """Remove what differs from one URL to the next, so that like failures are counted together."""
    return _AMOUNT.sub("some", reason.replace(f" {host}:", " the host:"))
