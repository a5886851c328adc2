"""The queue on SQLite: who owns a bucket, and its entries from queued through leased to settled.

Invariant: a host has a row in `queues` exactly while it has rows in `waiting`, and that row counts
them. So listing hosts and their lengths costs the same however many URLs wait.
"""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from functools import partial
from sqlite3 import Cursor
from typing import Any

from distcrawl.store.base import LeaseLost, QueueStore
from distcrawl.store.sqlite.database import Database
from distcrawl.store.values import (
    COUNT_NAMES,
    MAX_PRIORITY,
    Ack,
    BucketDump,
    Claim,
    Counts,
    Entry,
    Failure,
    Outcome,
    Taken,
)

_ONE = "bucket = ? AND fingerprint = ?"
_LEASE_ID = "fingerprint, depth"
_COUNTS = ", ".join(COUNT_NAMES)
_LISTED = "bucket IN (SELECT value FROM json_each(?))"
_ADD_COUNTS = (
    f"INSERT INTO buckets (bucket, {_COUNTS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
    " ON CONFLICT (bucket) DO UPDATE SET "
    + ", ".join(f"{field} = {field} + excluded.{field}" for field in COUNT_NAMES)
)
ENTRY = "host, fingerprint, depth, priority, payload, again"
WAITING_ENTRY = "host, fingerprint, depth, -rank, payload, again"


