"""Buckets: ownership, and an entry's way from queued through leased to settled."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from sqlite3 import Cursor
from typing import Any

from distcrawl.store.base import BucketStore, LeaseLost
from distcrawl.store.sqlite import queues
from distcrawl.store.sqlite.database import Database
from distcrawl.store.sqlite.queues import ENTRY, WAITING_ENTRY, to_entry
from distcrawl.store.values import (
    COUNT_NAMES,
    MAX_PRIORITY,
    BucketPart,
    Claim,
    Entry,
    Failure,
    Outcome,
    Settlement,
    Taken,
    Tally,
)

BATCH = 500
_TALLY = ", ".join(COUNT_NAMES)
_LISTED = "bucket IN (SELECT value FROM json_each(?))"
_COUNT = (
    f"INSERT INTO buckets (bucket, {_TALLY}) VALUES (?, ?, ?, ?, ?, ?, ?)"
    " ON CONFLICT (bucket) DO UPDATE SET "
    + ", ".join(f"{field} = {field} + excluded.{field}" for field in COUNT_NAMES)
)


class SqliteBuckets(BucketStore):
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
                woken.extend(queues.push(sql, bucket, accepted))
                sql.execute(_COUNT, (bucket, *Tally(added=len(accepted))))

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
                taken[host] = queues.lease(sql, bucket, host, count)

        await self._database.write_each(wants, take)
        return taken

    async def settle(self, token: str, settlements: Mapping[int, Sequence[Settlement]]) -> None:
        def settle(sql: Cursor, bucket: int, batch: Sequence[Settlement]) -> None:
            _require_owner(sql, bucket, token)
            sql.execute(_COUNT, (bucket, *_end_leases(sql, bucket, batch)))

        await self._database.write_each(settlements, settle)

    async def tally(self, buckets: Sequence[int]) -> dict[int, Tally]:
        tallies = dict.fromkeys(buckets, Tally())
        async with self._database.reading() as sql:
            for bucket, *counts in _select(sql, f"bucket, {_TALLY} FROM buckets", buckets):
                tallies[bucket] = Tally(*counts)
        return tallies

    async def read_notes(self, names: Mapping[int, Sequence[str]]) -> dict[str, bytes]:
        notes: dict[str, bytes] = {}
        async with self._database.reading() as sql:
            for bucket, batch in names.items():
                for name in batch:
                    sql.execute(
                        "SELECT name, note FROM notes WHERE bucket = ? AND name = ?", (bucket, name)
                    )
                    notes.update(sql.fetchall())
        return notes

    async def write_notes(self, token: str, notes: Mapping[int, Mapping[str, bytes]]) -> None:
        async with self._database.writing() as sql:
            for bucket, batch in notes.items():
                _require_owner(sql, bucket, token)
                _keep_notes(sql, bucket, batch.items())

    async def failures(self, bucket: int) -> AsyncIterator[list[Failure]]:
        async for rows in self._scan("failures", f"{ENTRY}, reason", "fingerprint, depth", bucket):
            yield [Failure(to_entry(row), row[6]) for row in rows]

    async def requeue(self, entries: Mapping[int, Sequence[Entry]], *, parked: bool = False) -> int:
        total = 0
        async with self._database.writing() as sql:
            for bucket, batch in entries.items():
                if kept := [entry for entry in batch if _remove(sql, "failures", bucket, entry)]:
                    queues.push(sql, bucket, kept)
                    left = Tally(skipped=-len(kept)) if parked else Tally(failed=-len(kept))
                    sql.execute(_COUNT, (bucket, *left._replace(added=len(kept))))
                    total += len(kept)
        return total

    async def dump(self, bucket: int) -> AsyncIterator[BucketPart]:
        async for rows in self._scan("seen", "fingerprint, depth", "fingerprint", bucket):
            yield BucketPart(seen=rows)
        async for rows in self._scan("leased", ENTRY, "fingerprint, depth", bucket):
            yield BucketPart(waiting=[to_entry(row) for row in rows])
        async for rows in self._scan("waiting", WAITING_ENTRY, "host, rank, sequence", bucket):
            yield BucketPart(waiting=[to_entry(row) for row in rows])
        async for failures in self.failures(bucket):
            yield BucketPart(failures=failures)
        async for rows in self._scan("notes", "name, note", "name", bucket):
            yield BucketPart(notes=rows)
        async with self._database.reading() as sql:
            rows = _select(sql, f"{_TALLY} FROM buckets", [bucket])
        for row in rows:
            yield BucketPart(tally=Tally(*row))

    async def load(self, bucket: int, part: BucketPart) -> None:
        async with self._database.writing() as sql:
            sql.execute(
                "INSERT INTO buckets (bucket, owner) VALUES (?, '')"
                " ON CONFLICT (bucket) DO UPDATE SET owner = coalesce(owner, '')",
                (bucket,),
            )
            sql.executemany(
                "INSERT INTO seen VALUES (?, ?, ?) ON CONFLICT (bucket, fingerprint)"
                " DO UPDATE SET depth = min(depth, excluded.depth)",
                [(bucket, *seen) for seen in part.seen],
            )
            queues.push(sql, bucket, part.waiting)
            _keep_failures(sql, bucket, part.failures)
            _keep_notes(sql, bucket, part.notes)
            if part.tally is not None:
                sql.execute(
                    f"UPDATE buckets SET ({_TALLY}) = (?, ?, ?, ?, ?, ?) WHERE bucket = ?",
                    (*part.tally, bucket),
                )

    async def _scan(
        self, table: str, columns: str, key: str, bucket: int
    ) -> AsyncIterator[list[Any]]:
        """A bucket's rows in key order, with no transaction left open between batches."""
        width = key.count(",") + 1
        beyond, last = "", ()
        while True:
            async with self._database.reading() as sql:
                rows = sql.execute(
                    f"SELECT {columns}, {key} FROM {table} WHERE bucket = ? {beyond}"
                    f" ORDER BY {key} LIMIT {BATCH}",
                    (bucket, *last),
                ).fetchall()
            if rows:
                yield [row[:-width] for row in rows]
            if len(rows) < BATCH:
                return
            beyond, last = f"AND ({key}) > ({', '.join('?' * width)})", rows[-1][-width:]


