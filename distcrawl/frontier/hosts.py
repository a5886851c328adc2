"""The hosts of the buckets that a node holds, and the stored notes that outlive its ownership.

Invariant: a host is forgotten only when its delay is over, and all else about it is in its notes.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

import msgpack

from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.core.clock import Clock
from distcrawl.core.reasons import Reason
from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.queues import InactiveHosts
from distcrawl.frontier.throttle import HostThrottle
from distcrawl.store.values import ROBOTS, STATE, Entry, by_bucket, note_name
from distcrawl.web.robots import RobotsCache

NOTABLE_WAIT = 60.0  # The operator is told when a host asks for this much.
IDLE_HOSTS_KEPT = 2_000
ROBOTS_BYTES_KEPT = 32 << 20
SMALL_ROBOTS = 256  # Bytes. Such a note costs less than its host, and is not counted.
LONGEST_QUANTUM = 32


@dataclass(slots=True)
class Trouble:
    """A host's run of failures, as `Health` judges it. Times are monotonic ones."""

    reason: Reason  # Of the last.
    since: float
    failures: int = 0
    waited: float = 0.0  # The seconds that count against the host. An outage's do not.
    failed_at: float = -inf
    backoff: float = 0.0
    patience: float = 0.0  # The host is given up once `waited` is this much.
    has_connected: bool = False
    is_alive: bool = False  # It has answered for its robots.txt, so its URLs are to blame.


class Place(Enum):
    SEED_SERVER = auto()
    ELSEWHERE = auto()
    UNKNOWN = auto()


