"""The report on a web crawl. Each URL in the journals is counted once."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distcrawl.ops.report.graphs import is_of_gnutella, read_topology
from distcrawl.ops.report.markup import (
    MAX_ROWS,
    History,
    Markup,
    Sample,
    card,
    columns,
    figures,
    recorded_samples,
    report_page,
    tag,
)
from distcrawl.ops.status import kind_of_reason
from distcrawl.store.results.export import best_records, journals_in
from distcrawl.store.results.journal import Kind

MAX_BROKEN_LINKS = 1000
COPIES_PER_GROUP = 10
MAX_SAMPLE_GAP = 150.0  # Samples further apart than this lie on the two sides of a stop.

_OUTCOMES: dict[str, tuple[str, str]] = {  # A name and a colour.
    Kind.PAGE: ("page", "green"),
    Kind.DUPLICATE: ("duplicate", "blue"),
    Kind.FAILURE: ("failed", "red"),
    Kind.SKIP: ("skipped", "dim"),
}


Record = dict[str, Any]


class CrawlStats:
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
        if kind == Kind.FAILURE and len(self.broken_links) < MAX_BROKEN_LINKS:
            self.broken_links.append(record)
        original, similarity = record.get("duplicate_of"), record.get("similarity")
        # With NEARDUP_DROP off, a page may have these. Another spider's item may have anything.
        if isinstance(original, str) and isinstance(similarity, int | float):
            self.group_sizes[original] += 1
            if self.group_sizes[original] <= COPIES_PER_GROUP:
                url = str(record.get("url", "(no URL)"))
                self.copies[original].append({"url": url, "similarity": similarity})

    def work_done(self) -> tuple[int, float]:
        """Pages fetched and seconds taken, over the times when the crawl ran."""
        steps = [
            (after.fetched - before.fetched, after.time - before.time)
            for before, after in itertools.pairwise(self.samples)
            if after.time - before.time <= MAX_SAMPLE_GAP
        ]
        return sum(pages for pages, _ in steps), sum(seconds for _, seconds in steps)


def _host_of(record: Record) -> str:
    """Another spider's items may have any URL, or none."""
    try:
        return urlsplit(str(record.get("url"))).hostname or "(no host)"
    except ValueError:
        return "(no host)"


def render_report(name: str, folders: Sequence[Path], warn: Callable[[str], None]) -> str:
    """Return the HTML report on the crawl in these folders, of the web or of Gnutella."""
    samples = recorded_samples(journals_in(folders))
    chart = columns(History(samples).samples)
    if is_of_gnutella(folders):
        from distcrawl.ops.report.gnutella import render_peers  # It imports numpy.

        return render_peers(name, read_topology(folders, warn), chart)
    stats = CrawlStats(samples)
    kinds = (Kind.PAGE, Kind.DUPLICATE, Kind.FAILURE, Kind.SKIP)
    for kind, record in best_records(folders, kinds, warn):
        stats.add(kind, record)
    peak = max(chart["pages_per_second"], default=0)
    sections = [each(stats) for each in (_statuses, _largest_hosts, _broken_links, _duplicates)]
    return report_page(name, chart, _figures(stats, peak), sections)


def _figures(stats: CrawlStats, peak: float) -> Markup:
    totals, (pages, seconds) = stats.totals, stats.work_done()
    hosts = sum(bool(kinds[Kind.PAGE] or kinds[Kind.DUPLICATE]) for kinds in stats.hosts.values())
    numbers = {
        "Pages kept": (f"{totals[Kind.PAGE]:,}", f"from {hosts:,} host{'s' * (hosts != 1)}"),
        "Duplicates": (
            f"{stats.group_sizes.total():,}",
            f"copies of {len(stats.group_sizes):,} pages",
        ),
        "Failed": (f"{totals[Kind.FAILURE]:,}", f"and {totals[Kind.SKIP]:,} skipped"),
    }
    if seconds:
        minutes = round(seconds / 60)
        taken = f"{minutes // 60} h {minutes % 60} min".removeprefix("0 h ")
        numbers |= {
            "Still queued": (f"{stats.samples[-1].queued:,}", "at the last sample"),
            "Pages/s": (f"{pages / seconds:,.1f}", f"{max(peak, pages / seconds):,.1f} at best"),
            "Time": (taken if seconds >= 120 else f"{seconds:.0f} s", "less any long stops"),
        }
    return figures(numbers)


def _statuses(stats: CrawlStats) -> Markup:
    rows = [
        [
            tag("span", _OUTCOMES[kind][0], css=_OUTCOMES[kind][1]),
            tag("span", detail, title=detail),
            f"{count:,}",
            f"{count / stats.outcomes.total():.1%}",
        ]
        for (kind, detail), count in stats.outcomes.most_common(MAX_ROWS)
    ]
    headings = {"Outcome": "", "Status or reason": "fill", "URLs": "number", "Share": "number"}
    return card("Statuses", headings, rows, len(stats.outcomes))


def _largest_hosts(stats: CrawlStats) -> Markup:
    kinds = (Kind.PAGE, Kind.DUPLICATE, Kind.FAILURE)
    largest = heapq.nlargest(
        MAX_ROWS, sorted(stats.hosts), key=lambda host: [stats.hosts[host][k] for k in kinds]
    )
    rows = [[tag("span", host), *(f"{stats.hosts[host][k]:,}" for k in kinds)] for host in largest]
    headings = {"Host": "fill", "Pages": "number", "Duplicates": "number", "Failed": "number"}
    return card("Largest hosts", headings, rows, len(stats.hosts))


def _broken_links(stats: CrawlStats) -> Markup:
    rows = [
        [
            _lines(
                _link(failure["url"]),
                _link(referer, "from ", "dim")
                if (referer := failure.get("referer"))
                else tag("span", "a seed", css="dim"),
            ),
            failure["reason"],
        ]
        for failure in sorted(stats.broken_links, key=lambda failure: str(failure["url"]))
    ]
    headings = {"URL, and the first page found to link to it": "fill", "Reason": "reason"}
    return card("Broken links", headings, rows, stats.totals[Kind.FAILURE], "--failures")


def _duplicates(stats: CrawlStats) -> Markup:
    rows = []
    for original, size in stats.group_sizes.most_common(MAX_ROWS):
        copies = stats.copies[original]
        lines = [_link(copy["url"], f"{copy['similarity']:.0%} ", "dim") for copy in copies]
        if size > len(copies):
            lines.append(tag("span", f"and {size - len(copies):,} more", css="dim"))
        rows.append([_lines(_link(original), *lines), f"{size:,}"])
    headings = {"Kept page, and its copies with their similarity": "fill", "Copies": "number"}
    return card("Groups of duplicates", headings, rows, len(stats.group_sizes), "--duplicates")


def _lines(*lines: Markup) -> Markup:
    return Markup("".join(lines))


def _link(url: str, prefix: str = "", css: str = "") -> Markup:
    target = {"href": url} if url.startswith(("http://", "https://")) else {}
    return tag("a", prefix + url, css=css, title=url, **target)
