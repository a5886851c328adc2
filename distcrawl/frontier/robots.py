"""Getting the hops of a robots.txt fetched, each by its own host's owner."""

import asyncio
from collections.abc import Callable
from typing import Any

from scrapy import Request
from scrapy.http.request import NO_CALLBACK

from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.inbox import Inbox
from distcrawl.core.notices import notices
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.fetch import Fetch, State
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.health import Blame
from distcrawl.frontier.hosts import NOTABLE_WAIT, Host, HostTable
from distcrawl.web.networks import NETWORK
from distcrawl.web.robots import (
    LIFETIME,
    UNREACHABLE_LIFETIME,
    Hop,
    Reply,
    RobotsFetch,
    Rules,
    Unknown,
    Unreachable,
)
from distcrawl.web.targets import rooted
from distcrawl.web.urls import host_of, origin_of

ASK, ANSWER = "robots?", "robots!"
ASK_AGAIN_AFTER = 2.0
EXEMPT = "dont_obey_robotstxt"  # Scrapy's key in meta.


def robots_request(host: Host, url: str) -> Request:
    meta = {"verbatim_url": True, "dont_redirect": True, "dont_retry": True, "allow_offsite": True}
    return Request(
        url,
        NO_CALLBACK,
        headers={"Accept": "text/plain,*/*"},
        meta={**meta, NETWORK: host.robots.pending[url].network},
    )


class RobotsFetcher:
    def __init__(
        self,
        frontier: Frontier,
        hosts: HostTable,
        inbox: Inbox,
        tasks: TaskScope,
        schedule: Callable[[Host], None],
    ) -> None:
        self._frontier = frontier
        self._hosts = hosts
        self._inbox = inbox
        self._tasks = tasks
        self._clock = frontier.clock.store_time
        self._schedule = schedule
        inbox.readers |= {ASK: self._asked, ANSWER: self._answered}

    def rules_for(self, host: Host, url: str, network: str) -> Rules | Unreachable | None:
        """None if they are not here yet; the host then waits. `network` is what led to the URL."""
        origin = origin_of(url)
        found = host.robots.look_up(
            origin, self._frontier.crawl.config.robots_token, self._clock(), network
        )
        if isinstance(found, Unknown):
            host.robots.awaited = found.url
            if host_of(found.url) == host.name:
                host.robots.pending.setdefault(found.url, RobotsFetch(found.network))
            else:
                self._tasks.spawn(self._ask_until_answered(host, *found))
            return None
        if isinstance(found, Rules):
            if found.crawl_delay > host.throttle.crawl_delay:
                self._slow_down(host, found.crawl_delay)
            # Once for each owner, not once for each fetch, so that a crash cannot lose them.
            if found.sitemaps and origin not in host.robots.mapped:
                host.robots.mapped += (origin,)
                file = f"{origin}/robots.txt"
                named = file, found.sitemaps, host.robots.network_of(file)
                self._frontier.enqueue(self._frontier.hooks.sitemaps(*named))
        return found

    def probe(self, name: str, origin: str, network: str) -> bool:
        """False if the host is not this node's to ask."""
        if name in self._frontier.crawl.control.blocked or not (host := self._hosts.activate(name)):
            return False
        host.robots.pending.setdefault(f"{origin}/robots.txt", RobotsFetch(network, is_probe=True))
        self._schedule(host)
        return True

    def next_url(self, host: Host) -> str | None:
        while url := host.robots.next_url():
            pending = host.robots.pending[url]
            hop = host.robots.fresh_hop(url, self._clock(), pending.network)
            if hop is None or pending.is_probe:
                return url
            self._finish(host, url, hop)
        return None

    def give_up(self, host: Host, reason: str) -> None:
        """Answers the pending fetches without a request."""
        while url := host.robots.next_url():
            hop = Hop(Reply.UNREACHABLE, reason.encode(), self._clock() + UNREACHABLE_LIFETIME)
            self._finish(host, url, host.robots.learn(url, hop))

    def downloaded(self, fetch: Fetch) -> None:
        host, url = fetch.host, fetch.request.url
        pending = host.robots.pending[url]
        pending.under_way = False
        if fetch.state is State.DEFERRED:
            return
        if pending.is_probe and not (pending.askers or host.robots.awaited == url):
            del host.robots.pending[url]
            return
        pending.attempts += fetch.blame is Blame.URL or host.robots.has_copy(url)
        if fetch.robots_reply:
            (reply, content), network = fetch.robots_reply, fetch.network
        else:
            problem = str(fetch.reason) or "no usable answer"
            reply, content, network = (
                Reply.UNREACHABLE,
                problem.encode(errors="replace"),
                pending.network,
            )
        lifetime = UNREACHABLE_LIFETIME if reply == Reply.UNREACHABLE else LIFETIME
        hop = Hop(reply, content, self._clock() + lifetime, network)
        is_last = fetch.blame is Blame.DEAD or pending.attempts > self._frontier.config.retries
        if reply != Reply.UNREACHABLE or is_last or hop.is_refusal:
            self._finish(host, url, self._learn(host, url, hop))

    def _finish(self, host: Host, url: str, hop: Hop) -> None:
        for asker in host.robots.pending.pop(url).askers:
            self._inbox.send(ANSWER, asker, url, *hop)

    def _learn(self, host: Host, url: str, hop: Hop) -> Hop:
        """Crawl-delay holds from the very next request, and may have shrunk since the last copy."""
        hop = host.robots.learn(url, hop)
        self._hosts.save_robots(host)
        origins = {origin_of(known) for known in host.robots.hops if host_of(known) == host.name}
        found = [
            host.robots.look_up(origin, self._frontier.crawl.config.robots_token, self._clock())
            for origin in origins
        ]
        delays = [rules.crawl_delay for rules in found if isinstance(rules, Rules)]
        if delays and max(delays) != host.throttle.crawl_delay:
            self._slow_down(host, max(delays))
        return hop

    def _slow_down(self, host: Host, crawl_delay: float) -> None:
        host.throttle.crawl_delay = crawl_delay
        self._hosts.save_state(host)
        if crawl_delay >= NOTABLE_WAIT:
            notices.warning(f"{host.name} asks for Crawl-delay: {crawl_delay:g} s, which is kept.")

    async def _ask_until_answered(self, host: Host, url: str, network: str) -> None:
        while host.robots.awaited == url and not host.closed:
            self._inbox.send(ASK, host_of(url), url, host.name, network)
            await asyncio.sleep(ASK_AGAIN_AFTER)

    def _asked(self, name: str, url: str, asker: str, network: str) -> None:
        if host := self._hosts.activate(name):
            if hop := host.robots.fresh_hop(url, self._clock(), network):
                self._inbox.send(ANSWER, asker, url, *hop)
            else:
                host.robots.pending.setdefault(url, RobotsFetch(network)).askers.add(asker)
            self._schedule(host)

    def _answered(self, name: str, url: str, *hop: Any) -> None:
        host = self._hosts.active.get(name)
        if host and host.robots.awaited == url:
            self._learn(host, url, Hop(*hop))
            self._schedule(host)


def url_for_robots(request: Request, config: CrawlConfig) -> str | None:
    """None if robots.txt has no say in the request."""
    is_bound = config.obey_robots and not request.meta.get(EXEMPT)
    return rooted(request.url) if is_bound else None
