"""Knowing that the whole crawl is finished.

Buckets cannot be read at one instant. But their counts only grow, and a page's links are added
before it is settled. So if all that a second pass finds added was already settled in the first,
nothing was queued or leased between the two, and nothing can come.
"""

from distcrawl.cluster.crawl import Crawl
from distcrawl.store.base import CrawlGone
from distcrawl.store.values import Counts


async def final_counts(crawl: Crawl) -> tuple[Counts | None, list[int]]:
    """The crawl's counts if it is finished; else None, and the buckets that have work."""
    store, record = crawl.store, crawl.record
    seeded = await store.seeded() >= record.seed_chunks
    by_bucket = await store.counts(range(record.buckets))
    first = Counts.total(list(by_bucket.values()))
    is_over_quota = crawl.config.max_pages is not None and first.fetched >= crawl.config.max_pages
    if is_over_quota and crawl.control.recrawls:
        crawl.full_at, is_over_quota = crawl.config.max_pages, False
    if not is_over_quota and (
        first.queued or not seeded or (await total(crawl)).added != first.settled
    ):
        return None, [bucket for bucket, counts in by_bucket.items() if counts.queued]
    if await store.describe() != record:  # An emptied store has nothing queued either.
        raise CrawlGone
    return first, []


async def total(crawl: Crawl) -> Counts:
    by_bucket = await crawl.store.counts(range(crawl.record.buckets))
    return Counts.total(list(by_bucket.values()))
