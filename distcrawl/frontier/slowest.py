"""Which of a node's hosts will take longest. That bounds the time that the crawl has left."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice

from distcrawl.cluster.crawl import Crawl
from distcrawl.frontier.hosts import HostTable
from distcrawl.store.values import Counts

MOST_COMPARED = 2000  # So that a broad crawl spends a few ms a second on this at most.


def slowest_host(
    crawl: Crawl, hosts: HostTable, by_bucket: Mapping[int, Counts]
) -> tuple[str, int, float]:
    """Its name, its URLs to fetch, and the seconds for each.

    A host learns its queue's length only when it takes leases, which a slow one seldom does. So
    the length is kept within what its bucket's count allows.
    """
    active = list(islice(hosts.active.values(), MOST_COMPARED))  # Slow ones stay, so come first.
    are_all = len(active) == len(hosts.active) and not hosts.inactive
    sharing = Counter(host.bucket for host in active)
    slowest = "", 0, 0.0
    for host in active:
        if (counts := by_bucket.get(host.bucket)) is None or host.name in crawl.control.blocked:
            continue
        config = crawl.config_for(host.name)
        is_alone = are_all and sharing[host.bucket] == 1
        urls = counts.queued if is_alone else min(host.queued, counts.queued)
        if config.max_pages_per_host:
            urls = min(urls, config.max_pages_per_host - host.pages)
        pace = max(host.throttle.pace(config.delay, config.concurrency), config.address_delay)
        if urls * pace > slowest[1] * slowest[2]:
            slowest = host.name, urls, round(pace, 3)
    return slowest
