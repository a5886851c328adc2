"""The page's lists of hosts, failures and recent pages, read from the store."""

from collections import Counter, defaultdict
from operator import itemgetter
from typing import Any

import orjson

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.retry import HELD_BACK
from distcrawl.ops.control.hosts import HostRow, explain_hosts, list_hosts
from distcrawl.ops.control.urls import url_in
from distcrawl.ops.report.reasons import kind_of_reason
from distcrawl.store.values import Failure

MOST_REASONS = 100
EXAMPLES = 3
MOST_RECENT = 30


async def hosts_blocked_first(crawl: Crawl) -> list[HostRow]:
    """A blocked host's queue empties, so by length alone it would be hard to find again."""
    return sorted(await list_hosts(crawl), key=lambda row: row.name not in crawl.control.blocked)


async def explained(crawl: Crawl, rows: list[HostRow]) -> list[dict[str, Any]]:
    return [
        row._asdict() | {"why": reason, "blocked": row.name in crawl.control.blocked}
        for row, reason in zip(rows, await explain_hosts(crawl, rows), strict=True)
    ]


def reason_of(failure: Failure) -> str:
    return kind_of_reason(failure.reason, failure.entry.host)


async def failures_by_reason(crawl: Crawl) -> list[dict[str, Any]]:
    counts: Counter[str] = Counter()
    examples: defaultdict[str, list[str]] = defaultdict(list)
    bucket_counts = await crawl.store.counts(range(crawl.record.buckets))
    for bucket in (bucket for bucket, tally in bucket_counts.items() if tally.failed):
        async for failures in crawl.store.failures(bucket):
            for failure in failures:
                if not failure.reason.startswith(HELD_BACK):
                    counts[reason := reason_of(failure)] += 1
                    if counts[reason] <= EXAMPLES:
                        examples[reason].append(url_in(failure.entry) or failure.entry.host)
    return [
        {"reason": reason, "count": count, "examples": examples[reason]}
        for reason, count in counts.most_common(MOST_REASONS)
    ]


async def recent(crawl: Crawl) -> dict[str, list[dict[str, Any]]]:
    """What the nodes' recorders have pinned, the newest first."""
    notes = {node: orjson.loads(note) for node, note in (await crawl.store.recent_pages()).items()}
    return {
        kind: sorted(
            (each | {"node": node} for node, note in notes.items() for each in note[kind]),
            key=itemgetter("time"),
            reverse=True,
        )[:MOST_RECENT]
        for kind in ("pages", "duplicates")
    }
