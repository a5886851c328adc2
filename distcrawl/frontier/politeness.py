"""Politeness for a host and for its IP address: one acquire, sent and release for every request.

Invariant: a host's counts of requests and the start of its delay change only here. A request is
sent only while it holds its address's lock in the store, with at least one delay of the lock left.
The lock then ends one delay after the request really left.
"""

import asyncio
import random
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.clock import Clock
from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.frontier.fetch import Slot
from distcrawl.frontier.hosts import Host
from distcrawl.store.base import Store

LONGEST_TRAVEL = 0.05
TIME_TO_SEND = 3.0  # A request that takes longer to connect must take its address's lock again.
LOCK_RESOLUTION = 0.002
LONGEST_IP_QUEUE = 256  # Each host in it holds a task and a request.
OVERFLOW_INTERVAL = 0.1


def travel_time(delay: float) -> float:
    """Added to a delay that starts at sending: one request may arrive more slowly than the next."""
    return min(delay / 5, LONGEST_TRAVEL)


@dataclass(frozen=True)
class SlotIssuer:
    """What a slot needs of the dispatcher that gave it out."""

    crawl: Crawl
    clock: Clock
    jitter: float
    owns: Callable[[Host], bool]  # Whether this node may still talk to the host.
    schedule: Callable[[Host], None]
    acquire: Callable[[Host], Awaitable[Slot]]
    save: Callable[[Host], None]
    urgent_ip_queues: "IpQueues"


class HostSlot:
    """A `Slot` for a host that this node owns. Only the dispatcher makes one."""

    __slots__ = ("_ip_lock", "_is_released", "_is_sent", "_issuer", "_waits_for_answer", "host")

    def __init__(
        self, issuer: SlotIssuer, host: Host, ip_lock: "IpLock | None", *, waits_for_answer: bool
    ) -> None:
        """With `waits_for_answer`, the delay runs from the response whatever the concurrency."""
        self.host = host
        self._issuer = issuer
        self._ip_lock = ip_lock
        self._waits_for_answer = waits_for_answer
        self._is_sent = self._is_released = False
        host.in_flight += 1
        host.unsent += 1

    def is_valid(self) -> bool:
        return (
            not self._is_released
            and self._issuer.owns(self.host)
            and self._issuer.clock.monotonic() >= self.host.throttle.backoff_until
            and (self._ip_lock is None or self._ip_lock.is_valid())
        )

    async def extend(self) -> None:
        while (lapsed := self._ip_lock) and not (lapsed.is_valid() or self._is_released):
            lapsed.release()
            queues = self._issuer.urgent_ip_queues
            self._ip_lock = lock = await queues.join(lapsed.address, lapsed.delay)
            while wait := await lock.take():
                await asyncio.sleep(wait)

    def sent(self) -> None:
        host, issuer = self.host, self._issuer
        config = issuer.crawl.config_for(host.name)
        self._is_sent = True
        host.unsent -= 1
        host.throttle.last_sent = issuer.clock.monotonic()
        if self._ip_lock:
            self._ip_lock.sent()
        if config.concurrency > 1:
            travel = travel_time(host.throttle.delay(config.delay))
            self._start_delay(issuer.clock.monotonic() + travel)
            issuer.schedule(host)
        else:  # Its end will count, unless the concurrency is raised before that.
            self._start_delay(issuer.clock.monotonic())

    def release(self, *, used: bool, at: float | None = None) -> None:
        host, issuer = self.host, self._issuer
        if not self._is_released:
            self._is_released = True
            host.in_flight -= 1
            host.unsent -= not self._is_sent
            is_alone = self._waits_for_answer or issuer.crawl.config_for(host.name).concurrency == 1
            if used and not self._is_sent:
                host.throttle.last_sent = issuer.clock.monotonic()
            if used and (is_alone or not self._is_sent):  # Some handlers do not say when they send.
                self._start_delay(at or issuer.clock.monotonic())
            if self._ip_lock:
                self._ip_lock.release(used=used)
        issuer.schedule(host)

    async def renewed(self) -> Slot:
        return await self._issuer.acquire(self.host)

    def save_host(self) -> None:
        self._issuer.save(self.host)

    def _start_delay(self, at: float) -> None:
        throttle = self.host.throttle
        throttle.last_contact = max(throttle.last_contact, at)
        if self._issuer.jitter:
            throttle.jitter = random.uniform(0, self._issuer.jitter)


