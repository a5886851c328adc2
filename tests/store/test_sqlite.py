import asyncio
import os
import resource
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import FORMAT, StoreUnavailable
from distcrawl.store.sqlite import SqliteStore, database
from tests.store.samples import (
    BOB,
    BRIEF,
    LONG,
    RECORD,
    add,
    entry,
    outlive_brief,
    start,
    take,
    tally,
)

SENDER = """
import asyncio, pathlib, sys
from distcrawl.store.sqlite import SqliteStore

async def main():
    store = SqliteStore(pathlib.Path(sys.argv[1]), "site")
    await store.open()
    for _ in range(300):
        await store.send(b"other")
    await store.close()

asyncio.run(main())
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "crawl.db"


@pytest.fixture
async def store(path, opened):
    store = await opened(SqliteStore(path, "site"))
    await start(store)
    return store


@contextmanager
def no_room():
    """Every write to a file fails, as the kernel sees it."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def test_another_crawls_file_is_refused_with_the_name_to_give(store, path):
    with pytest.raises(CrawlError, match="-a crawl=site"):
        await SqliteStore(path, "other").open()


async def test_a_newer_format_is_refused(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(CrawlError, match="Upgrade distcrawl"):
        await SqliteStore(path, "site").open()


async def test_a_file_that_is_no_database_is_refused(path):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(CrawlError, match=r"crawl\.db is damaged"):
        await SqliteStore(path, "site").open()


async def test_a_file_that_was_cut_short_is_refused(store, path):
    await store.close()
    os.truncate(path, 8192)
    with pytest.raises(CrawlError, match=r"crawl\.db is damaged"):
        await store.open()


async def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(CrawlError, match=r"missing.*cannot be opened"):
        await SqliteStore(tmp_path / "missing" / "crawl.db", "site").open()


async def test_a_read_only_file_can_be_read_and_says_why_it_cannot_be_written(store, path):
    await store.close()
    with path.open("r+b") as file:  # SQLite's own mark of a read-only file, which binds root too.
        file.seek(18)
        file.write(b"\x03")
    await store.open()
    assert await store.describe() == RECORD
    with pytest.raises(CrawlError, match="is read-only"):
        await add(store, entry(1))


async def test_with_no_room_writes_fail_and_reads_go_on_and_then_the_crawl_resumes(store):
    await add(store, entry(1))
    await store.join(RECORD.id, BOB, BRIEF)
    await outlive_brief()
    with no_room():
        with pytest.raises(CrawlError, match="free space") as caught:
            await add(store, entry(2))
        assert (await tally(store)).added == 1
        assert [member.node for member in (await store.list_members()).members] == ["ann"]
    assert not isinstance(caught.value, StoreUnavailable)
    await add(store, entry(2))
    assert await take(store) == [entry(1), entry(2)]


async def test_with_no_room_a_closed_file_still_opens_for_reading(store):
    await store.close()
    with no_room():
        await store.open()
        assert await store.describe() == RECORD


async def test_two_processes_write_at_once_and_lose_nothing(store, path):
    sent = 0
    with subprocess.Popen([sys.executable, "-c", SENDER, path]) as other:
        while other.poll() is None:
            await store.send(b"own")
            sent += 1
            await asyncio.sleep(0.001)
    assert other.returncode == 0
    assert await store.send(b"last") == sent + 301


async def test_a_file_that_another_program_keeps_locked_is_unavailable(path, opened, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    store = await opened(SqliteStore(path, "site"))
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailable, match="locked"):
            await store.send(b"message")
    assert await store.send(b"message") == 1


async def test_the_log_stays_bounded_though_calls_are_cancelled_in_checkpoints(store, path):
    log = path.with_name("crawl.db-wal")
    for number in range(50):
        await add(store, entry(number, payload=bytes(1 << 20)))
        assert log.stat().st_size < database.LOG_BYTES + (2 << 20)
        reader = asyncio.create_task(store.seeded())
        await asyncio.sleep(0)
        reader.cancel()
    assert (await tally(store)).added == 50


async def test_a_clock_set_back_does_not_lengthen_an_address_lock(store, monkeypatch):
    clock = time.time()
    monkeypatch.setattr(time, "time", lambda: clock)
    await store.take_addresses({"::1": "a"}, 5)
    clock -= LONG
    assert await store.take_addresses({"::1": "b"}, 5) == {"::1": 5}
    clock += 5.001
    assert await store.take_addresses({"::1": "b"}, 5) == {"::1": 0}
