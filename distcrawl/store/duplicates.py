"""Pages against the store's index.

Invariant: only kept pages are filed, and a page is filed only once it has been compared with the
best candidates filed before it. The store does the look-up and the filing in one step, so of two
copies one is always shown the other, and no page is ever dropped for one that was dropped itself.

A filed page may still not reach the results. It is then withdrawn, and the pages that were dropped
for it are fetched again.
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
    verdict: Verdict | None = None  # Set by `sift` if it is a duplicate.
    cleared: list[bytes] = field(default_factory=list)


def page_key(url: str) -> bytes:
    return xxh3_64_digest(url.encode())


async def sift(store: IndexStore, cases: Sequence[Query]) -> list[Entry]:
    """Give each duplicate its verdict, and file the other pages. Gives entries to fetch again."""
    waiting: dict[Query, SignedPage] = {}
    stale = []  # The index may have a text of theirs that the results will not.
    for case in cases:
        if case.signed and not case.signed.exemption:
            waiting[case] = case.signed
        else:
            stale.append(case)
    while waiting:
        offers = [_offer(case, signed) for case, signed in waiting.items()]
        replies = await store.offer(offers)
        copies: dict[Query, Duplicate] = {}
        for case, offer, pages in zip(list(waiting), offers, replies, strict=True):
            if not pages:
                del waiting[case]
            elif pages[0].key == offer.key:  # Fetched again, so kept, whatever it says now.
                signed = waiting.pop(case)
                if signed.judge(pages[0].record).similarity < signed.detector.threshold:
                    stale.append(case)
            elif verdict := _best_match(waiting[case], pages):
                case.verdict = verdict
                if case.entry:
                    copies[case] = _as_copy(case.entry, page_key(verdict.original))
                else:
                    del waiting[case]
            else:
                case.cleared += [page.key for page in pages]
        taken = await store.add_duplicates(list(copies.values())) if copies else []
        for case, is_still_filed in zip(copies, taken, strict=True):
            if is_still_filed:
                del waiting[case]
            else:
                case.verdict = None
    return await store.withdraw([page_key(case.url) for case in stale]) if stale else []


def _offer(case: Query, signed: SignedPage) -> Offer:
    anchors, places = signed.signature.anchors, signed.detector.algorithm.places
    return Offer(page_key(case.url), signed.record, anchors, places, case.cleared)


def _best_match(signed: SignedPage, pages: Sequence[IndexedPage]) -> Verdict | None:
    verdicts = [signed.judge(page.record) for page in pages]
    matches = [verdict for verdict in verdicts if verdict.objection is None]
    return max(matches, key=lambda verdict: verdict.similarity, default=None)


def _as_copy(entry: Entry, original: bytes) -> Duplicate:
    """A fingerprint of its own lets it be queued once more, and only once, for this original."""
    return Duplicate(
        original, entry._replace(fingerprint=xxh3_64_digest(entry.fingerprint + original))
    )
