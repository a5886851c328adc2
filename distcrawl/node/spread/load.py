"""Finding the hosts whose limits allow more pages than this node can handle.

Such a host gives a large share of the node's pages, and either keeps the reactor busy or has pages
that wait while its next request is due. Many hosts that only together are too much are left to the
moves of buckets, which keep each host on one node.
"""

import operator
import time
from collections import Counter
from pathlib import Path

from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import Host, HostTable
from distcrawl.node.reactor import LagMeter

READING = 0.25  # Seconds between two.
OVERLOAD_FOR = 0.45  # Two readings, or one that a blocked reactor has put off.
# Lending ends the overload, so only a try without it shows if it is still needed.
SPREAD_FOR = 30.0
FIRST_PAGES = 3  # They pay for imports and for loading models, and say nothing of the others.
FADING = 0.9  # Of the counts of pages, at each reading that finds new ones.
LEAST_PAGES = 1.5
LEAST_SHARE = 0.4
BUSY = 0.7  # Of the reactor's time.
LEAST_COST = 0.008  # Seconds a page. Below that, lending costs the owner much of what it saves.
LONG_WAIT = 0.5
FEW_PAGES = 16
TICK = 0.005
SCHEDULER_STATS = Path("/proc/thread-self/schedstat")


class Load:
    def __init__(self, frontier: Frontier, hosts: HostTable) -> None:
        self.overloaded: dict[str, float] = {}  # Hosts whose pages are lent, and until when.
        self.downloaded: Counter[str] = Counter()  # Pages by host, since the last reading.
        self.borrowed = 0  # Likewise.
        self.lent = 0  # In all.
        self.is_full = False  # With the node's own pages.
        self._frontier = frontier
        self._hosts = hosts
        self._now = frontier.clock.monotonic
        self._pages: dict[str, float] = {}  # Of late, for the hosts with the most.
        self._own = self._others = 0.0  # Of late.
        self._signs: dict[str, float] = {}  # Seconds for which they have lasted.
        self._is_watching = False
        # A callback that blocks uses no processor time, but makes timers late.
        self._lag = LagMeter(lambda: self._is_watching, TICK, least=0)
        self._last = self._meters()

    def read(self) -> None:
        """For every READING."""
        now = self._now()
        before, self._last = self._last, self._meters()
        elapsed, computed, blocked, starved, pages = map(operator.sub, self._last, before)
        busy = max(computed, blocked - starved)
        self.is_full = busy > BUSY * (elapsed - starved) and self._own > self._others
        is_slow = self.is_full and busy > LEAST_COST * pages and before[-1] >= FIRST_PAGES
        large = self._large_hosts()
        self._signs = {
            host.name: self._signs.get(host.name, 0) + elapsed
            for host in large
            if is_slow or self._has_waiting_pages(host)
        }
        self.overloaded = {
            name: until
            for name, until in self.overloaded.items()
            if until > now and name in self._hosts.active
        } | {name: now + SPREAD_FOR for name, n in self._signs.items() if n >= OVERLOAD_FOR}
        self._is_watching = bool(large)
        if large:
            self._lag.start()

    def close(self) -> None:
        self._is_watching = False

    def _meters(self) -> tuple[float, float, float, float, float]:
        pages = self._frontier.stats.outcomes.total() + self.lent
        return self._now(), time.thread_time(), self._lag.read(), _time_starved(), pages

    def _large_hosts(self) -> list[Host]:
        fading = FADING if self.downloaded or self.borrowed else 1
        self._own = self._own * fading + self.downloaded.total()
        self._others = self._others * fading + self.borrowed
        names = self._pages.keys() | dict(self.downloaded.most_common(3)).keys()
        pages = {name: self._pages.get(name, 0) * fading + self.downloaded[name] for name in names}
        self._pages = {name: count for name, count in pages.items() if count > self._own / 20}
        self.downloaded, self.borrowed = Counter(), 0
        least = max(LEAST_PAGES, LEAST_SHARE * (self._own + self._others))
        active = self._hosts.active
        return [active[name] for name, count in pages.items() if count >= least and name in active]

    def _has_waiting_pages(self, host: Host) -> bool:
        """For a browser, a worker or a pipeline. While its delay runs, a few may wait for that.
        A page in a browser holds up its host's queue, so any wait of that kind is too long."""
        frontier, now = self._frontier, self._now()
        is_resting = host.throttle.due(frontier.crawl.config_for(host.name).delay) > now
        return FEW_PAGES * is_resting < sum(
            fetch.host is host
            and not fetch.was_lent
            and (fetch.answered_at or now) < now - LONG_WAIT * (not fetch.direct_downloads)
            for fetch in frontier.in_flight.by_request.values()
        )


def _time_starved() -> float:
    """Seconds for which this thread has waited for a processor, if the system tells. That makes
    timers late too, but is no cost of a page."""
    try:
        return int(SCHEDULER_STATS.read_bytes().split()[1]) / 1e9
    except (OSError, IndexError, ValueError):
        return 0.0
