"""The counts that people are shown: each URL once, in the list where `export` has it.

A bucket counts how each lease ended, and `max_pages` is judged by that. But a page may later be
withdrawn or found gone, and a URL may be listed that was never queued. Such a URL is recounted:
it gets a note in the store, so that it moves once however often the move is sent.
"""

from collections.abc import Iterable
from enum import StrEnum

from xxhash import xxh3_64_intdigest

from distcrawl.cluster.crawl import Crawl
from distcrawl.store.values import Counts, by_bucket

BUCKETS = 16  # That hold the notes. Few, so that reading the corrections is cheap.


class Listing(StrEnum):
    """The values are stored."""

    PAGES = "pages"
    DUPLICATES = "duplicates"
    SKIPPED = "skipped"
    NONE = "none"


# What names the URL, where its lease's end counted it, and where it belongs now.
Move = tuple[str, Listing, Listing]


async def recount(crawl: Crawl, moves: Iterable[Move]) -> None:
    def stored(name: str, was: Listing, now: Listing) -> tuple[int, tuple[str, str, str]]:
        key = xxh3_64_intdigest(name.encode(errors="replace"))
        bucket = key % min(BUCKETS, crawl.record.buckets)
        return bucket, (f"listed {key:x}", _note(bucket, was), _note(bucket, now))

    await crawl.store.recount(by_bucket(stored(*move) for move in moves))


async def as_listed(crawl: Crawl, counts: Counts) -> Counts:
    """Correct the sum of the buckets' counts."""
    buckets = range(min(BUCKETS, crawl.record.buckets))
    names = {bucket: [_note(bucket, listing) for listing in Listing] for bucket in buckets}
    notes = await crawl.store.read_host_state(names)

    def corrected(count: int, listing: Listing) -> int:  # A move may come before its lease ends.
        return max(count + sum(int(notes.get(_note(b, listing), 0)) for b in buckets), 0)

    return counts._replace(
        pages=corrected(counts.pages, Listing.PAGES),
        duplicates=corrected(counts.duplicates, Listing.DUPLICATES),
        skipped=corrected(counts.skipped, Listing.SKIPPED),
    )


def _note(bucket: int, listing: Listing) -> str:
    return f"{listing} {bucket}"
