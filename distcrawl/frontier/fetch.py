"""One attempt at a request, from being due to being finished, and the table of those under way.

Invariant: a fetch changes state only by `NEXT`. Middlewares, handlers, spiders and pipelines report
events to it, and the state in which Scrapy finishes with it decides what becomes of its lease.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum, auto
from math import inf
from typing import Any, Protocol

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from distcrawl.core.reasons import NO_REASON, Reason, describe
from distcrawl.frontier.health import Blame
from distcrawl.frontier.hosts import Host
from distcrawl.store.values import Ack, Entry, Outcome
from distcrawl.web.networks import PUBLIC
from distcrawl.web.page import Document, Page
from distcrawl.web.robots import Reply

Result = Response | Request | BaseException

# A download's result of which the spider must not hear. The scheduler swallows it.
WAKE_UP = Request("data:,", dont_filter=True)
POLL = 0.02


class FetchDeferred(IgnoreRequest):
    """The request may not be sent now. It keeps its place in the queue."""


class Skipped(IgnoreRequest):
    """The URL is passed over on purpose, which is no failure."""


class State(IntEnum):
    READY = auto()  # It has a slot.
    CLEARED = auto()  # It has passed the politeness middleware. Some handlers say no more.
    SENT = auto()
    ANSWERED = auto()  # The spider and the pipelines have its response.
    DUPLICATE = auto()
    SKIPPED = auto()
    FAILED = auto()
    PASSED_ON = auto()  # It gave only further requests, as a redirect or a sitemap does.
    REQUEUED = auto()  # A retry takes its place in the queue.
    DEFERRED = auto()  # Its lease goes back to the head of its host's.
    ABANDONED = auto()  # It stays leased, for the next session or the next owner.
    FINISHED = auto()


class Event(IntEnum):
    CLEAR = auto()
    SEND = auto()
    ANSWER = auto()
    DUPLICATE = auto()
    SKIP = auto()
    FAIL = auto()
    PASS_ON = auto()
    REQUEUE = auto()
    DEFER = auto()
    ABANDON = auto()
    FINISH = auto()


_END_OF_DOWNLOAD = {
    Event.ANSWER: State.ANSWERED,
    Event.SKIP: State.SKIPPED,
    Event.FAIL: State.FAILED,
    Event.PASS_ON: State.PASSED_ON,
    Event.DEFER: State.DEFERRED,
}
_VERDICTS = {
    Event.DUPLICATE: State.DUPLICATE,
    Event.SKIP: State.SKIPPED,
    Event.FAIL: State.FAILED,
    Event.PASS_ON: State.PASSED_ON,
}
_ENDS = {Event.ABANDON: State.ABANDONED, Event.FINISH: State.FINISHED}

NEXT: dict[State, dict[Event, State]] = {  # An event that is not listed is a bug, and raises.
    State.READY: {Event.CLEAR: State.CLEARED, Event.SEND: State.SENT, **_END_OF_DOWNLOAD},
    State.CLEARED: {Event.SEND: State.SENT, **_END_OF_DOWNLOAD},
    State.SENT: _END_OF_DOWNLOAD,
    State.ANSWERED: _VERDICTS | _ENDS,
    State.DUPLICATE: _VERDICTS | _ENDS,
    State.SKIPPED: _VERDICTS | _ENDS,
    State.PASSED_ON: _VERDICTS | _ENDS | {Event.REQUEUE: State.REQUEUED},
    State.REQUEUED: _ENDS,
    State.DEFERRED: {Event.FINISH: State.FINISHED},
    # A failure stands, with its first reason, and so does work that was cut short.
    State.FAILED: dict.fromkeys(_VERDICTS, State.FAILED) | _ENDS,
    State.ABANDONED: dict.fromkeys(_VERDICTS, State.ABANDONED) | _ENDS,
    # A task that a callback left behind may be cut short at any later time.
    State.FINISHED: {Event.ABANDON: State.FINISHED},
}
OUTCOMES = {  # A fetch that finishes in another state leaves its lease unsettled.
    State.ANSWERED: Outcome.PAGE,
    State.DUPLICATE: Outcome.DUPLICATE,
    State.SKIPPED: Outcome.SKIPPED,
    State.FAILED: Outcome.FAILED,
    State.PASSED_ON: Outcome.PASSED_ON,
    State.REQUEUED: Outcome.REQUEUED,
}


class Slot(Protocol):
    """Leave to send one request to a host. It is acquired, perhaps sent with, and released."""

    host: Host

    def is_valid(self) -> bool:
        """Whether the request may go on the wire at this instant."""

    async def extend(self) -> None:
        """Waits for a new time to send, if the first ran out. It may still not be valid then."""

    def sent(self) -> None: ...

    def release(self, *, used: bool, at: float | None = None) -> None:
        """Only the first call counts. The host's delay runs from `at`, or else from now."""

    async def renewed(self) -> "Slot":
        """Another in place of this released one. Raises FetchDeferred."""

    def save_host(self) -> None:
        """Makes a change of the host's backoff outlive this node."""


