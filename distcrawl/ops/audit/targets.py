"""What became of each URL of an audit, from any number of journals, in a temporary database."""

import sqlite3
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from distcrawl.core.reasons import Code, Reason
from distcrawl.ops.audit.verdicts import is_broken
from distcrawl.store.results.journal import Kind, Line
from distcrawl.store.results.linkgraph import Role, ends_page, unpacked
from distcrawl.web.urls import host_of, origin_of, target_of

NOT_REACHED = "not reached"
OVER_LIMIT = "over max_pages"
WENT_AWAY = "its server stopped answering"
BLOCKED = "is blocked"
MOST_HOPS = 50
REMEMBERED = 5_000

_SCHEMA = """
    CREATE TABLE answers (url UNIQUE, time, role, links);
    CREATE TABLE others (url UNIQUE, rank, time, kind, record);
    CREATE TABLE pages (url UNIQUE, title, canonical, digest, is_seed, is_stand_in);
    CREATE TABLE ids (page, id, PRIMARY KEY (page, id)) WITHOUT ROWID;
    CREATE TABLE passed_over (url PRIMARY KEY, reason) WITHOUT ROWID;
    CREATE TABLE inside (name PRIMARY KEY) WITHOUT ROWID;  -- Hosts and origins that gave a page.
"""
_ANSWER = """
    INSERT INTO answers VALUES (?, ?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (time, role, links) = (excluded.time, excluded.role, excluded.links)
    WHERE excluded.time >= time AND (excluded.links NOTNULL OR excluded.role ISNULL OR role ISNULL)
"""
_OTHER = """
    INSERT INTO others VALUES (?, ?, ?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (rank, time, kind, record) = (excluded.rank, excluded.time, excluded.kind, excluded.record)
    WHERE (excluded.rank, excluded.time) >= (rank, time)
"""


class State(Enum):
    WORKS = auto()
    BROKEN = auto()
    UNCHECKED = auto()


class Target(NamedTuple):
    """Where a link leads."""

    state: State
    url: str  # After redirects.
    reason: str = ""
    hops: int = 0
    keeps_fragment: bool = True  # No redirect has put another in its place.
    page: int | None = None  # If it is a page that was read.
    is_stand_in: bool = False
    has_title: bool = False


