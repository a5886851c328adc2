"""Polling a crawl's status once a second, for all open pages and for Prometheus.

Invariant: after any error the crawl is opened afresh, since the store may have gone back in time.
Until that works, the last status stays, and `error` says why it is old. A store that has
ended with its crawl is no error: the status that it left in its folder is shown.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.errors import CrawlError
from distcrawl.ops import laststatus
from distcrawl.ops.report.history import History, Sample
from distcrawl.ops.status import crawl_status
from distcrawl.store.base import StoreUnavailable

INTERVAL = 1.0
TIMEOUT = 5.0
RECENT_SECONDS = 300
DEPARTURES_SECONDS = 600
LAST_TO_LEAVE = 30.0  # Other nodes may run for so long after one has saved its last status.

STATES = ("running", "paused", "stopped", "finished")
# By the name in the status: the metric's kind, name and help.
Metrics = dict[str, tuple[type[CounterMetricFamily | GaugeMetricFamily], str, str]]
OF_TOTALS: Metrics = {
    "fetched": (CounterMetricFamily, "fetched", "Pages and duplicates fetched"),
    "pages": (CounterMetricFamily, "pages", "Pages kept, with those that left the results later"),
    "duplicates": (CounterMetricFamily, "duplicates", "Near-duplicates dropped when fetched"),
}
OF_CRAWL: Metrics = {
    "pages": (GaugeMetricFamily, "listed_pages", "Pages in the results now"),
    "duplicates": (GaugeMetricFamily, "listed_duplicates", "Near-duplicates in the results now"),
    "held_back": (GaugeMetricFamily, "held_back", "URLs that a block, limit or pattern holds"),
    "queued": (GaugeMetricFamily, "queued", "URLs waiting or in flight"),
    "failed": (GaugeMetricFamily, "failed", "URLs that failed; a retry lowers it"),
    "skipped": (GaugeMetricFamily, "skipped", "URLs passed over or held back"),
    "pages_per_second": (GaugeMetricFamily, "pages_per_second", "The nodes' present rate"),
    "seconds_left": (GaugeMetricFamily, "time_left_seconds", "For what is queued, at that rate"),
    "degraded": (GaugeMetricFamily, "store_degraded", "1 if the store has lost its replica"),
}
OF_NODE: Metrics = {
    "fetched": (CounterMetricFamily, "node_fetched", "Fetched since the node started"),
    "hosts": (GaugeMetricFamily, "node_hosts", "Hosts with work"),
    "in_flight": (GaugeMetricFamily, "node_in_flight", "Requests in flight"),
    "share": (GaugeMetricFamily, "node_share_ratio", "The node's share of the buckets"),
    "behind": (GaugeMetricFamily, "node_behind", "1 if hosts are due and the node is full"),
}


Answer = TypeVar("Answer")
Opener = Callable[[], AbstractAsyncContextManager[Crawl]]


class StatusMonitor:
    def __init__(
        self, open_crawl: Opener, earlier: Iterable[Sample] = (), folder: Path | None = None
    ) -> None:
        """`folder` is where `up` or `node` leaves the last status."""
        self.status: dict[str, Any] = {}
        self.error: str | None = None
        self.is_closed = False  # The store has ended with the crawl.
        self.history = History()
        self.recent: list[Sample] = []
        self.has_status = asyncio.Event()
        self._open_crawl = open_crawl
        self._folder = folder
        self._crawl: Crawl | None = None
        self._crawl_id: str | None = None
        self._departures: dict[str, float] = {}
        self._polling = asyncio.Lock()
        self._polled_at = 0.0
        self._ran_at = 0.0  # When a node was last seen, by the store's clock.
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
                self._lost(error)
            raise

    def view(self) -> dict[str, Any]:
        age = round(time.monotonic() - self._polled_at, 1)
        trouble = None if self.is_closed else self.error
        return self.status | {"trouble": trouble, "closed": self.is_closed, "age": age}

    async def run(self) -> None:
        """Until cancelled. An error before the first poll is the caller's to report."""
        while True:
            try:
                async with self._open_crawl() as self._crawl:
                    while True:
                        await self.poll()
                        await asyncio.sleep(INTERVAL)
            except CrawlError as error:
                self._lost(error)
                if not self.has_status.is_set():
                    raise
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
        self.error, self.is_closed = None, False
        self._show(status, crawl.store.location)

    def _lost(self, error: CrawlError) -> None:
        self._crawl, self.error = None, str(error)
        last = laststatus.read(self._folder) if self._folder else None
        self.is_closed = bool(last and last["time"] >= self._ran_at - LAST_TO_LEAVE)
        if last and self.is_closed:
            self._show(last, str(self._folder))

    def _show(self, status: dict[str, Any], store: str) -> None:
        if self._is_worth_plotting(status):
            self._remember(self._sample_of(status))
        if status["nodes"]:
            self._ran_at = status["time"]
        self.status = status | {"store": store, "gone": self._gone(status)}
        self._polled_at = time.monotonic()
        self.has_status.set()

    def _sample_of(self, status: dict[str, Any]) -> Sample:
        """Only the nodes count the pages of a recrawl."""
        done, seconds = self.recent[-1][-2:] if self.recent else (0.0, 0.0)
        if self.status.get("state") == "running":
            before = {node["node"]: node["fetched"] for node in self.status["nodes"]}
            by_nodes = (n["fetched"] - before.get(n["node"], n["fetched"]) for n in status["nodes"])
            by_store = status["totals"]["fetched"] - self.status["totals"]["fetched"]
            done += sum(max(new, 0) for new in by_nodes) if status["nodes"] else max(by_store, 0)
            seconds += status["time"] - self.status["time"]
        elif self.recent and not self.status and status["state"] == "running":
            recorded = self.recent[-1]  # The nodes have run on since.
            done += max(status["fetched"] - recorded.fetched, 0)
            seconds += status["time"] - recorded.time
        return Sample(status["time"], status["fetched"], status["queued"], done, seconds)

    def _is_worth_plotting(self, status: dict[str, Any]) -> bool:
        """A crawl that has ended gets no more samples, which would crowd out the real ones."""
        last = self.recent[-1][1:3] if self.recent else None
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
        gone = dict.fromkeys(status["died"]) | self._departures
        return [{"node": n, "time": time, "died": n in status["died"]} for n, time in gone.items()]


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
        if self._monitor.error and not self._monitor.is_closed:  # Old figures would pass for new.
            return
        yield gauge("nodes", "Live nodes", len(status["nodes"]))
        yield gauge("nodes_died", "Nodes that ended without leaving", len(status["died"]))
        states = GaugeMetricFamily("distcrawl_state", "1 for the state", labels=["crawl", "state"])
        for state in STATES:
            states.add_metric([crawl, state], state == status["state"])
        yield states
        for figures, metrics in ((status["totals"], OF_TOTALS), (status, OF_CRAWL)):
            for key, (kind, name, text) in metrics.items():
                if figures[key] is not None:
                    family = kind(f"distcrawl_{name}", text, labels=["crawl"])
                    family.add_metric([crawl], figures[key])
                    yield family
        for key, (kind, name, text) in OF_NODE.items():
            family = kind(f"distcrawl_{name}", text, labels=["crawl", "node"])
            for node in status["nodes"]:
                family.add_metric([crawl, node["node"]], node[key])
            yield family
