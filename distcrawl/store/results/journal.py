"""The journal: all that a node found, in the order that it found it.

Its first line states the format. Every other line is `[kind, time, key, record]`, and then the
packed item if a feed needs more than the record. A key may come more than once, after a crash or a
retry; `export` chooses.
"""

import asyncio
import contextlib
import mmap
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import orjson

from distcrawl.core.errors import CrawlError

FORMAT = 1
_HEADER_KEY = "distcrawl_journal"
HEADER = orjson.dumps({_HEADER_KEY: FORMAT}) + b"\n"


class AppendFile:
    """A JSON Lines file that only grows, by whole lines. Once `sync` has returned, all that was
    written before it is on the disk. A line that a crash tore is removed when it is next opened."""

    def __init__(self, path: Path, *, overwrite: bool = False) -> None:
        self.path = path
        self._lines: list[bytes] = []
        self._writing = threading.Lock()
        self._error: CrawlError | None = None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)
            if overwrite:
                self._file.truncate(0)
            self._repair_last_line()
        except OSError as error:
            raise cannot_write(self.path, error) from None

    def write(self, line: bytes) -> int:
        self._lines.append(line)
        return len(line)

    async def sync(self) -> None:
        await asyncio.to_thread(self.flush)

    def flush(self) -> None:
        with self._writing:
            if self._error:  # Lines were lost, so no later sync may claim success.
                raise self._error
            if not (count := len(self._lines)):
                return
            data = memoryview(b"".join(self._lines[:count]))
            del self._lines[:count]
            try:
                while data:
                    data = data[self._file.write(data) :]
                os.fsync(self._file.fileno())
            except OSError as error:
                with contextlib.suppress(OSError):
                    self._repair_last_line()
                self._error = cannot_write(self.path, error)
                raise self._error from None

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def synced_size(self) -> int:
        """Waits for a sync that is under way."""
        with self._writing:
            return self.path.stat().st_size

    def close(self) -> None:
        with self._file:
            if not self._error:
                self.flush()

    def _repair_last_line(self) -> None:
        if not self.path.stat().st_size:
            return
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            start = content.rfind(b"\n") + 1
            last_line = content[start:]
        if last_line:
            try:
                orjson.loads(last_line)
            except ValueError:
                self._file.truncate(start)
            else:
                self._file.write(b"\n")


def cannot_write(path: Path | str, error: OSError) -> CrawlError:
    return CrawlError(
        f"Cannot write {path}: {error.strerror}. Nothing is lost: "
        "make room or mend that, then run the same command to resume."
    )


class Kind(StrEnum):
    PAGE = "page"
    DUPLICATE = "duplicate"
    FAILURE = "failure"
    SKIP = "skip"
    REDIRECT = "redirect"
    VISIT = "visit"  # The version that was fetched, for a recrawl.
    NEARER = "nearer"  # A URL was found again, at a smaller depth.
    LINKS = "links"  # Those that a page holds.
    GONE = "gone"
    NOW_DUPLICATE = "now duplicate"  # Found by a recrawl, so it replaces an earlier page.
    NOW_SKIP = "now skip"  # A page that has proved to be a soft 404.


class Line(NamedTuple):
    offset: int
    kind: str
    time: float
    key: str | None  # The URL; None for an item that has none.
    record: dict[str, Any]
    item: str | None = None