class Targets:
    def __init__(self, database: sqlite3.Connection, lines: Iterable[Line]) -> None:
        self._run = database.execute
        database.executescript(_SCHEMA)
        for line in lines:
            if line.key and line.key.startswith("http"):
                self._take(line)
        self._why_no_record = NOT_REACHED
        for url, references in self.read(Role.PAGE):
            self._add_page(database, url, references)
            if references.get("max_pages") is not None:
                self._why_no_record = OVER_LIMIT
        self.follow = lru_cache(REMEMBERED)(self._follow)

    def read(self, role: Role) -> Iterator[tuple[str, dict[str, Any]]]:
        for url, links in self._run("SELECT url, links FROM answers WHERE role = ?", (role.value,)):
            yield url, unpacked(orjson.loads(links))

    def set_aside(self, kind: Kind) -> Iterator[tuple[str, str | None]]:
        """The failures or the skips, each with its referer."""
        for url, record in self._run(
            "SELECT url, record FROM others WHERE kind = ?", (kind.value,)
        ):
            yield url, orjson.loads(record).get("referer")

    def has_id(self, page: int, name: str) -> bool:
        return self._has("ids WHERE page = ? AND id = ?", page, name)

    def is_inside(self, url: str) -> bool:
        return self._has("inside WHERE name = ?", host_of(url))

    def names_sitemaps(self, url: str) -> bool:
        is_index = self._has("answers WHERE url = ? AND role = ?", url, Role.SITEMAP.value)
        return is_index or target_of(url) == "/robots.txt"

    def _has(self, rows: str, *values: object) -> bool:
        return self._run(f"SELECT 1 FROM {rows}", values).fetchone() is not None

    def _take(self, line: Line) -> None:
        _, kind, time, url, record, _ = line
        if kind == Kind.LINKS:
            if "role" in record:
                self._run(_ANSWER, (url, time, record["role"], orjson.dumps(record["links"])))
            return
        code, detail = Reason.parse(record.get("reason", "") if kind == Kind.SKIP else "")
        # A skip with such a status is a 204, or a guessed sitemap's answer.
        if kind == Kind.PAGE or (code is Code.HTTP and detail.startswith("2")):
            self._run(_ANSWER, (url, time, Role.CHECKED.value, None))
        elif kind in (Kind.FAILURE, Kind.SKIP) or ends_page(line):
            if ends_page(line):
                self._run(_ANSWER, (url, time, None, None))
            # One page may mark a link as an action, while another has it fetched.
            rank = kind != Kind.SKIP or code in (Code.SOFT_404, Code.LEADS_OUT, Code.HTTP)
            self._run(_OTHER, (url, rank, time, kind, orjson.dumps(record)))

    def _add_page(self, database: sqlite3.Connection, url: str, page: dict[str, Any]) -> None:
        facts = [page.get(n) for n in ("title", "canonical", "digest", "is_seed", "is_stand_in")]
        number = self._run("INSERT INTO pages VALUES (?, ?, ?, ?, ?, ?)", (url, *facts)).lastrowid
        add = database.executemany
        add("INSERT INTO ids VALUES (?, ?)", ((number, name) for name in page.get("ids", ())))
        add("INSERT OR IGNORE INTO passed_over VALUES (?, ?)", page["passed_over"].items())
        add("INSERT OR IGNORE INTO inside VALUES (?)", ((host_of(url),), (origin_of(url),)))

    def _follow(self, url: str) -> Target:
        visited: set[str] = set()
        keeps_fragment = True
        while url not in visited and (hops := len(visited)) <= MOST_HOPS:
            if self._has("answers WHERE url = ? AND role NOTNULL", url):
                query = "SELECT rowid, is_stand_in, title != '' FROM pages WHERE url = ?"
                page = self._run(query, (url,)).fetchone() or ()
                return Target(State.WORKS, url, "", hops, keeps_fragment, *page)
            row = self._run("SELECT kind, record FROM others WHERE url = ?", (url,)).fetchone()
            if row is None:
                row = self._run("SELECT reason FROM passed_over WHERE url = ?", (url,)).fetchone()
                return Target(State.UNCHECKED, url, row[0] if row else self._why_no_record, hops)
            kind, record = row[0], orjson.loads(row[1])
            if kind != Kind.REDIRECT:
                return self._judge(url, kind, Reason.parse(record["reason"]), hops)
            # Only a page that forwards has a reason, and a refresh passes on no fragment.
            keeps_fragment &= "fragment" not in record and "reason" not in record
            visited.add(url)
            url = record["target"]
        reason = Code.LOOP.value if url in visited else f"more than {MOST_HOPS} redirects"
        return Target(State.BROKEN, url, reason)

    def _judge(self, url: str, kind: str, reason: Reason, hops: int) -> Target:
        if reason.code is Code.SOFT_404:
            return Target(State.BROKEN, url, "a soft 404: a made-up URL gives the same page", hops)
        if reason.detail.endswith(BLOCKED) and not self.is_inside(url):
            return Target(
                State.UNCHECKED, url, "its host asked to be left alone, or is blocked", hops
            )
        if kind == Kind.SKIP and reason.code is not Code.HTTP:
            return Target(State.UNCHECKED, url, str(reason), hops + (reason.code is Code.LEADS_OUT))
        if reason.root is Code.CONNECT and self._has("inside WHERE name = ?", origin_of(url)):
            return Target(State.UNCHECKED, url, WENT_AWAY, hops)
        if not is_broken(reason, is_inside=self.is_inside(url)):
            return Target(State.UNCHECKED, url, str(reason), hops)
        if reason.code is Code.LOOP:
            hops = 0
        text = reason.detail if reason.code is Code.NO_ROBOTS else str(reason)
        return Target(State.BROKEN, url, text, hops)
