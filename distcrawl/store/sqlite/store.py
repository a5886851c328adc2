"""The embedded store, with the crawl's record, seeds and message log."""

import time
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Cursor

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import MESSAGE_BATCH, CrawlGone, Store
from distcrawl.store.sqlite.database import Database, log_length, read_counter, write_counter
from distcrawl.store.sqlite.index import SqliteIndex
from distcrawl.store.sqlite.locks import SqliteLocks
from distcrawl.store.sqlite.members import SqliteMembers
from distcrawl.store.sqlite.queue import SqliteQueue
from distcrawl.store.values import CrawlRecord


class SqliteStore(SqliteQueue, SqliteMembers, SqliteIndex, SqliteLocks, Store):
    """One file holds one crawl. Several processes on one machine may open it at the same time."""

    shared = False

    def __init__(self, path: Path, crawl: str) -> None:
        self.location = str(path)
        self._database = Database(path)
        self.crawl = crawl

    async def open(self) -> list[str]:
        await self._database.open()
        try:
            await self.describe()  # Refuses another crawl's file.
        except CrawlError:
            await self.close()
            raise
        return []

    async def close(self) -> None:
        await self._database.close()

    async def describe(self) -> CrawlRecord | None:
        async with self._database.reading() as sql:
            return self._record(sql)

    async def create(self, record: CrawlRecord, seed_chunks: Iterable[bytes]) -> CrawlRecord:
        async with self._database.writing() as sql:
            if existing := self._record(sql):
                return existing
            sql.execute("INSERT INTO crawl VALUES (?, ?, ?, ?, ?)", (self.crawl, *record))
            sql.executemany("INSERT INTO seeds VALUES (?, ?)", enumerate(seed_chunks))
            return record

    async def delete(self, buckets: int) -> None:
        async with self._database.writing() as sql:
            tables = sql.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            for (table,) in tables:
                sql.execute(f'DELETE FROM "{table}"')

    async def seed_chunk(self, index: int) -> bytes:
        async with self._database.reading() as sql:
            row = sql.execute("SELECT chunk FROM seeds WHERE position = ?", (index,)).fetchone()
        if row is None:
            raise CrawlGone(
                f"{self._database.name} no longer holds the seeds. Start the crawl anew."
            )
        return bytes(row[0])

    async def mark_seeded(self, chunks: int) -> None:
        async with self._database.writing() as sql:
            write_counter(sql, "seeded", max(chunks, read_counter(sql, "seeded")))

    async def seeded(self) -> int:
        async with self._database.reading() as sql:
            return read_counter(sql, "seeded")

    async def send(self, message: bytes) -> int:
        async with self._database.writing() as sql:
            sql.execute("INSERT INTO messages (message) VALUES (?)", (message,))
            return log_length(sql)

    async def messages(self, after: int) -> list[bytes]:
        async with self._database.reading() as sql:
            sql.execute(
                "SELECT message FROM messages WHERE position > ? ORDER BY position LIMIT ?",
                (after, MESSAGE_BATCH),
            )
            return [message for (message,) in sql]

    async def now(self) -> float:
        return time.time()

    async def crawl_names(self) -> list[str]:
        async with self._database.reading() as sql:
            return [name for (name,) in sql.execute("SELECT name FROM crawl")]

    def _record(self, sql: Cursor) -> CrawlRecord | None:
        row = sql.execute("SELECT * FROM crawl").fetchone()
        if row is None:
            return None
        name, *fields = row
        if name != self.crawl:
            raise CrawlError(
                f"{self._database.name} holds the crawl {name!r}, not {self.crawl!r}. "
                f"Resume that with -a crawl={name}, or use another JOBDIR."
            )
        return CrawlRecord(*fields)
