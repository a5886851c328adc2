"""Direct downloads: those of `engine.download_async`, such as a pipeline's files, a login or a
rendered page's scripts. They wait for a slot ahead of their host's queue, whichever node owns it.

Invariant: one that is given up, because the node is stopping or its page's host is leaving, leaves
the page that asked for it unsettled, so that both are done again.

Invariant: a node sends with another's slot only before the deadline that came with it, and the
owner holds the host until the slot comes back, its holder has left the cluster, or the download
must have timed out. So a lost hint costs time, and never politeness.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.exceptions import DownloadFailedError, IgnoreRequest

from distcrawl.cluster.inbox import Inbox
from distcrawl.cluster.membership import Membership
from distcrawl.core.reasons import Code, Reason
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.dispatcher import Dispatcher
from distcrawl.frontier.fetch import Event, Fetch, FetchDeferred, Result, Slot, State
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import Host, HostTable
from distcrawl.frontier.politeness import TIME_TO_SEND
from distcrawl.frontier.robots import EXEMPT, RobotsFetcher, robots_request, url_for_robots
from distcrawl.frontier.throttle import HostThrottle
from distcrawl.web.networks import NETWORK
from distcrawl.web.robots import Unreachable
from distcrawl.web.targets import queue_of

ASK, GRANT, RETURN = "turn?", "turn!", "turn back"  # Kinds of hint.
ASK_AGAIN_AFTER = 1.0
RETRY_AFTER = 0.05
HANDOVER_PATIENCE = 30.0  # Two nodes may each wait for a host that the other is handing over.
ROBOTS_PATIENCE = 120.0  # For a robots.txt that redirects to a host whose owner has no room.

in_download: ContextVar[Fetch | None] = ContextVar("in_download", default=None)


class DirectDownloads:
    """The downloader's way in. It tries again until a session gives it a slot."""

    def __init__(self, client: Callable[[], "SlotClient | None"], timeout: float) -> None:
        self._client = client  # None between sessions.
        self._timeout = timeout
        self._attempts: set[asyncio.Task[Result]] = set()
        self._has_given_up = False

    def give_up(self) -> None:
        self._has_given_up = True
        for attempt in self._attempts:
            attempt.cancel()

    async def download(self, request: Request, page: Fetch | None) -> Result:
        """`page` is the fetch whose callback or item asks."""
        outer = in_download.get()
        with suppress(FetchDeferred):
            async with without_slot(outer):
                while not self._has_given_up:
                    result = await self._attempt(request, outer or page)
                    if not isinstance(result, FetchDeferred):
                        return result
                    await asyncio.sleep(RETRY_AFTER)
                raise FetchDeferred
        if page:
            page.report(Event.ABANDON)
        return FetchDeferred()

    async def _attempt(self, request: Request, asker: Fetch | None) -> Result:
        if (client := self._client()) is None:
            return FetchDeferred()
        timeout = request.meta.get("download_timeout") or self._timeout
        attempt = client.start(request, timeout)
        self._attempts.add(attempt)
        try:
            while not (await asyncio.wait([attempt], timeout=HANDOVER_PATIENCE + timeout))[0]:
                if asker and asker.host.closed:
                    raise FetchDeferred
        finally:
            self._attempts.remove(attempt)
            attempt.cancel()
        return FetchDeferred() if attempt.cancelled() or attempt.exception() else attempt.result()


@asynccontextmanager
async def without_slot(fetch: Fetch | None) -> AsyncIterator[None]:
    """For a fetch whose middleware awaits direct downloads, which its slot would keep waiting."""
    if fetch is None:
        yield
        return
    fetch.host.holds += 1
    fetch.direct_downloads += 1
    fetch.slot.release(used=fetch.state is not State.READY, at=fetch.answered_at)
    try:
        yield
        if fetch.state is State.READY and fetch.direct_downloads == 1:
            fetch.slot = await fetch.slot.renewed()
    finally:
        fetch.direct_downloads -= 1
        fetch.host.holds -= 1
        if fetch.state is not State.READY:
            fetch.slot.release(used=False)  # Only schedules the host.


class SlotGrant(NamedTuple):
    owner: str
    deadline: float  # By the store's clock.
    refusal: str = ""


