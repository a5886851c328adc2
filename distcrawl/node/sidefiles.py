"""The JSON Lines files that a node keeps beside its journal. They are never synced."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from distcrawl.web.urls import host_of

HISTORY = "history.jsonl"  # [time, fetched, queued] of the whole crawl.
HOST_LINKS = "hostlinks.jsonl"  # [host, {other host: pages that link to it}], to be added up.


def append(path: Path, rows: Iterable[Any]) -> None:
    if lines := b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows):
        with path.open("ab") as file:
            file.write(lines)


def rows_beside(journals: Sequence[Path], name: str) -> Iterator[Any]:
    """Lines that a crash tore are passed over."""
    for path in (journal.with_name(name) for journal in journals):
        if path.exists():
            with path.open("rb") as file:
                for line in file:
                    with contextlib.suppress(orjson.JSONDecodeError):
                        yield orjson.loads(line)


Row = tuple[str, Mapping[str, int]]  # A host, and how many of its pages link to each other host.


class HostLinks:
    """The links between hosts, counted as the node crawls."""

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