class Tracker(Protocol):
    """Hears how a fetch went that the scheduler handed to Scrapy."""

    def downloaded(self, fetch: "Fetch", result: Result) -> None: ...

    def finished(self, fetch: "Fetch") -> None: ...


class Loan(Protocol):
    """A page that its owner has downloaded, and lent to this node for the spider and the pipelines.
    What is learned from a site's pages is the owner's, so those who learn go through this."""

    response: Response | None

    def show(self, url: str, page: Page, links: list[str]) -> None:
        """Has the owner's spider learn from the page."""

    async def judge(self, pipeline: object, document: Document, item: Any) -> Any:
        """In place of a pipeline's `process_item`: the same pipeline decides on the owner, with
        the document in its fetch and an empty item. Raises DropItem."""


@dataclass(slots=True, eq=False)
class Fetch:
    request: Request
    host: Host
    slot: Slot
    entry: Entry | None = None  # None for a robots.txt, and for a direct download.
    tracker: Tracker | None = None  # None for a direct download.
    state: State = State.READY
    reason: Reason = NO_REASON
    blame: Blame = Blame.URL  # If its download failed.
    has_capacity: bool = True  # One that has stalled gives it back early.
    cleared_at: float | None = None
    progress_at: float = inf  # Since when it has waited for a good piece of its response.
    answered_at: float | None = None  # When its response was whole, if the handler says.
    lag: float = 0.0  # For how much of its download the node itself was blocked.
    robots_reply: tuple[Reply, bytes] | None = None
    network: str = PUBLIC  # Of its response: the guard lets it lead to that one.
    document: Document | None = None  # What the spider has extracted of its response.
    is_complete: bool = True  # All requests that it gave could be stored.
    direct_downloads: int = 0  # That its middlewares are waiting for.
    loan: Loan | None = None  # If this node has borrowed its response.
    was_lent: bool = False
    ack: Ack | None = None  # Of the helper that it was lent to.

    @property
    def is_for_robots(self) -> bool:
        return self.entry is None and bool(self.request.meta.get("dont_redirect"))

    def report(self, event: Event, reason: Reason = NO_REASON) -> None:
        if (state := NEXT[self.state].get(event)) is None:
            raise RuntimeError(f"{self.request} is {self.state.name}, and cannot {event.name}")
        if state is not self.state:
            self.state, self.reason = state, reason

    def clear(self, now: float) -> None:
        """The politeness middleware calls this. Raises FetchDeferred."""
        if not self.slot.is_valid():
            raise FetchDeferred
        self.report(Event.CLEAR)
        self.cleared_at = self.progress_at = now

    async def ready_to_send(self) -> None:
        """A download handler awaits this once it has connected, however long that took."""
        await self.slot.extend()

    def send(self) -> None:
        """A download handler calls this just before it writes the request. Raises FetchDeferred."""
        if not self.slot.is_valid():
            raise FetchDeferred
        self.report(Event.SEND)
        self.slot.sent()

    def downloaded(self, result: Result) -> None:
        """With what came out of the downloader middlewares."""
        was_used = self.state is not State.READY
        if isinstance(result, Response):
            self.report(Event.ANSWER)
        elif isinstance(result, Request):
            self.report(Event.PASS_ON)
        elif isinstance(result, FetchDeferred):
            was_used = self.state is State.SENT
            self.report(Event.DEFER)
        else:
            is_skip = isinstance(result, Skipped if was_used else IgnoreRequest)
            self.report(Event.SKIP if is_skip else Event.FAIL, Reason.parse(describe(result)))
        if self.tracker:
            self.tracker.downloaded(self, result)
        self.slot.release(used=was_used, at=self.answered_at)


