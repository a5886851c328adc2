"""Each URL once, out of any number of journals.

The first pass keeps the place of each URL's best record in a temporary database on disk, and the
second reads those records, so memory grows with neither the number of pages nor their text.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from distcrawl.errors import CrawlError
from distcrawl.job import Job
from distcrawl.results.journal import Kind, record_in, scan

# The other kinds rank alike, so a failure that a retry turned into a redirect is no longer listed.
_RANK: dict[str, int] = {Kind.PAGE: 2, Kind.DUPLICATE: 1}

_KEEP_BEST = """
    INSERT INTO best VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
    SET (rank, time, kind, journal, offset) =
        (excluded.rank, excluded.time, excluded.kind, excluded.journal, excluded.offset)
    WHERE (excluded.rank, excluded.time) >= (rank, time)
"""


def journals_in(folders: Sequence[Path]) -> list[Path]:
    """A folder is a node's, or holds nodes' folders, as that of `distcrawl up` does."""
    journals: list[Path] = []
    for folder in folders:
        own = Job(folder).journal
        found = [own] if own.is_file() else []
        found += sorted(folder.glob(f"*/{own.name}"))
        if not found:
            problem = "holds no journal" if folder.is_dir() else "is not a folder"
            raise CrawlError(f"{folder} {problem}. Give the JOBDIR of a crawl.")
        journals += found
    return list({path.resolve(): path for path in journals}.values())


def export(
    folders: Sequence[Path], kind: Kind, warn: Callable[[str], None]
) -> Iterator[dict[str, Any]]:
    def damaged(path: Path, number: int) -> None:
        warn(f"Line {number} of {path} is damaged, and was left out.")

    journals = journals_in(folders)
    with closing(sqlite3.connect("")) as index:
        index.execute("CREATE TABLE best (key UNIQUE, rank, time, kind, journal, offset)")
        for number, path in enumerate(journals):
            rows = (
                (line.key, _RANK.get(line.kind, 0), line.time, line.kind, number, line.offset)
                for line in scan(path, partial(damaged, path))
            )
            index.executemany(_KEEP_BEST, rows)
        index.execute("CREATE INDEX place ON best (kind, journal, offset)")
        for number, path in enumerate(journals):
            query = "SELECT offset FROM best WHERE kind = ? AND journal = ? ORDER BY offset"
            with path.open("rb") as file:
                for (offset,) in index.execute(query, (kind.value, number)):
                    file.seek(offset)
                    yield record_in(file.readline())
