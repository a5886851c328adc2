"""A Gnutella network as its crawl's records tell it: peers, links, and who shares what."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distcrawl.store.results.export import best_records, journals_in
from distcrawl.store.results.journal import Kind, scan
from distcrawl.web.gnutella.addresses import SCHEME
from distcrawl.web.gnutella.handshake import LEAF, ULTRAPEER
from distcrawl.web.gnutella.text import displayable
from distcrawl.web.gnutella.visit import Status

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
