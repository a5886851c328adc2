"""A host's next request: leased from the store, and allowed by the crawl and by robots.txt."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import CannotResolveHostError

from distcrawl.cluster.control import message
from distcrawl.core.notices import notices
from distcrawl.core.reasons import NO_REASON, Code, Reason
from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.frontier.checkpoint import PageQuota
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.health import Attempt, Blame
from distcrawl.frontier.hosts import Host, HostTable, Place
from distcrawl.frontier.loops import TRACE
from distcrawl.frontier.outcomes import OutcomeRecorder
from distcrawl.frontier.robots import RobotsFetcher, robots_request, url_for_robots
from distcrawl.store.values import Entry, Outcome, Taken
from distcrawl.web.networks import NETWORK, PUBLIC, kind_of_address
from distcrawl.web.robots import Unreachable
from distcrawl.web.urls import host_of

MOST_TRAP_NOTICES = 10
DEATHS_TO_SET_ASIDE = 4  # Of nodes that had the page in hand.
REFERER_PATIENCE = 2.0

READ_AHEAD = 8192  # Leases in memory, shared out among the hosts.
MOST_READ_AHEAD_PER_HOST = 32
VERDICT = "_verdict"  # In meta: the request is not to be sent, and its errback is to hear why.
_ERRORS = (Outcome.FAILED, Outcome.SKIPPED)


class Verdict(NamedTuple):
    outcome: Outcome
    reason: Reason = NO_REASON


def _held_back(detail: str) -> Verdict:
    return Verdict(Outcome.PARKED, Reason(Code.HELD_BACK, detail))


def _failed(code: Code, detail: str) -> Verdict:
    return Verdict(Outcome.FAILED, Reason(code, detail))


class RequestFilter:
    """The crawl's own reasons not to send a queued request. Its owner judges, just in time."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._crawl = frontier.crawl
        self._finding_servers = asyncio.Lock()
        self._traps_told: set[tuple[str, str]] = set()

    async def locate(self, host: Host) -> None:
        """For the scope `server`, which only DNS can decide. The host waits while DNS is away."""
        crawl = self._crawl
        if crawl.is_seed_host(host.name):
            host.place = Place.SEED_SERVER
            return
        async with self._finding_servers:
            # Stored, since DNS may tell each node otherwise.
            if crawl.control.seed_servers is None:
                await crawl.announce("seed servers", await self._seed_servers())
        started_at = self._frontier.clock.monotonic()
        try:
            addresses = await self._frontier.resolver.addresses(host.name)
        except CannotResolveHostError as error:
            attempt = Attempt(f"dns://{host.name}", PUBLIC, started_at, Reason.parse(str(error)))
            if self._frontier.health.failed(host, attempt) is not Blame.AWAY:
                host.place = Place.UNKNOWN
        else:
            is_near = (crawl.control.seed_servers or set()).intersection(addresses)
            host.place = Place.SEED_SERVER if is_near else Place.ELSEWHERE

    async def crossing_verdict(self, entry: Entry, request: Request) -> Verdict | None:
        """If any page may lead to its host, it is queued like their links, and so fetched once."""
        frontier = self._frontier
        if not frontier.guard.is_open(entry.host):
            addresses = await self._addresses(entry.host)
            if not addresses or any(map(kind_of_address, addresses)):
                return None
            request = request.replace(meta=request.meta | {NETWORK: PUBLIC})
        plain = frontier.codec.encode(request)._replace(
            fingerprint=frontier.codec.fingerprint(request)
        )
        frontier.outbox.entries.append(plain)
        return Verdict(Outcome.PASSED_ON)

    def verdict(self, host: Host, entry: Entry, request: Request) -> Verdict | None:
        frontier, crawl, config = self._frontier, self._crawl, self._crawl.config_for(host.name)
        if host.name in crawl.control.blocked:
            return _held_back("the host is blocked")
        if entry.again and (links := frontier.hooks.follow_again(request)) is not None:
            frontier.enqueue(links)
            return Verdict(Outcome.PASSED_ON)
        if 0 < config.max_url_length < len(request.url):
            reason = f"URL longer than {config.max_url_length:,} characters (URLLENGTH_LIMIT)"
            return _failed(Code.OTHER, reason)
        if entry.depth and (verdict := self._link_verdict(host, entry, request)):
            return verdict
        if crawl.is_full and not entry.again:
            return _held_back("over max_pages")
        limit = config.max_pages_per_host
        if limit and host.pages >= limit and crawl.counts_for_host(entry):
            return _held_back("the host is over max_pages_per_host")
        if (deaths := crawl.control.deaths.get(entry.fingerprint, 0)) >= DEATHS_TO_SET_ASIDE:
            frontier.outbox.messages.append(message("set aside", entry.fingerprint.hex()))
            return _failed(Code.POISON, f"a node died {deaths} times handling it")
        if host.given_up and (cause := frontier.health.verdict(host, request.url)):
            return Verdict(Outcome.FAILED, cause)
        return None

    def _link_verdict(self, host: Host, entry: Entry, request: Request) -> Verdict | None:
        config = self._crawl.config_for(host.name)
        if config.scope == "server" and host.place is Place.UNKNOWN:
            return _failed(Code.DNS, host.name)
        if config.scope == "server" and host.place is not Place.SEED_SERVER:
            return Verdict(Outcome.SKIPPED, Reason(Code.OTHER, "not on a seed's server"))
        # The crawl may have been narrowed since the link was queued, and may be widened again.
        if not self._frontier.hooks.wants(self._crawl, request):
            return _held_back("outside scope, allow or deny")
        if config.max_depth is not None and entry.depth > config.max_depth:
            return _held_back("deeper than max_depth")
        referer = request.meta.get("referer")
        if referer and (
            trap := self._frontier.traps.check(request.url, referer, config.trap_limits)
        ):
            self._tell_of(trap, request.url)
            return _held_back(trap)
        return None

    def _tell_of(self, trap: str, url: str) -> None:
        key = (host_of(url), trap)
        if key not in self._traps_told and len(self._traps_told) < MOST_TRAP_NOTICES:
            self._traps_told.add(key)
            notices.info(
                f"Cut a likely trap at {url[:120]}: {trap}. "
                "To allow it, resume with that setting raised, or 0 for no limit."
            )

    async def _seed_servers(self) -> list[str]:
        servers: set[str] = set()
        async for seeds in self._crawl.seeds():
            servers.update(*await asyncio.gather(*map(self._addresses, set(map(host_of, seeds)))))
        return sorted(servers)

    async def _addresses(self, name: str) -> set[str]:
        with contextlib.suppress(CannotResolveHostError):
            return set(await self._frontier.resolver.addresses(name))
        return set()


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
                if host.place is None:
                    return None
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
            if self._frontier.in_flight.unjudged:
                await self._wait_for_referer(request)
            if TRACE in request.meta:
                self._frontier.loops.continue_trace(request)
                request, verdict = None, Verdict(Outcome.PASSED_ON)
            else:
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

    async def _wait_for_referer(self, request: Request) -> None:
        """A helper may store a page's links before the owner's traps have seen that page."""
        if judged := self._frontier.in_flight.unjudged.pop(request.meta.get("referer", ""), None):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REFERER_PATIENCE):
                    await judged.wait()

    async def _refill(self, host: Host) -> None:
        await self._outcomes.wait_for_room()
        # Cleared first: news of more work may come while the store is being asked.
        outranked, host.outranked, host.more = host.outranked, False, False
        taken = await self._takes.ask((host, outranked))
        host.more |= taken.remaining > 0
        host.leases += taken.entries
        host.taken += len(taken.entries)
        host.queued = len(host.leases) + taken.remaining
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
