"""`distcrawl.crawl`: a node runs beside the caller, which follows its journal.

Invariant: the bookmark in the JOBDIR is never past a record that no loop has been given. So a
reader may be slow, or leave, and miss nothing; what it has not read waits on the disk.
"""

import asyncio
import json
import os
import re
import time
import weakref
from collections.abc import AsyncIterator, Generator, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from distcrawl.api.process import NodeProcess
from distcrawl.api.records import Record, Records, logger
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, new_folder_name
from distcrawl.ops import DEFAULT_CRAWL
from distcrawl.ops.launch import spiderfile
from distcrawl.store.results.journal import Kind, record_in

POLL = 0.02
BOOKMARK = "bookmark"  # The crawl's id, and how far its journal was given out.

_PAGE = f'["{Kind.PAGE}",'.encode()


def crawl(
    seeds: str | os.PathLike[str] | Iterable[str] | None = None,
    job: str | os.PathLike[str] | None = None,
    *,
    max_pages: int | None = None,
    max_pages_per_host: int | None = None,
    max_depth: int | None = None,
    scope: Literal["host", "path", "domain", "server", "any"] | None = None,
    allow: str | re.Pattern[str] | None = None,
    deny: str | re.Pattern[str] | None = None,
    spider: str | os.PathLike[str] = DEFAULT_CRAWL,
    settings: Mapping[str, Any] | None = None,
    **arguments: object,
) -> Records:
    """Crawl while a `for` or an `async for` takes the records, as they are committed.

    `seeds` is a URL, a list of them or a file's path. `job` is the JOBDIR, by default a new folder
    under crawls/. `spider` may be a Python file with a spider. The rest is as in a crawl file, and
    what is None stays as the crawl has it.

    Leaving the loop stops the crawl. The same call resumes it, with the first record that no loop
    has had. `distcrawl.read(job)` gives them all. Raises CrawlError.
    """
    settings = {"PROGRESS_INTERVAL": 0, **(settings or {})}
    named = job or settings.get("JOBDIR") or new_folder_name(DEFAULT_CRAWL)
    settings["JOBDIR"] = folder = Path(named).expanduser().absolute()
    given = arguments | {
        "seeds": seeds,
        "max_pages": max_pages,
        "max_pages_per_host": max_pages_per_host,
        "max_depth": max_depth,
        "scope": scope,
        "allow": allow,
        "deny": deny,
        "spider": spider,
        "settings": settings,
    }
    table = {name: value for name, value in given.items() if value is not None}
    return _Crawl(folder, json.dumps(table, default=_plain).encode())


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, re.Pattern):
        flags = "".join(c for c in "aimsx" if value.flags & re.RegexFlag[c.upper()])
        return f"(?{flags}){value.pattern}" if flags else value.pattern
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise CrawlError(
        f"The crawl runs in another process, which cannot be given a {type(value).__name__}. "
        "Give text, numbers, lists and dicts, and a spider by the path of its file."
    )


class _Crawl(Records):
    def __init__(self, folder: Path, table: bytes) -> None:
        self._folder = folder
        self._table = table

    def __repr__(self) -> str:
        return f"<the crawl in {self._folder}: loop over it to run it>"

    def __iter__(self) -> Generator[Record, None, None]:
        with closing(_follow(self._folder, self._table, waits=True)) as records:
            for record in records:
                if record is None:
                    time.sleep(POLL)
                else:
                    yield record

    def __aiter__(self) -> AsyncIterator[Record]:
        return _AsyncLoop(_follow(self._folder, self._table, waits=False))


class _AsyncLoop(AsyncIterator[Record]):
    """No async generator: after a `break`, that would be closed only at some later `await`."""

    def __init__(self, records: Generator[Record | None, None, None]) -> None:
        self._records = records
        self._close = weakref.finalize(self, records.close)

    async def __anext__(self) -> Record:
        try:
            await asyncio.sleep(0)  # A backlog must not keep other tasks waiting.
            for record in self._records:
                if record is not None:
                    return record
                await asyncio.sleep(POLL)
        except asyncio.CancelledError:
            self._close()
            raise
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._close()


def _follow(folder: Path, table: bytes, *, waits: bool) -> Generator[Record | None, None, None]:
    """None while there is nothing to give. With `waits`, closing it waits for the node's end."""
    if spiderfile.being_loaded:  # Each node would start another, without end.
        raise CrawlError(
            "a node imports this file for its spider, so the loop over distcrawl.crawl must be "
            'under `if __name__ == "__main__":`'
        )
    while NodeProcess.is_stopping_in(folder):
        yield None
    node = NodeProcess(folder, table)
    try:
        while not (node.has_joined or node.ended.is_set()):
            yield None
        if node.has_joined:
            yield from _unread(JobDir(folder), node)
        node.check()
    except OSError as error:
        raise CrawlError(f"Cannot read the results in {folder}: {error}.") from None
    finally:
        node.stop()
        if waits:
            node.wait()


def _unread(job: JobDir, node: NodeProcess) -> Generator[Record | None, None, None]:
    job.read_state()
    crawl_id, path = job.state.crawl_id, job.folder / BOOKMARK
    path.touch()
    with job.journal.open("rb") as journal, path.open("r+b", buffering=0) as bookmark:

        def mark(offset: int) -> None:
            os.pwrite(bookmark.fileno(), f"{crawl_id} {offset:020}\n".encode(), 0)

        with suppress(ValueError):  # It is new, or of a crawl that was flushed.
            known, offset = bookmark.read().decode().split()
            if known == crawl_id and 0 < int(offset) <= job.journal.stat().st_size:
                journal.seek(int(offset))
        has_news = not journal.tell()
        while True:
            has_ended, line = node.ended.is_set(), journal.readline()
            if not line.endswith(b"\n"):
                if has_ended:
                    break
                journal.seek(-len(line), os.SEEK_CUR)
                yield None
            elif line.startswith(_PAGE) and (record := _record_in(line, job)) is not None:
                has_news = True
                try:
                    yield record
                finally:  # Only now, so that a caller that is killed over it gets it again.
                    mark(journal.tell())
    if not has_news:
        logger.warning("%s has no further records. distcrawl.read gives them all.", job.folder)


def _record_in(line: bytes, job: JobDir) -> Record | None:
    try:
        return record_in(line)
    except (ValueError, LookupError):
        logger.warning("A line of %s is damaged, and was left out.", job.journal)
        return None
