"""Giving out slots: a request goes to Scrapy only when it can be sent at once.

Invariant: when a slot is given out, its host is due and has room, and it holds its address's lock.
A queued request also has a permit of the page quota, and fewer than 2 x CONCURRENT_REQUESTS pages
are fetched but not yet settled. A direct download needs neither, since the page that waits for it
holds both. A request that has stalled no longer counts, and nor does a page that is lent.

Only active hosts are held in full. There are as many as it takes to keep the node busy. After a
quantum of pages, an active host gives its place to an inactive one.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf

from distcrawl.core.openfiles import open_file_limit
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.checkpoint import PageQuota
from distcrawl.frontier.fetch import FetchDeferred, Slot, State
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import Host, HostTable
from distcrawl.frontier.politeness import HostSlot, IpLock, IpQueues, SlotIssuer
from distcrawl.frontier.prefetch import OverQuota, Prefetcher, ReadyRequest
from distcrawl.frontier.queues import Capacity, HostHeap

LEAST_PREPARING = 256  # Hosts that may wait for DNS or the store at once.
USUAL_ACTIVE = 1_000  # Past so many active hosts, a new one is inactive until the node has room.
MOST_ACTIVE = 100_000
ACTIVATED_AT_ONCE = 500
ROOM_BEFORE_GROWING = (
    1.5  # Seconds. Longer than the usual delay, which all hosts wait at the start.
)
SCHEDULED_AT_ONCE = 2_000
SLOW_LOOK_UP = 0.25  # After this, a host that waits for DNS no longer counts as being prepared.
STALLED_AFTER = 2.0  # With next to nothing of a response, from a host that is new or failing.
HEALTHY_STALLED_AFTER = 10.0
MOST_STALLED = 8192
# Of a host's pages that wait for the spider or a pipeline. It grows by one for each that finishes.
# Pages that pile up here at once could not be lent, and would hold their bucket from a new owner.
FIRST_BACKLOG = 48


class Dispatcher:
    def __init__(
        self,
        frontier: Frontier,
        tasks: TaskScope,
        hosts: HostTable,
        quota: PageQuota,
        prefetcher: Prefetcher,
        *,
        offer: Callable[[ReadyRequest, Slot], None],
        lease_left: Callable[[], float],
    ) -> None:
        crawl, clock, concurrency = frontier.crawl, frontier.clock, frontier.config.concurrency
        self.capacity = Capacity(concurrency)
        self.stopped = False
        self._crawl = crawl
        self._now = clock.monotonic
        self._tasks = tasks
        self._hosts = hosts
        self._quota = quota
        self._prefetcher = prefetcher
        self._resolver = frontier.resolver
        self._in_flight = frontier.in_flight
        self._offer = offer
        self._lease_left = lease_left
        self._usual_active = min(max(USUAL_ACTIVE, 2 * concurrency), MOST_ACTIVE)
        self._most_stalled = min(MOST_STALLED, (open_file_limit() - concurrency) // 4)
        self._had_no_room_at = self._now()
        self._heap = HostHeap(clock, self._on_due, max(2 * concurrency, LEAST_PREPARING))
        self._parked: dict[Host, None] = {}  # Waiting for a permit.
        self._waiters: dict[Host, asyncio.Event] = {}  # Hosts that direct downloads wait for.
        self._ip_queues = IpQueues(crawl.store, tasks, clock)
        # For direct downloads, and for requests that have connected. They go first, and have queues
        # of their own, since the head of the other may be waiting for capacity that they hold.
        self._urgent_ip_queues = IpQueues(crawl.store, tasks, clock)
        self._issuer = SlotIssuer(
            crawl,
            clock,
            frontier.config.jitter,
            self._owns,
            self.schedule,
            self.acquire,
            hosts.save_state_soon,
            self._urgent_ip_queues,
        )
        self._direct_issuer = replace(self._issuer, owns=self._holds_bucket_of)

    def wake(self, name: str) -> None:
        """The store has work for the host."""
        if name in self._hosts.active or self._has_place():
            self._activate(name)
        elif self._hosts.is_open(bucket := self._crawl.bucket_of(name)):
            self._hosts.inactive.add(bucket, [name])

    def wake_all(self, bucket: int, names: set[str]) -> None:
        """The same for many hosts of an open bucket."""
        active = self._hosts.active.keys() & names
        for name in active:
            self._activate(name)
        others = names - active
        while others and self._has_place():
            self._activate(others.pop())
        self._hosts.inactive.add(bucket, others)

    def activate_more(self) -> None:
        hosts, paused = self._hosts, self._crawl.control.paused
        if paused or self.capacity.waiting or not (self._heap.has_room and hosts.active):
            self._had_no_room_at = self._now()
        has_room = self._now() - self._had_no_room_at > ROOM_BEFORE_GROWING
        room = (MOST_ACTIVE if has_room else self._usual_active) - len(hosts.active)
        at_once = max(ACTIVATED_AT_ONCE, self._usual_active // 2)
        for _ in range(min(room, at_once, len(hosts.inactive))):
            if host := hosts.active.get(name := hosts.inactive.pop()):
                host.taken = 0  # Its last page is still on its way.
            self._activate(name)

    def release_stalled(self) -> None:
        """A request that gets no answer costs only a socket, so it gives its capacity to others."""
        capacity, now = self.capacity, self._now()
        for fetch in self._in_flight.by_request.values() if capacity.waiting else ():
            if fetch.state > State.SENT or fetch.answered_at or not fetch.tracker:
                continue
            host = fetch.host
            limit = HEALTHY_STALLED_AFTER if host.origin and not host.trouble else STALLED_AFTER
            if (
                fetch.has_capacity
                and now - fetch.progress_at > limit + 4 * host.throttle.latency
                and capacity.stalled < self._most_stalled
            ):
                fetch.has_capacity = False
                capacity.stalled += 1
                capacity.release()

    def schedule(self, host: Host) -> None:
        """For after any change that may let the host's next request go."""
        if self._waiters and host in self._waiters:
            self._waiters.pop(host).set()
        if host in self._parked and host.robots.pending:  # Another host may be waiting for it.
            del self._parked[host]
            host.scheduled = False
        if host.scheduled or host.closed or self.stopped:
            return
        if self._hosts.inactive and host.more and not host.leases:
            self._rotate(host)
        if host.has_next() and self._has_room(host):
            host.scheduled = True
            is_blocked = host.name in self._crawl.control.blocked
            self._heap.put(host, 0.0 if is_blocked else self._due(host))
        elif host.is_idle():
            self._hosts.retire(host)

    def unpark(self) -> None:
        parked, self._parked = self._parked, {}
        self._schedule_anew(list(parked))

    def reschedule_all(self) -> None:
        self.wake_waiters()
        kept_out = [host for host in self._hosts.active.values() if not host.scheduled]  # By pause.
        for host in kept_out:
            host.scheduled = True
        self._schedule_anew(self._heap.take_all() + kept_out)

    def stop(self) -> None:
        """Offers no more queued requests. Pages in hand may still need direct downloads."""
        self.stopped = True
        self._heap.take_all()
        for host in self._hosts.active.values():
            if host.preparing:
                host.preparing.cancel()
        self._in_flight.withdraw_ready()

    async def acquire(self, host: Host) -> Slot:
        """For a direct download, while the caller holds the host's queue. Raises FetchDeferred."""
        while True:
            self._in_flight.withdraw_ready(host)  # The engine may be too full to start them.
            if not self._may_acquire(host):
                raise FetchDeferred
            if not self._may_send(host, None):
                wait = self._due(host) - self._now()
                await self.changed(host, wait + 0.001 if wait > 0 else None)
            elif slot := await self._acquire(host, None, self._urgent_ip_queues, lambda: None):
                if self._may_acquire(host):
                    return slot
                slot.release(used=False)

    async def changed(self, host: Host, timeout: float | None = None) -> None:
        """Returns once the host is scheduled again, or the crawl's values or the buckets change."""
        event = self._waiters.setdefault(host, asyncio.Event())
        if timeout is not None:
            asyncio.get_running_loop().call_later(timeout, event.set)
        await event.wait()
        if self._waiters.get(host) is event:
            del self._waiters[host]

    def wake_waiters(self) -> None:
        while self._waiters:
            self._waiters.popitem()[1].set()

    def _may_acquire(self, host: Host) -> bool:
        """A closed bucket is released once nothing is under way in it. Nothing may start then."""
        is_needed = not host.closed or host.bucket in self._in_flight.buckets()
        return is_needed and self._holds_bucket_of(host)

    def _owns(self, host: Host) -> bool:
        return not (host.closed or self.stopped) and self._holds_bucket_of(host)

    def _holds_bucket_of(self, host: Host) -> bool:
        if self._tasks.is_closed or self._crawl.control.hold_back(host.name):
            return False
        return (not host.closed or self._hosts.is_draining(host)) and self._lease_left() > 0

    def _has_place(self) -> bool:
        return not self._hosts.inactive and len(self._hosts.active) < self._usual_active

    def _activate(self, name: str) -> None:
        if host := self._hosts.activate(name):
            host.more = True
            self.schedule(host)

    def _rotate(self, host: Host) -> None:
        if host.quantum_left() <= 0 and not (host.outranked or host.holds):
            host.more = False
            self._hosts.inactive.add(host.bucket, [host.name])
            self._hosts.save_state(host)

    def _schedule_anew(self, hosts: list[Host]) -> None:
        for host in hosts[:SCHEDULED_AT_ONCE]:
            host.scheduled = False
            self.schedule(host)
        if others := hosts[SCHEDULED_AT_ONCE:]:
            self._tasks.spawn(self._schedule_later(others))

    async def _schedule_later(self, hosts: list[Host]) -> None:
        self._schedule_anew(hosts)

    def _has_room(self, host: Host) -> bool:
        """For a queued request."""
        config = self._crawl.config_for(host.name)
        if self._crawl.control.paused or host.holds:
            return False
        if host.unfinished and host.pages + host.unfinished >= (config.max_pages_per_host or inf):
            return False  # Whether its limit is reached depends on how those end.
        backlog = host.unfinished - host.in_flight - len(self._in_flight.lent)
        if backlog > FIRST_BACKLOG + host.finished and self._crawl.store.shared:
            return False
        return host.has_room(config)

    def _due(self, host: Host) -> float:
        return host.throttle.due(self._crawl.config_for(host.name).delay)

    def _may_send(self, host: Host, queued: ReadyRequest | None) -> bool:
        if queued:
            has_room = queued.revision == self._crawl.control.revision and self._has_room(host)
        else:
            has_room = host.has_room(self._crawl.config_for(host.name))
        return has_room and self._due(host) <= self._now()

    def _on_due(self, host: Host) -> None:
        prepared = _Once(self._heap.prepared)
        host.preparing = self._tasks.spawn(self._prepare(host, prepared))
        host.preparing.add_done_callback(prepared)

    async def _prepare(self, host: Host, on_wait: Callable[[], None]) -> None:
        if host.closed or self.stopped:
            return
        timer = None
        try:
            if not host.loaded:
                await self._hosts.load(host)
            if host.trouble or not host.origin:
                timer = asyncio.get_running_loop().call_later(SLOW_LOOK_UP, on_wait)
            queued = await self._prefetcher.next_request(host)
            if queued and self._may_send(host, queued):
                if timer:
                    if self._crawl.config_for(host.name).address_delay:
                        await self._resolver.main_address(host.name)
                    timer.cancel()
                slot = await self._acquire(host, queued, self._ip_queues, on_wait)
                if slot:
                    self._offer(queued, slot)
        except OverQuota:
            self._parked[host] = None
        except _IpQueueFull as full:
            self._ip_queues.when_room(full.args[0], partial(self._schedule_anew, [host]))
        else:
            host.scheduled = False
        finally:
            host.preparing = None
        if not host.scheduled:
            self.schedule(host)

    async def _acquire(
        self, host: Host, queued: ReadyRequest | None, ips: IpQueues, on_wait: Callable[[], None]
    ) -> Slot | None:
        """For a host that is due. None if it is no longer due once all else has been waited for."""
        slot: Slot | None = None
        ip_lock: IpLock | None = None
        ip_delay = self._crawl.config_for(host.name).address_delay
        if ip_delay and (address := await self._resolver.main_address(host.name)):
            if queued and ips.room(address) <= 0:
                raise _IpQueueFull(address)
            if ips.length(address):
                on_wait()  # A long queue at one address must not keep other hosts waiting.
            ip_lock = await ips.join(address, ip_delay)
        try:
            while self._may_send(host, queued):
                if queued:
                    await self.capacity.acquire()
                try:
                    if queued and queued.entry and not await self._quota.permit(queued.entry):
                        raise OverQuota
                    if queued and ip_lock and self._urgent_ip_queues.length(ip_lock.address):
                        wait = ip_lock.delay / 2
                    else:
                        wait = await ip_lock.take() if ip_lock else 0
                    if not wait and self._may_send(host, queued):
                        issuer = self._issuer if queued else self._direct_issuer
                        # robots.txt opens the connection, which a busy server may accept late.
                        is_page = queued and queued.entry
                        slot = HostSlot(issuer, host, ip_lock, waits_for_answer=not is_page)
                        break
                finally:
                    if queued and not slot:
                        self.capacity.release()
                on_wait()
                await asyncio.sleep(wait)
            return slot
        finally:
            if ip_lock and not slot:
                ip_lock.release(used=False)


class _IpQueueFull(Exception):
    """Its argument is the address."""


class _Once:
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback: Callable[[], None] | None = callback

    def __call__(self, _task: object = None) -> None:
        callback, self._callback = self._callback, None
        if callback:
            callback()
