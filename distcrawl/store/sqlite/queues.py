"""Hosts' queues.

Invariant: a host has a row in `queues` exactly while it has rows in `waiting`, and that row counts
them. So listing hosts and their lengths costs the same however many URLs wait.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from sqlite3 import Cursor
from typing import Any

from distcrawl.store.values import Entry, Taken

ENTRY = "host, fingerprint, depth, priority, payload, again"
WAITING_ENTRY = "host, fingerprint, depth, -rank, payload, again"


def to_entry(row: Sequence[Any]) -> Entry:
    """From a row that starts with the columns of ENTRY."""
    return Entry(row[0], row[1], row[2], row[3], row[4], bool(row[5]))


def push(sql: Cursor, bucket: int, entries: Iterable[Entry]) -> list[str]:
    """Queue the entries, and give the hosts whose queues were empty."""
    by_host = defaultdict(list)
    for entry in entries:
        by_host[entry.host].append(entry)
    woken = []
    rows = []
    for host, batch in by_host.items():
        length, first = _extent(sql, bucket, host)
        if not length:
            woken.append(host)
        sql.execute(
            "REPLACE INTO queues VALUES (?, ?, ?, ?)",
            (bucket, host, length + len(batch), first + len(batch)),
        )
        rows += [
            (bucket, host, -priority, sequence, fingerprint, depth, payload, int(again))
            for sequence, (_, fingerprint, depth, priority, payload, again) in enumerate(
                batch, first
            )
        ]
    sql.executemany("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return woken


def lease(sql: Cursor, bucket: int, host: str, count: int) -> Taken:
    """Move entries from the head of a queue to `leased`."""
    length, _ = _extent(sql, bucket, host)
    if not length or count <= 0:
        return Taken([], length)
    rows = sql.execute(
        f"SELECT {WAITING_ENTRY}, sequence FROM waiting WHERE bucket = ? AND host = ?"
        " ORDER BY rank, sequence LIMIT ?",
        (bucket, host, count),
    ).fetchall()
    sql.executemany(
        "DELETE FROM waiting WHERE bucket = ? AND host = ? AND rank = ? AND sequence = ?",
        [(bucket, host, -row[3], row[6]) for row in rows],
    )
    sql.executemany(
        "REPLACE INTO leased VALUES (?, ?, ?, ?, ?, ?, ?)", [(bucket, *row[:6]) for row in rows]
    )
    if remaining := length - len(rows):
        sql.execute(
            "UPDATE queues SET length = ? WHERE bucket = ? AND host = ?", (remaining, bucket, host)
        )
    else:
        sql.execute("DELETE FROM queues WHERE bucket = ? AND host = ?", (bucket, host))
    return Taken([to_entry(row) for row in rows], remaining)


def _extent(sql: Cursor, bucket: int, host: str) -> tuple[int, int]:
    sql.execute(
        "SELECT length, next_sequence FROM queues WHERE bucket = ? AND host = ?", (bucket, host)
    )
    return sql.fetchone() or (0, 0)
