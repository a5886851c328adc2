"""A report as one HTML file. Text from the network reaches it only through `tag`."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from html import escape

import orjson

from distcrawl.ops.report.document import document, static
from distcrawl.ops.report.history import History, Sample, columns

MOST_ROWS = 100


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


def report_page(
    name: str, samples: list[Sample], top: Markup, sections: Iterable[Markup], unit: str = "Pages"
) -> str:
    history = orjson.dumps(columns(History(samples).samples)).decode()
    heading = tag("h1", tag("span", "distcrawl / ", look="dim"), name)
    body = tag("header", tag("div", heading, tag("p", _period(samples), look="dim")), look="top")
    charts = Markup(static("charts.html").replace("Pages", unit)) if samples else ""
    main = tag("main", top, charts, *sections, **{"data-history": history})
    return document(
        f"Crawl report: {name}",
        body + main,
        styles=[static("base.css")],
        scripts=[static("chart.js"), static("report.js")],
    )


def _period(samples: list[Sample]) -> str:
    if not samples:
        return "The folders hold no history, so there are no charts."
    first, last = (datetime.fromtimestamp(samples[n].time, UTC) for n in (0, -1))
    return f"{first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC; the charts show local time"


def figures(numbers: Mapping[str, tuple[str, str]]) -> Markup:
    """Each label has a value, and a note under it."""
    cells = (
        tag("div", tag("dt", label), tag("dd", value), tag("dd", note))
        for label, (value, note) in numbers.items()
    )
    return tag("section", tag("dl", *cells, look="figures"), look="card wide")


def card(
    title: str,
    headings: Mapping[str, str],
    rows: list[list[str]],
    total: int,
    flag: str = "",
    look: str = "card",
) -> Markup:
    """`headings` gives each column's class. `flag` makes `export` list all `total` rows."""

    def row(cell_tag: str, cells: Iterable[str]) -> Markup:
        pairs = zip(cells, headings.values(), strict=True)
        return tag("tr", *(tag(cell_tag, cell, look=kind) for cell, kind in pairs))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    table = tag("table", tag("thead", row("th", headings)), body)
    parts = [
        tag("div", table, look="scroll", tabindex="0") if rows else tag("p", "None.", look="note")
    ]
    if total > len(rows):
        rest = f" `distcrawl export {flag}` lists all." if flag else ""
        parts.append(tag("p", f"{len(rows):,} of {total:,} are shown.{rest}", look="note"))
    header = tag("header", tag("h2", f"{title} ", tag("span", f"{total:,}", look="dim")))
    return tag("section", header, *parts, look=look)
