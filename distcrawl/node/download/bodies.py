"""Bounds the memory that large bodies take, however many arrive at once and however they end.

Those under way go to temporary files once they fill the budget, so a host that stalls midway holds
nothing that others need. Those that are whole enter Scrapy only as fast as it lets go of them.
"""

import asyncio
import gc
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

from scrapy.http import Response
from scrapy.utils.trackref import live_refs

from distcrawl.web.http import ResponseReader

LARGE = 128 * 1024  # A smaller body is not counted.
BUDGET = 24 * 1024 * 1024  # For those under way, and again for those that Scrapy has.
LONGEST_WAIT = 1.0  # After that, the responses that live on are taken to be kept on purpose.
POLL = 0.02
USUAL_STALLS = 5  # Polls in a row. Pages leave in batches.


class Bodies:
    def __init__(self, folder: Path, is_reading: Callable[[], bool]) -> None:
        self._is_reading = is_reading
        self._folder = folder
        self._sizes: dict[ResponseReader, int] = {}
        self._in_memory = 0
        self._files: dict[ResponseReader, IO[bytes]] = {}
        self._admitting = asyncio.Lock()
        self._admitted = 0  # Bytes since the last look at the live responses.
        self._kept = 0

    def grew(self, reader: ResponseReader) -> None:
        """It may take the chunks out of the reader."""
        if reader not in self._files:
            self._in_memory += reader.size - self._sizes.get(reader, 0)
            self._sizes[reader] = reader.size
            if self._in_memory <= BUDGET:
                return
            self._files[reader] = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._in_memory -= self._sizes.pop(reader)
        self._files[reader].writelines(reader.chunks)
        reader.chunks.clear()

    @property
    def may_be_full(self) -> bool:
        return self._admitted > BUDGET // 2

    async def wait_for_room(self) -> None:
        """Scrapy leaves the response of a failed page in a cycle, which only a collection frees."""
        if not self.may_be_full:
            return
        async with self._admitting:
            if not self.may_be_full:
                return
            deadline, stalls = time.monotonic() + LONGEST_WAIT, 0
            while (live := _live_bytes()) > self._kept + BUDGET:
                if self._is_reading():
                    deadline = time.monotonic() + LONGEST_WAIT
                elif time.monotonic() > deadline:
                    gc.collect()
                    self._kept = live = _live_bytes()
                    break
                await asyncio.sleep(POLL)
                stalls = stalls + 1 if _live_bytes() >= live else 0
                if stalls > USUAL_STALLS:  # Else pages are leaving by themselves.
                    gc.collect(1)
            self._admitted, self._kept = 0, min(self._kept, live)

    def admit(self, size: int) -> None:
        if size > LARGE:
            self._admitted += size

    def take(self, reader: ResponseReader) -> bytes:
        if file := self._files.get(reader):
            file.writelines(reader.chunks)
            file.seek(0)
        body = file.read() if file else b"".join(reader.chunks)
        self.drop(reader)
        self.admit(len(body))
        return body

    def drop(self, reader: ResponseReader) -> None:
        reader.chunks.clear()
        if reader.size > LARGE:
            self._in_memory -= self._sizes.pop(reader, 0)
            if file := self._files.pop(reader, None):
                file.close()


def _live_bytes() -> int:
    live = [each for kind in live_refs if issubclass(kind, Response) for each in live_refs[kind]]
    return sum(len(cast(Response, response).body) for response in live)
