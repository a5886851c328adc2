"""Members, moves and inboxes. SQLite deletes a member's moves and hints with its row."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from sqlite3 import Cursor

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import INBOX_SIZE, CrawlGone, LeaseLost, MemberStore, NodeReplaced
from distcrawl.store.sqlite.database import Database, add_to_counter, log_length, read_counter
from distcrawl.store.sqlite.locks import drop_ended_locks, quota_used
from distcrawl.store.values import HeartbeatReply, Member, Members


class SqliteMembers(MemberStore):
    _database: Database

    async def join(self, crawl_id: str, member: Member, lease: float) -> bool:
        async with self._database.writing() as sql:
            self._require_crawl(sql, crawl_id)
            now = time.time()
            _remove_expired(sql, now)
            other = sql.execute("SELECT 1 FROM members WHERE node != ?", (member.node,)).fetchone()
            resumes = other is None and read_counter(sql, "epoch") > 0
            sql.execute(
                "INSERT INTO members VALUES (?, ?, ?, ?, 1, NULL) ON CONFLICT (node) DO UPDATE SET"
                " token = excluded.token, weight = excluded.weight, expires = excluded.expires,"
                " busy = 1, status = NULL",
                (*member, now + lease),
            )
            sql.execute("DELETE FROM letters WHERE node = ?", (member.node,))
            add_to_counter(sql, "epoch")
            return resumes

    async def heartbeat(
        self, crawl_id: str, member: Member, lease: float, *, busy: bool, status: bytes
    ) -> HeartbeatReply:
        async with self._database.writing() as sql:
            self._require_crawl(sql, crawl_id)
            now = time.time()
            _remove_expired(sql, now)
            row = sql.execute("SELECT token FROM members WHERE node = ?", (member.node,)).fetchone()
            if row == (member.token,):
                sql.execute(
                    "UPDATE members SET expires = ?, busy = ?, status = ? WHERE node = ?",
                    (now + lease, busy, status, member.node),
                )
                drop_ended_locks(sql, now)
                return _heartbeat_reply(sql, member.node, now)
        # Raised after the commit, so that expired members stay removed.
        if row:
            raise NodeReplaced(f"another process has joined as {member.node}")
        raise LeaseLost(f"the lease of {member.node} has run out")

    async def leave(self, member: Member) -> None:
        async with self._database.writing() as sql:
            sql.execute(
                "DELETE FROM members WHERE node = ? AND token = ?", (member.node, member.token)
            )
            if sql.rowcount:
                add_to_counter(sql, "epoch")

    async def list_members(self) -> Members:
        now = time.time()
        # On a full disk expired members stay in the table, so the queries below skip them.
        with suppress(CrawlError):
            async with self._database.writing() as sql:
                _remove_expired(sql, now)
        async with self._database.reading() as sql:
            rows = sql.execute(
                "SELECT node, token, weight, status FROM members WHERE expires > ? ORDER BY node",
                (now,),
            ).fetchall()
            moves = sql.execute(
                "SELECT bucket, node FROM moves JOIN members USING (node) WHERE expires > ?", (now,)
            ).fetchall()
            return Members(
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
                add_to_counter(sql, "epoch")

    async def notify(self, hints: Mapping[str, Sequence[bytes]]) -> None:
        async with self._database.writing() as sql:
            for node, batch in hints.items():
                sql.executemany(
                    "INSERT INTO letters (node, letter) SELECT node, ? FROM members WHERE node = ?",
                    [(hint, node) for hint in batch],
                )
                sql.execute(
                    "DELETE FROM letters WHERE position IN (SELECT position FROM letters"
                    " WHERE node = ? ORDER BY position DESC LIMIT -1 OFFSET ?)",
                    (node, INBOX_SIZE),
                )

    async def read_inbox(self, node: str) -> list[bytes]:
        async with self._database.writing() as sql:
            return _take_hints(sql, node)

    async def set_recent_pages(self, node: str, content: bytes) -> None:
        async with self._database.writing() as sql:
            sql.execute("REPLACE INTO pins VALUES (?, ?)", (node, content))

    async def recent_pages(self) -> dict[str, bytes]:
        async with self._database.reading() as sql:
            return dict(sql.execute("SELECT node, content FROM pins").fetchall())

    def _require_crawl(self, sql: Cursor, crawl_id: str) -> None:
        if not sql.execute("SELECT 1 FROM crawl WHERE id = ?", (crawl_id,)).fetchone():
            raise CrawlGone(
                f"{self._database.name} no longer holds this crawl. "
                "Restore it from a backup, or start anew with another JOBDIR."
            )


def _remove_expired(sql: Cursor, now: float) -> None:
    if sql.execute("DELETE FROM members WHERE expires <= ?", (now,)).rowcount:
        add_to_counter(sql, "epoch")


def _take_hints(sql: Cursor, node: str) -> list[bytes]:
    sql.execute("SELECT letter FROM letters WHERE node = ? ORDER BY position", (node,))
    hints = [hint for (hint,) in sql]
    sql.execute("DELETE FROM letters WHERE node = ?", (node,))
    return hints


def _heartbeat_reply(sql: Cursor, node: str, now: float) -> HeartbeatReply:
    return HeartbeatReply(
        now=now,
        epoch=read_counter(sql, "epoch"),
        frozen=False,
        all_idle=sql.execute("SELECT 1 FROM members WHERE busy").fetchone() is None,
        messages=log_length(sql),
        seeded=read_counter(sql, "seeded"),
        quota_used=quota_used(sql),
        hints=_take_hints(sql, node),
        degraded=False,
    )
