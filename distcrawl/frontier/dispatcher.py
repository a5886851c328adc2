"""Giving out turns: a request goes to Scrapy only when it can be sent at once.

Invariant: when a turn is offered, its host is due and has room, the request has a permit and its
address's lock, and fewer than 2 x CONCURRENT_REQUESTS pages are fetched but not yet settled.

Only the hosts at the front are held in full. It is as wide as it must be to keep the node busy, and
while other hosts are inactive, each gives way to them after its stint.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from math import inf

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.addresses import Addresses, AddressTurn
from distcrawl.frontier.agenda import Agenda
from distcrawl.frontier.capacity import Capacity
from distcrawl.frontier.hosts import Host, HostTable
from distcrawl.frontier.prefetch import OverQuota, Prefetcher, ReadyRequest
from distcrawl.frontier.quota import PageQuota
from distcrawl.frontier.resolver import Resolver

LEAST_PREPARING = 256  # Hosts that may wait for DNS or the store at once.
FRONT = 1_000  # Past so many active hosts, a new one is inactive until the node has room.
WIDEST_FRONT = 100_000
WIDENING = 500
ROOM_BEFORE_WIDENING = 1.5  # Seconds. Longer than the usual gap, which all hosts wait at the start.
SCHEDULED_AT_ONCE = 2_000


class Dispatcher:
    supply: Prefetcher
    offer: Callable[[Host, ReadyRequest, AddressTurn | None], None]

    def __init__(
        self,
        *,
        crawl: Crawl,
        tasks: TaskScope,
        hosts: HostTable,
        budget: PageQuota,
        resolver: Resolver,
        concurrency: int,
    ) -> None:
        self.capacity = Capacity(concurrency)
        self.stopped = False
        self.inactive = hosts.inactive
        self._front = min(max(FRONT, 2 * concurrency), WIDEST_FRONT)
        self._had_no_room_at = time.monotonic()
        self._crawl = crawl
        self._tasks = tasks
        self._hosts = hosts
        self._budget = budget
        self._resolver = resolver
        self._addresses = Addresses(crawl.store, tasks)
        self._agenda = Agenda(self._call, max(2 * concurrency, LEAST_PREPARING))
        self._parked: dict[Host, None] = {}  # Waiting for a permit.

    def wake(self, name: str) -> None:
        """The store has work for the host."""
        if name in self._hosts.active or self._has_place():
            self._activate(name)
        elif self._hosts.is_open(bucket := self._crawl.bucket_of(name)):
            self.inactive.add(bucket, [name])

    def wake_all(self, bucket: int, names: set[str]) -> None:
        """The same for many hosts of an open bucket."""
        active = self._hosts.active.keys() & names
        for name in active:
            self._activate(name)
        others = names - active
        while others and self._has_place():
            self._activate(others.pop())
        self.inactive.add(bucket, others)

    def widen_front(self) -> None:
        now, paused = time.monotonic(), self._crawl.control.paused
        if paused or self.capacity.waiting or not (self._agenda.has_room and self._hosts.active):
            self._had_no_room_at = now
        has_room = now - self._had_no_room_at > ROOM_BEFORE_WIDENING
        room = (WIDEST_FRONT if has_room else self._front) - len(self._hosts.active)
        for _ in range(min(room, max(WIDENING, self._front // 2), len(self.inactive))):
            if host := self._hosts.active.get(name := self.inactive.pop()):
                host.taken = 0  # Its last page is still on its way.
            self._activate(name)

    def _has_place(self) -> bool:
        return not self.inactive and len(self._hosts.active) < self._front

    def _activate(self, name: str) -> None:
        if host := self._hosts.activate(name):
            host.more = True
            self.schedule(host)

    def schedule(self, host: Host) -> None:
        if host in self._parked and host.robots.errands:  # Another host may be waiting for it.
            del self._parked[host]
            host.scheduled = False
        if host.scheduled or host.closed or self.stopped:
            return
        if self.inactive and host.more and not host.leases:
            self._give_way(host)
        if host.has_next() and self._has_room(host):
            host.scheduled = True
            self._agenda.put(
                host, 0.0 if host.name in self._crawl.control.blocked else self._due(host)
            )
        elif host.is_idle():
            self._hosts.retire(host)

    def _give_way(self, host: Host) -> None:
        if host.quantum_left() <= 0 and not (host.outranked or host.holds):
            host.more = False
            self.inactive.add(host.bucket, [host.name])
            self._hosts.save_state(host)

    def unpark(self) -> None:
        parked, self._parked = self._parked, {}
        self._schedule_anew(list(parked))

    def reschedule_all(self) -> None:
        kept_out = [host for host in self._hosts.active.values() if not host.scheduled]  # By pause.
        for host in kept_out:
            host.scheduled = True
        self._schedule_anew(self._agenda.take_all() + kept_out)

    def stop(self) -> None:
        self.stopped = True
        self._agenda.take_all()
        for host in self._hosts.active.values():
            if host.preparing:
                host.preparing.cancel()

    def _schedule_anew(self, hosts: list[Host]) -> None:
        for host in hosts[:SCHEDULED_AT_ONCE]:
            host.scheduled = False
            self.schedule(host)
        if rest := hosts[SCHEDULED_AT_ONCE:]:
            self._tasks.spawn(self._schedule_later(rest))

    async def _schedule_later(self, hosts: list[Host]) -> None:
        self._schedule_anew(hosts)

    def _has_room(self, host: Host) -> bool:
        config = self._crawl.config_for(host.name)
        if self._crawl.control.paused or host.holds:
            return False
        if host.unfinished and host.pages + host.unfinished >= (config.max_pages_per_host or inf):
            return False  # Whether its budget is spent depends on how those end.
        return host.has_room(config)

    def _due(self, host: Host) -> float:
        return host.throttle.due(self._crawl.config_for(host.name).delay)

    def _may_go(self, host: Host, job: ReadyRequest) -> bool:
        is_current = job.revision == self._crawl.control.revision
        return is_current and self._has_room(host) and self._due(host) <= time.monotonic()

    def _call(self, host: Host) -> None:
        call = _Call(self._agenda)
        host.preparing = self._tasks.spawn(self._prepare(host, call))
        host.preparing.add_done_callback(call.end)

    async def _prepare(self, host: Host, call: "_Call") -> None:
        if host.closed or self.stopped:
            return
        try:
            if not host.loaded:
                await self._hosts.load(host)
            if (job := await self.supply.next_job(host)) and self._may_go(host, job):
                gap = self._crawl.config_for(host.name).address_delay
                address = await self._resolver.main_address(host.name) if gap else None
                if address and self._addresses.room_in_line(address) <= 0:
                    self._addresses.when_room(address, partial(self._schedule_anew, [host]))
                    return
                if address and self._addresses.has_line(address):
                    call.end()  # A long line at one address must not keep other hosts waiting.
                turn = await self._addresses.line_up(address, gap) if address else None
                await self._offer_when_clear(host, job, turn, call)
        except OverQuota:
            self._parked[host] = None
            return
        finally:
            host.preparing = None
        host.scheduled = False
        self.schedule(host)

    async def _offer_when_clear(
        self, host: Host, job: ReadyRequest, address: AddressTurn | None, call: "_Call"
    ) -> None:
        offered = False
        try:
            while self._may_go(host, job):
                await self.capacity.acquire()
                try:
                    if job.entry and not await self._budget.permit(job.entry):
                        raise OverQuota
                    wait = await address.take() if address else 0
                    if offered := not wait and self._may_go(host, job):
                        self.offer(host, job, address)
                        return
                finally:
                    if not offered:
                        self.capacity.release()
                call.end()
                await asyncio.sleep(wait)
        finally:
            if address and not offered:
                address.end(used=False)


class _Call:
    """A host's place among those being prepared. It is given back once."""

    def __init__(self, agenda: Agenda) -> None:
        self._agenda: Agenda | None = agenda

    def end(self, _task: object = None) -> None:
        agenda, self._agenda = self._agenda, None
        if agenda:
            agenda.prepared()