@dataclass(slots=True)
class _IpQueue:
    head: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


class IpQueues:
    """For each IP address, this node's hosts that wait for it. Only the first asks the store."""

    def __init__(self, store: Store, tasks: TaskScope, clock: Clock) -> None:
        self.now = clock.monotonic
        self.takes = Batcher(tasks, self._take)
        self.frees = Batcher(tasks, self._free)
        self._store = store
        self._tasks = tasks
        self._queues: dict[str, _IpQueue] = {}
        self._overflow: dict[str, deque[Callable[[], None]]] = {}

    def length(self, address: str) -> int:
        return queue.length if (queue := self._queues.get(address)) else 0

    def room(self, address: str) -> int:
        return LONGEST_IP_QUEUE - self.length(address)

    def when_room(self, address: str, callback: Callable[[], None]) -> None:
        if address not in self._overflow:
            self._overflow[address] = deque()
            self._tasks.spawn(self._drain_overflow(address))
        self._overflow[address].append(callback)

    async def _drain_overflow(self, address: str) -> None:
        waiting = self._overflow[address]
        while waiting:
            await asyncio.sleep(OVERFLOW_INTERVAL)
            for _ in range(min(self.room(address), len(waiting))):
                waiting.popleft()()
        del self._overflow[address]

    async def join(self, address: str, delay: float) -> "IpLock":
        """Returns at the head of the queue."""
        queue = self._queues.get(address) or self._queues.setdefault(address, _IpQueue())
        queue.length += 1
        try:
            await queue.head.acquire()
        except asyncio.CancelledError:
            self._shorten(address)
            raise
        return IpLock(self, address, delay)

    def advance(self, address: str) -> None:
        self._queues[address].head.release()
        self._shorten(address)

    def _shorten(self, address: str) -> None:
        self._queues[address].length -= 1
        if not self._queues[address].length:
            del self._queues[address]

    async def _take(self, locks: list["IpLock"]) -> Sequence[float]:
        hold = TIME_TO_SEND + max(lock.delay for lock in locks)
        waits = await self._store.take_addresses({k.address: k.ticket for k in locks}, hold)
        return [waits[lock.address] for lock in locks]

    async def _free(self, locks: list[tuple["IpLock", float]]) -> Sequence[None]:
        now = self.now()
        await self._store.free_addresses(
            [(lock.address, lock.ticket, max(free_at - now, 0)) for lock, free_at in locks]
        )
        return [None] * len(locks)


class IpLock:
    """The head of an address's queue. It must be released, whether or not it was taken."""

    def __init__(self, queues: IpQueues, address: str, delay: float) -> None:
        self.address = address
        self.delay = delay
        self.ticket = secrets.token_hex(6)
        self._queues = queues
        self._send_by = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._is_released = False

    async def take(self) -> float:
        """0 if the store's lock is now this one's; else how long to wait before asking again."""
        asked_at = self._queues.now()
        if wait := await self._queues.takes.ask(self):
            return min(wait, self.delay)  # A lock is shortened once its request has left.
        self._send_by = asked_at + TIME_TO_SEND
        self._release_in(TIME_TO_SEND)
        return 0

    def is_valid(self) -> bool:
        return not self._is_released and self._queues.now() < self._send_by

    def sent(self) -> None:
        """The delay starts when the request must have arrived, or at its answer."""
        self._release_in(travel_time(self.delay))

    def release(self, *, used: bool = True) -> None:
        if self._is_released:
            return
        self._is_released = True
        if self._timer:
            self._timer.cancel()
            self._timer = None  # Its context leads back here, and cycles cost a collection.
        wait, queues = self.delay if used else 0.0, self._queues
        queues.frees.ask((self, queues.now() + wait))
        asyncio.get_running_loop().call_later(wait + LOCK_RESOLUTION, queues.advance, self.address)

    def _release_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.release)