@dataclass(eq=False)
class SlotServer:
    """Gives slots of this node's hosts to direct downloads, here and on other nodes."""

    frontier: Frontier
    tasks: TaskScope
    membership: Membership
    inbox: Inbox
    hosts: HostTable
    dispatcher: Dispatcher
    robots: RobotsFetcher
    send: Callable[[Fetch], Awaitable[Result]]

    def __post_init__(self) -> None:
        frontier = self.frontier
        self.crawl, self.clock, self.in_flight = frontier.crawl, frontier.clock, frontier.in_flight
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._granted: dict[str, asyncio.Future[float]] = {}  # By ticket. Each gives a backoff.
        self.inbox.readers |= {ASK: self._asked, RETURN: self._returned}

    @asynccontextmanager
    async def slot(self, host: Host, request: Request) -> AsyncIterator[Slot]:
        """Raises FetchDeferred, or the reason why the request may not be sent."""
        host.holds += 1
        try:
            async with self._queues.setdefault(host.name, asyncio.Lock()):
                if not host.loaded:
                    await self.hosts.load(host)
                while self.crawl.control.paused:
                    await self.dispatcher.changed(host)
                if host.name in self.crawl.control.blocked:
                    raise IgnoreRequest("the host is blocked")
                while probe := self.robots.next_url(host):  # The held queue cannot send it.
                    await self._fetch_robots(host, probe)
                if cause := self.frontier.health.verdict(host, request.url):
                    raise DownloadFailedError(str(cause))
                if url := url_for_robots(request, self.crawl.config_for(host.name)):
                    await self._check_robots(host, url, self.frontier.guard.led_from(request))
                slot = await self.dispatcher.acquire(host)
            yield slot
        finally:
            host.holds -= 1
            self.dispatcher.schedule(host)

    async def download(self, request: Request, slot: Slot) -> Result:
        return await self.in_flight.download(Fetch(request, slot.host, slot), self.send)

    async def _check_robots(self, host: Host, url: str, network: str) -> None:
        while host.robots.awaited or (rules := self.robots.rules_for(host, url, network)) is None:
            self.in_flight.withdraw_ready(host)
            if next_url := self.robots.next_url(host):
                await self._fetch_robots(host, next_url)
                continue
            is_under_way = any(each.under_way for each in host.robots.pending.values())
            # Once the host is closed, another host's answer would go to the next owner.
            if self.crawl.control.paused or (host.closed and not is_under_way):
                raise FetchDeferred
            try:
                async with asyncio.timeout(ROBOTS_PATIENCE):
                    await self.dispatcher.changed(host)
            except TimeoutError:
                raise DownloadFailedError(
                    str(Reason(Code.NO_ROBOTS, "no answer in time"))
                ) from None
        if isinstance(rules, Unreachable):
            raise IgnoreRequest(str(Reason(Code.NO_ROBOTS, rules.reason)))
        if not rules.allows(url):
            raise IgnoreRequest(str(Reason(Code.FORBIDDEN)))

    async def _fetch_robots(self, host: Host, url: str) -> None:
        pending = host.robots.pending[url]
        pending.under_way = True
        try:
            fetch = Fetch(robots_request(host, url), host, await self.dispatcher.acquire(host))
            await self.in_flight.download(fetch, self.send)
        finally:
            pending.under_way = False
        self.robots.downloaded(fetch)

    def _asked(
        self, name: str, url: str, meta: dict[str, Any], timeout: float, ticket: str, node: str
    ) -> None:
        if ticket not in self._granted and (host := self.hosts.for_direct_download(name)):
            self._granted[ticket] = asyncio.get_running_loop().create_future()
            request = Request(url, meta=meta)
            self.tasks.spawn(self._grant(host, request, timeout, ticket, node))

    def _returned(self, name: str, ticket: str, backoff: float) -> None:
        if (granted := self._granted.get(ticket)) and not granted.done():
            granted.set_result(backoff)

    async def _grant(
        self, host: Host, request: Request, timeout: float, ticket: str, node: str
    ) -> None:
        def answer(deadline: float, refusal: str = "") -> None:
            grant = SlotGrant(self.membership.member.node, deadline, refusal)
            self.inbox.send_to(node, GRANT, host.name, ticket, *grant)

        async def hand_over(fetch: Fetch) -> Result:
            fetch.clear(self.clock.monotonic())  # So the host's delay starts at the slot's return.
            answer(self.clock.store_time() + TIME_TO_SEND)
            await self._wait_for_return(fetch.slot, self._granted[ticket], node, timeout)
            return request

        try:
            async with self.slot(host, request) as slot:
                await self.in_flight.download(Fetch(request, host, slot), hand_over)
        except FetchDeferred:
            pass  # The other node asks again.
        except (IgnoreRequest, DownloadFailedError) as refusal:
            answer(0, str(refusal))
        finally:
            del self._granted[ticket]

    async def _wait_for_return(
        self, slot: Slot, returned: asyncio.Future[float], node: str, timeout: float
    ) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_TO_SEND + timeout):
                while not returned.done() and self.membership.has_member(node):
                    await asyncio.wait([returned], timeout=ASK_AGAIN_AFTER)
        if returned.done() and returned.result():
            slot.host.throttle.hold_off(self.clock.monotonic(), returned.result())
            slot.save_host()


