"""The links between hosts, counted by a node as it crawls."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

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
