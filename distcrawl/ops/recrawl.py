"""`distcrawl recrawl`: putting a crawl's pages into its queue again.

A revisit's fingerprint comes from the recrawl's number and the page's last visit. So queueing is
safe to repeat: the store has seen the fingerprint until the page has been visited once more.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from scrapy import Spider
from xxhash import xxh3_64_digest

from distcrawl.cluster.crawl import total
from distcrawl.cluster.retry import wake_owners
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, is_supervised
from distcrawl.frontier.codec import Codec, Fingerprinter, link_request
from distcrawl.frontier.recrawl import REVISIT, SITEMAP, Change, Revisit, is_of_earlier_reader
from distcrawl.ops import DEFAULT_CRAWL
from distcrawl.ops.launch.spiderfile import remembered_spider
from distcrawl.ops.status import running_nodes
from distcrawl.ops.target import Place, existing_job, open_crawl
from distcrawl.store.results.journal import Kind, Line, scan_all
from distcrawl.store.values import Entry, by_bucket
from distcrawl.web.sitemaps import MAX_BYTES
from distcrawl.web.targets import spelt_network

_SCHEMA = """
    CREATE TABLE visits (url UNIQUE, time, visit);
    CREATE TABLE depths (url PRIMARY KEY, depth) WITHOUT ROWID;
    CREATE TABLE records (url PRIMARY KEY, time, journal, offset) WITHOUT ROWID;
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
_RECORD = """
    INSERT INTO records VALUES (?, ?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (time, journal, offset) = (excluded.time, excluded.journal, excluded.offset)
    WHERE excluded.time >= time
"""
_CHANGE = """
    INSERT INTO changes VALUES (?, ?, ?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (round, time, change, reason) =
        (excluded.round, excluded.time, excluded.change, excluded.reason)
    WHERE (excluded.round, excluded.time) >= (round, time)
"""

BATCH = 1000

Say = Callable[[str], None]


class Visit(NamedTuple):
    url: str
    time: float
    depth: int  # The least at which the page was found.
    referer: str | None
    version: dict[str, str]
    round: int  # 0 for the first crawl.
    change: str | None
    network: str  # Of the page that led to it.


class VisitHistory:
    """The last visit to each page, from any number of journals, in a temporary database."""

    def __init__(self, journals: Sequence[Path], warn: Say) -> None:
        self.journals = journals
        self.last_round = 0
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        for journal, line in scan_all(journals, warn):
            if line.kind in (Kind.VISIT, Kind.NEARER):
                self._take(line)
            elif line.key and line.kind in (Kind.PAGE, Kind.NOW_DUPLICATE):
                offset = line.offset if line.kind == Kind.PAGE else None
                self._database.execute(_RECORD, (line.key, line.time, journal, offset))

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

    def record_at(self, url: str) -> tuple[str, int] | None:
        """The journal and offset of the page's newest record."""
        query = "SELECT journal, offset FROM records WHERE url = ? AND offset IS NOT NULL"
        row = self._database.execute(query, (url,)).fetchone()
        return (str(self.journals[row[0]].absolute()), row[1]) if row else None

    def counts(self) -> dict[Change, int]:
        """Count the changes that the last recrawl found."""
        query = "SELECT change, count(*) FROM changes WHERE round = ? GROUP BY change"
        rows = self._database.execute(query, (self.last_round,))
        return {Change(change): count for change, count in rows}

    def changes(self) -> Iterator[dict[str, Any]]:
        query = "SELECT url, change, reason FROM changes WHERE round = ?"
        for url, change, reason in self._database.execute(query, (self.last_round,)):
            yield {"url": url, "change": change, "reason": reason}

    def close(self) -> None:
        self._database.close()


class PageFilter(NamedTuple):
    """Which pages to fetch again."""

    pattern: re.Pattern[str]
    checked_before: float | None  # Seconds since 1970.

    def matches(self, visit: Visit, number: int) -> bool:
        if not self.pattern.search(visit.url):
            return False
        if self.checked_before is None:
            return visit.round < number
        is_overdue = visit.change == Change.UNCHECKED and visit.round < number
        return is_overdue or visit.time <= self.checked_before


async def queue_again(
    place: Place, name: str | None, history: VisitHistory, wanted: PageFilter, say: Say, warn: Say
) -> bool:
    """Queue the chosen pages. Return whether there is work that no node is running for."""
    async with open_crawl(place, name) as crawl:
        for journal in history.journals:
            if existing_job(journal.parent).state.crawl_id != crawl.record.id:
                raise CrawlError(f"{journal.parent} belongs to another crawl. Leave it out.")
        if not (known := len(history)):
            raise CrawlError(
                "These folders hold no pages of the site spider, so there is nothing to recrawl. "
                "Name all the nodes' folders."
            )
        before = await total(crawl)
        continues = bool(crawl.control.recrawls and before.queued)
        number = crawl.control.recrawls + (not continues)
        entries, urls = _entries(history, wanted, number), 0
        while batch := list(islice(entries, BATCH)):
            if crawl.control.recrawls < number:
                await crawl.announce("recrawl", number)
            groups = by_bucket((crawl.bucket_of(entry.host), entry) for entry in batch)
            await wake_owners(crawl, await crawl.store.add(groups, revisit=False))
            urls += len(batch)
        is_running = bool(await running_nodes(crawl))
    if crawl.store.shared and known < before.fetched:
        warn(
            f"The crawl has {before.fetched:,} pages, and these folders only {known:,} URLs. "
            "For the rest, run this with the other nodes' folders too."
        )
    if continues:
        say("The last recrawl is not finished, so this one joins it.")
    say(f"{urls:,} of {known:,} URLs are queued again.")
    if is_running and urls:
        say("The running nodes will fetch them; if they stop first, resume the crawl.")
    return bool(urls or continues) and not is_running


def _entries(history: VisitHistory, wanted: PageFilter, number: int) -> Iterator[Entry]:
    codec = Codec(Spider("recrawl"), Fingerprinter().fingerprint)
    for visit in history.visits():
        if wanted.matches(visit, number):
            request = link_request(visit.url, visit.depth, visit.referer, network=visit.network)
            request.meta[REVISIT] = Revisit(url=visit.url, round=number, version=visit.version)
            if (place := history.record_at(visit.url)) is None:
                request.meta[REVISIT]["is_duplicate"] = True
            elif is_of_earlier_reader(visit.version):
                request.meta[REVISIT]["record_at"] = place
            if visit.version == SITEMAP:
                request.meta.update(sitemap=1, download_maxsize=MAX_BYTES)
            fingerprint = xxh3_64_digest(f"{number} {visit.time} {visit.url}".encode())
            yield codec.encode(request)._replace(fingerprint=fingerprint, again=True)


def crawl_arguments(place: Place, job: JobDir | None, name: str | None) -> list[str]:
    """The arguments that run a node in the folder. Empty for a crawl that `distcrawl up` runs."""
    named = [] if name == DEFAULT_CRAWL else ["-a", f"crawl={name}"]
    if job is None:
        return ["crawl", "site", *named]
    if not job.journal.exists() or (isinstance(place, Path) and is_supervised(existing_job(place))):
        return []
    spider = remembered_spider(job) or "site"
    return ["crawl", spider, *named, "-s", f"JOBDIR={job.folder}"]
