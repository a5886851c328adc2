"""The index of kept pages."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from sqlite3 import Cursor
from typing import Any

from distcrawl.store.base import CANDIDATES, PAGES_PER_ANCHOR, IndexStore
from distcrawl.store.sqlite.database import Database
from distcrawl.store.values import KEY_BYTES, Copy, Entry, Filed, IndexPart, Offer

DUMP_BATCH = 1000


class SqliteIndex(IndexStore):
    _database: Database

    async def offer(self, offers: Sequence[Offer]) -> list[list[Filed]]:
        async with self._database.writing() as sql:
            return [_offer(sql, offer) for offer in offers]

    async def add_copies(self, copies: Sequence[Copy]) -> list[bool]:
        async with self._database.writing() as sql:
            taken = [_filed(sql, copy.key) is not None for copy in copies]
            _insert_copies(sql, [copy for copy, take in zip(copies, taken, strict=True) if take])
            return taken

    async def withdraw(self, keys: Sequence[bytes]) -> list[Entry]:
        async with self._database.writing() as sql:
            sql.executemany("DELETE FROM kept WHERE key = ?", zip(keys))
            query = "SELECT * FROM copies WHERE key = ?"
            return [_copy(row).entry for key in keys for row in sql.execute(query, (key,))]

    async def dump_index(self) -> AsyncIterator[IndexPart]:
        async for rows in self._rows("kept", "key"):
            yield IndexPart(pages=[Filed(*row) for row in rows])
        async for rows in self._rows("anchors", "anchor"):
            yield IndexPart(anchors=rows)
        async for rows in self._rows("copies", "key", "fingerprint"):
            yield IndexPart(copies=[_copy(row) for row in rows])

    async def load_index(self, part: IndexPart) -> None:
        async with self._database.writing() as sql:
            sql.executemany("REPLACE INTO kept VALUES (?, ?)", part.pages)
            sql.executemany("REPLACE INTO anchors VALUES (?, ?)", part.anchors)
            _insert_copies(sql, part.copies)

    async def _rows(self, table: str, *key: str) -> AsyncIterator[list[Any]]:
        """In batches, by the columns that the table starts with."""
        columns, last = ", ".join(key), [b""] * len(key)
        query = (
            f"SELECT * FROM {table} WHERE ({columns}) > ({_marks(last)})"
            f" ORDER BY {columns} LIMIT {DUMP_BATCH}"
        )
        while True:
            async with self._database.reading() as sql:
                rows = sql.execute(query, last).fetchall()
            if not rows:
                return
            yield rows
            last = rows[-1][: len(key)]


def _offer(sql: Cursor, offer: Offer) -> list[Filed]:
    if own := _filed(sql, offer.key):
        return [own]
    query = f"SELECT * FROM anchors WHERE anchor IN ({_marks(offer.anchors)})"
    found = dict(sql.execute(query, offer.anchors).fetchall())
    lists = {anchor: _split(found[anchor]) for anchor in offer.anchors if anchor in found}
    if found:
        votes = Counter(key for keys in lists.values() for key in keys)
        best = [page for key, _ in votes.most_common() if (page := _filed(sql, key))][:CANDIDATES]
        if candidates := [page for page in best if page.key not in offer.cleared]:
            return candidates
    sql.execute("INSERT INTO kept VALUES (?, ?)", (offer.key, offer.record))
    with_room = [one for one in offer.anchors if len(lists.get(one, ())) < PAGES_PER_ANCHOR]
    sql.executemany(
        "REPLACE INTO anchors VALUES (?, ?)",
        [
            (anchor, found.get(anchor, b"") + offer.key)
            for anchor in with_room[: offer.places]
            if offer.key not in lists.get(anchor, ())
        ],
    )
    return []


def _filed(sql: Cursor, key: bytes) -> Filed | None:
    row = sql.execute("SELECT record FROM kept WHERE key = ?", (key,)).fetchone()
    return Filed(key, row[0]) if row else None


def _split(keys: bytes) -> list[bytes]:
    return [keys[start : start + KEY_BYTES] for start in range(0, len(keys), KEY_BYTES)]


def _marks(values: Sequence[bytes]) -> str:
    return ",".join("?" * len(values))


def _insert_copies(sql: Cursor, copies: Sequence[Copy]) -> None:
    sql.executemany(
        "REPLACE INTO copies VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(key, entry.fingerprint, entry.host, *entry[2:]) for key, entry in copies],
    )


def _copy(row: Sequence[Any]) -> Copy:
    key, fingerprint, host, depth, priority, payload, again = row
    return Copy(key, Entry(host, fingerprint, depth, priority, payload, bool(again)))
