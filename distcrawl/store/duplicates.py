"""Looks pages up in the store's near-duplicate index, and adds those that are kept.

Invariant: only kept pages are indexed, and only after a comparison with the best candidates indexed
before them. The store looks up and adds in one step, so of two copies one is always compared with
the other, and no page is dropped for one that was dropped itself.

If an indexed page does not reach the results, it is withdrawn and its duplicates are fetched again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xxhash import xxh3_64_digest

from distcrawl.store.base import IndexStore
from distcrawl.store.values import Duplicate, Entry, IndexedPage, Offer
from distcrawl.web.neardup.detector import SignedPage, Verdict


@dataclass(slots=True, eq=False)
class Query:
    url: str
    signed: SignedPage | None  # None for a page that is not kept after all.
    entry: Entry | None = None  # How to fetch it again, if it is dropped as a duplicate.
    verdict: Verdict | None = None  # Set by `deduplicate` if it is a duplicate.
    cleared: list[bytes] = field(default_factory=list)  # Keys of pages that it differs from.
    successor: Entry | None = None  # A duplicate that takes its place, and needs no new fetch.


def page_key(url: str) -> bytes:
    return xxh3_64_digest(url.encode())


async def deduplicate(store: IndexStore, queries: Sequence[Query]) -> list[Entry]:
    """Set each duplicate's verdict, and index the other pages. Gives the entries to fetch again."""
    waiting: dict[Query, SignedPage] = {}
    stale = []  # The index may have a text of theirs that the results will not.
    for query in queries:
        if query.signed and not query.signed.skip_reason:
            waiting[query] = query.signed
        else:
            stale.append(query)
    while waiting:
        offers = [_offer(query, signed) for query, signed in waiting.items()]
        replies = await store.offer(offers)
        duplicates: dict[Query, Duplicate] = {}
        for query, offer, pages in zip(list(waiting), offers, replies, strict=True):
            if not pages:
                del waiting[query]
            elif pages[0].key == offer.key:  # Fetched again, so kept, whatever it says now.
                if waiting.pop(query).compare(pages[0].record).mismatch:
                    stale.append(query)
            elif verdict := _best_match(waiting[query], pages):
                query.verdict = verdict
                if query.entry:
                    duplicates[query] = _as_duplicate(query.entry, page_key(verdict.original))
                else:
                    del waiting[query]
            else:
                query.cleared += [page.key for page in pages]
        taken = await store.add_duplicates(list(duplicates.values())) if duplicates else []
        for query, is_still_indexed in zip(duplicates, taken, strict=True):
            if is_still_indexed:
                del waiting[query]
            else:
                query.verdict = None
    for query in queries:
        if query.signed:
            query.signed.teach_template(query.verdict)
    orphans = await store.withdraw([page_key(query.url) for query in stale]) if stale else []
    at_hand = {
        _as_duplicate(query.successor, page_key(query.url)).entry.fingerprint
        for query in stale
        if query.successor
    }
    return [entry for entry in orphans if entry.fingerprint not in at_hand]


def _offer(query: Query, signed: SignedPage) -> Offer:
    return Offer(page_key(query.url), signed.record, signed.lsh_keys, signed.places, query.cleared)


def _best_match(signed: SignedPage, pages: Sequence[IndexedPage]) -> Verdict | None:
    verdicts = [signed.compare(page.record) for page in pages]
    matches = [verdict for verdict in verdicts if verdict.mismatch is None]
    return max(matches, key=lambda verdict: verdict.similarity, default=None)


def _as_duplicate(entry: Entry, original: bytes) -> Duplicate:
    """A fingerprint of its own lets it be queued once more, and only once, for this original."""
    return Duplicate(
        original, entry._replace(fingerprint=xxh3_64_digest(entry.fingerprint + original))
    )
