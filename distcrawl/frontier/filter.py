"""The crawl's own reasons not to send a queued request. The host's owner judges, just in time."""

import asyncio
import contextlib
from typing import NamedTuple

from scrapy import Request
from scrapy.exceptions import CannotResolveHostError

from distcrawl.cluster.control import message
from distcrawl.cluster.retry import HELD_BACK
from distcrawl.core.notices import notices
from distcrawl.frontier.equipment import Equipment
from distcrawl.frontier.hosts import Host, Place
from distcrawl.node.poison import DEATHS_TO_SET_ASIDE
from distcrawl.store.values import Entry, Outcome
from distcrawl.web.networks import NETWORK, PUBLIC, kind_of_address
from distcrawl.web.targets import rooted
from distcrawl.web.urls import host_of

MOST_TRAP_NOTICES = 10


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str = ""


class RequestFilter:
    def __init__(self, kit: Equipment) -> None:
        self._kit = kit
        self._crawl = kit.crawl
        self.led_from = kit.guard.led_from
        self._finding_servers = asyncio.Lock()
        self._traps_told: set[tuple[str, str]] = set()

    async def locate(self, host: Host) -> None:
        """For the scope `server`, which only DNS can decide."""
        crawl = self._crawl
        if crawl.is_seed_host(host.name):
            host.place = Place.SEED_SERVER
            return
        async with self._finding_servers:
            if (
                crawl.control.seed_servers is None
            ):  # Stored, since DNS may tell each node otherwise.
                await crawl.announce("seed servers", await self._seed_servers())
        addresses = await self._addresses(host.name)
        is_near = addresses & (crawl.control.seed_servers or set())
        host.place = (
            Place.SEED_SERVER if is_near else Place.ELSEWHERE if addresses else Place.UNKNOWN
        )

    async def crossing_verdict(self, entry: Entry, request: Request) -> Verdict | None:
        """If any page may lead to its host, it is queued like their links, and so fetched once."""
        kit = self._kit
        if not kit.guard.is_open(entry.host):
            addresses = await self._addresses(entry.host)
            if not addresses or any(map(kind_of_address, addresses)):
                return None
            request = request.replace(meta=request.meta | {NETWORK: PUBLIC})
        plain = kit.codec.encode(request)._replace(fingerprint=kit.codec.fingerprint(request))
        kit.outbox.entries.append(plain)
        return Verdict(Outcome.PASSED_ON)

    def verdict(self, host: Host, entry: Entry, request: Request) -> Verdict | None:
        kit, crawl, config = self._kit, self._crawl, self._crawl.config_for(host.name)
        if host.name in crawl.control.blocked:
            return Verdict(Outcome.PARKED, f"{HELD_BACK}: the host is blocked")
        if entry.again and (links := kit.plan.follow_again(request)) is not None:
            kit.outbox.entries += map(kit.codec.encode, links)
            return Verdict(Outcome.PASSED_ON)
        if 0 < config.max_url_length < len(request.url):
            reason = f"URL longer than {config.max_url_length:,} characters (URLLENGTH_LIMIT)"
            return Verdict(Outcome.FAILED, reason)
        if entry.depth and (verdict := self._link_verdict(host, entry, request)):
            return verdict
        if crawl.is_full and not entry.again:
            return Verdict(Outcome.PARKED, f"{HELD_BACK}: over max_pages")
        budget = config.max_pages_per_host
        if budget and host.pages >= budget and not entry.again:
            return Verdict(Outcome.PARKED, f"{HELD_BACK}: the host is over max_pages_per_host")
        if (deaths := crawl.control.deaths.get(entry.fingerprint, 0)) >= DEATHS_TO_SET_ASIDE:
            kit.outbox.messages.append(message("set aside", entry.fingerprint.hex()))
            return Verdict(Outcome.FAILED, f"set aside: a node died {deaths} times handling it")
        if host.throttle.shed():
            reason = f"the host refused or timed out {host.throttle.strikes} times running"
            return Verdict(Outcome.FAILED, reason)
        return None

    def _link_verdict(self, host: Host, entry: Entry, request: Request) -> Verdict | None:
        config = self._crawl.config_for(host.name)
        if config.scope == "server" and host.place is Place.UNKNOWN:
            return Verdict(Outcome.FAILED, f"cannot resolve {host.name}")
        if config.scope == "server" and host.place is not Place.SEED_SERVER:
            return Verdict(Outcome.SKIPPED, "not on a seed's server")
        # The crawl may have been narrowed since the link was queued, and may be widened again.
        if not self._is_wanted(request):
            return Verdict(Outcome.PARKED, f"{HELD_BACK}: outside scope, allow or deny")
        if config.max_depth is not None and entry.depth > config.max_depth:
            return Verdict(Outcome.PARKED, f"{HELD_BACK}: deeper than max_depth")
        referer = request.meta.get("referer")
        if referer and (trap := self._kit.traps.judge(request.url, referer, config.trap_limits)):
            self._tell_of(trap, request.url)
            return Verdict(Outcome.PARKED, f"{HELD_BACK}: {trap}")
        return None

    def _is_wanted(self, request: Request) -> bool:
        if not self._kit.plan.is_guest:
            return self._crawl.wants(request)
        url = rooted(request.url)  # A guest's URL may have no host, and its meta is its own.
        return url is None or self._crawl.admits(url)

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
            return set(await self._kit.resolver.addresses(name))
        return set()
