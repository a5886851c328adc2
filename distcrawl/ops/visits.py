"""The last visit to each page, out of any number of journals, in a temporary database on disk."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from distcrawl.frontier.recrawl import Change
from distcrawl.store.results.journal import Kind, Line, scan_all
from distcrawl.web.targets import spelt_network

_SCHEMA = """
    CREATE TABLE visits (url UNIQUE, time, visit);
    CREATE TABLE depths (url PRIMARY KEY, depth) WITHOUT ROWID;
    CREATE TABLE changes (url UNIQUE, round, time, change, reason);
"""
_VISIT = """
    INSERT INTO visits VALUES (?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (time, visit) = (excluded.time, excluded.visit) WHERE excluded.time >= time
"""
_DEPTH = """
    INSERT INTO depths VALUES (?, ?) ON CONFLICT (url) DO UPDATE
    SET depth = min(depth, excluded.depth)
"""
_CHANGE = """
    INSERT INTO changes VALUES (?, ?, ?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (round, time, change, reason) =
        (excluded.round, excluded.time, excluded.change, excluded.reason)
    WHERE (excluded.round, excluded.time) >= (round, time)
"""


class Visit(NamedTuple):
    url: str
    time: float
    depth: int  # The least at which the page was found.
    referer: str | None
    version: dict[str, str]
    round: int  # 0 for the first crawl.
    change: str | None
    network: str  # Of the page that led to it.


class History:
    def __init__(self, journals: Sequence[Path], warn: Callable[[str], None]) -> None:
        self.last_round = 0
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        for _, line in scan_all(journals, warn):
            if line.kind in (Kind.VISIT, Kind.NEARER):
                self._take(line)

    def _take(self, line: Line) -> None:
        run, visit = self._database.execute, line.record
        run(_DEPTH, (line.key, visit["depth"]))
        if line.kind == Kind.VISIT:
            run(_VISIT, (line.key, line.time, orjson.dumps(visit)))
            self.last_round = max(self.last_round, visit.get("round", 0))
        if change := visit.get("change"):
            run(_CHANGE, (line.key, visit["round"], line.time, change, visit.get("reason")))

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM visits").fetchone()[0])

    def visits(self) -> Iterator[Visit]:
        query = "SELECT url, time, depth, visit FROM visits CROSS JOIN depths USING (url)"
        for url, time, depth, packed in self._database.execute(query):
            visit = orjson.loads(packed)
            number, change = visit.get("round", 0), visit.get("change")
            network = visit.get("network") or spelt_network(url)
            yield Visit(
                url, time, depth, visit["referer"], visit["version"], number, change, network
            )

    def counts(self) -> dict[Change, int]:
        """Of the last recrawl."""
        query = "SELECT change, count(*) FROM changes WHERE round = ? GROUP BY change"
        rows = self._database.execute(query, (self.last_round,))
        return {Change(change): count for change, count in rows}

    def changes(self) -> Iterator[dict[str, Any]]:
        """Of the last recrawl."""
        query = "SELECT url, change, reason FROM changes WHERE round = ?"
        for url, change, reason in self._database.execute(query, (self.last_round,)):
            yield {"url": url, "change": change, "reason": reason}

    def close(self) -> None:
        self._database.close()
