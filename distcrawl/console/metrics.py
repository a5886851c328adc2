"""The watch's last status, for Prometheus. A scrape costs the store nothing."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from distcrawl.console.watch import Watch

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


class CrawlMetrics(Collector):
    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def collect(self) -> Iterator[Metric]:
        status = self._watch.status
        crawl = status["crawl"]

        def gauge(name: str, text: str, value: float) -> Metric:
            family = GaugeMetricFamily(f"distcrawl_{name}", text, labels=["crawl"])
            family.add_metric([crawl], value)
            return family

        yield gauge("store_up", "1 if the store answers", self._watch.trouble is None)
        if self._watch.trouble:  # Old figures would pass for new ones.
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
