"""The counts that people are shown: each URL once, in the list where `export` has it.

A bucket counts how each lease ended, and `max_pages` is judged by that. But a page may later be
withdrawn or found gone, and a URL may be listed that was never queued. Such a URL is recounted:
it gets a note in the store, so that it moves once however often the move is sent.

A lease that is repeated may end otherwise than a move has assumed. So a lease can have a note too,
of how its bucket counts it. That is taken off again, and the URL's note alone says where it is.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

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


class Move(NamedTuple):
    name: str  # Of the URL.
    was: Listing  # Where it is counted, unless it has moved before.
    now: Listing
    lease: str = ""  # If it is no move of the URL, but says how this lease of it is counted.


async def recount(crawl: Crawl, moves: Iterable[Move]) -> None:
    def stored(move: Move) -> tuple[int, tuple[str, str, str]]:
        bucket, note = _place(crawl, move.name)
        was, now = (_sum(bucket, each, bool(move.lease)) for each in (move.was, move.now))
        return bucket, (f"{note} {move.lease}".rstrip(), was, now)

    await crawl.store.recount(by_bucket(map(stored, moves)))


async def moved_before(crawl: Crawl, names: Iterable[str]) -> set[str]:
    places = {name: _place(crawl, name) for name in names}
    notes = await crawl.store.read_host_state(by_bucket(places.values())) if places else {}
    return {name for name, (_, note) in places.items() if note in notes}


async def as_listed(crawl: Crawl, counts: Counts) -> Counts:
    """Correct the sum of the buckets' counts."""
    buckets = range(min(BUCKETS, crawl.record.buckets))
    names = {
        bucket: [_sum(bucket, each, of_leases) for each in Listing for of_leases in (False, True)]
        for bucket in buckets
    }
    notes = await crawl.store.read_host_state(names)

    def moved(listing: Listing, of_leases: bool) -> int:
        return sum(int(notes.get(_sum(bucket, listing, of_leases), 0)) for bucket in buckets)

    def corrected(count: int, listing: Listing) -> int:  # A move may come before its lease ends.
        return max(count + moved(listing, False) - moved(listing, True), 0)

    return counts._replace(
        pages=corrected(counts.pages, Listing.PAGES),
        duplicates=corrected(counts.duplicates, Listing.DUPLICATES),
        skipped=corrected(counts.skipped, Listing.SKIPPED),
    )


def _place(crawl: Crawl, name: str) -> tuple[int, str]:
    key = xxh3_64_intdigest(name.encode(errors="replace"))
    return key % min(BUCKETS, crawl.record.buckets), f"listed {key:x}"


def _sum(bucket: int, listing: Listing, of_leases: bool) -> str:
    return f"{'leases ' * of_leases}{listing} {bucket}"
