"""Knowing that the whole crawl is finished.

Buckets cannot be read at one instant. But their counts only grow, and a page's links are added
before it is settled. So if all that a second pass finds added was already settled in the first,
nothing was queued or leased between the two, and nothing can come.
"""

from distcrawl.cluster.crawl import Crawl
from distcrawl.store.base import CrawlGone
from distcrawl.store.values import Counts


async def final_tally(crawl: Crawl) -> tuple[Counts | None, list[int]]:
    """The crawl's counts if it is finished; else None, and the buckets that have work."""
    store, record = crawl.store, crawl.record
    seeded = await store.seeded() >= record.seed_chunks
    tallies = await store.counts(range(record.buckets))
    first = Counts.total(list(tallies.values()))
    over_budget = crawl.policy.max_pages is not None and first.fetched >= crawl.policy.max_pages
    if over_budget and crawl.orders.recrawls:
        crawl.full_at, over_budget = crawl.policy.max_pages, False
    if not over_budget and (
        first.queued or not seeded or (await total(crawl)).added != first.settled
    ):
        return None, [bucket for bucket, tally in tallies.items() if tally.queued]
    if await store.describe() != record:  # An emptied store has nothing queued either.
        raise CrawlGone
    return first, []


async def total(crawl: Crawl) -> Counts:
    tallies = await crawl.store.counts(range(crawl.record.buckets))
    return Counts.total(list(tallies.values()))
