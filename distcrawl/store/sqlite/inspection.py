"""What control commands ask."""

import json
import time
from collections.abc import AsyncIterator, Sequence

from distcrawl.store.base import InspectionStore
from distcrawl.store.sqlite.database import Database
from distcrawl.store.sqlite.queues import ENTRY, WAITING_ENTRY, to_entry
from distcrawl.store.values import MAX_PRIORITY, Entry, Failure

BATCH = 2000
_ONE = "bucket = ? AND fingerprint = ?"


class SqliteInspection(InspectionStore):
    _database: Database

    async def now(self) -> float:
        return time.time()

    async def crawl_names(self) -> list[str]:
        async with self._database.reading() as sql:
            return [name for (name,) in sql.execute("SELECT name FROM crawl")]

    async def seen_depth(self, bucket: int, fingerprint: bytes) -> int | None:
        async with self._database.reading() as sql:
            sql.execute(f"SELECT depth FROM seen WHERE {_ONE}", (bucket, fingerprint))
            return next((depth for (depth,) in sql.fetchall()), None)

    async def waiting(self, bucket: int, host: str) -> AsyncIterator[list[Entry]]:
        last = (-MAX_PRIORITY - 1, 0)
        while True:
            async with self._database.reading() as sql:
                rows = sql.execute(
                    f"SELECT {WAITING_ENTRY}, rank, sequence FROM waiting"
                    " WHERE bucket = ? AND host = ? AND (rank, sequence) > (?, ?)"
                    f" ORDER BY rank, sequence LIMIT {BATCH}",
                    (bucket, host, *last),
                ).fetchall()
            if not rows:
                return
            yield [to_entry(row) for row in rows]
            last = rows[-1][-2:]

    async def leased(self, buckets: Sequence[int]) -> list[Entry]:
        async with self._database.reading() as sql:
            query = f"SELECT {ENTRY} FROM leased WHERE bucket IN (SELECT value FROM json_each(?))"
            return [to_entry(row) for row in sql.execute(query, (json.dumps(list(buckets)),))]

    async def kept(self, bucket: int, fingerprint: bytes, depth: int) -> Failure | None:
        async with self._database.reading() as sql:
            query = f"SELECT {ENTRY}, reason FROM failures WHERE {_ONE} AND depth = ?"
            row = sql.execute(query, (bucket, fingerprint, depth)).fetchone()
        return Failure(to_entry(row), row[-1]) if row else None

    async def forget(self, bucket: int, fingerprint: bytes, *, parked: bool) -> None:
        count = "skipped" if parked else "failed"
        async with self._database.writing() as sql:
            sql.execute(f"DELETE FROM seen WHERE {_ONE}", (bucket, fingerprint))
            kept = sql.execute(f"DELETE FROM failures WHERE {_ONE}", (bucket, fingerprint)).rowcount
            sql.execute(
                f"UPDATE buckets SET {count} = {count} - ? WHERE bucket = ?", (kept, bucket)
            )

    async def pin(self, node: str, content: bytes) -> None:
        async with self._database.writing() as sql:
            sql.execute("REPLACE INTO pins VALUES (?, ?)", (node, content))

    async def pinned(self) -> dict[str, bytes]:
        async with self._database.reading() as sql:
            return dict(sql.execute("SELECT node, content FROM pins").fetchall())