class SqliteQueue(QueueStore):
    _database: Database

    async def claim(self, token: str, buckets: Mapping[int, str]) -> dict[int, Claim]:
        async with self._database.writing() as sql:
            owners = dict(_select(sql, "bucket, owner FROM buckets", buckets))
            won = {
                bucket
                for bucket, dead in buckets.items()
                if owners.get(bucket) in (None, "", token, dead)
            }
            sql.executemany(
                "INSERT INTO buckets (bucket, owner) VALUES (?, ?)"
                " ON CONFLICT (bucket) DO UPDATE SET owner = excluded.owner",
                [(bucket, token) for bucket in won],
            )
            hosts, leased = defaultdict(list), defaultdict(list)
            for bucket, host in _select(sql, "bucket, host FROM queues", won):
                hosts[bucket].append(host)
            for row in _select(sql, f"{ENTRY}, bucket FROM leased", won):
                leased[row[-1]].append(to_entry(row))
        return {
            bucket: Claim(token, owners.get(bucket) is not None, hosts[bucket], leased[bucket])
            if bucket in won
            else Claim(owners[bucket])
            for bucket in buckets
        }

    async def release(self, token: str, buckets: Sequence[int]) -> None:
        async with self._database.writing() as sql:
            sql.executemany(
                "UPDATE buckets SET owner = '' WHERE bucket = ? AND owner = ?",
                [(bucket, token) for bucket in buckets],
            )

    async def add(self, entries: Mapping[int, Sequence[Entry]], *, revisit: bool) -> list[str]:
        woken: list[str] = []

        def add(sql: Cursor, bucket: int, batch: Sequence[Entry]) -> None:
            if accepted := _mark_seen(sql, bucket, batch, revisit=revisit):
                woken.extend(_push(sql, bucket, accepted))
                sql.execute(_ADD_COUNTS, (bucket, *Counts(added=len(accepted))))

        await self._database.write_each(entries, add)
        return woken

    async def waiting_hosts(self, buckets: Sequence[int]) -> dict[str, int]:
        async with self._database.reading() as sql:
            return dict(_select(sql, "host, length FROM queues", buckets))

    async def take(self, token: str, wants: Mapping[int, Mapping[str, int]]) -> dict[str, Taken]:
        taken = {}

        def take(sql: Cursor, bucket: int, counts: Mapping[str, int]) -> None:
            _require_owner(sql, bucket, token)
            for host, count in counts.items():
                taken[host] = _lease(sql, bucket, host, count)

        await self._database.write_each(wants, take)
        return taken

    async def ack(self, token: str, acks: Mapping[int, Sequence[Ack]]) -> None:
        def end_leases(sql: Cursor, bucket: int, batch: Sequence[Ack]) -> None:
            _require_owner(sql, bucket, token)
            sql.execute(_ADD_COUNTS, (bucket, *_end_leases(sql, bucket, batch)))

        await self._database.write_each(acks, end_leases)

    async def counts(self, buckets: Sequence[int]) -> dict[int, Counts]:
        async with self._database.reading() as sql:
            rows = _select(sql, f"bucket, {_COUNTS} FROM buckets", buckets)
        return dict.fromkeys(buckets, Counts()) | {row[0]: Counts(*row[1:]) for row in rows}

    async def parked(self, buckets: Sequence[int]) -> dict[int, int]:
        kept = "SELECT count(*) FROM failures WHERE failures.bucket = buckets.bucket"
        async with self._database.reading() as sql:
            rows = _select(sql, f"bucket, ({kept}) - failed FROM buckets", buckets)
        return dict.fromkeys(buckets, 0) | dict(rows)

    async def recount(self, moves: Mapping[int, Sequence[tuple[str, str, str]]]) -> None:
        def move(sql: Cursor, bucket: int, batch: Sequence[tuple[str, str, str]]) -> None:
            def note(name: str, default: str) -> str:
                sql.execute("SELECT note FROM notes WHERE bucket = ? AND name = ?", (bucket, name))
                return next((text.decode() for (text,) in sql.fetchall()), default)

            for name, source, target in batch:
                if (source := note(name, source)) != target:
                    less, more = int(note(source, "0")) - 1, int(note(target, "0")) + 1
                    notes = {name: target.encode(), source: b"%d" % less, target: b"%d" % more}
                    _keep_host_state(sql, bucket, notes.items())

        await self._database.write_each(moves, move)

    async def read_host_state(self, names: Mapping[int, Sequence[str]]) -> dict[str, bytes]:
        states: dict[str, bytes] = {}
        async with self._database.reading() as sql:
            for bucket, batch in names.items():
                for name in batch:
                    sql.execute(
                        "SELECT name, note FROM notes WHERE bucket = ? AND name = ?", (bucket, name)
                    )
                    states.update(sql.fetchall())
        return states

    async def write_host_state(self, token: str, states: Mapping[int, Mapping[str, bytes]]) -> None:
        async with self._database.writing() as sql:
            for bucket, batch in states.items():
                _require_owner(sql, bucket, token)
                _keep_host_state(sql, bucket, batch.items())

    async def failures(self, bucket: int) -> AsyncIterator[list[Failure]]:
        columns = f"{ENTRY}, reason"
        async for rows in self._database.scan("failures", columns, _LEASE_ID, bucket=bucket):
            yield [Failure(to_entry(row), row[6]) for row in rows]

    async def requeue(self, entries: Mapping[int, Sequence[Entry]], *, parked: bool = False) -> int:
        total = 0
        async with self._database.writing() as sql:
            for bucket, batch in entries.items():
                if kept := [entry for entry in batch if _remove(sql, "failures", bucket, entry)]:
                    _push(sql, bucket, kept)
                    left = Counts(skipped=-len(kept)) if parked else Counts(failed=-len(kept))
                    sql.execute(_ADD_COUNTS, (bucket, *left._replace(added=len(kept))))
                    total += len(kept)
        return total

    async def seen_depth(self, bucket: int, fingerprint: bytes) -> int | None:
        async with self._database.reading() as sql:
            sql.execute(f"SELECT depth FROM seen WHERE {_ONE}", (bucket, fingerprint))
            return next((depth for (depth,) in sql.fetchall()), None)

    async def leased(self, buckets: Sequence[int]) -> list[Entry]:
        async with self._database.reading() as sql:
            return [to_entry(row) for row in _select(sql, f"{ENTRY} FROM leased", buckets)]

    async def find_failure(self, bucket: int, fingerprint: bytes, depth: int) -> Failure | None:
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

    async def waiting(self, bucket: int, host: str) -> AsyncIterator[list[Entry]]:
        scan = partial(self._database.scan, bucket=bucket, host=host)
        async for rows in scan("waiting", WAITING_ENTRY, "rank, sequence"):
            yield [to_entry(row) for row in rows]

    async def dump(self, bucket: int) -> AsyncIterator[BucketDump]:
        scan = partial(self._database.scan, bucket=bucket)
        async for rows in scan("seen", "fingerprint, depth", "fingerprint"):
            yield BucketDump(seen=rows)
        async for rows in scan("leased", ENTRY, _LEASE_ID):
            yield BucketDump(waiting=[to_entry(row) for row in rows])
        async for rows in scan("waiting", WAITING_ENTRY, "host, rank, sequence"):
            yield BucketDump(waiting=[to_entry(row) for row in rows])
        async for failures in self.failures(bucket):
            yield BucketDump(failures=failures)
        async for rows in scan("notes", "name, note", "name"):
            yield BucketDump(host_state=rows)
        async for rows in scan("buckets", _COUNTS, "bucket"):
            yield BucketDump(counts=Counts(*rows[0]))

    async def load(self, bucket: int, piece: BucketDump) -> None:
        async with self._database.writing() as sql:
            sql.execute(
                "INSERT INTO buckets (bucket, owner) VALUES (?, '')"
                " ON CONFLICT (bucket) DO UPDATE SET owner = coalesce(owner, '')",
                (bucket,),
            )
            sql.executemany(
                "INSERT INTO seen VALUES (?, ?, ?) ON CONFLICT (bucket, fingerprint)"
                " DO UPDATE SET depth = min(depth, excluded.depth)",
                [(bucket, *seen) for seen in piece.seen],
            )
            _push(sql, bucket, piece.waiting)
            _keep_failures(sql, bucket, piece.failures)
            _keep_host_state(sql, bucket, piece.host_state)
            if piece.counts is not None:
                sql.execute(
                    f"UPDATE buckets SET ({_COUNTS}) = (?, ?, ?, ?, ?, ?) WHERE bucket = ?",
                    (*piece.counts, bucket),
                )


