"""The report on a Gnutella crawl."""

import statistics
from collections import Counter
from collections.abc import Iterable

from distcrawl.ops.report.history import Sample
from distcrawl.ops.report.markup import MOST_ROWS, Markup, card, figures, report_page, tag
from distcrawl.ops.report.picture import LEGEND, drawn_peers, picture
from distcrawl.ops.report.topology import Topology, Vertex
from distcrawl.web.gnutella.handshake import LEAF, ULTRAPEER
from distcrawl.web.gnutella.text import displayable
from distcrawl.web.gnutella.visit import Status

SINGLE_DEGREES = 8  # Higher ones are grouped, up to each power of two.


def render_peers(name: str, topology: Topology, samples: list[Sample]) -> str:
    vertices = list(topology.vertices.values())
    outcomes = Counter(_status(vertex) for vertex in vertices if vertex.status) + topology.failures
    agents = Counter(vertex.agent or "(not given)" for vertex in vertices if vertex.is_active)
    sections = [
        _picture(topology),
        _shares("Agents", "Agent of an active peer", agents),
        _shares("Statuses", "Status", outcomes),
        _roles(vertices),
        _degrees(vertices),
        _files(topology),
    ]
    return report_page(name, samples, _figures(topology, vertices), sections, "Peers")


def _status(vertex: Vertex) -> str:
    return f"refused {vertex.code}" if vertex.status == Status.REFUSED else str(vertex.status)


def _active(vertices: Iterable[Vertex]) -> int:
    return sum(vertex.is_active for vertex in vertices)


def _figures(topology: Topology, vertices: list[Vertex]) -> Markup:
    ultrapeers, leaves = ([v for v in vertices if v.role == role] for role in (ULTRAPEER, LEAF))
    degrees = [vertex.degree for vertex in vertices] or [0]
    lists = [vertex.files for vertex in vertices if vertex.files is not None]
    return figures(
        {
            "Peers": (f"{len(vertices):,}", f"{sum(bool(v.status) for v in vertices):,} visited"),
            "Active ultrapeers": (f"{_active(ultrapeers):,}", f"of {len(ultrapeers):,} known"),
            "Active leaves": (f"{_active(leaves):,}", f"of {len(leaves):,} known"),
            "Links": (f"{len(topology.links):,}", "listed by either end"),
            "Mean degree": (f"{statistics.fmean(degrees):.1f}", f"{max(degrees):,} at most"),
            "Files": (f"{sum(lists):,}", f"listed by {len(lists):,} peers"),
        }
    )


def _picture(topology: Topology) -> Markup:
    drawn, total = drawn_peers(topology), len(topology.vertices)
    keys = (tag("span", meaning, look=f"key {colour}") for meaning, colour in LEGEND.items())
    parts = [picture(topology, drawn) if drawn else tag("p", "None.", look="note")]
    if total > len(drawn):
        note = f"The {len(drawn):,} of {total:,} peers nearest to the best connected one."
        parts.append(tag("p", f"{note} `distcrawl graph` gives all.", look="note"))
    return tag("section", tag("header", tag("h2", "The network"), *keys), *parts, look="card wide")


def _shares(title: str, heading: str, counts: Counter[str]) -> Markup:
    rows = [
        [tag("span", text, title=text), f"{count:,}", f"{count / counts.total():.1%}"]
        for text, count in counts.most_common(MOST_ROWS)
    ]
    return card(title, {heading: "fill", "Peers": "number", "Share": "number"}, rows, len(counts))


def _roles(vertices: list[Vertex]) -> Markup:
    rows = []
    for role in (ULTRAPEER, LEAF, None):
        if group := [vertex for vertex in vertices if vertex.role == role]:
            active, unvisited = _active(group), sum(not vertex.status for vertex in group)
            counts = (len(group), active, len(group) - active - unvisited, unvisited)
            rows.append([tag("span", role or "unknown"), *(f"{count:,}" for count in counts)])
    numbers = dict.fromkeys(("Peers", "Active", "Only listed", "Not visited"), "number")
    return card("Roles", {"Role": "fill"} | numbers, rows, len(rows))


def _degrees(vertices: list[Vertex]) -> Markup:
    def top_of(degree: int) -> int:
        return degree if degree <= SINGLE_DEGREES else 1 << (degree - 1).bit_length()

    counts = Counter((top_of(vertex.degree), vertex.role) for vertex in vertices)
    rows = [
        [
            tag("span", f"{top}" if top <= SINGLE_DEGREES else f"{top // 2 + 1:,} to {top:,}"),
            *(f"{counts[top, role]:,}" for role in (ULTRAPEER, LEAF, None)),
        ]
        for top in sorted({top for top, _ in counts})
    ]
    numbers = dict.fromkeys(("Ultrapeers", "Leaves", "Role unknown"), "number")
    return card("Degrees", {"Links of a peer": "fill"} | numbers, rows, len(rows))


def _files(topology: Topology) -> Markup:
    rows = []
    for key, sharers in topology.sharers.most_common(MOST_ROWS):
        file = topology.files[key]
        name, size = displayable(file["name"]), file["size"]
        bytes_, sha1 = "" if size is None else f"{size:,}", tag("code", file["sha1"] or "")
        rows.append([tag("span", name, title=name), sha1, bytes_, f"{sharers:,}"])
    headings = {"Name": "fill", "SHA-1": "roomy", "Bytes": "number", "Peers": "number"}
    return card("Commonest files", headings, rows, len(topology.sharers), look="card wide")
