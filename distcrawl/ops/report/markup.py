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
from pathlib import Path
from typing import NamedTuple

import orjson

from distcrawl.node.sidefiles import HISTORY, rows_beside

MAX_SAMPLES = 600
RATE_WINDOW = 5.0
MAX_ROWS = 100

Columns = dict[str, list[float]]


class Sample(NamedTuple):
    time: float
    fetched: int
    queued: int


class History:
    """Evenly spaced samples from the first to the latest. The spacing doubles as it fills."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self.samples: list[Sample] = []
        self._spacing = 0.25
        for sample in samples:
            self.add(sample)

    def add(self, sample: Sample) -> None:
        samples = self.samples
        if len(samples) > 1 and samples[-1].time - samples[-2].time < self._spacing:
            samples.pop()  # It stood only for the latest.
        samples.append(sample)
        if len(samples) > MAX_SAMPLES:
            self._spacing = 2 * (sample.time - samples[0].time) / MAX_SAMPLES
            self.samples = [*samples[:-1:2], sample]


def recorded_samples(journals: Sequence[Path]) -> list[Sample]:
    """Nodes hear of each other late, so a sample that is behind an earlier one is left out."""
    samples: list[Sample] = []
    for sample in sorted(Sample(*row) for row in rows_beside(journals, HISTORY)):
        if not samples or sample.fetched >= samples[-1].fetched:
            samples.append(sample)
    return samples


def columns(samples: Sequence[Sample]) -> Columns:
    """As the charts take them. A rate looks back over RATE_WINDOW, or to the sample before."""
    rates, start = [], 0
    for now in samples:
        while start + 1 < len(samples) and samples[start + 1].time <= now.time - RATE_WINDOW:
            start += 1
        gained, seconds = now.fetched - samples[start].fetched, now.time - samples[start].time
        rates.append(round(max(gained, 0) / seconds, 2) if seconds > 0 else 0.0)
    return {
        "time": [round(sample.time, 2) for sample in samples],
        "fetched": [sample.fetched for sample in samples],
        "queued": [sample.queued for sample in samples],
        "pages_per_second": rates,
    }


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


def report_page(
    name: str, chart: Columns, top: Markup, sections: Iterable[Markup], unit: str = "Pages"
) -> str:
    heading = tag("h1", tag("span", "distcrawl / ", css="dim"), name)
    body = tag(
        "header", tag("div", heading, tag("p", _period(chart["time"]), css="dim")), css="top"
    )
    charts = Markup(static("charts.html").replace("Pages", unit)) if chart["time"] else ""
    main = tag("main", top, charts, *sections, **{"data-history": orjson.dumps(chart).decode()})
    return document(
        f"Crawl report: {name}",
        body + main,
        styles=[static("base.css")],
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
    flag: str = "",
    css: str = "card",
) -> Markup:
    """`headings` gives each column's class. `flag` makes `export` list all `total` rows."""

    def row(cell_tag: str, cells: Iterable[str]) -> Markup:
        pairs = zip(cells, headings.values(), strict=True)
        return tag("tr", *(tag(cell_tag, cell, css=kind) for cell, kind in pairs))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    table = tag("table", tag("thead", row("th", headings)), body)
    parts = [
        tag("div", table, css="scroll", tabindex="0") if rows else tag("p", "None.", css="note")
    ]
    if total > len(rows):
        rest = f" `distcrawl export {flag}` lists all." if flag else ""
        parts.append(tag("p", f"{len(rows):,} of {total:,} are shown.{rest}", css="note"))
    header = tag("header", tag("h2", f"{title} ", tag("span", f"{total:,}", css="dim")))
    return tag("section", header, *parts, css=css)