class InFlight:
    """The fetches that Scrapy has, or is about to get. The scheduler and the downloader share it.

    Scrapy has no signal for a finished request. It is finished once it has left the downloader
    and is no longer in the scraper's set of active ones.
    """

    def __init__(self, wake_engine: Callable[[], None]) -> None:
        self.by_request: dict[Request, Fetch] = {}
        self.last_finished: list[bytes] = []  # Their fingerprints.
        self.lent: set[Fetch] = set()  # Other nodes have their responses.
        self.unjudged: dict[str, asyncio.Event] = {}  # By URL: lent pages that traps must yet see.
        self._ready: deque[Fetch] = deque()
        self._handed_out: Fetch | None = None
        self._scraping: list[Fetch] = []
        self._wake_engine = wake_engine
        self._download_ended = asyncio.Event()

    @property
    def downloading(self) -> int:
        return len(self.by_request) - len(self._scraping) - len(self.lent)

    def buckets(self) -> set[int]:
        return {fetch.host.bucket for fetch in self.by_request.values()}

    async def drained(self, timeout: float = inf) -> bool:
        """Whether all downloads ended in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if timeout == inf else timeout):
                while self.downloading:
                    self._download_ended.clear()
                    await self._download_ended.wait()
        return not self.downloading

    async def wait_for_record(self, url: str) -> None:
        """Before a page is withdrawn: its own record must come first, also on another node."""
        fetches = self.by_request.values()
        while any(
            f.state is State.ANSWERED and f.document and f.document.url == url for f in fetches
        ):
            await asyncio.sleep(POLL)

    def offer(self, fetch: Fetch) -> None:
        self.by_request[fetch.request] = fetch
        self._ready.append(fetch)
        if len(self._ready) == 1:
            self._wake_engine()

    def next_request(self) -> Request | None:
        self._handed_out = fetch = self._ready.popleft() if self._ready else None
        return fetch.request if fetch else None

    def claim(self, request: Request) -> Fetch | None:
        """The engine downloads a request as soon as it has it. Any other bypasses the scheduler."""
        fetch, self._handed_out = self._handed_out, None
        return fetch if fetch and fetch.request is request else None

    def withdraw_ready(self, host: Host | None = None) -> None:
        for fetch in [fetch for fetch in self._ready if host in (None, fetch.host)]:
            self._ready.remove(fetch)
            self.downloaded(fetch, FetchDeferred())

    def downloaded(self, fetch: Fetch, result: Result) -> None:
        self._scraping.append(fetch)
        fetch.downloaded(result)
        self._download_ended.set()

    def lend(self, fetch: Fetch, response: Response) -> None:
        """In place of `downloaded`. It is not finished until it is taken back."""
        self.lent.add(fetch)
        fetch.was_lent = True
        fetch.downloaded(response)
        self._download_ended.set()

    def take_back(self, fetch: Fetch, ack: Ack | None) -> None:
        self.lent.remove(fetch)
        fetch.ack = ack
        self._scraping.append(fetch)

    async def download(self, fetch: Fetch, send: Callable[[Fetch], Awaitable[Result]]) -> Result:
        """For a direct download, which does not wait for the engine to ask."""
        self.by_request[fetch.request] = fetch
        result: Result = IgnoreRequest("cancelled")
        try:
            result = await send(fetch)
            return result
        finally:
            del self.by_request[fetch.request]
            fetch.downloaded(result)
            self._download_ended.set()

    def sweep(self, in_scraper: set[Request]) -> list[Fetch]:
        finished = [fetch for fetch in self._scraping if fetch.request not in in_scraper]
        if finished:
            self.last_finished = [fetch.entry.fingerprint for fetch in finished if fetch.entry]
            self._scraping = [fetch for fetch in self._scraping if fetch.request in in_scraper]
            for fetch in finished:
                del self.by_request[fetch.request]
                if fetch.tracker:
                    fetch.tracker.finished(fetch)
                fetch.report(Event.FINISH)
                fetch.document = None  # The fetch itself lives on until its commit.
        return finished
