"""`distcrawl.read`: what `distcrawl export` gives, as dicts."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice
from typing import Literal

from distcrawl.api.records import Record, Records, logger
from distcrawl.core.errors import CrawlError
from distcrawl.store.results.changes import Changes, moment_of
from distcrawl.store.results.export import Selection, journals_in
from distcrawl.store.results.journal import Kind
from distcrawl.store.results.sources import local_folders

BATCH = 32

_KINDS = {
    "pages": Kind.PAGE,
    "duplicates": Kind.DUPLICATE,
    "failures": Kind.FAILURE,
    "skipped": Kind.SKIP,
    "gone": Kind.GONE,
}


def read(
    job: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    kind: Literal["pages", "duplicates", "failures", "skipped", "gone"] = "pages",
    since: str | date | timedelta | None = None,
) -> Records:
    """What `distcrawl export` gives, to `for` and to `async for`. The nodes may be running.

    `job` and `more` are the nodes' folders, or a RESULTS_URL. `kind` and `since` are the options
    of `export`; `since` may also be a datetime, a date or an age. Raises CrawlError.
    """
    if kind not in _KINDS:
        raise CrawlError(f"kind={kind} is not valid: choose one of {', '.join(_KINDS)}.")
    if since is not None and kind != "pages":
        raise CrawlError("`since` gives pages, the gone ones too. Leave out `kind`.")
    sources = [os.path.expanduser(source) for source in (job, *more)]  # noqa: PTH111 (or a URL)
    return _Results(sources, _KINDS[kind], None if since is None else moment_of(since))


@dataclass(frozen=True)
class _Results(Records):
    sources: list[str]
    kind: Kind
    since: float | None

    def __iter__(self) -> Generator[Record, None, None]:
        def warn(text: str) -> None:
            logger.warning("%s", text)

        try:
            with local_folders(self.sources, warn) as folders:
                journals = journals_in(folders)
                with closing(
                    Selection(journals, self.kind, warn)
                    if self.since is None
                    else Changes(journals, self.since, warn)
                ) as records:
                    yield from records
        except (OSError, sqlite3.Error) as error:
            raise CrawlError(f"The results cannot be read: {error}.") from None

    async def __aiter__(self) -> AsyncIterator[Record]:
        loop, records = asyncio.get_running_loop(), iter(self)
        thread = ThreadPoolExecutor(1)  # SQLite wants the same one each time.
        try:
            while batch := await loop.run_in_executor(thread, list, islice(records, BATCH)):
                for record in batch:
                    yield record
        finally:
            thread.submit(records.close)
            thread.shutdown(wait=False)
