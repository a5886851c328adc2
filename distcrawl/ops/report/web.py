"""The report on a web crawl. Each URL is counted once, in the list where `export` has it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distcrawl.core.notices import duration, plural
from distcrawl.core.reasons import Code, Reason
from distcrawl.ops.audit.findings import is_audit
from distcrawl.ops.report.brokenlinks import BrokenLinks, find_broken_links
from distcrawl.ops.report.findings import findings_cards
from distcrawl.ops.report.graphs import is_of_gnutella, read_topology
from distcrawl.ops.report.markup import (
    MAX_FOLDED,
    MAX_ROWS,
    Markup,
    card,
    figures,
    folded,
    link,
    report_page,
    tag,
)
from distcrawl.ops.report.overview import Overview, read_overview
from distcrawl.ops.status import kind_of_reason
from distcrawl.store.results.export import Selection, journals_in
from distcrawl.store.results.journal import Kind
from distcrawl.web.display import readable

_OUTCOMES: dict[Kind, tuple[str, str]] = {  # A name and a colour.
    Kind.PAGE: ("page", "green"),
    Kind.DUPLICATE: ("duplicate", "blue"),
    Kind.FAILURE: ("failed", "red"),
    Kind.SKIP: ("skipped", "dim"),
    Kind.GONE: ("gone", "amber"),
}

Record = dict[str, Any]


class CrawlStats:
    def __init__(self) -> None:
        self.totals: Counter[Kind] = Counter()
        self.outcomes: Counter[tuple[Kind, str]] = Counter()  # By kind, and status or reason.
        self.hosts: defaultdict[str, Counter[Kind]] = defaultdict(Counter)
        self.group_sizes: Counter[str] = Counter()  # By the kept page.
        self.copies: defaultdict[str, list[tuple[str, float]]] = defaultdict(list)

    def add(self, kind: Kind, record: Record) -> None:
        host = _host_of(record)
        self.totals[kind] += 1
        self.hosts[host][kind] += 1
        if kind == Kind.PAGE:
            status = record.get("status", "kept")
            self.outcomes[kind, f"HTTP {status}" if isinstance(status, int) else str(status)] += 1
        else:
            self.outcomes[kind, kind_of_reason(record.get("reason", "dropped"), host)] += 1
        original, similarity = record.get("duplicate_of"), record.get("similarity")
        # With NEARDUP_DROP off, a page may have these. Another spider's item may have anything.
        if isinstance(original, str) and isinstance(similarity, int | float):
            self.group_sizes[original] += 1
            if self.group_sizes[original] <= MAX_FOLDED:
                self.copies[original].append((str(record.get("url", "(no URL)")), similarity))

    @property
    def kept_copies(self) -> int:
        return self.group_sizes.total() - self.totals[Kind.DUPLICATE]


def _host_of(record: Record) -> str:
    """Another spider's items may have any URL, or none."""
    try:
        return urlsplit(str(record.get("url"))).hostname or "(no host)"
    except ValueError:
        return "(no host)"


def render_report(name: str, folders: Sequence[Path], warn: Callable[[str], None]) -> str:
    """Return the HTML report on the crawl in these folders, of the web or of Gnutella."""
    journals, overview = journals_in(folders), read_overview(folders)
    if is_of_gnutella(folders):
        from distcrawl.ops.report.gnutella import render_peers  # It imports numpy.

        return render_peers(name, read_topology(folders, warn), overview)
    stats = CrawlStats()
    with closing(Selection(journals, Kind.PAGE, warn)) as selection:
        for kind in _OUTCOMES:
            for record in selection.of_kind(kind):
                stats.add(kind, record)
        dead = () if (is_audited := is_audit(journals)) else _dead(selection)
        broken = find_broken_links(journals, dead, most=MAX_ROWS, most_pages=MAX_FOLDED)
        groups = stats.group_sizes.most_common(MAX_ROWS)
        shown = {url for url, _ in groups} | {page for each in broken.links for page in each.pages}
        titles = _titles(selection, shown)
    top = _figures(stats, overview)
    if is_audited:  # The findings are what its reader came for, so they stand above the charts.
        top = Markup("".join([top, *findings_cards(journals, warn)]))
    sections = [
        _statuses(stats),
        _largest_hosts(stats),
        *([] if is_audited else [_broken_links(broken, titles)]),
        _duplicates(stats, groups, titles),
    ]
    return report_page(name, overview, top, sections)


def _dead(selection: Selection) -> Iterator[Record]:
    yield from selection.of_kind(Kind.FAILURE)
    for page in selection.of_kind(Kind.GONE):  # Others have moved, or have become `noindex`.
        if Reason.parse(page["reason"]).code in (Code.HTTP, Code.SOFT_404):
            yield page


def _titles(selection: Selection, urls: set[str]) -> dict[str, str]:
    pages = selection.of_kind(Kind.PAGE) if urls else ()
    named = ((page.get("url"), page.get("title")) for page in pages)
    return {u: t for u, t in named if isinstance(u, str) and u in urls and isinstance(t, str)}


