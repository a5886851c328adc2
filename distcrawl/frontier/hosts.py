"""The hosts of the buckets that a node holds, and the notes that outlive its ownership."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

import msgpack

from distcrawl.cluster.crawl import Crawl
from distcrawl.frontier.links import Outbox
from distcrawl.frontier.notes import ROBOTS, STATE, by_bucket, note_name
from distcrawl.frontier.pace import Pace
from distcrawl.frontier.robotsfiles import RobotsFiles
from distcrawl.policy import Policy
from distcrawl.store.values import Entry
from distcrawl.tasks import Batcher, Crew

IDLE_HOSTS_KEPT = 10_000


class Place(Enum):
    SEED_SERVER = auto()
    ELSEWHERE = auto()
    UNKNOWN = auto()


@dataclass(slots=True, eq=False)
class Host:
    name: str
    bucket: int
    pace: Pace
    robots: RobotsFiles = field(default_factory=RobotsFiles)
    leases: list[Entry] = field(default_factory=list)  # Taken, and not yet handed out.
    more: bool = False  # The store may hold more.
    outranked: bool = False  # And some of that should come before the leases.
    loaded: bool = False  # Its notes have been read.
    closed: bool = False  # Its bucket is leaving.
    scheduled: bool = False  # In the heap, being prepared, or waiting for a permit.
    preparing: asyncio.Task[None] | None = None
    unfinished: int = 0  # Turns that were handed out.
    in_flight: int = 0  # Of those: still in the downloader.
    unsent: int = 0  # Of those: not on the wire yet.
    holds: int = 0  # Reasons to hand out nothing just now.
    pages: int = 0  # Fetched from it. Exact only while there is a max_pages_per_host.
    cookie_gate: str | None = None
    place: Place | None = None  # For the scope `server`, once it has been looked up.

    def has_next(self) -> bool:
        if self.robots.errands and self.robots.next_errand():
            return True
        return not self.robots.awaited and bool(self.leases or self.more)

    def has_room(self, policy: Policy) -> bool:
        gap_has_not_begun = self.unsent and self.pace.gap(policy.delay)
        return self.in_flight < policy.concurrency and not gap_has_not_begun

    def is_idle(self) -> bool:
        waits = self.scheduled or self.unfinished or self.holds or self.robots.errands
        return not (waits or self.leases or self.more)


class HostTable:
    def __init__(self, crawl: Crawl, crew: Crew, outbox: Outbox, clock: Callable[[], float]):
        self.active: dict[str, Host] = {}
        self._idle: OrderedDict[str, Host] = OrderedDict()
        self._last_contact: dict[int, float] = {}  # For each open bucket, by an earlier owner.
        self._crawl = crawl
        self._outbox = outbox
        self._clock = clock
        self._notes = Batcher(crew, self._read_notes)

    def open_bucket(self, bucket: int, *, owned_before: bool) -> None:
        """Nobody knows when the last owner last sent, so it counts as now."""
        self._last_contact[bucket] = time.monotonic() if owned_before else -inf

    def close_buckets(self, buckets: Collection[int]) -> None:
        for bucket in buckets:
            del self._last_contact[bucket]
        for hosts in (self.active, self._idle):
            for host in [host for host in hosts.values() if host.bucket in buckets]:
                del hosts[host.name]
                host.closed = True
                if host.preparing:
                    host.preparing.cancel()

    def activate(self, name: str) -> Host | None:
        """None if the host is not this node's."""
        if host := self.active.get(name):
            return host
        if (host := self._idle.pop(name, None)) is None:
            bucket = self._crawl.bucket_of(name)
            if bucket not in self._last_contact:
                return None
            host = Host(name, bucket, Pace(self._last_contact[bucket]))
        self.active[name] = host
        return host

    def retire(self, host: Host) -> None:
        if self.active.get(host.name) is not host:
            return
        self._idle[host.name] = self.active.pop(host.name)
        if len(self._idle) > IDLE_HOSTS_KEPT:
            _, oldest = self._idle.popitem(last=False)
            if oldest.pace.due(self._crawl.policy_for(oldest.name).delay) > time.monotonic():
                self._idle[oldest.name] = oldest  # Forgetting it would cut its gap short.

    def forget_verdicts(self) -> None:
        for host in (*self.active.values(), *self._idle.values()):
            host.robots.forget_unreachable()
            host.place = None

    async def load(self, host: Host) -> None:
        robots, state = await self._notes.ask(host)
        # What this node could not store before it lost the host is newer.
        if robots := self._outbox.notes.get((host.name, ROBOTS), robots):
            host.robots.unpack(robots)
        if state := self._outbox.notes.get((host.name, STATE), state):
            note = msgpack.unpackb(state)
            host.pace.crawl_delay, host.pace.strikes = note["crawl_delay"], note["strikes"]
            host.pace.rest(time.monotonic(), note["rest_until"] - self._clock())
            host.pages, host.cookie_gate = note["pages"], note["cookie_gate"]
        host.loaded = True

    def save_robots(self, host: Host) -> None:
        self._outbox.notes[host.name, ROBOTS] = host.robots.pack()

    def save_state(self, host: Host) -> None:
        pace = host.pace
        note = {
            "crawl_delay": pace.crawl_delay,
            "strikes": pace.strikes,
            "rest_until": self._clock() + max(pace.rest_until - time.monotonic(), 0),
            "pages": host.pages,
            "cookie_gate": host.cookie_gate,
        }
        self._outbox.notes[host.name, STATE] = msgpack.packb(note)

    async def _read_notes(self, hosts: list[Host]) -> Sequence[list[bytes | None]]:
        subjects = (ROBOTS, STATE)
        notes = await self._crawl.store.read_notes(
            by_bucket((h.bucket, note_name(h.name, subject)) for h in hosts for subject in subjects)
        )
        return [[notes.get(note_name(h.name, subject)) for subject in subjects] for h in hosts]
