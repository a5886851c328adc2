"""The crawl's named counts. One that was never written is 0."""

from sqlite3 import Cursor
from typing import Literal

Counter = Literal["epoch", "seeded", "spent"]


def read_counter(sql: Cursor, name: Counter) -> int:
    row = sql.execute("SELECT value FROM counters WHERE name = ?", (name,)).fetchone()
    return row[0] if row else 0


def write_counter(sql: Cursor, name: Counter, value: int) -> None:
    sql.execute("REPLACE INTO counters VALUES (?, ?)", (name, value))


def raise_counter(sql: Cursor, name: Counter, step: int = 1) -> None:
    write_counter(sql, name, read_counter(sql, name) + step)
