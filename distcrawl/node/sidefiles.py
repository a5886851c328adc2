"""The JSON Lines files that a node keeps beside its journal. They are never synced."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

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
