"""Polling a crawl's status once a second, for all open pages and for Prometheus.

Invariant: after any error the crawl is opened afresh, since the store may have gone back in time.
Until that works, the last status stays, and `error` says why it is old.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.errors import CrawlError
from distcrawl.ops.report.markup import History, Sample
from distcrawl.ops.status import crawl_status
from distcrawl.store.base import StoreUnavailable

INTERVAL = 1.0
TIMEOUT = 5.0
RECENT_SECONDS = 300
DEPARTURES_SECONDS = 600

STATES = ("running", "paused", "stopped", "finished")
# By the name in the status: the metric's kind, name and help.
OF_CRAWL = {
    "fetched": (CounterMetricFamily, "fetched", "Pages and duplicates fetched"),
    "pages": (CounterMetricFamily, "pages", "Pages kept"),
    "duplicates": (CounterMetricFamily, "duplicates", "Near-duplicates dropped"),
    "queued": (GaugeMetricFamily, "queued", "URLs waiting or in flight"),
    "failed": (GaugeMetricFamily, "failed", "URLs that failed; a retry lowers it"),
    "skipped": (GaugeMetricFamily, "skipped", "URLs passed over or held back"),
    "pages_per_second": (GaugeMetricFamily, "pages_per_second", "The nodes' present rate"),
    "seconds_left": (GaugeMetricFamily, "time_left_seconds", "For what is queued, at that rate"),
    "degraded": (GaugeMetricFamily, "store_degraded", "1 if the store has lost its replica"),
}
OF_NODE = {
    "fetched": (CounterMetricFamily, "node_fetched", "Fetched since the node started"),
    "hosts": (GaugeMetricFamily, "node_hosts", "Hosts with work"),
    "in_flight": (GaugeMetricFamily, "node_in_flight", "Requests in flight"),
    "share": (GaugeMetricFamily, "node_share_ratio", "The node's share of the buckets"),
    "behind": (GaugeMetricFamily, "node_behind", "1 if hosts are due and the node is full"),
}


Answer = TypeVar("Answer")
Opener = Callable[[], AbstractAsyncContextManager[Crawl]]


class StatusMonitor:
    def __init__(self, open_crawl: Opener, earlier: Iterable[Sample] = ()) -> None:
        self.status: dict[str, Any] = {}
        self.error: str | None = None
        self.history = History()
        self.recent: list[Sample] = []
        self.has_status = asyncio.Event()
        self._open_crawl = open_crawl
        self._crawl: Crawl | None = None
        self._crawl_id: str | None = None
        self._departures: dict[str, float] = {}
        self._polling = asyncio.Lock()
        self._polled_at = 0.0
        for sample in earlier:
            self._remember(sample)

    async def call(self, action: Callable[[Crawl], Awaitable[Answer]]) -> Answer:
        """Use the crawl. All calls go through here, since only one learns of a lost connection."""
        if (crawl := self._crawl) is None:
            raise StoreUnavailable(self.error)
        try:
            return await action(crawl)
        except StoreUnavailable as error:
            if crawl is self._crawl:
                self._crawl, self.error = None, str(error)
            raise

    def view(self) -> dict[str, Any]:
        age = round(time.monotonic() - self._polled_at, 1)
        return self.status | {"trouble": self.error, "age": age}

    async def run(self) -> None:
        """Until cancelled. An error before the first poll is the caller's to report."""
        while True:
            try:
                async with self._open_crawl() as self._crawl:
                    while True:
                        await self.poll()
                        await asyncio.sleep(INTERVAL)
            except CrawlError as error:
                if not self.has_status.is_set():
                    raise
                self._crawl, self.error = None, str(error)
            await asyncio.sleep(INTERVAL)

    async def poll(self) -> None:
        async with self._polling:  # Or an older status could replace a newer one.
            await self.call(self._read_status)

    async def _read_status(self, crawl: Crawl) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                status = await crawl_status(crawl)
                is_there = await crawl.store.describe() == crawl.record
        except TimeoutError:
            raise StoreUnavailable(
                f"{crawl.store.location} has not answered for {TIMEOUT:g} s. Check that it runs."
            ) from None
        if not is_there:  # Or an emptied store would pass for a crawl with no work.
            raise CrawlError(f"{crawl.store.location} no longer holds this crawl.")
        if self._crawl_id not in (None, crawl.record.id):  # Deleted, and begun anew.
            self.history, self.recent = History(), []
        self._crawl_id = crawl.record.id
        if self._is_worth_plotting(status):
            self._remember(Sample(status["time"], status["fetched"], status["queued"]))
        self.status = status | {"store": crawl.store.location, "gone": self._gone(status)}
        self.error, self._polled_at = None, time.monotonic()
        self.has_status.set()

    def _is_worth_plotting(self, status: dict[str, Any]) -> bool:
        """A crawl that has ended gets no more samples, which would crowd out the real ones."""
        last = self.recent[-1][1:] if self.recent else None
        return bool(status["nodes"]) or last != (status["fetched"], status["queued"])

    def _remember(self, sample: Sample) -> None:
        if self.recent and sample.time <= self.recent[-1].time:
            return
        self.history.add(sample)
        self.recent.append(sample)
        while self.recent[0].time < sample.time - RECENT_SECONDS:
            del self.recent[0]

    def _gone(self, status: dict[str, Any]) -> list[dict[str, Any]]:
        """The store forgets a node that has left or died, and an operator would want to know."""
        now, live = status["time"], {node["node"] for node in status["nodes"]}
        self._departures |= {node["node"]: now for node in self.status.get("nodes", ())}
        self._departures = {
            node: left
            for node, left in self._departures.items()
            if node not in live and left > now - DEPARTURES_SECONDS
        }
        return [{"node": node, "time": left} for node, left in self._departures.items()]


class CrawlMetrics(Collector):
    """The last status, for Prometheus. A scrape makes no call to the store."""

    def __init__(self, monitor: StatusMonitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        status = self._monitor.status
        crawl = status["crawl"]

        def gauge(name: str, text: str, value: float) -> Metric:
            family = GaugeMetricFamily(f"distcrawl_{name}", text, labels=["crawl"])
            family.add_metric([crawl], value)
            return family

        yield gauge("store_up", "1 if the store answers", self._monitor.error is None)
        if self._monitor.error:  # Old figures would pass for new ones.
            return
        yield gauge("nodes", "Live nodes", len(status["nodes"]))
        states = GaugeMetricFamily("distcrawl_state", "1 for the state", labels=["crawl", "state"])
        for state in STATES:
            states.add_metric([crawl, state], state == status["state"])
        yield states
        for key, (kind, name, text) in OF_CRAWL.items():
            if status[key] is not None:
                family = kind(f"distcrawl_{name}", text, labels=["crawl"])
                family.add_metric([crawl], status[key])
                yield family
        for key, (kind, name, text) in OF_NODE.items():
            family = kind(f"distcrawl_{name}", text, labels=["crawl", "node"])
            for node in status["nodes"]:
                family.add_metric([crawl, node["node"]], node[key])
            yield family
