"""Looks pages up in the store's near-duplicate index, and adds those that are kept.

Invariant: only kept pages are indexed, and only after a comparison with the best candidates indexed
before them. The store looks up and adds in one step, so of two copies one is always compared with
the other, and no page is dropped for one that was dropped itself.

If an indexed page does not reach the results, it is withdrawn and its duplicates are fetched again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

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
    successor: Entry | None = None  # A duplicate that takes its place, and needs no new fetch.


def page_key(url: str) -> bytes:
    return xxh3_64_digest(url.encode())


class _Comparer:
    """Compares a page with the candidates that the store finds, each once."""

    __slots__ = "_key", "_signed", "_verdicts"

    def __init__(self, url: str, signed: SignedPage) -> None:
        self._signed = signed
        self._key = page_key(url)
        self._verdicts: dict[bytes, Verdict] = {}  # By record.

    def offer(self) -> Offer:
        signed = self._signed
        return Offer(self._key, signed.record, signed.lsh_keys, signed.places, self.is_like)

    def is_like(self, page: IndexedPage) -> bool:
        if page.record not in self._verdicts:
            self._verdicts[page.record] = self._signed.compare(page.record, explains=False)
        return self._verdicts[page.record].mismatch is None

    def best_of(self, matches: Sequence[IndexedPage]) -> Verdict:
        verdicts = [self._verdicts[page.record] for page in matches]
        return max(verdicts, key=lambda verdict: verdict.similarity)


async def deduplicate(store: IndexStore, queries: Sequence[Query]) -> list[Entry]:
    """Set each duplicate's verdict, and index the other pages. Gives the entries to fetch again."""
    waiting: dict[Query, _Comparer] = {}
    stale = []  # The index may have a text of theirs that the results will not.
    for query in queries:
        if query.signed and not query.signed.skip_reason:
            waiting[query] = _Comparer(query.url, query.signed)
        else:
            stale.append(query)
    while waiting:
        offers = [comparer.offer() for comparer in waiting.values()]
        replies = await store.offer(offers)
        duplicates: dict[Query, Duplicate] = {}
        for query, offer, pages in zip(list(waiting), offers, replies, strict=True):
            if not pages:
                del waiting[query]
            elif pages[0].key == offer.key:  # Fetched again, so kept, whatever it says now.
                if not waiting.pop(query).is_like(pages[0]):
                    stale.append(query)
            else:
                query.verdict = verdict = waiting[query].best_of(pages)
                if query.entry:
                    duplicates[query] = _as_duplicate(query.entry, page_key(verdict.original))
                else:
                    del waiting[query]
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


def _as_duplicate(entry: Entry, original: bytes) -> Duplicate:
    """A fingerprint of its own lets it be queued once more, and only once, for this original."""
    return Duplicate(
        original, entry._replace(fingerprint=xxh3_64_digest(entry.fingerprint + original))
    )