def _figures(stats: CrawlStats, overview: Overview) -> Markup:
    totals = stats.totals
    hosts = sum(bool(kinds[Kind.PAGE] or kinds[Kind.DUPLICATE]) for kinds in stats.hosts.values())
    gone = f"; {totals[Kind.GONE]:,} more are gone" * bool(totals[Kind.GONE])
    copies = f"copies of {plural(len(stats.group_sizes), 'page')}"
    numbers = {
        "Pages kept": (f"{totals[Kind.PAGE]:,}", f"from {plural(hosts, 'host')}{gone}"),
        "Duplicates": (
            f"{totals[Kind.DUPLICATE]:,}",
            "dropped; NEARDUP_DROP is off" if stats.kept_copies > 0 else copies,
        ),
        "Failed": (f"{totals[Kind.FAILURE]:,}", f"and {totals[Kind.SKIP]:,} skipped"),
    }
    if overview.queued is not None:
        held = f"and {overview.held_back:,} held back" if overview.held_back else ""
        numbers["Still queued"] = (f"{overview.queued:,}", held)
    if overview.seconds:
        rate = overview.done / overview.seconds
        peak = max(rate, *overview.chart["pages_per_second"])
        numbers |= {
            "Pages/s": (_rate(rate), f"{_rate(peak)} at best"),
            "Time": (duration(overview.seconds), "less stops and pauses"),
        }
    return figures(numbers)


def _rate(rate: float) -> str:
    return f"{rate:.2g}" if 0.0001 < rate < 1 else f"{rate:,.1f}"


def _statuses(stats: CrawlStats) -> Markup:
    total = stats.outcomes.total()
    rows = [
        [
            tag("span", _OUTCOMES[kind][0], css=_OUTCOMES[kind][1]),
            tag("span", detail),
            f"{count:,}",
            f"{count / total:.1%}",
        ]
        for (kind, detail), count in stats.outcomes.most_common(MAX_ROWS)
    ]
    headings = {"Outcome": "", "Status or reason": "fill", "URLs": "number", "Share": "number"}
    rest = "`distcrawl export JOBDIR --failures` and `--skipped` give every reason."
    return card("Statuses", headings, rows, len(stats.outcomes), rest)


def _largest_hosts(stats: CrawlStats) -> Markup:
    kinds = (Kind.PAGE, Kind.DUPLICATE, Kind.FAILURE)
    largest = heapq.nlargest(
        MAX_ROWS, sorted(stats.hosts), key=lambda host: [stats.hosts[host][k] for k in kinds]
    )
    rows = [
        [tag("span", readable(f"://{host}")[3:]), *(f"{stats.hosts[host][k]:,}" for k in kinds)]
        for host in largest
    ]
    headings = {"Host": "fill", "Pages": "number", "Duplicates": "number", "Failed": "number"}
    rest = "`distcrawl export JOBDIR` has the pages of all."
    return card("Largest hosts", headings, rows, len(stats.hosts), rest)


def _broken_links(broken: BrokenLinks, titles: dict[str, str]) -> Markup:
    rows = []
    for each in broken.links:
        pages = [tag("div", "on ", link(page, titles.get(page))) for page in each.pages]
        holders = folded(pages, each.page_count, "`distcrawl export JOBDIR --links` has all.")
        has_end = each.end != each.url and Reason.parse(each.reason).code is not Code.LOOP
        end = tag("div", "redirects to ", link(each.end)) if has_end else ""
        seed = "" if pages else tag("div", "a seed, or a request that named no page", css="dim")
        rows.append([tag("div", link(each.url), end, holders, seed), each.reason])
    notes = ["Links that lead out of the crawl are not checked. `distcrawl audit --external` does."]
    if broken.unlinked:
        notes.append(f"Left out, since no page links there now: {plural(broken.unlinked, 'URL')}.")
    headings = {"Link, and the pages that hold it": "fill", "Reason": "reason"}
    rest = "`distcrawl export JOBDIR --failures` and `--gone` list every dead URL."
    return card("Broken links", headings, rows, broken.total, rest, notes=notes)


def _duplicates(stats: CrawlStats, groups: list[tuple[str, int]], titles: dict[str, str]) -> Markup:
    if stats.kept_copies > 0:
        title, rest = (
            "Groups of similar pages",
            "`distcrawl export JOBDIR` has each `duplicate_of`.",
        )
    else:
        title, rest = "Groups of duplicates", "`distcrawl export JOBDIR --duplicates` lists all."
    rows = []
    for original, size in groups:
        copies = [tag("div", f"{share:.0%} ", link(url)) for url, share in stats.copies[original]]
        group = tag("div", link(original, titles.get(original)), folded(copies, size, rest))
        rows.append([group, f"{size:,}"])
    headings = {"Kept page, and its copies with their similarity": "fill", "Copies": "number"}
    return card(title, headings, rows, len(stats.group_sizes), rest)
