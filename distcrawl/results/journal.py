"""The journal: all that a node found, in the order that it found it.

Its first line states the format. Every other line is `[kind, time, key, record]`. A key may come
more than once, after a crash or a retry; `export` chooses.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from distcrawl.errors import CrawlError
from distcrawl.results.appendfile import AppendFile

FORMAT = 1
_HEADER_KEY = "distcrawl_journal"


class Kind(StrEnum):
    PAGE = "page"
    DUPLICATE = "duplicate"
    FAILURE = "failure"
    SKIP = "skip"
    REDIRECT = "redirect"
    VISIT = "visit"  # The version that was fetched, for a recrawl.
    NEARER = "nearer"  # A URL was found again, at a smaller depth.
    GONE = "gone"
    NOW_DUPLICATE = "now duplicate"  # Found by a recrawl, so it replaces an earlier page.


class Line(NamedTuple):
    offset: int
    kind: str
    time: float
    key: str | None  # The URL; None for an item that has none.
    record: dict[str, Any]


class Journal:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        has_header = path.exists() and _check_header(path)
        self.file = AppendFile(path, overwrite=not has_header)
        self.listeners: list[Callable[[Kind, float, Mapping[str, Any]], None]] = []
        self._clock = clock
        if not has_header:
            self.file.write(orjson.dumps({_HEADER_KEY: FORMAT}) + b"\n")
            self.file.flush()

    def record(self, kind: Kind, record: Mapping[str, Any], key: str | None = None) -> None:
        url, time = key or record.get("url"), round(self._clock(), 3)
        line = [kind, time, url if isinstance(url, str) else None, record]
        self.file.write(orjson.dumps(line, default=str, option=orjson.OPT_APPEND_NEWLINE))
        for listener in self.listeners:
            listener(kind, time, record)


def scan(path: Path, damaged: Callable[[int], None]) -> Iterator[Line]:
    """The whole lines so far. Safe while the node writes. `damaged` is given line numbers."""
    if not _check_header(path):
        return
    with path.open("rb") as file:
        offset = len(file.readline())
        for number, text in enumerate(file, start=2):
            if not text.endswith(b"\n"):
                return
            try:
                kind, time, key, record = orjson.loads(text)
            except (ValueError, TypeError):
                damaged(number)
            else:
                yield Line(offset, kind, time, key, record)
            offset += len(text)


def scan_all(paths: Sequence[Path], warn: Callable[[str], None]) -> Iterator[tuple[int, Line]]:
    """Each line, with the index of its journal."""

    def damaged(path: Path, number: int) -> None:
        warn(f"Line {number} of {path} is damaged, and was left out.")

    for index, path in enumerate(paths):
        for line in scan(path, partial(damaged, path)):
            yield index, line


def record_in(line: bytes) -> dict[str, Any]:
    record: dict[str, Any] = orjson.loads(line)[3]
    return record


def _check_header(path: Path) -> bool:
    """False for a journal that a crash cut short before its header was whole."""
    with path.open("rb") as file:
        header = file.readline(4096)
    if not header.endswith(b"\n") and f'{{"{_HEADER_KEY}"'.encode().startswith(header[:20]):
        return False
    try:
        version = int(orjson.loads(header)[_HEADER_KEY])
    except (ValueError, TypeError, KeyError):
        raise CrawlError(f"{path} is not a distcrawl journal. Choose another folder.") from None
    if version > FORMAT:
        raise CrawlError(
            f"{path} has format {version}, newer than this distcrawl's {FORMAT}. Upgrade distcrawl."
        )
    return True