class SlotClient:
    """Downloads with a slot from the host's owner: this node's server, or another node's."""

    def __init__(self, server: SlotServer) -> None:
        self.server = server
        # By host: the node that has lent pages of it. It keeps a leaving bucket until those end.
        self.lenders: dict[str, str] = {}
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._asked_for: dict[str, asyncio.Future[SlotGrant]] = {}  # By ticket.
        server.inbox.readers[GRANT] = self._granted

    def start(self, request: Request, timeout: float) -> asyncio.Task[Result]:
        """One attempt, which is cancelled when the session ends."""
        return self.server.tasks.spawn(self._download(request, timeout))

    async def _download(self, request: Request, timeout: float) -> Result:
        server, name = self.server, queue_of(request.url)
        try:
            if host := server.hosts.for_direct_download(name):
                async with server.slot(host, request) as slot:
                    return await server.download(request, slot)
            host = Host(name, server.crawl.bucket_of(name), HostThrottle())
            return await server.download(request, await self.acquire(host, request, timeout))
        except (IgnoreRequest, DownloadFailedError) as refusal:
            return refusal

    async def acquire(self, host: Host, request: Request, timeout: float) -> "_RemoteSlot":
        inbox, ticket = self.server.inbox, secrets.token_hex(8)
        node = self.server.membership.member.node
        network = self.server.frontier.guard.led_from(request)
        meta = {EXEMPT: bool(request.meta.get(EXEMPT)), NETWORK: network}
        async with self._queues.setdefault(host.name, asyncio.Lock()):  # An inbox is bounded.
            grant = self._asked_for[ticket] = asyncio.Future[SlotGrant]()
            try:
                while not grant.done():
                    owner = self.lenders.get(host.name) or inbox.owner_of(host.name)
                    if owner == node or self.server.tasks.is_closed:
                        raise FetchDeferred  # Its bucket is on its way to this node.
                    inbox.send_to(owner, ASK, host.name, request.url, meta, timeout, ticket, node)
                    await asyncio.wait([grant], timeout=ASK_AGAIN_AFTER)
            finally:
                del self._asked_for[ticket]
        if grant.result().refusal:
            raise IgnoreRequest(grant.result().refusal)
        return _RemoteSlot(self, host, request, timeout, ticket, grant.result())

    def _granted(self, name: str, ticket: str, *fields: Any) -> None:
        grant = SlotGrant(*fields)
        if (asked := self._asked_for.get(ticket)) and not asked.done():
            asked.set_result(grant)
        else:
            self.server.inbox.send_to(grant.owner, RETURN, name, ticket, 0)


@dataclass(eq=False)
class _RemoteSlot:
    """A `Slot` for another node's host. The owner counts the delay from the slot's return."""

    client: SlotClient
    host: Host
    request: Request
    timeout: float
    ticket: str
    grant: SlotGrant | None

    def is_valid(self) -> bool:
        server = self.client.server
        if self.grant is None or server.crawl.control.hold_back(self.host.name):
            return False
        return server.clock.store_time() < self.grant.deadline and server.membership.time_left() > 0

    async def extend(self) -> None:
        if self.grant and self.client.server.clock.store_time() >= self.grant.deadline:
            self.release(used=False)
            new = await self.client.acquire(self.host, self.request, self.timeout)
            self.ticket, self.grant = new.ticket, new.grant

    def sent(self) -> None:
        pass

    def release(self, *, used: bool, at: float | None = None) -> None:
        grant, self.grant, server = self.grant, None, self.client.server
        if grant:
            backoff = max(self.host.throttle.backoff_until - server.clock.monotonic(), 0)
            server.inbox.send_to(grant.owner, RETURN, self.host.name, self.ticket, backoff)

    async def renewed(self) -> Slot:
        return await self.client.acquire(self.host, self.request, self.timeout)

    def save_host(self) -> None:
        """A backoff that the host asks for goes back with the slot."""
