"""Whose fault a failed request is: its URL's, its host's, or that of this node's network.

Invariant: a request spends one of its retries only if the host answered just before it. Otherwise
it goes back into the queue, the host backs off, and its next request is the probe.

Invariant: a host is given up only when its patience is spent, and this node's network is known to
work: the host accepted a connection, or another host has answered meanwhile. Where nothing shows
that, a host that answered earlier is asked for its robots.txt, or else the name servers are asked.
"""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from scrapy.exceptions import CannotResolveHostError

from distcrawl.core.clock import Clock
from distcrawl.core.notices import notices
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.hosts import Host, Trouble
from distcrawl.frontier.resolver import Resolver
from distcrawl.web.robots import UNREACHABLE_LIFETIME

FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 60.0
LEAST_ATTEMPTS = 3
PATIENCE_PER_URL = 1.0  # For each that is queued. A long queue is worth a long wait.
LONGEST_PATIENCE = 86_400.0
PROBE_EVERY = 5  # Failures, while a host answers for its robots.txt and for no page.
MOST_NOTICES = 10
MOST_WITNESSES = 64
WITNESS_LIFETIME = 30.0
HOSTS_TO_BLAME_NETWORK = 20  # Where none has ever answered.
FEW_HOSTS = 3  # So few may die together, as the names of one server do.
ERRORS_TO_SUSPECT_HOST = 3  # URLs in a row.


class Patience(NamedTuple):
    """In seconds of failures in a row."""

    new: float  # For a server that has never answered.
    known: float
    alone: float = 0.0  # Before asking whether only some URLs fail.
    growth: float = 0.125  # Of the backoff, with each failure, once it has stopped doubling.


REFUSED = Patience(0, 120)
SILENT = Patience(30, 120)
BROKEN = Patience(30, 120)
UNAVAILABLE = Patience(30, 120, alone=30, growth=0.5)
RATE_LIMITED = Patience(600, 600, alone=60, growth=2)

# Any other failure is the URL's.
PATIENCE = {
    **dict.fromkeys((Code.DNS, Code.CONNECT, Code.TLS), REFUSED),
    **dict.fromkeys((Code.NO_DNS, Code.NO_ROUTE, Code.PROXY, Code.TIMEOUT, Code.DROPPED), SILENT),
}
PATIENCE_BY_STATUS = {
    429: RATE_LIMITED,
    **dict.fromkeys((502, 503, 504, 520, 521, 522, 523, 524, 525, 530), UNAVAILABLE),
    **dict.fromkeys((408, 500), BROKEN),
}
LONGEST_INTERVALS = {429: 10.0, 503: 1.0}  # These say "too fast", though a 503 may mean much else.
_LOCAL = (Code.NO_DNS, Code.NO_ROUTE, Code.PROXY, Code.CONNECT)


class Blame(Enum):
    URL = auto()  # It spends a retry.
    AWAY = auto()  # The host or the network. The URL waits.
    DEAD = auto()  # The server is given up.


class Attempt(NamedTuple):
    origin: str
    network: str  # Of what led to it.
    started_at: float
    reason: Reason
    status: int = 0
    has_connected: bool = False
    is_retry: bool = False
    is_for_robots: bool = False
    is_probe: bool = False


