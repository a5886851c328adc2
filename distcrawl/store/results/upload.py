"""Copying what a node has written to its crawl's RESULTS_URL.

Invariant: once `upload` has returned, all that was synced before the call is there. The node's own
files are the only buffer, so an outage costs no memory. `uploaded.json` says how far each file has
gone. It is written after the object, so a crash can only repeat some records.
"""

import asyncio
import gzip
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, TypeVar

import orjson
from xxhash import xxh3_64_hexdigest

from distcrawl.core.jobdir import JobDir, write_whole
from distcrawl.core.notices import notices
from distcrawl.store.results import layout
from distcrawl.store.results.journal import Results, cannot_write
from distcrawl.store.results.objects import Objects, ObjectsUnavailable

COMPRESSION = 4
LARGEST_OBJECT = 64 * 1024 * 1024  # Of records, uncompressed. Its last block may go past that.
BLOCK = 1024 * 1024
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 5.0

Answer = TypeVar("Answer")


@dataclass
class Progress:
    last_object: str = ""
    serial: int = 0
    offsets: dict[str, int] = field(default_factory=dict)  # By the file's name.


class Sizes(NamedTuple):
    """Of the node's files at one moment, by their names."""

    lines: dict[str, int]
    warc: dict[str, int]


class Uploader:
    def __init__(self, objects: Objects, crawl_id: str, job: JobDir, results: Results) -> None:
        self.url = objects.url
        self.outage: str | None = None  # Why uploads fail, while they do.
        self._objects = objects
        self._crawl_id = crawl_id
        self._job = job
        self._node = job.node
        self._results = results
        self._progress: Progress | None = None
        self._unfinished: Sizes | None = None
        self._working = threading.Lock()  # A call that was cancelled may still be at work.

    async def upload(self) -> None:
        """Tries until it succeeds. A server that is starting may refuse a good login, too."""
        pause = FIRST_PAUSE
        while True:
            try:
                await self.try_upload()
                break
            except ObjectsUnavailable as error:
                if str(error) != self.outage:
                    notices.warning(f"{error} Waiting for it; no page is settled meanwhile.")
                self.outage = str(error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        if self.outage:
            self.outage = None
            notices.info(f"Results reach {self.url} again.")

    async def try_upload(self) -> None:
        await in_daemon_thread(self._upload)

    def _upload(self) -> None:
        with self._working:
            self._check_place()
            try:
                if self._unfinished:  # The same objects, in case a server kept a part of one.
                    self._upload_up_to(self._unfinished)
                self._upload_up_to(self._sizes())
            except OSError as error:
                raise cannot_write(self._job.folder, error) from None

    def _check_place(self) -> None:
        """A lost mount leaves an empty folder, and two crawls may have taken one prefix at once."""
        if (manifest := layout.read_manifest(self._objects)) is None:
            raise layout.results_gone(self.url)
        layout.refuse_other_crawl(self.url, manifest, self._crawl_id)

    def _sizes(self) -> Sizes:
        sizes = {layout.JOURNAL: self._results.journal.file.synced_size()}
        for name in layout.SIDE_FILES:
            with suppress(FileNotFoundError):
                sizes[name] = (self._job.folder / name).stat().st_size
        archive = self._results.archive
        return Sizes(sizes, archive.sizes() if archive else {})

    def _upload_up_to(self, sizes: Sizes) -> None:
        self._unfinished = sizes
        progress = self._progress = self._progress or self._read_progress(sizes)
        for name, end in sorted(sizes.warc.items()):
            if (start := progress.offsets.get(name, 0)) < end and self._results.archive:
                piece = layout.warc_name(self._node, name, start, end)
                with self._results.archive.piece(name, start, end, piece) as content:
                    self._objects.put(piece, content)
                progress.offsets[name] = end
                self._save(progress)
        while self._upload_records(progress, sizes.lines):
            self._save(progress)
        self._unfinished = None

    def _upload_records(self, progress: Progress, sizes: dict[str, int]) -> bool:
        """One object, if there is anything new. Says whether there was."""
        offsets, packed = dict(progress.offsets), BytesIO()
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=COMPRESSION, mtime=0) as file:
            for block in self._new_blocks(offsets, sizes):
                file.write(block)
                if file.tell() >= LARGEST_OBJECT:
                    break
            if not file.tell():
                return False
        digest = xxh3_64_hexdigest(packed.getvalue())
        name = layout.records_name(self._node, progress.serial + 1, digest)
        packed.seek(0)
        self._objects.put(name, packed)
        progress.last_object, progress.serial, progress.offsets = name, progress.serial + 1, offsets
        return True

    def _new_blocks(self, offsets: dict[str, int], sizes: dict[str, int]) -> Iterator[bytes]:
        """Moves the offsets past each block that it gives."""
        for name, end in sizes.items():
            for lines in _lines_from(self._job.folder / name, offsets, end):
                if name == layout.JOURNAL:
                    yield b"".join(map(layout.from_journal, lines.splitlines()))
                else:
                    yield layout.from_side_file(name, lines)

    def _read_progress(self, sizes: Sizes) -> Progress:
        """All is sent anew to a place that lacks the last object: it is another, or was emptied."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            progress = Progress(**orjson.loads(self._job.uploaded.read_bytes()))
            last, offset = progress.last_object, progress.offsets.get(layout.JOURNAL, 0)
            if last and offset <= sizes.lines[layout.JOURNAL] and last in self._objects.names(last):
                return progress
        return Progress()

    def _save(self, progress: Progress) -> None:
        write_whole(self._job.uploaded, orjson.dumps(progress))


def _lines_from(path: Path, offsets: dict[str, int], end: int) -> Iterator[bytes]:
    """Whole lines up to `end`, in blocks. A side file may have lost its tail to a power cut."""
    with path.open("rb") as file:
        offset = file.seek(min(offsets.get(path.name, 0), end))
        while offset < end:
            block = file.read(min(BLOCK, end - offset))
            if not block.endswith(b"\n"):
                block += file.readline(end - file.tell())
            if not (block := block[: block.rfind(b"\n") + 1]):
                return
            offsets[path.name] = offset = file.seek(offset + len(block))
            yield block


async def in_daemon_thread(call: Callable[[], Answer]) -> Answer:
    """Unlike `asyncio.to_thread`, a call to a silent server does not hold up the process's exit."""
    future: Future[Answer] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
