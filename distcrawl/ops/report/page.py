"""The report on a web crawl."""

import heapq

from distcrawl.ops.report.facts import Facts
from distcrawl.ops.report.history import History, columns
from distcrawl.ops.report.markup import MOST_ROWS, Markup, card, figures, report_page, tag
from distcrawl.store.results.journal import Kind

_OUTCOMES: dict[str, tuple[str, str]] = {  # A name and a colour.
    Kind.PAGE: ("page", "green"),
    Kind.DUPLICATE: ("duplicate", "blue"),
    Kind.FAILURE: ("failed", "red"),
    Kind.SKIP: ("skipped", "dim"),
}


def render(name: str, facts: Facts) -> str:
    peak = max(columns(History(facts.samples).samples)["pages_per_second"], default=0)
    sections = [each(facts) for each in (_statuses, _largest_hosts, _broken_links, _duplicates)]
    return report_page(name, facts.samples, _figures(facts, peak), sections)


def _figures(facts: Facts, peak: float) -> Markup:
    totals, (pages, seconds) = facts.totals, facts.work_done()
    hosts = sum(bool(kinds[Kind.PAGE] or kinds[Kind.DUPLICATE]) for kinds in facts.hosts.values())
    numbers = {
        "Pages kept": (f"{totals[Kind.PAGE]:,}", f"from {hosts:,} host{'s' * (hosts != 1)}"),
        "Duplicates": (
            f"{facts.group_sizes.total():,}",
            f"copies of {len(facts.group_sizes):,} pages",
        ),
        "Failed": (f"{totals[Kind.FAILURE]:,}", f"and {totals[Kind.SKIP]:,} skipped"),
    }
    if seconds:
        minutes = round(seconds / 60)
        taken = f"{minutes // 60} h {minutes % 60} min".removeprefix("0 h ")
        numbers |= {
            "Still queued": (f"{facts.samples[-1].queued:,}", "at the last sample"),
            "Pages/s": (f"{pages / seconds:,.1f}", f"{max(peak, pages / seconds):,.1f} at best"),
            "Time": (taken if seconds >= 120 else f"{seconds:.0f} s", "less any long stops"),
        }
    return figures(numbers)


def _statuses(facts: Facts) -> Markup:
    rows = [
        [
            tag("span", _OUTCOMES[kind][0], look=_OUTCOMES[kind][1]),
            tag("span", detail, title=detail),
            f"{count:,}",
            f"{count / facts.outcomes.total():.1%}",
        ]
        for (kind, detail), count in facts.outcomes.most_common(MOST_ROWS)
    ]
    headings = {"Outcome": "", "Status or reason": "fill", "URLs": "number", "Share": "number"}
    return card("Statuses", headings, rows, len(facts.outcomes))


def _largest_hosts(facts: Facts) -> Markup:
    kinds = (Kind.PAGE, Kind.DUPLICATE, Kind.FAILURE)
    largest = heapq.nlargest(
        MOST_ROWS, sorted(facts.hosts), key=lambda host: [facts.hosts[host][k] for k in kinds]
    )
    rows = [[tag("span", host), *(f"{facts.hosts[host][k]:,}" for k in kinds)] for host in largest]
    headings = {"Host": "fill", "Pages": "number", "Duplicates": "number", "Failed": "number"}
    return card("Largest hosts", headings, rows, len(facts.hosts))


def _broken_links(facts: Facts) -> Markup:
    rows = [
        [
            _lines(
                _link(failure["url"]),
                _link(referer, "from ", "dim")
                if (referer := failure.get("referer"))
                else tag("span", "a seed", look="dim"),
            ),
            failure["reason"],
        ]
        for failure in sorted(facts.broken_links, key=lambda failure: str(failure["url"]))
    ]
    headings = {"URL, and the first page found to link to it": "fill", "Reason": "reason"}
    return card("Broken links", headings, rows, facts.totals[Kind.FAILURE], "--failures")


def _duplicates(facts: Facts) -> Markup:
    rows = []
    for original, size in facts.group_sizes.most_common(MOST_ROWS):
        copies = facts.copies[original]
        lines = [_link(copy["url"], f"{copy['similarity']:.0%} ", "dim") for copy in copies]
        if size > len(copies):
            lines.append(tag("span", f"and {size - len(copies):,} more", look="dim"))
        rows.append([_lines(_link(original), *lines), f"{size:,}"])
    headings = {"Kept page, and its copies with their similarity": "fill", "Copies": "number"}
    return card("Groups of duplicates", headings, rows, len(facts.group_sizes), "--duplicates")


def _lines(*lines: Markup) -> Markup:
    return Markup("".join(lines))


def _link(url: str, prefix: str = "", look: str = "") -> Markup:
    target = {"href": url} if url.startswith(("http://", "https://")) else {}
    return tag("a", prefix + url, look=look, title=url, **target)
