"""A host's next request: leased from the store, and allowed by the crawl and by robots.txt."""

from collections.abc import Sequence
from typing import NamedTuple

from scrapy import Request

from distcrawl.core.reasons import Code, Reason
from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.filter import RequestFilter, Verdict
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import Host, HostTable
from distcrawl.frontier.outcomes import OutcomeRecorder
from distcrawl.frontier.quota import PageQuota
from distcrawl.frontier.robots import RobotsFetcher, robots_request, url_for_robots
from distcrawl.store.values import Entry, Outcome, Taken
from distcrawl.web.robots import Unreachable

READ_AHEAD = 8192  # Leases in memory, shared out among the hosts.
MOST_READ_AHEAD_PER_HOST = 32
VERDICT = "_verdict"  # In meta: the request is not to be sent, and its errback is to hear why.
_ERRORS = (Outcome.FAILED, Outcome.SKIPPED)


class ReadyRequest(NamedTuple):
    request: Request
    entry: Entry | None  # The head of the host's leases, or None for a robots.txt.
    revision: int  # Of the control state by which it was checked.


class OverQuota(Exception):
    """The host must wait until a permit is free."""


class Prefetcher:
    def __init__(
        self,
        frontier: Frontier,
        token: str,
        tasks: TaskScope,
        hosts: HostTable,
        robots: RobotsFetcher,
        quota: PageQuota,
        outcomes: OutcomeRecorder,
    ) -> None:
        self._frontier = frontier
        self._crawl = frontier.crawl
        self._token = token
        self._hosts = hosts
        self._robots = robots
        self._quota = quota
        self._outcomes = outcomes
        self._codec = frontier.codec
        self._filter = RequestFilter(frontier)
        self._takes = Batcher(tasks, self._take)

    async def next_request(self, host: Host) -> ReadyRequest | None:
        """Settles on the way whatever needs no request. Raises OverQuota."""
        while True:
            if self._crawl.config.scope == "server" and host.place is None:
                await self._filter.locate(host)
            if host.robots.pending and host.name in self._crawl.control.blocked:
                self._robots.give_up(host, f"{host.name} is blocked")
            if host.robots.pending and (url := self._robots.next_url(host)):
                return ReadyRequest(robots_request(host, url), None, self._crawl.control.revision)
            if not host.has_next():
                return None
            if self._quota.used_up and not any(map(self._quota.covers, host.leases)):
                raise OverQuota
            if host.outranked or not host.leases:
                await self._refill(host)
                continue
            if self._quota.used_up:
                host.leases.sort(key=self._quota.covers, reverse=True)
            entry = host.leases[0]
            if request := await self._check(host, entry):
                return ReadyRequest(request, entry, self._crawl.control.revision)

    async def _check(self, host: Host, entry: Entry) -> Request | None:
        """None if the entry was settled, or if its host now waits for robots.txt."""
        request: Request | None = None
        verdict: Verdict | None = None
        try:
            request = self._codec.decode(entry)
            if self._codec.crosses(entry, request):
                verdict = await self._filter.crossing_verdict(entry, request)
            verdict = verdict or self._filter.verdict(host, entry, request)
        except UnstorableRequest as error:
            verdict = Verdict(
                Outcome.FAILED, Reason(Code.OTHER, f"cannot be read from the store: {error}")
            )
        config = self._crawl.config_for(host.name)
        if request and not verdict and (url := url_for_robots(request, config)):
            rules = self._robots.rules_for(host, url, self._frontier.guard.led_from(request))
            if rules is None:
                return None
            if isinstance(rules, Unreachable):
                verdict = Verdict(Outcome.FAILED, Reason(Code.NO_ROBOTS, rules.reason))
            elif not rules.allows(url):
                verdict = Verdict(Outcome.SKIPPED, Reason(Code.FORBIDDEN))
        if not verdict:
            return request
        if request and request.errback and verdict.outcome in _ERRORS:
            request.meta[VERDICT] = verdict
            return request
        host.leases.remove(entry)
        self._outcomes.record(host, entry, request, *verdict)
        return None

    async def _refill(self, host: Host) -> None:
        # Cleared first: news of more work may come while the store is being asked.
        outranked, host.outranked, host.more = host.outranked, False, False
        taken = await self._takes.ask((host, outranked))
        host.more |= taken.remaining > 0
        host.leases += taken.entries
        host.taken += len(taken.entries)
        if outranked:
            host.leases.sort(key=lambda entry: -entry.priority)

    async def _take(self, asked: list[tuple[Host, bool]]) -> Sequence[Taken]:
        share = max(1, min(READ_AHEAD // (len(self._hosts.active) + 1), MOST_READ_AHEAD_PER_HOST))
        wants: dict[int, dict[str, int]] = {}
        for host, outranked in asked:
            if not self._frontier.hooks.reads_ahead:  # Nothing overtakes a lease.
                config = self._crawl.config_for(host.name)
                share = 1 if config.delay else min(config.concurrency, MOST_READ_AHEAD_PER_HOST)
            left = host.quantum_left() if self._hosts.inactive else 0
            count = 1 if outranked else left if 0 < left < share else share
            wants.setdefault(host.bucket, {})[host.name] = count
        taken = await self._crawl.store.take(self._token, wants)
        return [taken[host.name] for host, _ in asked]
