"""What a report says, gathered from the journals with each URL counted once."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distcrawl.ops.report.history import Sample, recorded_samples
from distcrawl.ops.report.reasons import kind_of_reason
from distcrawl.store.results.export import best_records, journals_in
from distcrawl.store.results.journal import Kind

MOST_BROKEN_LINKS = 1000
COPIES_A_GROUP = 10
LONGEST_WAIT = 150.0  # Samples further apart than this lie on the two sides of a stop.

Record = dict[str, Any]


class Facts:
    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples
        self.totals: Counter[str] = Counter()  # By kind.
        self.outcomes: Counter[tuple[str, str]] = Counter()  # By kind, and status or reason.
        self.hosts: defaultdict[str, Counter[str]] = defaultdict(Counter)  # By host and kind.
        self.broken_links: list[Record] = []
        self.group_sizes: Counter[str] = Counter()  # By the kept page.
        self.copies: defaultdict[str, list[Record]] = defaultdict(list)

    def add(self, kind: str, record: Record) -> None:
        host = _host_of(record)
        self.totals[kind] += 1
        self.hosts[host][kind] += 1
        if kind == Kind.PAGE:
            status = record.get("status", "kept")
            self.outcomes[kind, f"HTTP {status}" if isinstance(status, int) else str(status)] += 1
        else:
            self.outcomes[kind, kind_of_reason(record.get("reason", "dropped"), host)] += 1
        if kind == Kind.FAILURE and len(self.broken_links) < MOST_BROKEN_LINKS:
            self.broken_links.append(record)
        original, similarity = record.get("duplicate_of"), record.get("similarity")
        # With NEARDUP_DROP off, a page may have these. Another spider's item may have anything.
        if isinstance(original, str) and isinstance(similarity, int | float):
            self.group_sizes[original] += 1
            if self.group_sizes[original] <= COPIES_A_GROUP:
                url = str(record.get("url", "(no URL)"))
                self.copies[original].append({"url": url, "similarity": similarity})

    def work_done(self) -> tuple[int, float]:
        """Pages fetched and seconds taken, over the times when the crawl ran."""
        steps = [
            (after.fetched - before.fetched, after.time - before.time)
            for before, after in itertools.pairwise(self.samples)
            if after.time - before.time <= LONGEST_WAIT
        ]
        return sum(pages for pages, _ in steps), sum(seconds for _, seconds in steps)


def gather(folders: Sequence[Path], warn: Callable[[str], None]) -> Facts:
    facts = Facts(recorded_samples(journals_in(folders)))
    kinds = (Kind.PAGE, Kind.DUPLICATE, Kind.FAILURE, Kind.SKIP)
    for kind, record in best_records(folders, kinds, warn):
        facts.add(kind, record)
    return facts


def _host_of(record: Record) -> str:
    """Another spider's items may have any URL, or none."""
    try:
        return urlsplit(str(record.get("url"))).hostname or "(no host)"
    except ValueError:
        return "(no host)"
