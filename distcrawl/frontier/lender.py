"""InFlight for downloads: a pipeline's files, a login, a rendered page's scripts.

Invariant: such a download keeps its host's gap, room and robots.txt like any page, yet waits for
nothing that a page in hand can hold. The page that asked for it is waiting, with its share of the
node's capacity, so a loan takes none of that and does not pass through the engine's queue.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.exceptions import DownloadFailedError, IgnoreRequest

from distcrawl.cluster.membership import Membership
from distcrawl.core.reasons import describe
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.addresses import Addresses, AddressTurn
from distcrawl.frontier.dispatcher import Dispatcher
from distcrawl.frontier.equipment import Equipment
from distcrawl.frontier.hosts import Host, HostTable, HostThrottle
from distcrawl.frontier.robots import RobotsFetcher, robots_request, url_for_robots
from distcrawl.frontier.turn import Fetch, FetchDeferred
from distcrawl.frontier.umpire import travel_time
from distcrawl.web.robots import Reply, Unreachable

POLL = 0.005
LONGEST_POLL = 0.25
ROBOTS_PATIENCE = 120.0  # For a robots.txt that redirects to a host whose owner has no room.


class Lender:
    def __init__(
        self,
        *,
        kit: Equipment,
        membership: Membership,
        tasks: TaskScope,
        hosts: HostTable,
        dispatcher: Dispatcher,
        robots: RobotsFetcher,
    ) -> None:
        self._kit = kit
        self._membership = membership
        self._hosts = hosts
        self._dispatcher = dispatcher
        self._robots = robots
        self._addresses = Addresses(kit.crawl.store, tasks)
        self._lines: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._leaving: dict[int, dict[str, Host]] = {}  # Buckets that are closed, but still held.

    def buckets_closing(self, buckets: Collection[int]) -> None:
        """Their pages in hand may still need loans, and nobody else can give those."""
        self._leaving |= {bucket: {} for bucket in buckets}
        for host in self._hosts.active.values():
            if host.bucket in buckets:
                self._leaving[host.bucket][host.name] = host

    def let_go(self, buckets: Collection[int]) -> None:
        for bucket in buckets:
            del self._leaving[bucket]

    def host(self, name: str) -> Host | None:
        """None unless this node may lend its turns."""
        bucket = self._kit.crawl.bucket_of(name)
        if bucket not in self._leaving:
            return self._hosts.activate(name)
        if not self._has_work_in(bucket):
            return None
        return self._leaving[bucket].setdefault(
            name, Host(name, bucket, HostThrottle(time.monotonic()))
        )

    @asynccontextmanager
    async def turn(self, host: Host, request: Request) -> AsyncIterator[Fetch]:
        """Raises FetchDeferred, or the reason why the request may not be sent."""
        host.holds += 1
        try:
            async with self._lines.setdefault(host.name, asyncio.Lock()):
                if not host.loaded:
                    await self._hosts.load(host)
                crawl = self._kit.crawl
                while crawl.control.paused:
                    await asyncio.sleep(LONGEST_POLL)
                if host.name in crawl.control.blocked:
                    raise IgnoreRequest("the host is blocked")
                if url := url_for_robots(request, crawl.config_for(host.name)):
                    await self._check_robots(host, url)
                turn = await self._begin(host, request)
            try:
                yield turn
            finally:
                self._end(turn)
        finally:
            host.holds -= 1
            self._dispatcher.schedule(host)

    @asynccontextmanager
    async def stand_aside(self, turn: Fetch) -> AsyncIterator[None]:
        """For a request whose middleware awaits a loan, and would else be in that loan's way."""
        host, is_unsent = turn.host, not turn.is_sent
        has_gone = turn.is_sent or turn.passed_gate_at is not None
        if has_gone:
            self._contacted(host)
        if turn.address:
            turn.address.end(used=has_gone)
            turn.address = None
        host.holds += 1
        host.in_flight -= 1
        host.unsent -= is_unsent
        try:
            yield
            if not has_gone:
                turn.address = await self._wait_until_clear(host)
        finally:
            host.holds -= 1
            host.in_flight += 1
            host.unsent += is_unsent

    def owns(self, host: Host) -> bool:
        is_held = not host.closed or host.bucket in self._leaving
        may_send = is_held and not self._kit.crawl.control.hold_back(host.name)
        return may_send and self._membership.time_left() > 0

    def sent(self, turn: Fetch) -> None:
        turn.host.unsent -= 1
        self._contacted(turn.host)
        if turn.address:
            turn.address.sent(travel_time(turn.address.gap))

    def state_changed(self, host: Host) -> None:
        self._hosts.save_state(host)

    def _contacted(self, host: Host) -> None:
        travel = travel_time(host.throttle.gap(self._kit.crawl.config_for(host.name).delay))
        host.throttle.last_contact = max(host.throttle.last_contact, time.monotonic() + travel)

    def _has_work_in(self, bucket: int) -> bool:
        return any(turn.host.bucket == bucket for turn in self._kit.turns.by_request.values())

    async def _check_robots(self, host: Host, url: str) -> None:
        deadline = time.monotonic() + ROBOTS_PATIENCE
        while host.robots.awaited or (rules := self._robots.rules_for(host, url)) is None:
            self._kit.turns.withdraw_ready(host)
            if errand := self._robots.next_url(host):
                await self._fetch_robots(host, errand)
                deadline = time.monotonic() + ROBOTS_PATIENCE
            elif host.closed and not any(e.under_way for e in host.robots.errands.values()):
                raise FetchDeferred  # Another host's answer would go to the next owner.
            elif self._kit.crawl.control.paused:
                raise FetchDeferred
            elif time.monotonic() > deadline:
                raise DownloadFailedError("robots.txt: no answer in time")
            else:
                await asyncio.sleep(POLL)
        if isinstance(rules, Unreachable):
            raise IgnoreRequest(f"robots.txt: {rules.reason}")
        if not rules.allows(url):
            raise IgnoreRequest("forbidden by robots.txt")

    async def _fetch_robots(self, host: Host, url: str) -> None:
        errand = host.robots.errands[url]
        errand.under_way = True
        try:
            turn = await self._begin(host, robots_request(url))
            try:
                result = await self._kit.turns.send(turn)
            finally:
                self._end(turn)
        finally:
            errand.under_way = False
        if not turn.missed:
            problem = describe(result) if isinstance(result, BaseException) else "no usable answer"
            reply = turn.robots_reply or (Reply.UNREACHABLE, problem.encode(errors="replace"))
            self._robots.fetched(host, url, *reply)

    async def _begin(self, host: Host, request: Request) -> Fetch:
        address = await self._wait_until_clear(host)
        host.in_flight += 1
        host.unsent += 1
        turn = self._kit.turns.by_request[request] = Fetch(self, host, request, None, address)
        return turn

    def _end(self, turn: Fetch) -> None:
        host = turn.host
        del self._kit.turns.by_request[turn.request]
        host.in_flight -= 1
        host.unsent -= not turn.is_sent
        used_wire = turn.is_sent or (turn.passed_gate_at is not None and not turn.missed)
        if used_wire:
            self._contacted(host)
        if turn.address:
            turn.address.end(used=used_wire)

    async def _wait_until_clear(self, host: Host) -> AddressTurn | None:
        """Until both the host and its address are due."""
        await self._wait_until_due(host)
        address = await self._take_address(host)
        try:
            await self._wait_until_due(host)
            if not self.owns(host) or (host.closed and not self._has_work_in(host.bucket)):
                raise FetchDeferred
            if address and not address.is_valid():
                raise FetchDeferred
        except BaseException:
            if address:
                address.end(used=False)
            raise
        return address

    async def _wait_until_due(self, host: Host) -> None:
        while True:
            self._kit.turns.withdraw_ready(host)  # The engine may be too full to start them.
            config = self._kit.crawl.config_for(host.name)
            wait = host.throttle.due(config.delay) - time.monotonic()
            if wait <= 0 and host.has_room(config):
                return
            await asyncio.sleep(min(max(wait, POLL), LONGEST_POLL))

    async def _take_address(self, host: Host) -> AddressTurn | None:
        gap = self._kit.crawl.config_for(host.name).address_delay
        if not (gap and (address := await self._kit.resolver.main_address(host.name))):
            return None
        turn = await self._addresses.line_up(address, gap)
        try:
            while wait := await turn.take():
                await asyncio.sleep(wait)
        except BaseException:
            turn.end(used=False)
            raise
        return turn
