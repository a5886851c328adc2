"""Members, moves and inboxes. A member's moves and letters are deleted with its row."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from sqlite3 import Cursor

from distcrawl.errors import CrawlError
from distcrawl.store.base import CrawlGone, LeaseLost, MemberStore, NodeReplaced
from distcrawl.store.sqlite.counters import raise_counter, read_counter
from distcrawl.store.sqlite.crawl import log_length
from distcrawl.store.sqlite.database import Database
from distcrawl.store.sqlite.quotas import drop_ended_locks, permits_used
from distcrawl.store.values import Member, Pulse, Roster

INBOX_LETTERS = 1000


class SqliteMembers(MemberStore):
    _database: Database

    async def join(self, crawl_id: str, member: Member, lease: float) -> bool:
        async with self._database.writing() as sql:
            self._require_crawl(sql, crawl_id)
            now = time.time()
            _remove_silent(sql, now)
            other = sql.execute("SELECT 1 FROM members WHERE node != ?", (member.node,)).fetchone()
            resumes = other is None and read_counter(sql, "epoch") > 0
            sql.execute(
                "INSERT INTO members VALUES (?, ?, ?, ?, 1, NULL) ON CONFLICT (node) DO UPDATE SET"
                " token = excluded.token, weight = excluded.weight, expires = excluded.expires,"
                " busy = 1, status = NULL",
                (*member, now + lease),
            )
            sql.execute("DELETE FROM letters WHERE node = ?", (member.node,))
            raise_counter(sql, "epoch")
            return resumes

    async def beat(
        self, crawl_id: str, member: Member, lease: float, *, busy: bool, status: bytes
    ) -> Pulse:
        async with self._database.writing() as sql:
            self._require_crawl(sql, crawl_id)
            now = time.time()
            _remove_silent(sql, now)
            row = sql.execute("SELECT token FROM members WHERE node = ?", (member.node,)).fetchone()
            if row == (member.token,):
                sql.execute(
                    "UPDATE members SET expires = ?, busy = ?, status = ? WHERE node = ?",
                    (now + lease, busy, status, member.node),
                )
                drop_ended_locks(sql, now)
                return _pulse(sql, member.node, now)
        # Raised after the commit, so that the removal stands.
        if row:
            raise NodeReplaced(f"another process has joined as {member.node}")
        raise LeaseLost(f"the lease of {member.node} has run out")

    async def leave(self, member: Member) -> None:
        async with self._database.writing() as sql:
            sql.execute(
                "DELETE FROM members WHERE node = ? AND token = ?", (member.node, member.token)
            )
            if sql.rowcount:
                raise_counter(sql, "epoch")

    async def roster(self) -> Roster:
        now = time.time()
        # On a full disk the silent stay in the table, but their leases are over all the same.
        with suppress(CrawlError):
            async with self._database.writing() as sql:
                _remove_silent(sql, now)
        async with self._database.reading() as sql:
            rows = sql.execute(
                "SELECT node, token, weight, status FROM members WHERE expires > ? ORDER BY node",
                (now,),
            ).fetchall()
            moves = sql.execute(
                "SELECT bucket, node FROM moves JOIN members USING (node) WHERE expires > ?", (now,)
            ).fetchall()
            return Roster(
                epoch=read_counter(sql, "epoch"),
                members=[Member(node, token, weight) for node, token, weight, _ in rows],
                statuses={node: status for node, _, _, status in rows if status is not None},
                moves=dict(moves),
            )

    async def move_buckets(self, moves: Mapping[int, str]) -> None:
        async with self._database.writing() as sql:
            sql.executemany(
                "INSERT INTO moves SELECT ?, node FROM members WHERE node = ? ON CONFLICT (bucket)"
                " DO UPDATE SET node = excluded.node WHERE node != excluded.node",
                moves.items(),
            )
            if sql.rowcount > 0:
                raise_counter(sql, "epoch")

    async def post(self, letters: Mapping[str, Sequence[bytes]]) -> None:
        async with self._database.writing() as sql:
            for node, batch in letters.items():
                sql.executemany(
                    "INSERT INTO letters (node, letter) SELECT node, ? FROM members WHERE node = ?",
                    [(letter, node) for letter in batch],
                )
                sql.execute(
                    "DELETE FROM letters WHERE position IN (SELECT position FROM letters"
                    " WHERE node = ? ORDER BY position DESC LIMIT -1 OFFSET ?)",
                    (node, INBOX_LETTERS),
                )

    def _require_crawl(self, sql: Cursor, crawl_id: str) -> None:
        if not sql.execute("SELECT 1 FROM crawl WHERE id = ?", (crawl_id,)).fetchone():
            raise CrawlGone(
                f"{self._database.name} no longer holds this crawl. "
                "Restore it from a backup, or start anew with another JOBDIR."
            )


def _remove_silent(sql: Cursor, now: float) -> None:
    if sql.execute("DELETE FROM members WHERE expires <= ?", (now,)).rowcount:
        raise_counter(sql, "epoch")


def _pulse(sql: Cursor, node: str, now: float) -> Pulse:
    sql.execute("SELECT letter FROM letters WHERE node = ? ORDER BY position", (node,))
    letters = [letter for (letter,) in sql]
    sql.execute("DELETE FROM letters WHERE node = ?", (node,))
    return Pulse(
        now=now,
        epoch=read_counter(sql, "epoch"),
        frozen=False,
        all_idle=sql.execute("SELECT 1 FROM members WHERE busy").fetchone() is None,
        messages=log_length(sql),
        seeded=read_counter(sql, "seeded"),
        permits_used=permits_used(sql),
        letters=letters,
        degraded=False,
    )
