"""The links that lead to a dead URL, as the pages hold them now, in a temporary database."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from distcrawl.store.results.journal import Kind, scan_all
from distcrawl.store.results.linkgraph import Role, page_links, unpacked

_SCHEMA = """
    CREATE TABLE dead (url PRIMARY KEY, reason) WITHOUT ROWID;
    CREATE TABLE answers (url UNIQUE, time, target, referer);  -- Each URL's newest.
    CREATE TABLE led (target, referer, PRIMARY KEY (target, referer)) WITHOUT ROWID;
    CREATE TABLE read (url PRIMARY KEY) WITHOUT ROWID;  -- What it links to now is known.
    CREATE TABLE sitemaps (url UNIQUE, time, links);
    CREATE TABLE holders (link, page, PRIMARY KEY (link, page)) WITHOUT ROWID;
"""
_ANSWER = """
    INSERT INTO answers VALUES (?, ?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (time, target, referer) = (excluded.time, excluded.target, excluded.referer)
    WHERE excluded.time >= time
"""
_SITEMAP = """
    INSERT INTO sitemaps VALUES (?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (time, links) = (excluded.time, excluded.links) WHERE excluded.time >= time
"""
_FIND_ENDS = """
    CREATE INDEX redirects ON answers (target) WHERE target NOTNULL;
    CREATE TABLE ends (link PRIMARY KEY, dead) WITHOUT ROWID;
    WITH RECURSIVE leads (link, dead) AS (
        SELECT url, url FROM dead UNION
        SELECT url, dead FROM leads JOIN answers ON target = link
        WHERE url NOT IN (SELECT url FROM dead)
    ) INSERT OR IGNORE INTO ends SELECT * FROM leads;
"""
# The first page found to link to a URL, or '' for a seed. Other spiders, and an earlier release,
# record no more. After a recrawl it may be out of date.
_ADD_REFERERS = """
    INSERT OR IGNORE INTO holders SELECT link, referer FROM ends JOIN answers ON url = link
    WHERE NOT (? AND referer IN read) AND
"""
# A redirect passes its referer on, which does not hold the target. In a loop each URL is a target.
_NOT_LED_THERE = """
    NOT EXISTS (SELECT 1 FROM led WHERE led.target = link AND led.referer = answers.referer)
"""
_HELD_BY_NONE = "link = dead AND dead NOT IN (SELECT dead FROM holders JOIN ends USING (link))"
_MOST_HELD = """
    SELECT link, dead, reason, sum(page != '') AS pages FROM holders JOIN ends USING (link)
    JOIN dead ON dead.url = dead GROUP BY link ORDER BY pages DESC, link LIMIT ?
"""
_ANSWERS = (Kind.PAGE, Kind.DUPLICATE, Kind.FAILURE, Kind.REDIRECT, Kind.VISIT)


class BrokenLink(NamedTuple):
    url: str  # As the pages hold it.
    end: str  # After any redirects.
    reason: str
    page_count: int
    pages: list[str]  # Some of them. Sitemaps count as pages.


class BrokenLinks(NamedTuple):
    links: list[BrokenLink]  # Those that most pages hold.
    total: int
    unlinked: int  # Dead URLs that no page holds any more.


def find_broken_links(
    journals: Sequence[Path], dead: Iterable[Mapping[str, Any]], *, most: int, most_pages: int
) -> BrokenLinks:
    """`dead` are records with `url` and `reason`."""
    with closing(sqlite3.connect("")) as database:
        run = database.execute
        database.executescript(_SCHEMA)
        rows = ((str(each["url"]), each["reason"]) for each in dead)
        if database.executemany("INSERT OR IGNORE INTO dead VALUES (?, ?)", rows).rowcount <= 0:
            return BrokenLinks([], 0, 0)
        was_recrawled = _read_answers(database, journals)
        database.executescript(_FIND_ENDS)
        wanted = {hash(link) for (link,) in run("SELECT link FROM ends")}
        database.executemany(
            "INSERT OR IGNORE INTO holders SELECT link, ? FROM ends WHERE link = ?",
            (
                (page, link)
                for page, links in _sources(database, journals)
                for link in links
                if hash(link) in wanted
            ),
        )
        run(_ADD_REFERERS + _NOT_LED_THERE, (was_recrawled,))
        run(_ADD_REFERERS + _HELD_BY_NONE, (was_recrawled,))

        def pages_of(link: str) -> list[str]:
            query = "SELECT page FROM holders WHERE link = ? AND page != '' ORDER BY page LIMIT ?"
            return [page for (page,) in run(query, (link, most_pages))]

        held = (
            "SELECT count(DISTINCT link), count(DISTINCT dead) FROM holders JOIN ends USING (link)"
        )
        total, linked = run(held).fetchone()
        return BrokenLinks(
            [BrokenLink._make((*row, pages_of(row[0]))) for row in run(_MOST_HELD, (most,))],
            total,
            run("SELECT count(*) FROM dead").fetchone()[0] - linked,
        )


def _quietly(_: str) -> None:
    """The caller has read the journals before, and has been warned."""


def _read_answers(database: sqlite3.Connection, journals: Sequence[Path]) -> bool:
    """Returns whether there was a recrawl, after which a referer may be out of date."""
    run, was_recrawled = database.execute, False
    for _, (_, kind, time, url, record, _) in scan_all(journals, _quietly):
        if kind in _ANSWERS and url:
            target = record["target"] if kind == Kind.REDIRECT else None
            referer = str(record.get("referer") or "")
            run(_ANSWER, (url, time, target, referer))
            if kind == Kind.FAILURE and (link := record.get("link", url)) != url:
                run(_ANSWER, (link, time, target := url, referer))  # Another spider's redirects.
            if target:
                run("INSERT OR IGNORE INTO led VALUES (?, ?)", (target, referer))
            was_recrawled |= kind == Kind.VISIT and "round" in record
        elif kind in (Kind.LINKS, Kind.GONE):
            run("INSERT OR IGNORE INTO read VALUES (?)", (url,))
            if record.get("role") == Role.SITEMAP:
                run(_SITEMAP, (url, time, orjson.dumps(record["links"])))
    return was_recrawled


def _sources(
    database: sqlite3.Connection, journals: Sequence[Path]
) -> Iterator[tuple[str, list[str]]]:
    yield from page_links(journals, _quietly)
    for url, links in database.execute("SELECT url, links FROM sitemaps"):
        yield url, unpacked(orjson.loads(links))["targets"]
