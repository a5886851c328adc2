"""The links between hosts: counted by a node as it crawls, and drawn as Graphviz DOT."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from distcrawl.web.urls import host_of

Row = tuple[str, Mapping[str, int]]  # A host, and how many of its pages link to each other host.


class HostLinks:
    def __init__(self) -> None:
        self._targets: defaultdict[str, list[str]] = defaultdict(list)

    def saw_page(self, url: str, links: Sequence[str]) -> None:
        """All are normalised. Most links stay on their site, and are not even parsed."""
        root, host = url[: url.index("/", 8) + 1], host_of(url)
        others = {host_of(link) for link in links if not link.startswith(root)}
        others.discard(host)
        self._targets[host] += others

    def take(self) -> list[Row]:
        """What was seen since the last call."""
        targets, self._targets = self._targets, defaultdict(list)
        return [(host, Counter(others)) for host, others in targets.items()]


def dot(rows: Iterable[Row], min_pages: int) -> Iterator[str]:
    """The graph's lines. A host of which no page was read is dashed."""
    links: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for host, targets in rows:
        links[host].update(targets)
    edges = [
        (host, target, pages)
        for host, targets in sorted(links.items())
        for target, pages in sorted(targets.items())
        if pages >= min_pages
    ]
    yield "digraph hosts {"
    yield '  graph [rankdir=LR, overlap=false]; node [shape=box, style=rounded, fontname="sans"];'
    # A normalised host has no quote or backslash, so none needs an escape.
    for host in sorted(links):
        yield f'  "{host}";'
    for host in sorted({target for _, target, _ in edges} - links.keys()):
        yield f'  "{host}" [style="rounded,dashed"];'
    for host, target, pages in edges:
        yield f'  "{host}" -> "{target}" [label={pages}, penwidth={1 + math.log10(pages):.1f}];'
    yield "}"
