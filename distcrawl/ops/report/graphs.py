"""Graphs as GraphML, and a Gnutella network as Graphviz DOT too."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from xml.sax.saxutils import escape, quoteattr

from distcrawl.node.sidefiles import Row
from distcrawl.ops.report.topology import Topology
from distcrawl.web.gnutella.handshake import ULTRAPEER

Data = Mapping[str, str | int | None]

MOST_FOR_NEATO = 500
_PEER_KEYS = dict.fromkeys(("status", "role", "agent", "hostname"), "string") | dict.fromkeys(
    ("code", "files", "degree"), "int"
)


def graphml(
    nodes: Iterable[tuple[str, Data]],
    edges: Iterable[tuple[str, str, Data]],
    *,
    node_keys: Mapping[str, str],
    edge_keys: Mapping[str, str],
    directed: bool,
) -> Iterator[str]:
    """The document's lines. The keys are given with their types."""
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for owner, keys in (("node", node_keys), ("edge", edge_keys)):
        for key, kind in keys.items():
            yield f'  <key id="{key}" for="{owner}" attr.name="{key}" attr.type="{kind}"/>'
    yield f'  <graph edgedefault="{"directed" if directed else "undirected"}">'
    for name, data in nodes:
        yield f"    <node id={quoteattr(name)}>{_data(data)}</node>"
    for source, target, data in edges:
        ends = f"source={quoteattr(source)} target={quoteattr(target)}"
        yield f"    <edge {ends}>{_data(data)}</edge>"
    yield "  </graph>"
    yield "</graphml>"


def _data(data: Data) -> str:
    return "".join(
        f'<data key="{key}">{escape(str(value))}</data>'
        for key, value in data.items()
        if value is not None
    )


def peers_graphml(topology: Topology) -> Iterator[str]:
    return graphml(
        ((address, asdict(vertex)) for address, vertex in sorted(topology.vertices.items())),
        ((one, other, {}) for one, other in sorted(topology.links)),
        node_keys=_PEER_KEYS,
        edge_keys={},
        directed=False,
    )


def peers_dot(topology: Topology) -> Iterator[str]:
    """An ultrapeer is a box, and a peer that gave no sign of life is dashed."""
    yield "graph gnutella {"
    is_large = len(topology.vertices) > MOST_FOR_NEATO
    layout = "layout=sfdp, overlap=scale" if is_large else "layout=neato, overlap=false"
    yield f'  graph [{layout}]; node [fontname="sans"];'
    for address, vertex in sorted(topology.vertices.items()):
        label = "\\n".join(
            _escaped(line).replace("&", "&amp;")  # Graphviz reads entities in a label.
            for line in (address, vertex.agent)
            if line
        )
        attributes = [f'label="{label}"']
        attributes += [
            f'{key}="{_escaped(str(value))}"'
            for key, value in asdict(vertex).items()
            if value is not None
        ]
        attributes += ["shape=box"] * (vertex.role == ULTRAPEER)
        attributes += ["style=dashed"] * (not vertex.is_active)
        yield f'  "{_escaped(address)}" [{", ".join(attributes)}];'
    for one, other in sorted(topology.links):
        yield f'  "{_escaped(one)}" -- "{_escaped(other)}";'
    yield "}"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')


Edge = tuple[str, str, int]


def _graph(rows: Iterable[Row], min_pages: int) -> tuple[list[str], list[str], list[Edge]]:
    """The hosts of which a page was read, the others, and the links."""
    links: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for host, targets in rows:
        links[host].update(targets)
    edges = [
        (host, target, pages)
        for host, targets in sorted(links.items())
        for target, pages in sorted(targets.items())
        if pages >= min_pages
    ]
    return sorted(links), sorted({target for _, target, _ in edges} - links.keys()), edges


def hosts_graphml(rows: Iterable[Row], min_pages: int) -> Iterator[str]:

    read, unread, edges = _graph(rows, min_pages)
    return graphml(
        [
            (host, {"read": word})
            for word, hosts in (("true", read), ("false", unread))
            for host in hosts
        ],
        [(host, target, {"pages": pages}) for host, target, pages in edges],
        node_keys={"read": "boolean"},
        edge_keys={"pages": "int"},
        directed=True,
    )


def dot(rows: Iterable[Row], min_pages: int) -> Iterator[str]:
    """The graph's lines. A host of which no page was read is dashed."""
    read, unread, edges = _graph(rows, min_pages)
    yield "digraph hosts {"
    yield '  graph [rankdir=LR, overlap=false]; node [shape=box, style=rounded, fontname="sans"];'
    # A normalised host has no quote or backslash, so none needs an escape.
    for host in read:
        yield f'  "{host}";'
    for host in unread:
        yield f'  "{host}" [style="rounded,dashed"];'
    for host, target, pages in edges:
        yield f'  "{host}" -> "{target}" [label={pages}, penwidth={1 + math.log10(pages):.1f}];'
    yield "}"
