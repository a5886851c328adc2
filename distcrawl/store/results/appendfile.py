"""A JSON Lines file that only grows, by whole lines.

Invariant: once `sync` has returned, all that was written before it is on the disk. A line that
a crash tore is removed when the file is next opened.
"""

import asyncio
import contextlib
import mmap
import os
import threading
from pathlib import Path

import orjson

from distcrawl.core.errors import CrawlError


class AppendFile:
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
