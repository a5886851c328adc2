"""The crawl's own reasons not to send a queued request. The host's owner judges, just in time."""

import asyncio
import contextlib
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import CannotResolveHostError

from distcrawl.cluster.control import message
from distcrawl.core.notices import notices
from distcrawl.core.reasons import NO_REASON, Code, Reason
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import Host, Place
from distcrawl.store.values import Entry, Outcome
from distcrawl.web.networks import NETWORK, PUBLIC, kind_of_address
from distcrawl.web.urls import host_of

MOST_TRAP_NOTICES = 10
DEATHS_TO_SET_ASIDE = 4  # Of nodes that had the page in hand.


class Verdict(NamedTuple):
    outcome: Outcome
    reason: Reason = NO_REASON


def _held_back(detail: str) -> Verdict:
    return Verdict(Outcome.PARKED, Reason(Code.HELD_BACK, detail))


def _failed(code: Code, detail: str) -> Verdict:
    return Verdict(Outcome.FAILED, Reason(code, detail))


class RequestFilter:
    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._crawl = frontier.crawl
        self._finding_servers = asyncio.Lock()
        self._traps_told: set[tuple[str, str]] = set()

    async def locate(self, host: Host) -> None:
        """For the scope `server`, which only DNS can decide."""
        crawl = self._crawl
        if crawl.is_seed_host(host.name):
            host.place = Place.SEED_SERVER
            return
        async with self._finding_servers:
            # Stored, since DNS may tell each node otherwise.
            if crawl.control.seed_servers is None:
                await crawl.announce("seed servers", await self._seed_servers())
        addresses = await self._addresses(host.name)
        is_near = addresses & (crawl.control.seed_servers or set())
        host.place = (
            Place.SEED_SERVER if is_near else Place.ELSEWHERE if addresses else Place.UNKNOWN
        )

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
        if limit and host.pages >= limit and not entry.again:
            return _held_back("the host is over max_pages_per_host")
        if (deaths := crawl.control.deaths.get(entry.fingerprint, 0)) >= DEATHS_TO_SET_ASIDE:
            frontier.outbox.messages.append(message("set aside", entry.fingerprint.hex()))
            return _failed(Code.POISON, f"a node died {deaths} times handling it")
        if host.throttle.shed():
            reason = f"the host refused or timed out {host.throttle.strikes} times running"
            return _failed(Code.OTHER, reason)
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
