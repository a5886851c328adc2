"""The journal: all that a node found, in the order that it found it.

Its first line states the format. Every other line is `[kind, time, key, record]`. A key may come
more than once, after a crash or a retry; `export` chooses.
"""

from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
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


class Line(NamedTuple):
    offset: int
    kind: str
    time: float
    key: str | None  # The URL; None for an item that has none.


class Journal:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        has_header = path.exists() and _check_header(path)
        self.file = AppendFile(path, overwrite=not has_header)
        self._clock = clock
        if not has_header:
            self.file.write(orjson.dumps({_HEADER_KEY: FORMAT}) + b"\n")
            self.file.flush()

    def record(self, kind: Kind, record: Mapping[str, Any]) -> None:
        url = record.get("url")
        line = [kind, round(self._clock(), 3), url if isinstance(url, str) else None, record]
        self.file.write(orjson.dumps(line, default=str, option=orjson.OPT_APPEND_NEWLINE))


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
                kind, time, key, _ = orjson.loads(text)
            except (ValueError, TypeError):
                damaged(number)
            else:
                yield Line(offset, kind, time, key)
            offset += len(text)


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
