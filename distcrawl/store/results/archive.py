"""A node's WARC files.

Invariant: once `sync` has returned, all that was added before it is on the disk. And a file named
*.warc.gz holds only whole records whenever the process is killed, since it has another name for
as long as a write to it lasts. What a kill or a power cut tore is removed at the next start.
"""

import asyncio
import contextlib
import os
import threading
import time
import zlib
from collections import deque
from pathlib import Path
from typing import BinaryIO

import orjson

from distcrawl.core.errors import CrawlError
from distcrawl.store.results.appendfile import cannot_write
from distcrawl.store.results.warcrecords import Exchange, pack_warcinfo

SUFFIX = ".warc.gz"
OPEN_SUFFIX = ".open"
_BLOCK = 16 * 1024
_MARK_BYTES = 512  # Always as many, so that the mark is written over in place.


class Archive:
    def __init__(self, job: Path, *, node: str, info: dict[str, str], file_size: int) -> None:
        self._folder = job / "warc"
        self._mark = job / "warc-synced"  # How far the newest file is known to be whole.
        self._node = node
        self._info = info
        self._file_size = file_size
        self._waiting: deque[Exchange] = deque()
        self._writing = threading.Lock()
        self._error: CrawlError | None = None
        self._path = self._folder  # The file being filled, once `_size` is above 0.
        self._size = 0
        try:
            self._folder.mkdir(exist_ok=True)
            self._mark.touch()
            self._serial = self._repair_newest()
        except OSError as error:
            raise cannot_write(self._folder, error) from None

    def add(self, exchange: Exchange) -> None:
        self._waiting.append(exchange)

    async def sync(self) -> None:
        await asyncio.to_thread(self.flush)

    def flush(self) -> None:
        with self._writing:
            if self._error:  # Records were lost, so no later sync may claim success.
                raise self._error
            try:
                self._write_waiting()
            except OSError as error:
                with contextlib.suppress(OSError):
                    self._repair_newest()
                self._error = cannot_write(self._path, error)
                raise self._error from None

    def _write_waiting(self) -> None:
        data = bytearray()
        for left in reversed(range(len(self._waiting))):
            if not (self._size or data):
                data += self._begin_file()
            data += self._waiting.popleft().pack()
            is_full = self._size + len(data) >= self._file_size
            if is_full or not left:
                self._append(data)
                data = bytearray()
            if is_full:
                self._size = 0

    def _begin_file(self) -> bytes:
        self._serial += 1
        moment = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        self._path = self._folder / f"{self._serial:05}-{moment}-{self._node}{SUFFIX}"
        return pack_warcinfo(self._path.name, self._info)

    def _append(self, data: bytearray) -> None:
        open_path = self._path.with_name(self._path.name + OPEN_SUFFIX)
        if self._size:
            self._path.rename(open_path)
        with open_path.open("ab") as file:
            file.write(data)
        open_path.rename(self._path)
        with self._path.open("ab") as file:
            os.fsync(file.fileno())
        self._size += len(data)
        with self._mark.open("r+b") as file:  # Not synced: an old mark only costs more reading.
            file.write(orjson.dumps({self._path.name: self._size}).ljust(_MARK_BYTES))

    def _repair_newest(self) -> int:
        """Gives its serial number. Each older file was synced before the next was begun."""
        files = {
            int(serial): path
            for pattern in (f"*{SUFFIX}", f"*{SUFFIX}{OPEN_SUFFIX}")
            for path in self._folder.glob(pattern)
            if (serial := path.name.partition("-")[0]).isdecimal()
        }
        if not files:
            return 0
        path = files[max(files)]
        name, size = path.name.removesuffix(OPEN_SUFFIX), path.stat().st_size
        synced = self._synced(name)
        with path.open("rb") as file:
            whole = _end_of_whole_members(file, synced if synced <= size else 0)
        if whole < size:
            os.truncate(path, whole)
        if whole:
            path.rename(path.with_name(name))
        else:
            path.unlink()
        return max(files)

    def _synced(self, name: str) -> int:
        try:
            return int(orjson.loads(self._mark.read_bytes())[name])
        except (ValueError, KeyError, TypeError):
            return 0


def _end_of_whole_members(file: BinaryIO, start: int) -> int:
    end = file.seek(start)
    member = zlib.decompressobj(wbits=31)
    with contextlib.suppress(zlib.error):
        while block := file.read(_BLOCK):
            member.decompress(block)
            if member.eof:
                end = file.seek(-len(member.unused_data), os.SEEK_CUR)
                member = zlib.decompressobj(wbits=31)
    return end