class Health:
    """The politeness middleware tells it how each request ended."""

    def __init__(
        self, clock: Clock, resolver: Resolver, retries: int, delay_of: Callable[[str], float]
    ) -> None:
        # Has a host asked for an origin's robots.txt. False if the host is no longer this node's.
        self.probe: Callable[[str, str, str], bool] = lambda name, origin, network: False
        self.outage: Reason | None = None  # Set while this node's network seems to be away.
        self._now = clock.monotonic
        self._resolver = resolver
        self._look_up: asyncio.Task[None] | None = None
        self._retries = retries
        self._deaths = 0  # Of hosts that had answered.
        self._delay_of = delay_of
        self._answered_at = self._resolved_at = self._outage_ended_at = -inf
        # Hosts that have answered, each with an origin and a network. The next to ask is the last.
        self._witnesses: OrderedDict[str, tuple[str, str]] = OrderedDict()
        self._unreached: set[str] = set()  # Hosts that speak for an outage, since the last answer.

    def suspects(self, host: Host, status: int, *, is_new_url: bool) -> bool:
        """Whether the status may be the host's fault. A 500 mostly is its URL's."""
        if (patience := PATIENCE_BY_STATUS.get(status)) is not BROKEN:
            return patience is not None
        host.server_errors += is_new_url
        return host.server_errors >= ERRORS_TO_SUSPECT_HOST

    def answered(
        self, host: Host, origin: str, network: str, started_at: float, *, is_probe: bool
    ) -> bool:
        """True if that ended a run of failures."""
        self._heard(started_at)
        self._know(host, origin, network)
        trouble = host.trouble
        if trouble is None or started_at < trouble.failed_at:
            return False
        is_alive = is_probe and trouble.has_connected
        host.trouble = Trouble(trouble.reason, self._now(), is_alive=True) if is_alive else None
        return True

    def failed(self, host: Host, attempt: Attempt) -> Blame:
        """For an attempt whose status or code has a `Patience`."""
        now, status = self._now(), attempt.status
        trouble = host.trouble = host.trouble or Trouble(attempt.reason, now)
        if attempt.started_at < trouble.failed_at:  # Requests in flight together count as one.
            return Blame.AWAY if self._retries and not trouble.is_alive else Blame.URL
        is_known = attempt.origin == host.origin or host.robots.has_copy(
            f"{attempt.origin}/robots.txt"
        )
        if status:
            self._heard(attempt.started_at)
        patience = PATIENCE_BY_STATUS.get(status) or PATIENCE[attempt.reason.code]
        self._back_off(host, trouble, attempt, patience)
        limit = patience.known + PATIENCE_PER_URL * host.queued if is_known else patience.new
        trouble.patience = min(limit, LONGEST_PATIENCE)
        is_over = trouble.waited >= trouble.patience
        is_over &= trouble.failures >= max(LEAST_ATTEMPTS, self._retries + 1)
        if not attempt.has_connected and attempt.started_at < self._outage_ended_at:
            trouble.waited, is_over = 0.0, False
        elif not attempt.has_connected:
            is_over = self._is_witnessed(host, trouble, attempt, is_known=is_known, is_over=is_over)
        elif not attempt.is_for_robots:
            if self._needs_probe(host, trouble, attempt, patience) or is_over:
                self.probe(host.name, attempt.origin, attempt.network)
            is_first = trouble.failures == 1 and status not in LONGEST_INTERVALS
            return Blame.URL if is_first or trouble.is_alive or not self._retries else Blame.AWAY
        if not is_over:
            return Blame.AWAY if self._retries else Blame.URL
        if is_known:
            self._tell_of_death(host, trouble)
        self._give_up(host, attempt)
        return Blame.DEAD

    def verdict(self, host: Host, url: str) -> Reason | None:
        """Why the URL fails unasked, if its server was given up."""
        for origin, (reason, until) in host.given_up.items():
            if url.startswith(f"{origin}/") and self._now() < until:
                return reason
        return None

    def _heard(self, started_at: float) -> None:
        self._answered_at = max(self._answered_at, started_at)
        if self._unreached:
            self._unreached.clear()
            if self.outage:
                notices.info("The network answers again, and the crawl goes on.")
                self._outage_ended_at = self._now()
            self.outage = None

    def _know(self, host: Host, origin: str, network: str) -> None:
        host.origin = origin
        self._witnesses[host.name] = origin, network
        if len(self._witnesses) > MOST_WITNESSES:
            self._witnesses.popitem(last=False)

    def _back_off(self, host: Host, trouble: Trouble, attempt: Attempt, patience: Patience) -> None:
        """The backoff doubles up to 4 s and then grows slowly, so that the wait ends soon after
        the trouble does."""
        now, delay, status = self._now(), self._delay_of(host.name), attempt.status
        trouble.is_alive &= attempt.has_connected and not attempt.is_for_robots
        backoff = FIRST_BACKOFF * 2 ** min(trouble.failures, 10)
        backoff = min(backoff, 4 + trouble.failures * patience.growth, LONGEST_BACKOFF)
        if status in LONGEST_INTERVALS and not (trouble.failures or trouble.is_alive):
            host.throttle.refused(now, delay, LONGEST_INTERVALS[status])
            host.throttle.hold_off(now, host.throttle.interval)
        elif status in LONGEST_INTERVALS or not trouble.is_alive:
            host.throttle.hold_off(
                now, backoff + host.throttle.delay(delay) * bool(trouble.failures)
            )
        trouble.failures += 1
        trouble.waited += trouble.backoff + now - attempt.started_at
        trouble.backoff = backoff + host.throttle.delay(delay) * (trouble.failures > 1)
        trouble.failed_at = now
        trouble.reason, trouble.has_connected = attempt.reason, attempt.has_connected

    def _needs_probe(
        self, host: Host, trouble: Trouble, attempt: Attempt, patience: Patience
    ) -> bool:
        """With no untried URL left, only robots.txt can tell bad URLs from a host that is away."""
        if trouble.is_alive:
            return not trouble.failures % PROBE_EVERY
        has_no_other = not (host.leases or host.more) or (attempt.is_retry and trouble.failures > 1)
        is_due = patience is BROKEN or (has_no_other and trouble.waited >= patience.alone)
        return bool(self._retries) and is_due

    def _is_witnessed(
        self, host: Host, trouble: Trouble, attempt: Attempt, *, is_known: bool, is_over: bool
    ) -> bool:
        """Whether a host that was not reached may be given up now. If in doubt, seeks a witness."""
        code, witnesses = attempt.reason.code, self._witnesses
        if is_known and len(witnesses) < MOST_WITNESSES:  # It answered an earlier run.
            self._know(host, attempt.origin, attempt.network)
        self._watch_for_outage(host, trouble, attempt, is_known=is_known)
        if self.outage:
            trouble.waited = 0.0
        elif not is_over or (code is Code.NO_DNS and self._doubts_dns(host, trouble)):
            return False
        elif self._answered_at > max(
            trouble.since, attempt.started_at - trouble.backoff - WITNESS_LIFETIME
        ):
            return True
        for name in [name for name in reversed(witnesses) if name != host.name]:
            if self.probe(name, *witnesses[name]):
                is_long = self._now() - trouble.since > REFUSED.known
                # Some routers say "no such name" of every name while their link is down.
                if is_long and len(witnesses) <= FEW_HOSTS and code is not Code.DNS:
                    self._ask(self._ask_name_servers, host.name)
                witnesses.move_to_end(name, last=False)
                return False
            del witnesses[name]
        has_replied = code in (Code.DROPPED, Code.TLS) or _is_refusal(attempt.reason)
        is_in_doubt = is_known and not has_replied and trouble.waited < LONGEST_PATIENCE
        if is_in_doubt and not self.outage and code in (Code.TIMEOUT, Code.CONNECT):
            self._ask(self._ask_name_servers, host.name)
        return not (self.outage or is_in_doubt)

    def _doubts_dns(self, host: Host, trouble: Trouble) -> bool:
        """Other hosts answer from old addresses while the name servers are away."""
        if self._resolved_at > trouble.since or trouble.waited >= LONGEST_PATIENCE:
            return False
        names = [n for n in self._witnesses if n != host.name and not self._resolver.literal(n)]
        if names:
            self._ask(self._resolve_again, secrets.choice(names))
        return bool(names)

    def _ask(self, question: Callable[[str], Coroutine[None, None, None]], name: str) -> None:
        if (self._look_up is None or self._look_up.done()) and not self._resolver.literal(name):
            self._look_up = asyncio.create_task(question(name))

    async def _resolve_again(self, name: str) -> None:
        started_at = self._now()
        if await self._resolver.gets_answer(name):
            self._resolved_at = started_at

    async def _ask_name_servers(self, name: str) -> None:
        """For a made-up name below the host's, which no cache on this side can have."""
        started_at = self._now()
        try:
            await self._resolver.addresses(f"{secrets.token_hex(6)}.{name}")
        except CannotResolveHostError as error:
            if Reason.parse(str(error)).code is not Code.DNS:
                return
        self._heard(started_at)

    def _watch_for_outage(
        self, host: Host, trouble: Trouble, attempt: Attempt, *, is_known: bool
    ) -> None:
        """An outage is two known hosts that were lost since the last answer, or many new ones."""
        if self._witnesses:
            needed = 2
            if is_known and trouble.since > self._answered_at and len(self._unreached) < needed:
                self._unreached.add(host.name)
        else:
            needed = HOSTS_TO_BLAME_NETWORK
            if attempt.reason.code is Code.DNS or _is_refusal(attempt.reason):
                self._unreached.clear()
                self.outage = None
            elif attempt.reason.code in _LOCAL and len(self._unreached) < needed:
                self._unreached.add(host.name)
        if (
            len(self._unreached) >= needed
            and trouble.failures >= LEAST_ATTEMPTS
            and not self.outage
        ):
            self.outage = attempt.reason
            notices.warning(
                f"No host can be reached ({host.name}: {attempt.reason}). "
                "Waiting for the network; nothing is lost."
            )

    def _tell_of_death(self, host: Host, trouble: Trouble) -> None:
        self._deaths += 1
        if self._deaths <= MOST_NOTICES:
            notices.warning(
                f"Gave up on {host.name} after {trouble.waited:,.0f} s ({trouble.reason}). "
                "Its URLs are failures, which `distcrawl retry` queues again."
            )

    def _give_up(self, host: Host, attempt: Attempt) -> None:
        if attempt.is_probe or not attempt.is_for_robots:  # Else the lack of rules fails its URLs.
            until = self._now() + UNREACHABLE_LIFETIME
            host.given_up = host.given_up | {attempt.origin: (attempt.reason, until)}
        if host.origin in ("", attempt.origin):
            self._witnesses.pop(host.name, None)
            self._unreached.discard(host.name)
        host.trouble, host.throttle.backoff_until = None, -inf


def _is_refusal(reason: Reason) -> bool:
    """A server has replied. "No route to host", though, may be this PC's word for its router."""
    return reason.code is Code.CONNECT and "refused" in reason.detail
