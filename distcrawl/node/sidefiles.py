"""The JSON Lines files that a node keeps beside its journal. They are never synced."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

HISTORY = "history.jsonl"
# Only an earlier release wrote it: [host, {other host: pages that link to it}], to be added up.
HOST_LINKS = "hostlinks.jsonl"


class HistoryRow(NamedTuple):
    """An earlier release wrote only the first three."""

    time: float
    fetched: int  # By the whole crawl.
    queued: int
    new: int | None = None  # Fetched by this node since its last row. None for a process's first.
    state: str | None = None  # From then on, as the node sees it.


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
