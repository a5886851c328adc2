"""InFlight at an IP address, for names that share a server.

Invariant: a request is sent only while its ticket holds the address's lock in the store, with at
least one gap of the lock left. The lock then ends one gap after the request really left.
"""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.store.base import Store

TIME_TO_SEND = 3.0  # For connecting. A turn that takes longer is missed; its connection is kept.
LOCK_RESOLUTION = 0.002
LONGEST_LINE = 256  # Each in it holds a task and a request.
RECALL_INTERVAL = 0.1


@dataclass(slots=True)
class _Line:
    """This node's hosts at one address. Only the first asks the store."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


class Addresses:
    def __init__(self, store: Store, tasks: TaskScope) -> None:
        self._store = store
        self._tasks = tasks
        self._lines: dict[str, _Line] = {}
        self._sent_away: dict[str, deque[Callable[[], None]]] = {}
        self.takes = Batcher(tasks, self._take)
        self.frees = Batcher(tasks, self._free)

    def has_line(self, address: str) -> bool:
        return address in self._lines

    def room_in_line(self, address: str) -> int:
        return LONGEST_LINE - (line.length if (line := self._lines.get(address)) else 0)

    def when_room(self, address: str, come_back: Callable[[], None]) -> None:
        if address not in self._sent_away:
            self._sent_away[address] = deque()
            self._tasks.spawn(self._recall(address))
        self._sent_away[address].append(come_back)

    async def _recall(self, address: str) -> None:
        waiting = self._sent_away[address]
        while waiting:
            await asyncio.sleep(RECALL_INTERVAL)
            for _ in range(min(self.room_in_line(address), len(waiting))):
                waiting.popleft()()
        del self._sent_away[address]

    async def line_up(self, address: str, gap: float) -> "AddressTurn":
        line = self._lines.get(address) or self._lines.setdefault(address, _Line())
        line.length += 1
        try:
            await line.lock.acquire()
        except asyncio.CancelledError:
            self._shorten(address)
            raise
        return AddressTurn(self, address, gap)

    def call_next(self, address: str) -> None:
        self._lines[address].lock.release()
        self._shorten(address)

    def _shorten(self, address: str) -> None:
        self._lines[address].length -= 1
        if not self._lines[address].length:
            del self._lines[address]

    async def _take(self, turns: list["AddressTurn"]) -> Sequence[float]:
        hold = TIME_TO_SEND + max(turn.gap for turn in turns)
        waits = await self._store.take_addresses({t.address: t.ticket for t in turns}, hold)
        return [waits[turn.address] for turn in turns]

    async def _free(self, turns: list[tuple["AddressTurn", float]]) -> Sequence[None]:
        now = time.monotonic()
        await self._store.free_addresses(
            [(turn.address, turn.ticket, max(free_at - now, 0)) for turn, free_at in turns]
        )
        return [None] * len(turns)


class AddressTurn:
    """The head of a line. It must be ended, taken or not."""

    def __init__(self, addresses: Addresses, address: str, gap: float) -> None:
        self.address = address
        self.gap = gap
        self.ticket = secrets.token_hex(6)
        self._addresses = addresses
        self._send_by = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._ended = False

    async def take(self) -> float:
        """0 if the turn is now this one's; else how long to wait before asking again."""
        asked_at = time.monotonic()
        if wait := await self._addresses.takes.ask(self):
            return min(wait, self.gap)  # A lock is shortened once its request has left.
        self._send_by = asked_at + TIME_TO_SEND
        self._end_in(TIME_TO_SEND)
        return 0

    def is_valid(self) -> bool:
        return not self._ended and time.monotonic() < self._send_by

    def sent(self, travel: float) -> None:
        """The gap starts when the request must have arrived: after `travel`, or at its answer."""
        self._end_in(travel)

    def end(self, *, used: bool = True) -> None:
        if self._ended:
            return
        self._ended = True
        if self._timer:
            self._timer.cancel()
            self._timer = None  # Its context leads back here, and cycles cost a collection.
        rest = self.gap if used else 0.0
        self._addresses.frees.ask((self, time.monotonic() + rest))
        loop = asyncio.get_running_loop()
        loop.call_later(rest + LOCK_RESOLUTION, self._addresses.call_next, self.address)

    def _end_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.end)
