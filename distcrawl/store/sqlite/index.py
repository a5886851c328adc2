"""The near-duplicate index on SQLite."""

from collections.abc import AsyncIterator, Sequence
from functools import cache, partial
from sqlite3 import Cursor
from typing import Self

from distcrawl.store.base import IndexStore
from distcrawl.store.ranking import lists_to_join, matches
from distcrawl.store.sqlite.database import Database
from distcrawl.store.sqlite.queue import ENTRY, to_entry
from distcrawl.store.values import Duplicate, Entry, IndexDump, IndexedPage, Offer


class SqliteIndex(IndexStore):
    _database: Database

    async def offer(self, offers: Sequence[Offer]) -> list[list[IndexedPage]]:
        async with self._database.writing() as sql:
            return [_offer(sql, offer) for offer in offers]

    async def add_duplicates(self, copies: Sequence[Duplicate]) -> list[bool]:
        async with self._database.writing() as sql:
            taken = [_record(sql, copy.key) is not None for copy in copies]
            _insert_copies(sql, [copy for copy, take in zip(copies, taken, strict=True) if take])
            return taken

    async def withdraw(self, keys: Sequence[bytes]) -> list[Entry]:
        async with self._database.writing() as sql:
            sql.executemany("DELETE FROM kept WHERE key = ?", zip(keys))
            query = f"SELECT {ENTRY} FROM copies WHERE key = ?"
            return [to_entry(row) for key in keys for row in sql.execute(query, (key,))]

    async def dump_index(self) -> AsyncIterator[IndexDump]:
        scan = self._database.scan
        async for rows in scan("kept", "key, record", "key"):
            yield IndexDump(pages=[IndexedPage(*row) for row in rows])
        async for rows in scan("anchors", "anchor, keys", "anchor"):
            yield IndexDump(lists=rows)
        async for rows in scan("copies", f"{ENTRY}, key", "key, fingerprint"):
            yield IndexDump(copies=[Duplicate(row[-1], to_entry(row)) for row in rows])

    async def load_index(self, piece: IndexDump) -> None:
        async with self._database.writing() as sql:
            sql.executemany("REPLACE INTO kept VALUES (?, ?)", piece.pages)
            sql.executemany("REPLACE INTO anchors VALUES (?, ?)", piece.lists)
            _insert_copies(sql, piece.copies)


def _offer(sql: Cursor, offer: Offer) -> list[IndexedPage]:
    """sqlite3 binds a bytearray at once, and looks for an adapter for any bytes."""
    anchors = list(map(bytearray, offer.lsh_keys))
    lists = dict(sql.execute(_select_lists(len(anchors)), anchors))
    joined = b"".join([lists[lsh] for lsh in offer.lsh_keys if lsh in lists]) if lists else b""
    if joined and (found := matches(offer, joined, partial(_record, sql))):
        return found
    page = bytearray(offer.key), bytearray(offer.record)
    if not sql.execute("INSERT OR IGNORE INTO kept VALUES (?, ?)", page).rowcount:
        return matches(offer, joined, partial(_record, sql))  # It is indexed, under other keys.
    values = []
    for lsh in lists_to_join(offer, lists):
        values += [bytearray(lsh), bytearray(lists[lsh] + offer.key) if lsh in lists else page[0]]
    if values:
        sql.execute(_replace_lists(len(values) // 2), values)
    return []


@cache
def _select_lists(count: int) -> str:
    """With `IN`, SQLite would make a temporary table each time."""
    wanted = ", ".join(["(?)"] * count)
    return f"SELECT anchor, keys FROM (VALUES {wanted}) CROSS JOIN anchors ON anchor = column1"


@cache
def _replace_lists(count: int) -> str:
    return f"REPLACE INTO anchors VALUES {', '.join(['(?, ?)'] * count)}"


def _record(sql: Cursor, key: bytes) -> bytes | None:
    row = sql.execute("SELECT record FROM kept WHERE key = ?", (bytearray(key),)).fetchone()
    return row[0] if row else None


def _insert_copies(sql: Cursor, copies: Sequence[Duplicate]) -> None:
    sql.executemany(
        f"REPLACE INTO copies (key, {ENTRY}) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(key, *entry) for key, entry in copies],
    )


class ScratchIndex(SqliteIndex):
    """An index that lasts as long as its process, for pages from outside a crawl."""

    def __init__(self) -> None:
        self._database = Database(None)

    async def __aenter__(self) -> Self:
        await self._database.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._database.close()
