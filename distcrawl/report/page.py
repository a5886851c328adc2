"""The report as one HTML file. Text from crawled sites reaches it only through `tag`."""

import heapq
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from html import escape

import orjson

from distcrawl.console.document import document, static
from distcrawl.report.facts import Facts
from distcrawl.report.history import History, columns
from distcrawl.results.journal import Kind

MOST_ROWS = 100
_OUTCOMES: dict[str, tuple[str, str]] = {  # A name and a colour.
    Kind.PAGE: ("page", "green"),
    Kind.DUPLICATE: ("duplicate", "blue"),
    Kind.FAILURE: ("failed", "red"),
    Kind.SKIP: ("skipped", "dim"),
}


class Markup(str):
    """Needs no escaping."""


def tag(name: str, *children: str, **attributes: str) -> Markup:
    """`look` stands for `class`."""
    pairs = "".join(
        f' {"class" if key == "look" else key}="{escape(value)}"'
        for key, value in attributes.items()
    )
    content = "".join(each if isinstance(each, Markup) else escape(each) for each in children)
    return Markup(f"<{name}{pairs}>{content}</{name}>")


def render(name: str, facts: Facts) -> str:
    history = columns(History(facts.samples).samples)
    heading = tag("h1", tag("span", "distcrawl / ", look="dim"), name)
    body = tag("header", tag("div", heading, tag("p", _period(facts), look="dim")), look="top")
    sections = [
        _figures(facts, max(history["pages_per_second"], default=0)),
        Markup(static("charts.html")) if facts.samples else "",
        *(section(facts) for section in (_statuses, _largest_hosts, _broken_links, _duplicates)),
    ]
    main = tag("main", *sections, **{"data-history": orjson.dumps(history).decode()})
    return document(
        f"Crawl report: {name}", body + main, styles=["base.css"], scripts=["chart.js", "report.js"]
    )


def _period(facts: Facts) -> str:
    if not facts.samples:
        return "The folders hold no history, so there are no charts."
    first, last = (datetime.fromtimestamp(facts.samples[n].time, UTC) for n in (0, -1))
    return f"{first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC; the charts show local time"


def _figures(facts: Facts, peak: float) -> Markup:
    totals, (pages, seconds) = facts.totals, facts.work_done()
    hosts = sum(bool(kinds[Kind.PAGE] or kinds[Kind.DUPLICATE]) for kinds in facts.hosts.values())
    figures = {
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
        figures |= {
            "Still queued": (f"{facts.samples[-1].queued:,}", "at the last sample"),
            "Pages/s": (f"{pages / seconds:,.1f}", f"{max(peak, pages / seconds):,.1f} at best"),
            "Time": (taken if seconds >= 120 else f"{seconds:.0f} s", "less any long stops"),
        }
    cells = (
        tag("div", tag("dt", label), tag("dd", value), tag("dd", note))
        for label, (value, note) in figures.items()
    )
    return tag("section", tag("dl", *cells, look="figures"), look="card wide")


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
    return _card("Statuses", headings, rows, len(facts.outcomes))


def _largest_hosts(facts: Facts) -> Markup:
    kinds = (Kind.PAGE, Kind.DUPLICATE, Kind.FAILURE)
    largest = heapq.nlargest(
        MOST_ROWS, sorted(facts.hosts), key=lambda host: [facts.hosts[host][k] for k in kinds]
    )
    rows = [[tag("span", host), *(f"{facts.hosts[host][k]:,}" for k in kinds)] for host in largest]
    headings = {"Host": "fill", "Pages": "number", "Duplicates": "number", "Failed": "number"}
    return _card("Largest hosts", headings, rows, len(facts.hosts))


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
    return _card("Broken links", headings, rows, facts.totals[Kind.FAILURE], "--failures")


def _duplicates(facts: Facts) -> Markup:
    rows = []
    for original, size in facts.group_sizes.most_common(MOST_ROWS):
        copies = facts.copies[original]
        lines = [_link(copy["url"], f"{copy['similarity']:.0%} ", "dim") for copy in copies]
        if size > len(copies):
            lines.append(tag("span", f"and {size - len(copies):,} more", look="dim"))
        rows.append([_lines(_link(original), *lines), f"{size:,}"])
    headings = {"Kept page, and its copies with their similarity": "fill", "Copies": "number"}
    return _card("Groups of duplicates", headings, rows, len(facts.group_sizes), "--duplicates")


def _lines(*lines: Markup) -> Markup:
    return Markup("".join(lines))


def _link(url: str, prefix: str = "", look: str = "") -> Markup:
    target = {"href": url} if url.startswith(("http://", "https://")) else {}
    return tag("a", prefix + url, look=look, title=url, **target)


def _card(
    title: str, headings: Mapping[str, str], rows: list[list[str]], total: int, flag: str = ""
) -> Markup:
    """`headings` gives each column's class. `flag` makes `export` list all `total` rows."""

    def row(cell_tag: str, cells: Iterable[str]) -> Markup:
        pairs = zip(cells, headings.values(), strict=True)
        return tag("tr", *(tag(cell_tag, cell, look=look) for cell, look in pairs))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    table = tag("table", tag("thead", row("th", headings)), body)
    parts = [
        tag("div", table, look="scroll", tabindex="0") if rows else tag("p", "None.", look="note")
    ]
    if total > len(rows):
        rest = f" `distcrawl export {flag}` lists all." if flag else ""
        parts.append(tag("p", f"{len(rows):,} of {total:,} are shown.{rest}", look="note"))
    header = tag("header", tag("h2", f"{title} ", tag("span", f"{total:,}", look="dim")))
    return tag("section", header, *parts, look="card")
