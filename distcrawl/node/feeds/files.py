"""Local feed files, and the record of how far each feed has come.

Invariant: a file gets only items that the journal has on disk, and what others wrote to it stays.
"""

import asyncio
import mmap
import os
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

from scrapy import Spider
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred
from xxhash import xxh3_64, xxh3_64_intdigest

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.core.notices import notices
from distcrawl.store.results.formats import replacing
from distcrawl.store.results.journal import AppendFile
from distcrawl.store.results.ownfiles import refuse_to_overwrite

_BLOCK = 1 << 20


@dataclass
class Progress:
    """One feed's entry in JOBDIR/feeds.json."""

    start: int  # The journal's items before this offset are delivered for good.
    recrawl: int
    is_unrecorded: bool = False  # An earlier version, which kept no progress, may have begun it.
    closed_at: int | None = None  # The journal's length, if the last run ended the feed.
    batch: int = 1  # The first that is not delivered for good.
    uris: dict[str, str] = field(default_factory=dict)  # Of that batch and later ones.
    size: int | None = None  # Of a LineFile, once it held the items before `start`.
    parts: list[tuple[int, int, str]] = field(default_factory=list)  # See WholeFile.


class LineFile:
    """The storage of a JSON Lines feed, which grows as the crawl runs."""

    def __init__(self, path: Path, progress: Progress, *, overwrite: bool) -> None:
        self.path = path
        self.progress = progress
        self.waiting: list[bytes] = []  # For the journal's next sync.
        self.file = AppendFile(path, overwrite=overwrite and progress.size is None)
        if progress.size is None:
            progress.size = self.file.size
        with path.open("rb") as file:  # Lines after the recorded size are not to be written again.
            file.seek(progress.size)
            self.unconfirmed = Counter(map(xxh3_64_intdigest, file))

    def open(self, spider: Spider) -> IO[bytes]:
        return cast(IO[bytes], self)

    def write(self, line: bytes) -> int:
        if self.unconfirmed and self.unconfirmed[digest := xxh3_64_intdigest(line)]:
            self.unconfirmed[digest] -= 1
        else:
            self.waiting.append(line)
        return len(line)

    def written(self) -> bytes:
        return b"".join(self.waiting)

    def remove_waiting(self) -> None:
        """Takes those lines out of the file, and does not write them."""
        unwanted, self.waiting = set(self.waiting), []
        with self.path.open("rb") as old:
            if unwanted.isdisjoint(old):
                return
            old.seek(0)
            with replacing(self.path) as new:
                new.writelines(line for line in old if line not in unwanted)
        self.file.close()
        self.file = AppendFile(self.path)
        self.progress.size = self.file.size

    def store(self, file: IO[bytes]) -> None:
        self.file.write(self.written())
        self.file.close()


@dataclass
class WholeFile:
    """The storage of any other local feed. It is drafted aside, and put in place at once.

    With -o the draft takes the place of this feed's own part of the file, or else goes at the end.
    A part is an offset, a length and a digest. The new one is recorded before the file is replaced,
    so that after a crash either the old one or the new one is found.
    """

    path: Path
    progress: Progress
    save: Callable[[], None]
    overwrite: bool

    def open(self, spider: Spider) -> IO[bytes]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._draft = TemporaryFile(dir=self.path.parent)  # noqa: SIM115
        return self._draft

    def written(self) -> bytes:
        self._draft.seek(0)
        return self._draft.read()

    def store(self, file: IO[bytes]) -> Deferred[None]:
        return deferred_from_coro(asyncio.to_thread(self._replace, file))

    def _replace(self, draft: IO[bytes]) -> None:
        is_kept = self.path.exists() and not self.overwrite
        with draft, self.path.open("rb") if is_kept else BytesIO() as old:
            found = [part for part in self.progress.parts if _digest(old, *part[:2]) == part[2]]
            offset, length, _ = found[0] if found else (old.seek(0, os.SEEK_END), 0, "")
            size = draft.seek(0, os.SEEK_END)
            self.progress.parts = [(offset, size, _digest(draft, 0, size)), *found[:1]]
            self.save()
            with replacing(self.path) as new:
                new.writelines(_blocks(old, 0, offset))
                new.writelines(_blocks(draft, 0, size))
                new.writelines(_blocks(old, offset + length, sys.maxsize))


def check_path(path: Path, jobs: list[Path]) -> None:
    refuse_to_overwrite(path, jobs)
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise CrawlError(f"Cannot write the feed {path}. Name a file in a folder of your own.")


def cut_unrecorded(path: Path, opening: bytes, job: JobDir) -> None:
    """Keeps only what came before the feed's first item. The rest is written again."""
    copy = job.folder / f"{path.name}.old"
    while copy.exists():
        copy = Path(f"{copy}.old")
    shutil.copyfile(path, copy)
    notices.info(f"{path} is written again. What it held is in {copy}.")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        offset = content.find(opening)
    os.truncate(path, max(offset, 0))


def _digest(file: IO[bytes], offset: int, length: int) -> str:
    digest = xxh3_64()
    for block in _blocks(file, offset, length):
        digest.update(block)
    return digest.hexdigest()


def _blocks(file: IO[bytes], offset: int, length: int) -> Iterator[bytes]:
    file.seek(offset)
    while block := file.read(min(length, _BLOCK)):
        length -= len(block)
        yield block