@dataclass(slots=True, eq=False)
class Host:
    name: str
    bucket: int
    throttle: HostThrottle
    robots: RobotsCache = field(default_factory=RobotsCache)
    leases: list[Entry] = field(default_factory=list)  # Taken, and not yet handed out.
    more: bool = False  # The store may hold more.
    outranked: bool = False  # And some of that should come before the leases.
    loaded: bool = False  # Its notes have been read.
    closed: bool = False  # Its bucket is leaving.
    scheduled: bool = False  # In the heap, being prepared, or waiting for a permit.
    preparing: asyncio.Task[None] | None = None
    unfinished: int = 0  # Fetches that were offered to Scrapy.
    finished: int = 0  # Of those, on this node.
    in_flight: int = 0  # Slots that were acquired, and not yet released.
    unsent: int = 0  # Of those: not on the wire yet.
    deferrals: int = 0  # By the download handler, since its last response.
    holds: int = 0  # Reasons to hand out nothing just now.
    pages: int = 0  # Fetched from it. Exact only while there is a max_pages_per_host.
    taken: int = 0  # Leases, since it became active.
    queued: int = 0  # In the store and in `leases`, as last seen.
    origin: str = ""  # That last answered.
    server_errors: int = 0  # URLs in a row that gave a 500.
    trouble: Trouble | None = None
    given_up: dict[str, tuple[Reason, float]] = field(default_factory=dict)  # Origins, until when.
    cookie_gate: str | None = None
    place: Place | None = None  # For the scope `server`, once it has been looked up.

    def has_next(self) -> bool:
        if self.robots.pending and self.robots.next_url():
            return True
        return not self.robots.awaited and bool(self.leases or self.more)

    def has_room(self, config: CrawlConfig) -> bool:
        delay_has_not_begun = self.unsent and (
            self.throttle.interval or self.throttle.delay(config.delay)
        )
        return self.in_flight < config.concurrency and not delay_has_not_begun

    def quantum_left(self) -> int:
        """Leases until it gives way to inactive hosts. A new one gets one page, so that all seeds
        come early; later quanta are longer, to gain from its connection and its cached links."""
        return min(self.pages // 2 + 1, LONGEST_QUANTUM) - self.taken

    def is_in_use(self) -> bool:
        robots = self.robots
        return bool(
            self.preparing or self.unfinished or self.holds or robots.pending or robots.awaited
        )

    def is_idle(self) -> bool:
        waits = self.scheduled or self.unfinished or self.holds or self.robots.pending
        return not (waits or self.leases or self.more)


class HostTable:
    def __init__(self, crawl: Crawl, tasks: TaskScope, outbox: Outbox, clock: Clock):
        self.active: dict[str, Host] = {}
        self.inactive = InactiveHosts()
        self._idle: OrderedDict[str, Host] = OrderedDict()
        self._robots_sizes: OrderedDict[str, int] = OrderedDict()  # The oldest loaded comes first.
        self._robots_bytes = 0
        self._last_contact: dict[int, float] = {}  # For each open bucket, by an earlier owner.
        self._draining: dict[int, dict[str, Host]] = {}  # Of buckets that are closed, but held.
        self._crawl = crawl
        self._outbox = outbox
        self._clock = clock
        self._notes = Batcher(tasks, self._read_notes)

    def open_bucket(self, bucket: int, *, owned_before: bool) -> None:
        """Nobody knows when the last owner last sent, so it counts as now."""
        self._last_contact[bucket] = self._clock.monotonic() if owned_before else -inf

    def is_open(self, bucket: int) -> bool:
        return bucket in self._last_contact

    def close_buckets(self, buckets: Collection[int]) -> None:
        if not buckets:
            return
        self.inactive.drop(buckets)
        for bucket in buckets:
            del self._last_contact[bucket]
            self._draining[bucket] = {}
        for hosts in (self.active, self._idle):
            for host in [host for host in hosts.values() if host.bucket in buckets]:
                del hosts[host.name]
                self._draining[host.bucket][host.name] = host
                host.closed = True
                if host.preparing:
                    host.preparing.cancel()

    def let_go(self, buckets: Collection[int]) -> None:
        for bucket in buckets:
            del self._draining[bucket]

    def is_draining(self, host: Host) -> bool:
        return self._draining.get(host.bucket, {}).get(host.name) is host

    def for_direct_download(self, name: str) -> Host | None:
        """Also of a closed bucket: its pages in hand may need one, and no other node can help."""
        bucket = self._crawl.bucket_of(name)
        if (hosts := self._draining.get(bucket)) is None:
            return self.activate(name)
        throttle = HostThrottle(last_contact=self._clock.monotonic())
        return hosts.setdefault(name, Host(name, bucket, throttle, closed=True))

    def activate(self, name: str) -> Host | None:
        """None if the host is not this node's."""
        if host := self.active.get(name):
            return host
        if (host := self._idle.pop(name, None)) is None:
            bucket = self._crawl.bucket_of(name)
            if bucket not in self._last_contact:
                return None
            host = Host(name, bucket, HostThrottle(self._last_contact[bucket]))
        self.active[name] = host
        host.taken = 0
        return host

    def retire(self, host: Host) -> None:
        if self.active.get(host.name) is not host:
            return
        self._idle[host.name] = self.active.pop(host.name)
        for _ in range(min(len(self._idle) - IDLE_HOSTS_KEPT, 2)):
            _, oldest = self._idle.popitem(last=False)
            if (
                oldest.throttle.due(self._crawl.config_for(oldest.name).delay)
                > self._clock.monotonic()
            ):
                self._idle[oldest.name] = oldest  # Forgetting it would cut its delay short.
            else:
                self._robots_bytes -= self._robots_sizes.pop(oldest.name, 0)

    def backing_off(self) -> list[Host]:
        """Those with work that wait after a failure, or for as long as they asked."""
        now = self._clock.monotonic()
        return [h for h in self.active.values() if h.throttle.backoff_until > now]

    def forget_verdicts(self) -> None:
        for host in (*self.active.values(), *self._idle.values()):
            host.robots.forget_unreachable()
            host.place, host.given_up = None, {}

    async def load(self, host: Host) -> None:
        robots, state = await self._notes.ask(host)
        # What this node could not store before it lost the host is newer.
        if robots := self._outbox.notes.get((host.name, ROBOTS), robots):
            host.robots.unpack(robots)
            self._count_robots(host, len(robots))
        if state := self._outbox.notes.get((host.name, STATE), state):
            note = msgpack.unpackb(state)
            throttle, now = host.throttle, self._clock.monotonic()
            throttle.crawl_delay, throttle.interval = note["crawl_delay"], note.get("interval", 0.0)
            throttle.hold_off(now, note["rest_until"] - self._clock.store_time())
            host.origin = note.get("origin", "")
            if note["strikes"] and not host.trouble:
                reason = Reason.parse(note.get("reason", ""))
                host.trouble = Trouble(reason, now, note["strikes"], note.get("waited", 0.0))
            host.pages, host.cookie_gate = note["pages"], note["cookie_gate"]
            if unsettled := set(note.get("unsettled", ())):  # Those still leased will count again.
                host.pages -= sum(entry.lease_id in unsettled for entry in host.leases)
        host.loaded = True

    def save_robots(self, host: Host) -> None:
        self._outbox.notes[host.name, ROBOTS] = note = host.robots.pack()
        self._count_robots(host, len(note))

    def save_state(self, host: Host) -> None:
        throttle, trouble = host.throttle, host.trouble
        note: dict[str, object] = {
            "crawl_delay": throttle.crawl_delay,
            "strikes": trouble.failures if trouble else 0,
            "rest_until": self._clock.store_time()
            + max(throttle.backoff_until - self._clock.monotonic(), 0),
            "pages": host.pages,
            "cookie_gate": host.cookie_gate,
        }
        if unsettled := self._outbox.unsettled_pages.get(host.name):
            note["unsettled"] = list(unsettled)
        if throttle.interval:
            note["interval"] = throttle.interval
        if throttle.latency:
            note["latency"] = round(throttle.latency, 3)
        if trouble:
            note |= {"reason": str(trouble.reason), "waited": trouble.waited}
            if not trouble.is_alive and trouble.patience:
                note["patience"] = trouble.patience
        if trouble or (host.origin and not host.robots.hops):  # Else its robots.txt tells of it.
            note["origin"] = host.origin
        self._outbox.notes[host.name, STATE] = msgpack.packb(note)

    def save_state_soon(self, host: Host) -> None:
        self.save_state(host)
        self._outbox.urgent.set()

    def _count_robots(self, host: Host, size: int) -> None:
        """Past the limit, other hosts are unloaded. They read their notes again when due."""
        self._robots_bytes -= self._robots_sizes.pop(host.name, 0)
        for _ in range(len(self._robots_sizes)):
            if self._robots_bytes + size <= ROBOTS_BYTES_KEPT:
                break
            name, freed = self._robots_sizes.popitem(last=False)
            other = self.active.get(name) or self._idle.get(name)
            if other and other.is_in_use():
                self._robots_sizes[name] = freed
                continue
            self._robots_bytes -= freed
            if other and other.loaded:
                self.save_state(other)
                other.robots.forget_reached()
                other.loaded = False
        if size > SMALL_ROBOTS:
            self._robots_sizes[host.name] = size
            self._robots_bytes += size

    async def _read_notes(self, hosts: list[Host]) -> Sequence[list[bytes | None]]:
        subjects = (ROBOTS, STATE)
        unstored = {  # These may leave the outbox while the store's older ones are on their way.
            note_name(host.name, subject): note
            for host in hosts
            for subject in subjects
            if (note := self._outbox.notes.get((host.name, subject)))
        }
        notes = await self._crawl.store.read_host_state(
            by_bucket((h.bucket, note_name(h.name, subject)) for h in hosts for subject in subjects)
        )
        notes |= unstored
        return [[notes.get(note_name(h.name, subject)) for subject in subjects] for h in hosts]