def _select(sql: Cursor, columns_from_table: str, buckets: Iterable[int]) -> list[Any]:
    listed = json.dumps(list(buckets))
    return sql.execute(f"SELECT {columns_from_table} WHERE {_LISTED}", (listed,)).fetchall()


def _require_owner(sql: Cursor, bucket: int, token: str) -> None:
    if sql.execute("SELECT owner FROM buckets WHERE bucket = ?", (bucket,)).fetchone() != (token,):
        raise LeaseLost(f"bucket {bucket} is not this node's")


def _mark_seen(sql: Cursor, bucket: int, entries: Sequence[Entry], *, revisit: bool) -> list[Entry]:
    """Gives the entries to queue."""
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


def _end_leases(sql: Cursor, bucket: int, settlements: Sequence[Settlement]) -> Tally:
    """Gives what to add to the bucket's counts."""
    ended = [each for each in settlements if _remove(sql, "leased", bucket, each.entry)]
    outcomes = [each.outcome for each in ended]
    if requeued := [entry for entry, outcome, _ in ended if outcome == Outcome.REQUEUED]:
        queues.push(sql, bucket, requeued)
    kept = (Outcome.FAILED, Outcome.PARKED)
    if failures := [Failure(entry, why) for entry, outcome, why in ended if outcome in kept]:
        _keep_failures(sql, bucket, failures)
    return Tally(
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


def _keep_notes(sql: Cursor, bucket: int, notes: Iterable[tuple[str, bytes]]) -> None:
    sql.executemany("REPLACE INTO notes VALUES (?, ?, ?)", [(bucket, *note) for note in notes])
