"""Finding the page that kills its node.

A page is marked in a memory-mapped file from its response until it is finished, so the marks that
a restart finds are the pages that were in hand at the death. Those are then handled one at a time,
which leaves only the true killer to collect further deaths.
"""

import asyncio
import mmap
from pathlib import Path

_SIZE = 8
_EMPTY = bytes(_SIZE)


class PoisonPages:
    def __init__(self, path: Path, slots: int) -> None:
        self.left_by_crash: set[bytes] = set()
        self._path = path
        self._slots = slots
        self._marks: mmap.mmap | bytearray = bytearray()
        self._free: list[int] = []
        self._places: dict[object, int] = {}
        self._alone = asyncio.Lock()
        self._lone_holder: object = None

    def open(self) -> None:
        marks = self._path.read_bytes() if self._path.exists() else b""
        self.left_by_crash = {marks[i : i + _SIZE] for i in range(0, len(marks), _SIZE)} - {_EMPTY}
        with self._path.open("w+b", buffering=0) as file:
            file.write(_EMPTY * self._slots)  # Real blocks, or a full disk would be a SIGBUS.
            self._marks = mmap.mmap(file.fileno(), 0)
        self._free = list(range(0, len(self._marks) - _SIZE + 1, _SIZE))

    async def wait_until_alone(self, suspect: object) -> None:
        """Until no other suspect is in hand."""
        await self._alone.acquire()
        self._lone_holder = suspect

    def mark(self, holder: object, fingerprint: bytes) -> None:
        if self._free:
            place = self._places[holder] = self._free.pop()
            self._marks[place : place + _SIZE] = fingerprint

    def clear(self, holder: object) -> None:
        if (place := self._places.pop(holder, None)) is not None:
            self._marks[place : place + _SIZE] = _EMPTY
            self._free.append(place)
        if holder is self._lone_holder:
            self._lone_holder = None
            self._alone.release()
