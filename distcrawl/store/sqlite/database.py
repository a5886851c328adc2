"""One SQLite file, used from the event loop's thread.

Invariant: that thread never waits for the disk to sync. Commits only append to the write-ahead
log. Opening, checkpoints and closing do sync, so they run in a worker thread while calls wait.
"""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from importlib.resources import files
from pathlib import Path
from sqlite3 import Cursor
from typing import Any, Literal, TypeVar

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import FORMAT, StoreUnavailable

BUSY_SECONDS = 5.0
LOG_BYTES = 16 << 20
CACHE_KIB = 32 << 10
STEP_SECONDS = 0.01
SCAN_ROWS = 500
Batch = TypeVar("Batch")
_DAMAGED = "is damaged or is no crawl store ({}). Restore it from a backup, or use a new JOBDIR."
_ERRORS = {
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full ({}). Free some space, then resume.",
    sqlite3.SQLITE_IOERR: "met an I/O error ({}). Check the disk and its free space, then resume.",
    sqlite3.SQLITE_READONLY: "is read-only ({}). Make it and its folder writable.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened ({}). Check that its folder exists and is writable.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}
CounterName = Literal["epoch", "seeded", "spent"]


class Database:
    _connection: sqlite3.Connection

    def __init__(self, path: Path | None) -> None:
        """With no path, use SQLite's temporary file, which is written only if the cache fills."""
        self.name = path or "The database in TMPDIR"
        self._file = path or ""
        self._log = path and Path(f"{path.resolve()}-wal")
        self._lock = asyncio.Lock()
        self._checkpoint: asyncio.Future[None] | None = None
        self._is_open = False

    async def open(self) -> None:
        async with self._lock:
            if not self._is_open:
                with self._explained():
                    self._connection = await asyncio.to_thread(self._connect)
                self._is_open = True

    async def close(self) -> None:
        async with self._lock:
            await self._finish_checkpoint(report=False)
            if self._is_open:
                self._is_open = False
                await asyncio.to_thread(self._connection.close)

    def reading(self) -> AbstractAsyncContextManager[Cursor]:
        """A transaction that sees one instant. Its body must not await."""
        return self._transaction(writes=False)

    def writing(self) -> AbstractAsyncContextManager[Cursor]:
        """A transaction that an exception undoes. Its body must not await."""
        return self._transaction(writes=True)

    async def write_each(
        self, batches: Mapping[int, Batch], write: Callable[[Cursor, int, Batch], None]
    ) -> None:
        """Each bucket's write is atomic. A long call lets the loop run between transactions."""
        left = deque(batches.items())
        while left:
            async with self.writing() as sql:
                until = time.thread_time() + STEP_SECONDS
                write(sql, *left.popleft())
                while left and time.thread_time() < until:
                    write(sql, *left.popleft())
            if left:
                await asyncio.sleep(0)

    async def scan(
        self, table: str, columns: str, key: str, **where: object
    ) -> AsyncIterator[list[Any]]:
        """Yield rows in batches, in key order, with no transaction left open between batches."""
        width, after, last = key.count(",") + 1, "1", ()
        equal = "".join(f"{column} = ? AND " for column in where)
        while True:
            async with self.reading() as sql:
                rows = sql.execute(
                    f"SELECT {columns}, {key} FROM {table} WHERE {equal}{after}"
                    f" ORDER BY {key} LIMIT {SCAN_ROWS}",
                    (*where.values(), *last),
                ).fetchall()
            if rows:
                yield [row[:-width] for row in rows]
            if len(rows) < SCAN_ROWS:
                return
            after, last = f"({key}) > ({', '.join('?' * width)})", rows[-1][-width:]

    @asynccontextmanager
    async def _transaction(self, *, writes: bool) -> AsyncIterator[Cursor]:
        async with self._lock:
            if not self._is_open:
                raise StoreUnavailable(f"{self.name} is not open.")
            with self._explained():
                await self._finish_checkpoint(report=writes)
                with self._connection:
                    yield self._connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if writes and self._log_is_long():
                loop = asyncio.get_running_loop()
                self._checkpoint = loop.run_in_executor(None, self._empty_log)

    def _log_is_long(self) -> bool:
        try:
            return self._log is not None and self._log.stat().st_size > LOG_BYTES
        except OSError as error:
            raise CrawlError(
                f"{self._log} is gone ({error.strerror}). Leave JOBDIR alone while a node runs."
            ) from None

    async def _finish_checkpoint(self, *, report: bool) -> None:
        if self._checkpoint is None:
            return
        await asyncio.wait([self._checkpoint])  # If cancelled, the next call waits instead.
        error, self._checkpoint = self._checkpoint.exception(), None
        if error and report:
            raise error

    def _empty_log(self) -> None:
        self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        # The first write after a checkpoint syncs the log's new header, so make it here.
        self._connection.execute(f"PRAGMA user_version = {FORMAT}")

    def _connect(self) -> sqlite3.Connection:
        try:
            return self._connect_as("NORMAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_SHMSIZE:
                raise
        # A full disk has no room for the index that processes share; a sole user needs none.
        return self._connect_as("EXCLUSIVE")

    def _connect_as(self, locking_mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._file, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute(f"PRAGMA locking_mode = {locking_mode}")
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise CrawlError(
                f"{self.name} has format {version}, and this distcrawl reads up to {FORMAT}. "
                "Upgrade distcrawl."
            )
        connection.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            PRAGMA wal_autocheckpoint = 0;
            PRAGMA journal_size_limit = {LOG_BYTES};
            PRAGMA cache_size = -{CACHE_KIB};
            PRAGMA secure_delete = OFF;
            PRAGMA foreign_keys = ON;
        """)
        if version == 0:
            schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
            connection.executescript(
                f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT}; COMMIT;"
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise StoreUnavailable(
                    f"{self.name} is locked by another program. Close that program."
                ) from None
            if code in _ERRORS:
                raise CrawlError(f"{self.name} {_ERRORS[code].format(error)}") from None
            raise


def log_length(sql: Cursor) -> int:
    return sql.execute("SELECT max(position) FROM messages").fetchone()[0] or 0


def read_counter(sql: Cursor, name: CounterName) -> int:
    """A counter that was never written is 0."""
    row = sql.execute("SELECT value FROM counters WHERE name = ?", (name,)).fetchone()
    return row[0] if row else 0


def write_counter(sql: Cursor, name: CounterName, value: int) -> None:
    sql.execute("REPLACE INTO counters VALUES (?, ?)", (name, value))


def add_to_counter(sql: Cursor, name: CounterName, step: int = 1) -> None:
    write_counter(sql, name, read_counter(sql, name) + step)
