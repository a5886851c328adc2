"""The parts of a report that the web and Gnutella share: the HTML document, tables and charts.

The document holds its style and scripts, and may run or load nothing else. Text from the network
reaches it only through `tag`.
"""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files

import orjson

from distcrawl.core.notices import printable
from distcrawl.ops.report.overview import Overview
from distcrawl.web.display import readable

MAX_ROWS = 1000
UNFOLDED, MAX_FOLDED = 5, 50  # Lines in one cell.
FEWEST_FILTERED = 2  # Rows.
LONGEST_TITLE = 120
MOST_NAMED = 20


def static(name: str, package: str = __package__) -> str:
    return files(package).joinpath("static", name).read_text(encoding="utf-8")


def document(title: str, body: str, *, styles: Sequence[str], scripts: Sequence[str]) -> str:
    """`body` is markup. The scripts are joined into one module, and so share their names."""
    style, script = "".join(styles), "".join(scripts)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="referrer" content="no-referrer">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<title>{escape(title)}</title>\n'
        f'<style>{style}</style>\n{body}<script type="module">{script}</script>\n</html>\n'
    )


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


class Markup(str):
    """Needs no escaping."""


def tag(name: str, *children: str, **attributes: str) -> Markup:
    """`css` stands for `class`."""
    pairs = "".join(
        f' {"class" if key == "css" else key}="{escape(value)}"'
        for key, value in attributes.items()
    )
    content = "".join(each if isinstance(each, Markup) else escape(each) for each in children)
    return Markup(f"<{name}{pairs}>{content}</{name}>")


def sentence(text: str) -> Markup:
    """Our own words, with commands in backticks."""
    parts = text.split("`")
    return Markup("".join(tag("code", p) if n % 2 else escape(p) for n, p in enumerate(parts)))


def link(url: str, title: str | None = None) -> Markup:
    """A URL as an address bar shows it, and its page's title."""
    target = {"href": url} if url.startswith(("http://", "https://")) else {}
    shown = tag("a", readable(url), dir="ltr", **target)
    if title:
        title = printable(title[:LONGEST_TITLE]) + "…" * (len(title) > LONGEST_TITLE)
        return Markup(f"{shown} {tag('span', title, css='title')}")
    return shown


def folded(lines: Sequence[Markup], total: int, rest: str) -> Markup:
    """The first lines, and the others behind a click. `rest` says where all `total` are."""
    shown, hidden = "".join(lines[:UNFOLDED]), list(lines[UNFOLDED:])
    if total > len(lines):
        hidden.append(tag("div", sentence(f"And {total - len(lines):,} more. {rest}")))
    if hidden:
        shown += tag(
            "details", tag("summary", f"{total - min(len(lines), UNFOLDED):,} more"), *hidden
        )
    return Markup(shown)


def report_page(
    name: str, overview: Overview, top: Markup, sections: Iterable[Markup], unit: str = "Pages"
) -> str:
    chart, missing = overview.chart, overview.missing
    heading = tag("h1", tag("span", "distcrawl / ", css="dim"), name)
    state = tag("span", overview.state, id="state", css="state") if overview.state else ""
    parts = [tag("div", heading, state, tag("p", _period(chart["time"]), css="dim"))]
    if missing:
        more = f" and {len(missing) - MOST_NAMED:,} more" * (len(missing) > MOST_NAMED)
        text = (
            f" The results of these nodes are missing: {', '.join(missing[:MOST_NAMED])}{more}. "
            "Only Fetched in the chart, and what is queued, are of the whole crawl."
        )
        parts.append(tag("p", tag("b", "This is only a part of the crawl."), text, id="trouble"))
    charts = Markup(static("charts.html").replace("Pages", unit)) if chart["time"] else ""
    main = tag("main", top, charts, *sections, **{"data-history": orjson.dumps(chart).decode()})
    return document(
        f"Crawl report: {name}",
        tag("header", *parts, css="top") + main,
        styles=[static("base.css"), static("report.css")],
        scripts=[static("chart.js"), static("report.js")],
    )


def _period(times: list[float]) -> str:
    if not times:
        return "The folders hold no history, so there are no charts."
    first, last = (datetime.fromtimestamp(times[n], UTC) for n in (0, -1))
    return f"{first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} UTC; the charts show local time"


def figures(numbers: Mapping[str, tuple[str, str]]) -> Markup:
    """Each label has a value, and a note under it."""
    cells = (
        tag("div", tag("dt", label), tag("dd", value), tag("dd", note))
        for label, (value, note) in numbers.items()
    )
    return tag("section", tag("dl", *cells, css="figures"), css="card wide")


def card(
    title: str,
    headings: Mapping[str, str],
    rows: list[list[str]],
    total: int,
    rest: str = "",
    css: str = "card",
    notes: Sequence[str] = (),
) -> Markup:
    """`headings` gives each column's class. `rest` says where all `total` rows are."""

    def row(cell_tag: str, cells: Iterable[str]) -> Markup:
        pairs = zip(cells, headings.values(), strict=True)
        return tag("tr", *(tag(cell_tag, cell, css=kind) for cell, kind in pairs))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    table = tag("table", tag("thead", row("th", headings)), body)
    parts = [
        tag("div", table, css="scroll", tabindex="0") if rows else tag("p", "None.", css="note")
    ]
    header = [tag("h2", f"{title} ", tag("span", f"{total:,}", css="dim"))]
    if len(rows) >= FEWEST_FILTERED:
        label = f'placeholder="Filter" aria-label="Filter: {escape(title)}"'
        header.append(Markup(f'<input type="search" class="filter" {label} hidden>'))
        parts.append(tag("p", "No row matches.", css="note no-match", hidden=""))
    if total > len(rows):
        notes = [f"{len(rows):,} of {total:,} are shown. {rest}", *notes]
    parts += [tag("p", sentence(note), css="note") for note in notes]
    return tag("section", tag("header", *header), *parts, css=css)
