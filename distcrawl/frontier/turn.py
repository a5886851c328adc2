"""One request's way from being due to being finished."""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, cast

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from distcrawl.frontier.addresses import AddressTurn
from distcrawl.frontier.hosts import Host
from distcrawl.store.values import Entry, Outcome
from distcrawl.web.networks import PUBLIC
from distcrawl.web.robots import Reply

Result = Response | Request | BaseException

# A download's result of which the spider must not hear. The scheduler swallows it.
WAKE_UP = Request("data:,", dont_filter=True)


class FetchDeferred(IgnoreRequest):
    """The request may not be sent now. It keeps its place in the queue."""


class Skipped(IgnoreRequest):
    """The URL is passed over on purpose, which is no failure."""


class Issuer(Protocol):
    """Who gave a turn out."""

    def owns(self, host: Host) -> bool: ...

    def sent(self, turn: "Fetch") -> None: ...

    def state_changed(self, host: Host) -> None: ...


class Follower(Issuer, Protocol):
    """The issuer of a turn that goes through the engine, who hears how it went."""

    def downloaded(self, turn: "Fetch", result: object) -> None: ...

    def finished(self, turn: "Fetch") -> None: ...


@dataclass(slots=True, eq=False)
class Fetch:
    issuer: Issuer
    host: Host
    request: Request
    entry: Entry | None  # None for a robots.txt, or a turn that was lent.
    address: AddressTurn | None = None
    passed_gate_at: float | None = None
    is_sent: bool = False
    answered_at: float | None = None  # When its response was whole, if the handler says.
    missed: bool = False
    network: str = PUBLIC  # Of its response: the guard lets it lead to that one.
    robots_reply: tuple[Reply, bytes, str] | None = None
    outcome: Outcome = Outcome.PAGE
    reason: str = ""

    @property
    def is_for_robots(self) -> bool:
        return self.entry is None and bool(self.request.meta.get("dont_redirect"))

    def check(self) -> None:
        """Raises FetchDeferred unless the request may go on the wire at this instant."""
        if (
            not self.issuer.owns(self.host)
            or time.monotonic() < self.host.throttle.backoff_until
            or (self.address and not self.address.is_valid())
        ):
            raise FetchDeferred

    def send(self) -> None:
        """A download handler calls this just before it writes the request."""
        self.check()
        self.is_sent = True
        self.issuer.sent(self)

    def conclude(self, outcome: Outcome, reason: str = "") -> None:
        """A failure stands, whatever follows it."""
        if self.outcome != Outcome.FAILED:
            self.outcome, self.reason = outcome, reason


class InFlight:
    """The turns that Scrapy has, or is about to get.

    Scrapy has no signal for a finished request. It is finished once it has left the downloader
    and is no longer in the scraper's set of active ones.
    """

    send: Callable[[Fetch], Awaitable[Result]]  # For a lent turn. The node sets it.

    def __init__(self, wake_engine: Callable[[], None]) -> None:
        self.by_request: dict[Request, Fetch] = {}
        self._ready: deque[Fetch] = deque()
        self._handed_out: Fetch | None = None
        self._scraping: list[Fetch] = []
        self._wake_engine = wake_engine

    @property
    def downloading(self) -> int:
        return len(self.by_request) - len(self._scraping)

    def offer(self, turn: Fetch) -> None:
        self.by_request[turn.request] = turn
        self._ready.append(turn)
        if len(self._ready) == 1:
            self._wake_engine()

    def next_request(self) -> Request | None:
        self._handed_out = turn = self._ready.popleft() if self._ready else None
        return turn.request if turn else None

    def claim(self, request: Request) -> Fetch | None:
        """The engine downloads a request as soon as it has it. Any other bypasses the scheduler."""
        turn, self._handed_out = self._handed_out, None
        return turn if turn and turn.request is request else None

    def withdraw_ready(self, host: Host | None = None) -> None:
        for turn in [turn for turn in self._ready if host in (None, turn.host)]:
            self._ready.remove(turn)
            self.downloaded(turn, FetchDeferred())

    def downloaded(self, turn: Fetch, result: object) -> None:
        self._scraping.append(turn)
        cast(Follower, turn.issuer).downloaded(turn, result)

    def sweep(self, in_scraper: set[Request]) -> list[Fetch]:
        finished = [turn for turn in self._scraping if turn.request not in in_scraper]
        if finished:
            self._scraping = [turn for turn in self._scraping if turn.request in in_scraper]
            for turn in finished:
                del self.by_request[turn.request]
                cast(Follower, turn.issuer).finished(turn)
        return finished
