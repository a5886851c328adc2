"""The report on a Gnutella crawl, with a picture of the network as SVG."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from distcrawl.core.notices import plural
from distcrawl.ops.report.graphs import Topology, Vertex
from distcrawl.ops.report.markup import (
    MAX_ROWS,
    Markup,
    card,
    figures,
    report_page,
    sentence,
    tag,
)
from distcrawl.ops.report.overview import Overview
from distcrawl.web.gnutella import displayable
from distcrawl.web.gnutella.visit import LEAF, ULTRAPEER, Status

SINGLE_DEGREES = 8  # Higher ones are grouped, up to each power of two.

MAX_DRAWN = 600
WIDTH, HEIGHT, MARGIN = 1200, 620, 14
STEPS = 120
GRAVITY = 1.5  # Keeps peers with no links from flying off.
LEGEND = {"ultrapeer": "blue", "active leaf": "green", "not active": "amber"}
ALL_PEERS = "`distcrawl export JOBDIR` has every visited peer, with its agent, status and files."


def render_peers(name: str, topology: Topology, overview: Overview) -> str:
    vertices = list(topology.vertices.values())
    outcomes = Counter(_status(vertex) for vertex in vertices if vertex.status) + topology.failures
    agents = Counter(vertex.agent or "(not given)" for vertex in vertices if vertex.is_active)
    sections = [
        _network(topology),
        _shares("Agents", "Agent of an active peer", agents),
        _shares("Statuses", "Status", outcomes),
        _roles(vertices),
        _degrees(vertices),
        _peers(topology),
        _files(topology),
    ]
    return report_page(name, overview, _figures(topology, vertices), sections, "Peers")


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
            "Files": (f"{sum(lists):,}", f"listed by {plural(len(lists), 'peer')}"),
        }
    )


def _network(topology: Topology) -> Markup:
    drawn, total = drawn_peers(topology), len(topology.vertices)
    keys = (tag("span", meaning, css=f"key {colour}") for meaning, colour in LEGEND.items())
    parts = [picture(topology, drawn) if drawn else tag("p", "None.", css="note")]
    if drawn:
        parts.append(
            tag("p", "Tap or click a peer to name it.", css="note", id="peer", role="status")
        )
    if total > len(drawn):
        note = f"The {len(drawn):,} of {total:,} peers nearest to the best connected one."
        parts.append(tag("p", sentence(f"{note} `distcrawl graph JOBDIR` gives all."), css="note"))
    return tag("section", tag("header", tag("h2", "The network"), *keys), *parts, css="card wide")


def _shares(title: str, heading: str, counts: Counter[str]) -> Markup:
    total = counts.total()
    rows = [
        [tag("span", text), f"{count:,}", f"{count / total:.1%}"]
        for text, count in counts.most_common(MAX_ROWS)
    ]
    headings = {heading: "fill", "Peers": "number", "Share": "number"}
    return card(title, headings, rows, len(counts), ALL_PEERS)


def _roles(vertices: list[Vertex]) -> Markup:
    rows = []
    for role in (ULTRAPEER, LEAF, None):
        if group := [vertex for vertex in vertices if vertex.role == role]:
            active, unvisited = _active(group), sum(not vertex.status for vertex in group)
            other = sum(vertex.status == Status.NOT_GNUTELLA for vertex in group)
            counts = (len(group), active, other, len(group) - active - other - unvisited, unvisited)
            rows.append([tag("span", role or "unknown"), *(f"{count:,}" for count in counts)])
    numbers = dict.fromkeys(
        ("Peers", "Active", "Not Gnutella", "No answer", "Not visited"), "number"
    )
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


def _peers(topology: Topology) -> Markup:
    ranked = sorted(topology.vertices.items(), key=lambda item: (-item[1].degree, item[0]))
    rows = []
    for address, vertex in ranked[:MAX_ROWS]:
        details = tag("div", ", ".join(filter(None, (vertex.hostname, vertex.agent))))
        status = _status(vertex) if vertex.status else "not visited"
        rows.append([tag("div", address, details), vertex.role or "", status, f"{vertex.degree:,}"])
    headings = {"Address": "fill", "Role": "", "Status": "reason", "Links": "number"}
    rest = "`distcrawl graph JOBDIR` gives all."
    return card("Best connected peers", headings, rows, len(ranked), rest, css="card wide")


def _files(topology: Topology) -> Markup:
    rows = []
    for key, sharers in topology.sharers.most_common(MAX_ROWS):
        file = topology.files[key]
        name, size = displayable(file["name"]), file["size"]
        bytes_, sha1 = "" if size is None else f"{size:,}", tag("code", file["sha1"] or "")
        rows.append([tag("span", name), sha1, bytes_, f"{sharers:,}"])
    headings = {"Name": "fill", "SHA-1": "roomy", "Bytes": "number", "Peers": "number"}
    return card(
        "Commonest files", headings, rows, len(topology.sharers), ALL_PEERS, css="card wide"
    )


def drawn_peers(topology: Topology) -> list[str]:
    """All, or else the neighbourhood of the best connected."""
    neighbours = defaultdict(list)
    for one, other in sorted(topology.links):
        neighbours[one].append(other)
        neighbours[other].append(one)
    chosen: dict[str, None] = {}
    for start in sorted(topology.vertices, key=lambda address: -len(neighbours[address])):
        queue = [start]
        for address in queue:
            if address not in chosen and len(chosen) < MAX_DRAWN:
                chosen[address] = None
                queue += neighbours[address]
    return list(chosen)


def picture(topology: Topology, addresses: list[str]) -> Markup:
    numbers = {address: number for number, address in enumerate(addresses)}
    links = sorted((numbers[a], numbers[b]) for a, b in topology.links if {a, b} <= numbers.keys())
    places = [(f"{x:.1f}", f"{y:.1f}") for x, y in _layout(len(addresses), links)]
    lines = "".join(f"M{' '.join(places[one])}L{' '.join(places[other])}" for one, other in links)
    dots = (_dot(a, topology.vertices[a], *at) for a, at in zip(addresses, places, strict=True))
    return tag(
        "svg",
        tag("path", d=lines, css="dim", stroke="currentColor", opacity="0.3"),
        *dots,
        viewBox=f"0 0 {WIDTH} {HEIGHT}",
        width="100%",
        role="img",
        css="network",
        **{"aria-label": f"{plural(len(addresses), 'peer')} and {plural(len(links), 'link')}"},
    )


def _dot(address: str, vertex: Vertex, x: str, y: str) -> Markup:
    is_ultrapeer = vertex.role == ULTRAPEER
    kind = "ultrapeer" if is_ultrapeer else "active leaf"
    details = (address, vertex.hostname, vertex.role, vertex.status or "not visited", vertex.agent)
    return tag(
        "circle",
        tag("title", "\n".join(filter(None, details))),
        cx=x,
        cy=y,
        r="7" if is_ultrapeer else "3.5",
        fill="currentColor",
        css=LEGEND[kind if vertex.is_active else "not active"],
    )


def _layout(count: int, links: list[tuple[int, int]]) -> NDArray[np.float64]:
    """Fruchterman and Reingold's: all repel each other, and links attract. Points are complex."""
    rng = np.random.default_rng(0)
    points = (rng.normal(size=count) + 1j * rng.normal(size=count)) * count**0.5 / 4
    ones, others = np.array(links, dtype=int).reshape(-1, 2).T
    for reach in np.geomspace(count**0.5 / 4, 0.02, STEPS):
        apart = points[:, None] - points
        force = (apart / (apart.real**2 + apart.imag**2 + 1e-9)).sum(axis=1) - GRAVITY * points
        stretch = points[ones] - points[others]
        np.add.at(force, ones, -stretch * abs(stretch))
        np.add.at(force, others, stretch * abs(stretch))
        points += force * np.minimum(reach / (abs(force) + 1e-9), 1)
    places = np.column_stack((points.real, points.imag))
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    room = np.array((WIDTH, HEIGHT)) / 2
    fitted: NDArray[np.float64] = room + places * (room - MARGIN) / (places.max(axis=0) + 1e-9)
    return fitted
