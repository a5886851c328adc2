"""One request's way from being due to being finished."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from distcrawl.frontier.addresses import AddressTurn
from distcrawl.frontier.hosts import Host
from distcrawl.frontier.robotsfiles import Reply
from distcrawl.store.values import Entry, Outcome

# Handing this to the engine wakes it. The scheduler swallows it.
WAKE_UP = Request("data:,", dont_filter=True)


class TurnMissed(IgnoreRequest):
    """The request may not be sent now. It keeps its place in the queue."""


class Skipped(IgnoreRequest):
    """The URL is passed over on purpose, which is no failure."""


class Issuer(Protocol):
    """Who gave a turn out, and hears how it went."""

    def owns(self, host: Host) -> bool: ...

    def sent(self, turn: "Turn") -> None: ...

    def state_changed(self, host: Host) -> None: ...

    def downloaded(self, turn: "Turn", result: object) -> None: ...

    def finished(self, turn: "Turn") -> None: ...


@dataclass(slots=True, eq=False)
class Turn:
    issuer: Issuer
    host: Host
    request: Request
    entry: Entry | None  # None for a robots.txt.
    address: AddressTurn | None = None
    passed_gate_at: float | None = None
    is_sent: bool = False
    missed: bool = False
    robots_reply: tuple[Reply, bytes] | None = None
    outcome: Outcome = Outcome.PAGE
    reason: str = ""

    def check(self) -> None:
        """Raises TurnMissed unless the request may go on the wire at this instant."""
        if (
            not self.issuer.owns(self.host)
            or time.monotonic() < self.host.pace.rest_until
            or (self.address and not self.address.is_valid())
        ):
            raise TurnMissed

    def send(self) -> None:
        """A download handler calls this just before it writes the request."""
        self.check()
        self.is_sent = True
        self.issuer.sent(self)

    def conclude(self, outcome: Outcome, reason: str = "") -> None:
        """A failure stands, whatever follows it."""
        if self.outcome != Outcome.FAILED:
            self.outcome, self.reason = outcome, reason


class Turns:
    """The turns that Scrapy has, or is about to get.

    Scrapy has no signal for a finished request. It is finished once it has left the downloader
    and is no longer in the scraper's set of active ones.
    """

    def __init__(self, wake_engine: Callable[[], None]) -> None:
        self.by_request: dict[Request, Turn] = {}
        self._ready: deque[Turn] = deque()
        self._scraping: list[Turn] = []
        self._wake_engine = wake_engine

    @property
    def downloading(self) -> int:
        return len(self.by_request) - len(self._scraping)

    def offer(self, turn: Turn) -> None:
        self.by_request[turn.request] = turn
        self._ready.append(turn)
        if len(self._ready) == 1:
            self._wake_engine()

    def next_request(self) -> Request | None:
        return self._ready.popleft().request if self._ready else None

    def withdraw_ready(self) -> None:
        while self._ready:
            self.downloaded(self._ready.popleft(), TurnMissed())

    def downloaded(self, turn: Turn, result: object) -> None:
        self._scraping.append(turn)
        turn.issuer.downloaded(turn, result)

    def sweep(self, in_scraper: set[Request]) -> list[Turn]:
        finished = [turn for turn in self._scraping if turn.request not in in_scraper]
        if finished:
            self._scraping = [turn for turn in self._scraping if turn.request in in_scraper]
            for turn in finished:
                del self.by_request[turn.request]
                turn.issuer.finished(turn)
        return finished
