"""`export --since`: the pages that came, changed or went since a moment, as whole records.

Invariant: whoever holds the export of that moment or of any later one, and applies these records
by their URL, holds the export of now. So the spans of two runs may overlap.
"""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from distcrawl.core.errors import CrawlError
from distcrawl.store.results.journal import Kind, record_in, scan_all

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}

_ENDS = (Kind.GONE, Kind.NOW_DUPLICATE, Kind.NOW_SKIP)  # Each takes a page out of the export.
_NEWEST = "ORDER BY time DESC, journal DESC, offset DESC LIMIT 1"
# For each URL with a line in the span: its last page, and whether it stood then and stands now.
_CHOOSE = f"""
    CREATE TABLE changes AS SELECT
        (SELECT rowid FROM lines WHERE key = touched.key AND is_page {_NEWEST}) AS page,
        (SELECT is_page FROM lines WHERE key = touched.key AND time < :since {_NEWEST}) AS stood,
        (SELECT is_page FROM lines WHERE key = touched.key {_NEWEST}) AS stands
    FROM (SELECT DISTINCT key FROM lines WHERE time >= :since) AS touched
"""
_LIST = """
    SELECT offset, CASE WHEN NOT stands THEN 'gone' WHEN stood THEN 'changed' ELSE 'new' END
    FROM changes JOIN lines ON lines.rowid = page
    WHERE journal = :journal AND (stood OR time >= :since) ORDER BY offset
"""


def seconds_in(age: str) -> float | None:
    """Of an age such as 36h or 7d."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", age)
    return float(parts[1]) * SECONDS[parts[2]] if parts else None


def moment_of(since: str | date | timedelta) -> float:
    """In seconds since 1970. Text with no zone is in UTC, as `fetched_at` is."""
    if isinstance(since, timedelta):
        return time.time() - since.total_seconds()
    if isinstance(since, datetime):
        return since.timestamp()  # With no zone it is local, as everywhere in Python.
    if (age := seconds_in(text := str(since).strip())) is not None:
        return time.time() - age
    if "-" in text:  # Or a count of seconds might pass for a date.
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.upper())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise CrawlError(
        f"--since {text!r} is no time and no age. Give one such as 2026-12-01T00:00:00Z, "
        "2026-12-01, 36h or 1d."
    )


class Changes:
    """Like a `Selection` of pages. A gone page is given as its last record."""

    def __init__(self, journals: Sequence[Path], since: float, warn: Callable[[str], None]) -> None:
        self._journals = journals
        self._since = since
        self._index = index = sqlite3.connect("")
        index.execute("CREATE TABLE lines (key, time, journal, offset, is_page)")
        index.executemany("INSERT INTO lines VALUES (?, ?, ?, ?, ?)", _rows(journals, warn))
        index.execute("CREATE INDEX history ON lines (key, time, journal, offset)")
        index.execute(_CHOOSE, {"since": since})
        index.execute("CREATE INDEX chosen ON changes (page)")
        index.execute("CREATE INDEX place ON lines (journal, offset)")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, path in enumerate(self._journals):
            with path.open("rb") as file:
                values = {"journal": number, "since": self._since}
                for offset, change in self._index.execute(_LIST, values):
                    file.seek(offset)
                    yield record_in(file.readline()) | {"change": change}

    def close(self) -> None:
        self._index.close()


def _rows(journals: Sequence[Path], warn: Callable[[str], None]) -> Iterator[tuple[Any, ...]]:
    for number, line in scan_all(journals, warn):
        if line.kind == Kind.PAGE or line.kind in _ENDS:
            key = line.key or f"{number} {line.offset}".encode()  # Such an item replaces no other.
            yield key, line.time, number, line.offset, line.kind == Kind.PAGE
