"""Downloading with a lent turn, whichever node owns the host.

Invariant: a borrower on another node sends only before the deadline that came with its turn, and
the owner holds the host from before it lends until the turn comes back, its borrower has left the
cluster, or the download must have timed out. So a lost hint costs time, and never politeness.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from scrapy import Request
from scrapy.exceptions import DownloadFailedError, IgnoreRequest

from distcrawl.cluster.inbox import Inbox, hint, post
from distcrawl.cluster.membership import Membership
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.addresses import TIME_TO_SEND
from distcrawl.frontier.equipment import Equipment
from distcrawl.frontier.hosts import Host, HostThrottle
from distcrawl.frontier.lender import Lender
from distcrawl.frontier.robots import EXEMPT
from distcrawl.frontier.turn import Fetch, FetchDeferred, Result
from distcrawl.web.targets import queue_of

ASK, GRANT, RETURN = "turn?", "turn!", "turn back"
ASK_AGAIN_AFTER = 1.0


class Grant(NamedTuple):
    lender: str
    deadline: float  # By the store's clock.
    refusal: str = ""


class Loans:
    def __init__(
        self, kit: Equipment, membership: Membership, inbox: Inbox, tasks: TaskScope, lender: Lender
    ) -> None:
        self.lender = lender
        self._kit = kit
        self._membership = membership
        self._inbox = inbox
        self._tasks = tasks
        self._lines: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._asked_for: dict[str, asyncio.Future[Grant]] = {}  # By ticket.
        self._lent: dict[str, asyncio.Future[float]] = {}  # Each gives the rest that was asked for.
        inbox.readers |= {ASK: self._asked, GRANT: self._granted, RETURN: self._returned}

    async def download(self, request: Request, timeout: float) -> Result:
        """One attempt. Gives FetchDeferred if it came to nothing."""
        results: list[Result] = []
        attempt = self._tasks.spawn(self._attempt(request, timeout, results))
        try:
            await asyncio.wait([attempt])
        finally:
            attempt.cancel()
        return results[0] if results else FetchDeferred()

    @contextlib.asynccontextmanager
    async def stand_aside(self, turn: Fetch) -> AsyncIterator[None]:
        """A borrowed turn goes back meanwhile, or its owner could lend no other."""
        if isinstance(owner := turn.issuer, _AbsentOwner):
            self._give_back(turn, owner)
            yield
            if turn.passed_gate_at is None:
                await self._get_grant(turn, owner)
        else:
            async with self.lender.stand_aside(turn):
                yield

    async def _attempt(self, request: Request, timeout: float, results: list[Result]) -> None:
        name = queue_of(request.url)
        try:
            if host := self.lender.host(name):
                async with self.lender.turn(host, request) as turn:
                    results.append(await self._kit.turns.send(turn))
            else:
                results.append(await self._borrow(name, request, timeout))
        except (IgnoreRequest, DownloadFailedError) as refusal:
            results.append(refusal)

    async def _borrow(self, name: str, request: Request, timeout: float) -> Result:
        owner = _AbsentOwner(self._kit, self._membership, timeout)
        turn = Fetch(
            owner, Host(name, self._kit.crawl.bucket_of(name), HostThrottle()), request, None
        )
        await self._get_grant(turn, owner)
        self._kit.turns.by_request[request] = turn
        try:
            return await self._kit.turns.send(turn)
        finally:
            del self._kit.turns.by_request[request]
            self._give_back(turn, owner)

    async def _get_grant(self, turn: Fetch, owner: "_AbsentOwner") -> None:
        name, ticket = turn.host.name, secrets.token_hex(8)
        async with self._lines.setdefault(name, asyncio.Lock()):  # An inbox is bounded.
            grant = await self._ask(name, turn.request, owner.timeout, ticket)
        if grant.refusal:
            raise IgnoreRequest(grant.refusal)
        owner.grant, owner.ticket = grant, ticket

    def _give_back(self, turn: Fetch, owner: "_AbsentOwner") -> None:
        grant, owner.grant = owner.grant, None
        if grant:
            rest = max(turn.host.throttle.backoff_until - time.monotonic(), 0)
            self._tell(grant.lender, RETURN, turn.host.name, owner.ticket, rest)

    def _tell(self, node: str, kind: str, host: str, *content: Any) -> None:
        self._tasks.spawn(post(self._kit.crawl, [(node, hint(kind, host, *content))]))

    async def _ask(self, name: str, request: Request, timeout: float, ticket: str) -> Grant:
        node, is_exempt = self._membership.member.node, bool(request.meta.get(EXEMPT))
        grant = self._asked_for[ticket] = asyncio.Future[Grant]()
        try:
            while not grant.done():
                if self._inbox.comes_here(name):  # Its bucket is on its way to this node.
                    raise FetchDeferred
                self._inbox.send(ASK, name, request.url, is_exempt, timeout, ticket, node)
                await asyncio.wait([grant], timeout=ASK_AGAIN_AFTER)
            return grant.result()
        finally:
            del self._asked_for[ticket]

    def _granted(self, name: str, ticket: str, *fields: Any) -> None:
        grant = Grant(*fields)
        if (asked := self._asked_for.get(ticket)) and not asked.done():
            asked.set_result(grant)
        else:
            self._tell(grant.lender, RETURN, name, ticket, 0)

    def _asked(
        self, name: str, url: str, is_exempt: bool, timeout: float, ticket: str, node: str
    ) -> None:
        if ticket not in self._lent:
            self._lent[ticket] = asyncio.get_running_loop().create_future()
            request = Request(url, meta={EXEMPT: is_exempt})
            self._tasks.spawn(self._lend(name, request, timeout, ticket, node))

    def _returned(self, name: str, ticket: str, rest: float) -> None:
        if (lent := self._lent.get(ticket)) and not lent.done():
            lent.set_result(rest)

    async def _lend(
        self, name: str, request: Request, timeout: float, ticket: str, node: str
    ) -> None:
        own_name = self._membership.member.node
        try:
            if host := self.lender.host(name):
                async with self.lender.turn(host, request) as turn:
                    turn.passed_gate_at = time.monotonic()  # Its gap starts at its return.
                    deadline = self._kit.clock() + TIME_TO_SEND
                    self._tell(node, GRANT, name, ticket, *Grant(own_name, deadline))
                    await self._wait_for_return(turn, self._lent[ticket], node, timeout)
        except FetchDeferred:
            pass  # The borrower asks again.
        except (IgnoreRequest, DownloadFailedError) as refusal:
            self._tell(node, GRANT, name, ticket, *Grant(own_name, 0, str(refusal)))
        finally:
            del self._lent[ticket]

    async def _wait_for_return(
        self, turn: Fetch, returned: asyncio.Future[float], node: str, timeout: float
    ) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TIME_TO_SEND + timeout):
                while not returned.done() and self._is_member(node):
                    await asyncio.wait([returned], timeout=ASK_AGAIN_AFTER)
        if returned.done() and returned.result():
            turn.host.throttle.rest(time.monotonic(), returned.result())
            self.lender.state_changed(turn.host)

    def _is_member(self, node: str) -> bool:
        return any(member.node == node for member in self._membership.members.members)


class _AbsentOwner:
    """Stands for the host's owner, on the node that borrows."""

    def __init__(self, kit: Equipment, membership: Membership, timeout: float) -> None:
        self.grant: Grant | None = None
        self.ticket = ""
        self.timeout = timeout
        self._kit = kit
        self._membership = membership

    def owns(self, host: Host) -> bool:
        if self.grant is None or self._kit.crawl.control.hold_back(host.name):
            return False
        return self._kit.clock() < self.grant.deadline and self._membership.time_left() > 0

    def sent(self, turn: Fetch) -> None:
        """The owner counts the gap from the turn's return."""

    def state_changed(self, host: Host) -> None:
        """A rest that the host asks for goes back with the turn."""
