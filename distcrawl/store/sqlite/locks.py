"""Locks on IP addresses, and the page quota."""

import time
from collections.abc import Mapping, Sequence
from sqlite3 import Cursor

from distcrawl.store.base import LeaseLost, LockStore
from distcrawl.store.sqlite.database import Database, add_to_counter, read_counter, write_counter
from distcrawl.store.values import Member


class SqliteLocks(LockStore):
    _database: Database

    async def take_addresses(self, tickets: Mapping[str, str], hold: float) -> dict[str, float]:
        waits = {}
        async with self._database.writing() as sql:
            now = time.time()
            for address, ticket in tickets.items():
                waits[address] = _time_left(sql, address, now)
                if not waits[address]:
                    sql.execute(
                        "REPLACE INTO addresses VALUES (?, ?, ?, ?)", (address, ticket, now, hold)
                    )
        return waits

    async def free_addresses(self, locks: Sequence[tuple[str, str, float]]) -> None:
        async with self._database.writing() as sql:
            now = time.time()
            sql.executemany(
                "UPDATE addresses SET since = ?, span = ?"
                " WHERE address = ? AND ticket = ? AND since + span > ?",
                [(now, span, address, ticket, now) for address, ticket, span in locks],
            )

    async def reserve_quota(
        self, member: Member, limit: int, lease_ids: Sequence[bytes]
    ) -> list[bool]:
        async with self._database.writing() as sql:
            sql.execute(
                "SELECT 1 FROM members WHERE node = ? AND token = ? AND expires > ?",
                (member.node, member.token, time.time()),
            )
            if sql.fetchone() is None:
                raise LeaseLost(f"the lease of {member.node} has run out")
            free = limit - quota_used(sql)
            granted = []
            for lease_id in lease_ids:
                if free > 0:
                    sql.execute("INSERT OR IGNORE INTO permits VALUES (?)", (lease_id,))
                    free -= sql.rowcount
                    granted.append(True)
                else:
                    granted.append(_is_held(sql, lease_id))
            return granted

    async def quota_reserved(self, lease_ids: Sequence[bytes]) -> list[bool]:
        async with self._database.reading() as sql:
            return [_is_held(sql, lease_id) for lease_id in lease_ids]

    async def close_quota(self, *, spent: Sequence[bytes], refunded: Sequence[bytes]) -> None:
        async with self._database.writing() as sql:
            sql.executemany("DELETE FROM permits WHERE lease_id = ?", zip(spent))
            if sql.rowcount > 0:
                add_to_counter(sql, "spent", sql.rowcount)
            sql.executemany("DELETE FROM permits WHERE lease_id = ?", zip(refunded))

    async def reset_quota(self, spent: int) -> None:
        async with self._database.writing() as sql:
            sql.execute("DELETE FROM permits")
            write_counter(sql, "spent", spent)


def quota_used(sql: Cursor) -> int:
    held: int = sql.execute("SELECT count(*) FROM permits").fetchone()[0]
    return held + read_counter(sql, "spent")


def drop_ended_locks(sql: Cursor, now: float) -> None:
    sql.execute("DELETE FROM addresses WHERE since + span <= ?", (now,))


def _is_held(sql: Cursor, lease_id: bytes) -> bool:
    return bool(sql.execute("SELECT 1 FROM permits WHERE lease_id = ?", (lease_id,)).fetchone())


def _time_left(sql: Cursor, address: str, now: float) -> float:
    sql.execute("SELECT since, span FROM addresses WHERE address = ?", (address,))
    since, span = sql.fetchone() or (now, 0.0)
    if since > now:  # The clock was set back, so count from here.
        sql.execute("UPDATE addresses SET since = ? WHERE address = ?", (now, address))
        since = now
    return max(0.0, float(span - (now - since)))