class JournalFile(AppendFile):
    """Writes to a deleted file succeed, so each sync checks that the name still leads to it."""

    def __init__(self, path: Path, *, overwrite: bool) -> None:
        super().__init__(path, overwrite=overwrite)
        self._name = path.absolute()
        self._synced = self.size

    def flush(self) -> None:
        self.check_in_place()
        super().flush()
        self.check_in_place()

    def check_in_place(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            least, found = self._synced, self._name.stat()
            if os.path.samestat(found, os.fstat(self._file.fileno())) and found.st_size >= least:
                self._synced = 0 if self._error else found.st_size  # A failed write is cut off.
                return
        self._error = self._error or CrawlError(
            f"{self.path} was deleted, moved or replaced while the node ran, and its results with "
            "it. Put it back and run the same command, or start a new crawl."
        )
        raise self._error


class Journal:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        has_header = path.exists() and _check_header(path)
        self.file = JournalFile(path, overwrite=not has_header)
        self.listeners: list[Callable[[Kind, float, Mapping[str, Any]], None]] = []
        self._clock = clock
        if not has_header:
            self.file.write(HEADER)
            self.file.flush()
        self.end = self.file.size  # The next line's offset.

    def record(
        self, kind: Kind, record: Mapping[str, Any], key: str | None = None, item: str | None = None
    ) -> None:
        url, time = key or record.get("url"), round(self._clock(), 3)
        line = [kind, time, url if isinstance(url, str) else None, record]
        if item:
            line.append(item)
        self.end += self.file.write(orjson.dumps(line, str, orjson.OPT_APPEND_NEWLINE))
        for listener in self.listeners:
            listener(kind, time, record)


def scan(path: Path, damaged: Callable[[int], None]) -> Iterator[Line]:
    """The whole lines so far. Safe while the node writes. `damaged` is given line numbers."""
    if not _check_header(path):
        return
    with path.open("rb") as file:
        offset = len(file.readline())
        for number, text in enumerate(file, start=2):
            if not text.endswith(b"\n"):
                return
            try:
                line = Line(offset, *orjson.loads(text))
            except (ValueError, TypeError):
                damaged(number)
            else:
                yield line
            offset += len(text)


def scan_all(paths: Sequence[Path], warn: Callable[[str], None]) -> Iterator[tuple[int, Line]]:
    """Each line, with the index of its journal."""

    def damaged(path: Path, number: int) -> None:
        warn(f"Line {number} of {path} is damaged, and was left out.")

    for index, path in enumerate(paths):
        for line in scan(path, partial(damaged, path)):
            yield index, line


def record_in(line: bytes) -> dict[str, Any]:
    record: dict[str, Any] = orjson.loads(line)[3]
    return record


def _check_header(path: Path) -> bool:
    """False for a journal that a crash cut short before its header was whole."""
    with path.open("rb") as file:
        header = file.readline(4096)
    if not header.endswith(b"\n") and f'{{"{_HEADER_KEY}"'.encode().startswith(header[:20]):
        return False
    try:
        version = int(orjson.loads(header)[_HEADER_KEY])
    except (ValueError, TypeError, KeyError):
        raise CrawlError(f"{path} is not a distcrawl journal. Choose another folder.") from None
    if version > FORMAT:
        raise CrawlError(
            f"{path} has format {version}, newer than this distcrawl's {FORMAT}. Upgrade distcrawl."
        )
    return True


class Archive(Protocol):
    async def sync(self) -> None: ...

    def sizes(self) -> dict[str, int]:
        """How much of each file is synced, by its name."""

    def piece(self, file: str, start: int, end: int, name: str) -> AbstractContextManager[BinaryIO]:
        """A WARC file of that name, with the records between two of those sizes."""


class Uploader(Protocol):
    url: str
    outage: str | None

    async def upload(self) -> None: ...

    async def try_upload(self) -> None: ...


class Results:
    """The files that must hold a page's items before the page is settled."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.archive: Archive | None = None
        self.uploader: Uploader | None = None
        # Takes an item, its record and its key. The feeds put their own in its place.
        self.keep: Callable[[Any, dict[str, Any], str | None], None] = self._record

    def _record(self, item: Any, record: dict[str, Any], key: str | None) -> None:
        self.journal.record(Kind.PAGE, record, key)

    async def sync(self) -> None:
        if self.archive:
            self.journal.file.check_in_place()  # The archive would tell of it less well.
            await self.archive.sync()
        await self.journal.file.sync()

    async def upload(self) -> None:
        """Returns once RESULTS_URL, if there is one, has all that was synced."""
        if self.uploader:
            await self.uploader.upload()
