"""Each URL once, out of any number of journals.

The first pass keeps the place of each URL's best record in a temporary database on disk, and the
second reads those records, so memory grows with neither the number of pages nor their text.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.core.reasons import AFTER_ITEMS, Code, Reason
from distcrawl.store.results.journal import Kind, Line, record_in, scan_all

# What a recrawl finds in a page's place ranks with pages, so the newest of them stands. The other
# kinds rank alike, so a failure that a retry turned into a redirect is no longer listed.
_RANK: dict[str, int] = {
    **dict.fromkeys((Kind.PAGE, Kind.GONE, Kind.NOW_DUPLICATE, Kind.NOW_SKIP), 2),
    Kind.DUPLICATE: 1,
}
_LISTED_AS: dict[str, str] = {
    Kind.NOW_DUPLICATE: Kind.DUPLICATE.value,
    Kind.NOW_SKIP: Kind.SKIP.value,
}
_UNREAD = "text_error"  # A file with this field is a page, and its text is listed as skipped.

_KEEP_BEST = """
    INSERT INTO best VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE
    SET (rank, time, kind, journal, offset) =
        (excluded.rank, excluded.time, excluded.kind, excluded.journal, excluded.offset)
    WHERE (excluded.rank, excluded.time) >= (rank, time)
"""
# A page that failed after an item is in both lists, until it is fetched again. For that the failure
# has a second row, whose key is the URL as bytes.
_DROP_RETRIED = """
    DELETE FROM best AS failure WHERE key >= x'' AND EXISTS (
        SELECT 1 FROM best WHERE key = CAST(failure.key AS TEXT)
        AND (time, journal, offset) >= (failure.time, failure.journal, failure.offset)
    )
"""

_STEP = "SELECT target, walk FROM hops WHERE url = ?"
_NO_HOP = (None, -1)


def journals_in(folders: Sequence[Path]) -> list[Path]:
    """A folder is a node's, or holds nodes' folders, as that of `distcrawl up` does."""
    journals: list[Path] = []
    for folder in folders:
        own = JobDir(folder).journal
        found = [own] if own.is_file() else []
        found += sorted(folder.glob(f"*/{own.name}"))
        if not found:
            problem = "holds no journal" if folder.is_dir() else "is not a folder"
            raise CrawlError(f"{folder} {problem}. Give the JOBDIR of a crawl.")
        journals += found
    return list({path.resolve(): path for path in journals}.values())


class Selection:
    """The records of one kind. They are the same each time, though the nodes write on."""

    def __init__(self, journals: Sequence[Path], kind: Kind, warn: Callable[[str], None]) -> None:
        self._journals = journals
        self._kind = kind
        self._index = sqlite3.connect("")
        self._index.execute("CREATE TABLE best (key UNIQUE, rank, time, kind, journal, offset)")
        self._index.execute("CREATE TABLE unread (journal, offset)")
        self._index.executemany(_KEEP_BEST, _rows(self._noting_unread(scan_all(journals, warn))))
        self._index.execute(_DROP_RETRIED)
        self._index.execute("CREATE INDEX place ON best (kind, journal, offset)")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.of_kind(self._kind)

    def of_kind(self, kind: Kind) -> Iterator[dict[str, Any]]:
        yield from self._records(kind)
        if kind == Kind.SKIP:
            for page in self._records(Kind.PAGE, only_unread=True):
                yield {"url": page["url"], "reason": page[_UNREAD], "referer": page.get("referer")}
        if kind == Kind.FAILURE:
            redirects = ((each["url"], each["target"]) for each in self._records(Kind.REDIRECT))
            for url in urls_in_loops(redirects):
                yield {
                    "url": url,
                    "reason": str(Reason(Code.LOOP)),
                    "referer": self._record_of(url).get("referer"),
                }

    def _record_of(self, url: str) -> dict[str, Any]:
        query = "SELECT journal, offset FROM best WHERE key = ?"
        number, offset = self._index.execute(query, (url,)).fetchone()
        with self._journals[number].open("rb") as file:
            file.seek(offset)
            return record_in(file.readline())

    def _noting_unread(self, lines: Iterable[tuple[int, Line]]) -> Iterator[tuple[int, Line]]:
        for journal, line in lines:
            if line.kind == Kind.PAGE and line.record.get(_UNREAD) and "url" in line.record:
                self._index.execute("INSERT INTO unread VALUES (?, ?)", (journal, line.offset))
            yield journal, line

    def _records(self, kind: Kind, *, only_unread: bool = False) -> Iterator[dict[str, Any]]:
        rows = "best NATURAL JOIN unread" if only_unread else "best"
        query = f"SELECT offset FROM {rows} WHERE kind = ? AND journal = ? ORDER BY offset"
        for number, path in enumerate(self._journals):
            with path.open("rb") as file:
                for (offset,) in self._index.execute(query, (kind.value, number)):
                    file.seek(offset)
                    yield record_in(file.readline())

    def close(self) -> None:
        self._index.close()


def _is_outcome(line: Line) -> bool:
    """A sitemap leaves only a visit, which must end any failure or redirect before it."""
    if line.kind == Kind.VISIT:
        return "no_page" in line.record["version"]
    return line.kind not in (Kind.NEARER, Kind.LINKS)


def _rows(lines: Iterable[tuple[int, Line]]) -> Iterator[tuple[Any, ...]]:
    for journal, line in lines:
        if _is_outcome(line):
            offset, kind, time, key, record, _ = line
            row = _RANK.get(kind, 0), time, _LISTED_AS.get(kind, kind), journal, offset
            yield key, *row
            if (
                kind == Kind.FAILURE
                and key
                and Reason.parse(record.get("reason", "")).code in AFTER_ITEMS
            ):
                yield key.encode(), *row


def best_records(
    folders: Sequence[Path], kinds: Sequence[Kind], warn: Callable[[str], None]
) -> Iterator[tuple[Kind, dict[str, Any]]]:
    with closing(Selection(journals_in(folders), Kind.PAGE, warn)) as selection:
        for kind in kinds:
            for record in selection.of_kind(kind):
                yield kind, record


def urls_in_loops(redirects: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Find redirect loops, on disk and in linear time. Each redirect is a URL and its target.

    When URLs on two nodes redirect to each other, each node drops its target as already seen.
    Only the journals together show the loop.
    """
    with closing(sqlite3.connect("")) as database:
        run = database.execute
        run("CREATE TABLE hops (url UNIQUE, target, walk)")
        database.executemany("INSERT INTO hops VALUES (?, ?, NULL)", redirects)
        run("CREATE TABLE starts AS SELECT url FROM hops WHERE target IN (SELECT url FROM hops)")
        for walk, (url,) in enumerate(run("SELECT url FROM starts")):
            while (hop := run(_STEP, (url,)).fetchone() or _NO_HOP)[1] is None:
                run("UPDATE hops SET walk = ? WHERE url = ?", (walk, url))
                url = hop[0]
            if hop[1] == walk:  # This walk has been here before.
                entrance = url
                yield entrance
                while (url := run(_STEP, (url,)).fetchone()[0]) != entrance:
                    yield url
