"""A picture of a Gnutella network, as SVG."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from distcrawl.ops.report.markup import Markup, tag
from distcrawl.ops.report.topology import Topology, Vertex
from distcrawl.web.gnutella.handshake import ULTRAPEER

MOST_DRAWN = 600
WIDTH, HEIGHT, MARGIN = 1200, 620, 14
STEPS = 120
GRAVITY = 1.5  # Keeps peers with no links from flying off.
LEGEND = {"ultrapeer": "blue", "active leaf": "green", "no sign of life": "amber"}


def drawn_peers(topology: Topology) -> list[str]:
    """All, or else the neighbourhood of the best connected."""
    neighbours = defaultdict(list)
    for one, other in sorted(topology.links):
        neighbours[one].append(other)
        neighbours[other].append(one)
    chosen: dict[str, None] = {}
    for start in sorted(topology.vertices, key=lambda address: -len(neighbours[address])):
        line = [start]
        for address in line:
            if address not in chosen and len(chosen) < MOST_DRAWN:
                chosen[address] = None
                line += neighbours[address]
    return list(chosen)


def picture(topology: Topology, addresses: list[str]) -> Markup:
    numbers = {address: number for number, address in enumerate(addresses)}
    links = sorted((numbers[a], numbers[b]) for a, b in topology.links if {a, b} <= numbers.keys())
    places = [(f"{x:.1f}", f"{y:.1f}") for x, y in _layout(len(addresses), links)]
    lines = "".join(f"M{' '.join(places[one])}L{' '.join(places[other])}" for one, other in links)
    dots = (_dot(a, topology.vertices[a], *at) for a, at in zip(addresses, places, strict=True))
    return tag(
        "svg",
        tag("path", d=lines, look="dim", stroke="currentColor", opacity="0.3"),
        *dots,
        viewBox=f"0 0 {WIDTH} {HEIGHT}",
        width="100%",
        role="img",
        **{"aria-label": f"{len(addresses):,} peers and their {len(links):,} links"},
    )


def _dot(address: str, vertex: Vertex, x: str, y: str) -> Markup:
    is_ultrapeer = vertex.role == ULTRAPEER
    kind = "ultrapeer" if is_ultrapeer else "active leaf"
    facts = (address, vertex.hostname, vertex.role, vertex.status or "not visited", vertex.agent)
    return tag(
        "circle",
        tag("title", "\n".join(filter(None, facts))),
        cx=x,
        cy=y,
        r="7" if is_ultrapeer else "3.5",
        fill="currentColor",
        look=LEGEND[kind if vertex.is_active else "no sign of life"],
    )


def _layout(count: int, links: list[tuple[int, int]]) -> NDArray[np.float64]:
    """Fruchterman and Reingold's: all repel each other, and links attract. Points are complex."""
    chance = np.random.default_rng(0)
    points = (chance.normal(size=count) + 1j * chance.normal(size=count)) * count**0.5 / 4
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
