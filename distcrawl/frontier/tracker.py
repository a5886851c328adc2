"""Following each queued request from its offer to Scrapy until the store has its outcome."""

from dataclasses import dataclass, field
from functools import partial

from scrapy import Request

from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.checkpoint import Checkpoint
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.dispatcher import Dispatcher
from distcrawl.frontier.fetch import OUTCOMES, Event, Fetch, Result, Slot, State
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import Host, HostTable
from distcrawl.frontier.outcomes import OutcomeRecorder
from distcrawl.frontier.prefetch import ReadyRequest
from distcrawl.frontier.robots import RobotsFetcher
from distcrawl.frontier.throttle import SLOW_ANSWER
from distcrawl.store.values import FETCHED, Entry, Outcome

PAGES_SAVED = 16  # With no max_pages_per_host, a host's count is stored only at so many pages.


@dataclass(eq=False, kw_only=True)
class FetchTracker:
    frontier: Frontier
    hosts: HostTable
    dispatcher: Dispatcher
    robots: RobotsFetcher
    outcomes: OutcomeRecorder
    checkpoint: Checkpoint
    _redirected: set[Fetch] = field(default_factory=set)  # Their hosts wait for the target.

    def offer(self, queued: ReadyRequest, slot: Slot) -> None:
        host = slot.host
        if queued.entry:
            host.leases.remove(queued.entry)
        else:
            host.robots.pending[queued.request.url].under_way = True
        host.unfinished += 1
        self.frontier.in_flight.offer(Fetch(queued.request, host, slot, queued.entry, self))

    def downloaded(self, fetch: Fetch, result: Result) -> None:
        if fetch.has_capacity:
            self.dispatcher.capacity.downloads.release()
        else:
            self.dispatcher.capacity.stalled -= 1
        if fetch.entry is None:
            self.robots.downloaded(fetch)
        elif fetch.state is State.DEFERRED:
            fetch.host.leases.insert(0, fetch.entry)
        elif isinstance(result, Request):
            self._continue_with(fetch, fetch.entry, result)

    def finished(self, fetch: Fetch) -> None:
        fetch.host.unfinished -= 1
        fetch.host.finished += 1
        if fetch.ack:
            self.frontier.recount.ended(fetch.ack.entry, fetch.request, fetch.ack.outcome)
            self.checkpoint.finish(fetch.host.bucket, fetch.ack)
            self._count(fetch.host, fetch.ack.entry, fetch.ack.outcome)
        elif fetch.entry and (outcome := OUTCOMES.get(fetch.state)):
            self._record(fetch, fetch.entry, outcome)
        else:
            self.release_capacity(fetch)
        self.dispatcher.schedule(fetch.host)

    def release_capacity(self, fetch: Fetch) -> None:
        """For a downloaded page, once it no longer counts as unsettled."""
        if fetch.has_capacity:
            fetch.has_capacity = False
            self.dispatcher.capacity.unsettled.release()

    def _continue_with(self, fetch: Fetch, entry: Entry, request: Request) -> None:
        """A retry takes its lease's place in one step, so a crash cannot leave both queued."""
        codec = self.frontier.codec
        if request.dont_filter and codec.fingerprint(request) == codec.fingerprint(fetch.request):
            try:
                fetch.entry = codec.in_place_of(entry, request)
                fetch.report(Event.REQUEUE)
            except UnstorableRequest as error:
                fetch.report(Event.FAIL, Reason(Code.OTHER, str(error)))
        # The target comes next, as in a browser: the host's other pages may need its cookie.
        if request.priority > fetch.request.priority and fetch.host.name in request.url:
            fetch.host.holds += 1
            self._redirected.add(fetch)

    def _record(self, fetch: Fetch, entry: Entry, outcome: Outcome) -> None:
        self.outcomes.record(
            *(fetch.host, entry, fetch.request, outcome, fetch.reason),
            is_complete=fetch.is_complete,
            then=partial(self._acked, fetch, outcome),
        )
        self._count(fetch.host, entry, outcome)

    def _count(self, host: Host, entry: Entry, outcome: Outcome) -> None:
        frontier = self.frontier
        if outcome in FETCHED and frontier.crawl.counts_for_host(entry):
            host.pages += 1
            has_limit = frontier.crawl.config_for(host.name).max_pages_per_host
            if has_limit or not host.pages % PAGES_SAVED or host.throttle.latency > SLOW_ANSWER:
                self.hosts.save_state(host)
        starved = not (frontier.in_flight.by_request or host.has_next())
        if starved or host.holds or self.checkpoint.backlog >= frontier.config.concurrency:
            frontier.outbox.urgent.set()

    def _acked(self, fetch: Fetch, outcome: Outcome) -> None:
        self.release_capacity(fetch)
        if was_redirected := fetch in self._redirected:
            self._redirected.remove(fetch)
            fetch.host.holds -= 1
            fetch.host.outranked = True
        if was_redirected or outcome == Outcome.REQUEUED:
            self.dispatcher.wake(fetch.host.name)
