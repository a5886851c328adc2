"""The links between hosts, or between Gnutella peers, as Graphviz DOT or GraphML."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from distcrawl.core.errors import CrawlError
from distcrawl.node.sidefiles import HOST_LINKS, rows_beside
from distcrawl.store.results.export import best_records, journals_in
from distcrawl.store.results.journal import Kind, scan
from distcrawl.store.results.linkgraph import page_links
from distcrawl.web.gnutella import displayable
from distcrawl.web.gnutella.addresses import SCHEME
from distcrawl.web.gnutella.visit import LEAF, ULTRAPEER, Status
from distcrawl.web.urls import host_of

_ALIVE = (Status.ANSWERED, Status.REFUSED, Status.OLD)


@dataclass(slots=True)
class Vertex:
    """Its text is safe to display, but still needs a format's own escapes."""

    status: str | None = None  # None if it was listed, and not visited.
    code: int | None = None
    role: str | None = None  # Its own word; failing that, how its neighbours list it.
    agent: str | None = None
    hostname: str | None = None
    files: int | None = None
    degree: int = 0

    @property
    def is_active(self) -> bool:
        return self.status in _ALIVE


class Topology:
    """A Gnutella network by its crawl's records: peers, links, and who shares what."""

    def __init__(self) -> None:
        self.vertices: dict[str, Vertex] = {}
        self.links: set[tuple[str, str]] = set()  # Each once, if either end lists the other.
        self.sharers: Counter[object] = Counter()  # By SHA-1, or else by name and size.
        self.files: dict[object, dict[str, Any]] = {}  # One listing of each of those.
        self.failures: Counter[str] = Counter()  # By reason.

    def add(self, peer: dict[str, Any]) -> None:
        address = peer["address"]
        vertex = self.vertices.setdefault(address, Vertex())
        vertex.status, vertex.code = peer["status"], peer["code"]
        vertex.role = peer["role"] or vertex.role
        vertex.agent = peer["agent"] and displayable(peer["agent"])
        vertex.hostname = peer["hostname"] and displayable(peer["hostname"])
        for field, role in (("leaves", LEAF), ("peers", ULTRAPEER)):
            for other in peer[field] or ():
                self._link(address, other, role)
        if peer["files"] is not None:
            vertex.files = len(peer["files"])
            files = {file["sha1"] or (file["name"], file["size"]): file for file in peer["files"]}
            self.sharers.update(files.keys())
            for key, file in files.items():
                if key not in self.files or self.files[key]["size"] is None:
                    self.files[key] = file

    def _link(self, address: str, other: str, listed_as: str) -> None:
        neighbour = self.vertices.setdefault(other, Vertex())
        pair = min(address, other), max(address, other)
        if address != other and pair not in self.links:
            neighbour.role = neighbour.role or listed_as
            self.links.add(pair)
            neighbour.degree += 1
            self.vertices[address].degree += 1


def is_of_gnutella(folders: Sequence[Path]) -> bool:
    firsts = (next(scan(path, lambda _: None), None) for path in journals_in(folders))
    return any(line and line.key and line.key.startswith(SCHEME) for line in firsts)


def read_topology(folders: Sequence[Path], warn: Callable[[str], None]) -> Topology:
    topology, others = Topology(), 0
    for kind, record in best_records(folders, (Kind.PAGE, Kind.FAILURE), warn):
        if not str(record.get("url")).startswith(SCHEME):
            others += 1
        elif kind == Kind.PAGE:
            topology.add(record)
        else:  # Its reason may name its address.
            host = record["url"][len(SCHEME) :].rpartition(":")[0].strip("[]")
            topology.failures[record["reason"].replace(f" {host} is a ", " a ")] += 1
    if others:
        warn(f"Warning: {others:,} records are not of a Gnutella crawl, and were left out.")
    return topology


Data = Mapping[str, str | int | None]
Row = tuple[str, Mapping[str, int]]  # A host, and how many of its pages link to each other host.

MAX_FOR_NEATO = 500
_PEER_KEYS = dict.fromkeys(("status", "role", "agent", "hostname"), "string") | dict.fromkeys(
    ("code", "files", "degree"), "int"
)


def render_graph(
    folders: Sequence[Path], warn: Callable[[str], None], *, min_pages: int, is_xml: bool
) -> Iterator[str]:
    journals = journals_in(folders)
    if is_of_gnutella(folders):
        if min_pages > 1:
            raise CrawlError("A link between peers has no pages. Leave out --min-pages.")
        return (peers_graphml if is_xml else peers_dot)(read_topology(folders, warn))
    pages = (host_links(*page) for page in page_links(journals, warn))
    rows = chain(pages, rows_beside(journals, HOST_LINKS))
    if (first := next(rows, None)) is None:
        warn("Warning: no links are recorded. The `site` spider does that, by RECORD_LINKS.")
    return (hosts_graphml if is_xml else hosts_dot)(
        chain([first] if first else [], rows), min_pages
    )


def host_links(url: str, links: Sequence[str]) -> Row:
    """One page's. All are normalised. Most links stay on their site, and are not even parsed."""
    root, host = url[: url.index("/", 8) + 1], host_of(url)
    others = {host_of(link) for link in links if not link.startswith(root)}
    return host, dict.fromkeys(others - {host}, 1)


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
    is_large = len(topology.vertices) > MAX_FOR_NEATO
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
        [(host, {"read": "true"}) for host in read] + [(h, {"read": "false"}) for h in unread],
        [(host, target, {"pages": pages}) for host, target, pages in edges],
        node_keys={"read": "boolean"},
        edge_keys={"pages": "int"},
        directed=True,
    )


def hosts_dot(rows: Iterable[Row], min_pages: int) -> Iterator[str]:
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