def _select(sql: Cursor, columns_from_table: str, buckets: Iterable[int]) -> list[Any]:
    listed = json.dumps(list(buckets))
    return sql.execute(f"SELECT {columns_from_table} WHERE {_LISTED}", (listed,)).fetchall()


def _require_owner(sql: Cursor, bucket: int, token: str) -> None:
    if sql.execute("SELECT owner FROM buckets WHERE bucket = ?", (bucket,)).fetchone() != (token,):
        raise LeaseLost(f"bucket {bucket} is not this node's")


def _mark_seen(sql: Cursor, bucket: int, entries: Sequence[Entry], *, revisit: bool) -> list[Entry]:
    """Return the entries to queue."""
    accepted = []
    for entry in entries:
        row = (bucket, entry.fingerprint, entry.depth)
        if sql.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", row).rowcount:
            accepted.append(entry)
        elif revisit:
            sql.execute(
                "UPDATE seen SET depth = ? WHERE bucket = ? AND fingerprint = ? AND depth > ?",
                (entry.depth, *row),
            )
            if sql.rowcount:
                accepted.append(entry._replace(priority=-MAX_PRIORITY, again=True))
    return accepted


def _end_leases(sql: Cursor, bucket: int, acks: Sequence[Ack]) -> Counts:
    """Return what to add to the bucket's counts."""
    ended = [each for each in acks if _remove(sql, "leased", bucket, each.entry)]
    outcomes = [each.outcome for each in ended]
    if requeued := [each.entry for each in ended if each.outcome == Outcome.REQUEUED]:
        _push(sql, bucket, requeued)
    kept = (Outcome.FAILED, Outcome.PARKED)
    if failures := [Failure(each.entry, each.reason) for each in ended if each.outcome in kept]:
        _keep_failures(sql, bucket, failures)
    return Counts(
        added=len(requeued),
        settled=len(ended),
        pages=outcomes.count(Outcome.PAGE),
        duplicates=outcomes.count(Outcome.DUPLICATE),
        failed=outcomes.count(Outcome.FAILED),
        skipped=outcomes.count(Outcome.SKIPPED) + outcomes.count(Outcome.PARKED),
    )


def _remove(sql: Cursor, table: str, bucket: int, entry: Entry) -> bool:
    sql.execute(
        f"DELETE FROM {table} WHERE bucket = ? AND fingerprint = ? AND depth = ?",
        (bucket, entry.fingerprint, entry.depth),
    )
    return sql.rowcount > 0


def _keep_failures(sql: Cursor, bucket: int, failures: Iterable[Failure]) -> None:
    sql.executemany(
        "REPLACE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [(bucket, *entry, reason) for entry, reason in failures],
    )


def _keep_host_state(sql: Cursor, bucket: int, states: Iterable[tuple[str, bytes]]) -> None:
    sql.executemany("REPLACE INTO notes VALUES (?, ?, ?)", [(bucket, *each) for each in states])


def to_entry(row: Sequence[Any]) -> Entry:
    """Read a row that starts with the columns of ENTRY."""
    return Entry(row[0], row[1], row[2], row[3], row[4], bool(row[5]))


def _push(sql: Cursor, bucket: int, entries: Iterable[Entry]) -> list[str]:
    """Queue the entries, and return the hosts whose queues were empty."""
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
            (bucket, host, -priority, number, fingerprint, depth, payload, int(again))
            for number, (_, fingerprint, depth, priority, payload, again) in enumerate(batch, first)
        ]
    sql.executemany("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return woken


def _lease(sql: Cursor, bucket: int, host: str, count: int) -> Taken:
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
