"""Following each turn from its offer to its end."""

import random
import time
from collections.abc import Callable
from functools import partial

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from distcrawl.cluster.config import NodeConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.core.reasons import describe
from distcrawl.frontier.addresses import AddressTurn
from distcrawl.frontier.checkpoint import Checkpoint
from distcrawl.frontier.codec import Codec, UnstorableRequest
from distcrawl.frontier.dispatcher import Dispatcher
from distcrawl.frontier.hosts import Host, HostTable
from distcrawl.frontier.outcomes import OutcomeRecorder
from distcrawl.frontier.prefetch import ReadyRequest
from distcrawl.frontier.robots import RobotsFetcher
from distcrawl.frontier.turn import Fetch, FetchDeferred, InFlight, Skipped
from distcrawl.store.values import FETCHED, Entry, Outcome
from distcrawl.web.robots import Reply

LONGEST_TRAVEL = 0.05
PAGES_NOTED = 16  # With no budget, a host's count is stored only at so many pages.


def travel_time(gap: float) -> float:
    """Added to a gap that starts at sending: one request may arrive more slowly than the next."""
    return min(gap / 5, LONGEST_TRAVEL)


class Umpire:
    def __init__(
        self,
        *,
        crawl: Crawl,
        options: NodeConfig,
        turns: InFlight,
        hosts: HostTable,
        dispatcher: Dispatcher,
        robots: RobotsFetcher,
        outcomes: OutcomeRecorder,
        checkpoint: Checkpoint,
        codec: Codec,
        lease_left: Callable[[], float],
    ) -> None:
        self._crawl = crawl
        self._options = options
        self._turns = turns
        self._hosts = hosts
        self._dispatcher = dispatcher
        self._robots = robots
        self._outcomes = outcomes
        self._checkpoint = checkpoint
        self._codec = codec
        self._lease_left = lease_left
        self._followed: set[Fetch] = set()  # Whose hosts wait for a redirect's target.

    def offer(self, host: Host, job: ReadyRequest, address: AddressTurn | None) -> None:
        if job.entry:
            host.leases.remove(job.entry)
        else:
            host.robots.errands[job.request.url].under_way = True
        host.unfinished += 1
        host.in_flight += 1
        host.unsent += 1
        self._turns.offer(Fetch(self, host, job.request, job.entry, address))

    def owns(self, host: Host) -> bool:
        if host.closed or self._dispatcher.stopped or self._crawl.control.hold_back(host.name):
            return False
        return self._lease_left() > 0

    def sent(self, turn: Fetch) -> None:
        host, config = turn.host, self._crawl.config_for(turn.host.name)
        host.unsent -= 1
        if turn.address:
            turn.address.sent(travel_time(turn.address.gap))
        if config.concurrency > 1:
            self._contacted(host, time.monotonic() + travel_time(host.throttle.gap(config.delay)))
            self._dispatcher.schedule(host)
        else:  # Its end will count, unless the concurrency is raised before that.
            self._contacted(host, time.monotonic())

    def state_changed(self, host: Host) -> None:
        self._hosts.save_state(host)
        self._checkpoint.hurry()

    def downloaded(self, turn: Fetch, result: object) -> None:
        host = turn.host
        turn.missed = isinstance(result, FetchDeferred)
        # Another project's download handler does not say when it sends.
        used_wire = turn.is_sent or (turn.passed_gate_at is not None and not turn.missed)
        host.in_flight -= 1
        host.unsent -= not turn.is_sent
        # robots.txt opens the connection, and a busy server may be slow to accept and read it.
        goes_alone = turn.entry is None or self._crawl.config_for(host.name).concurrency == 1
        if used_wire and (goes_alone or not turn.is_sent):
            self._contacted(host, turn.answered_at or time.monotonic())
        if turn.address:
            turn.address.end(used=used_wire)
        self._dispatcher.capacity.downloads.release()
        if turn.entry is None:
            self._robots_downloaded(turn, result)
        elif turn.missed:
            host.leases.insert(0, turn.entry)
        elif isinstance(result, Request):
            self._continue_with(turn, result)
        elif isinstance(result, BaseException):
            skipped = isinstance(result, Skipped if used_wire else IgnoreRequest)
            turn.conclude(Outcome.SKIPPED if skipped else Outcome.FAILED, describe(result))
        self._dispatcher.schedule(host)

    def finished(self, turn: Fetch) -> None:
        turn.host.unfinished -= 1
        if turn.entry is None or turn.missed:
            self._dispatcher.capacity.unsettled.release()
        else:
            self._close(turn, turn.entry)
        self._dispatcher.schedule(turn.host)

    def _close(self, turn: Fetch, entry: Entry) -> None:
        host, then = turn.host, partial(self._settled, turn)
        self._outcomes.close(host, entry, turn.request, turn.outcome, turn.reason, then)
        if turn.outcome in FETCHED and not entry.again:
            host.pages += 1
            if self._crawl.config_for(host.name).max_pages_per_host or not host.pages % PAGES_NOTED:
                self._hosts.save_state(host)
        starved = not (self._turns.by_request or host.has_next())
        if starved or host.holds or self._checkpoint.backlog >= self._options.concurrency:
            self._checkpoint.hurry()

    def _contacted(self, host: Host, at: float) -> None:
        host.throttle.last_contact = max(host.throttle.last_contact, at)
        if self._options.jitter:
            host.throttle.jitter = random.uniform(0, self._options.jitter)

    def _robots_downloaded(self, turn: Fetch, result: object) -> None:
        url = turn.request.url
        turn.host.robots.errands[url].under_way = False
        if not turn.missed:
            problem = describe(result) if isinstance(result, BaseException) else "no usable answer"
            reply = turn.robots_reply or (Reply.UNREACHABLE, problem.encode(errors="replace"))
            self._robots.fetched(turn.host, url, *reply)

    def _continue_with(self, turn: Fetch, request: Request) -> None:
        """A retry takes its lease's place in one step, so a crash cannot leave both queued."""
        assert turn.entry
        fingerprint = self._codec.fingerprint
        if request.dont_filter and fingerprint(request) == fingerprint(turn.request):
            try:
                turn.entry = self._codec.in_place_of(turn.entry, request)
                turn.conclude(Outcome.REQUEUED)
            except UnstorableRequest as error:
                turn.conclude(Outcome.FAILED, str(error))
        else:
            turn.conclude(Outcome.PASSED_ON)
        # The target comes next, as in a browser: the host's other pages may need its cookie.
        if request.priority > turn.request.priority and turn.host.name in request.url:
            turn.host.holds += 1
            self._followed.add(turn)

    def _settled(self, turn: Fetch) -> None:
        self._dispatcher.capacity.unsettled.release()
        if followed := turn in self._followed:
            self._followed.remove(turn)
            turn.host.holds -= 1
            turn.host.outranked = True
        if followed or turn.outcome == Outcome.REQUEUED:
            self._dispatcher.wake(turn.host.name)
