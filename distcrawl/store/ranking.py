"""Which indexed pages a page is compared with, and where it is listed. Every store uses this.

An LSH key has a list of up to PAGES_PER_KEY page keys, stored joined. A page that is removed from
the index stays in those lists, but has no record.
"""

from collections.abc import Callable, Mapping

from distcrawl.store.values import KEY_BYTES, IndexedPage, Offer

CANDIDATES = 5
PAGES_PER_KEY = 4


def matches(
    offer: Offer, lists: bytes, record_of: Callable[[bytes], bytes | None]
) -> list[IndexedPage]:
    """Return the page's own record if it is indexed; else the candidates that it is like.

    `lists` joins the lists of the page's LSH keys. The candidates are the CANDIDATES pages that are
    in most of them, and of equals the first.
    """
    if (own := record_of(offer.key)) is not None:
        return [IndexedPage(offer.key, own)]
    keys, candidates = page_keys(lists), []
    for key in sorted(dict.fromkeys(keys), key=keys.count, reverse=True):
        if (record := record_of(key)) is not None:
            candidates.append(IndexedPage(key, record))
            if len(candidates) == CANDIDATES:
                break
    return list(filter(offer.is_like, candidates))


def lists_to_join(offer: Offer, lists: Mapping[bytes, bytes]) -> list[bytes]:
    """Return the LSH keys to list a new page under: the first that have room."""
    if not lists:
        return list(offer.lsh_keys[: offer.places])
    roomy = [lsh for lsh in offer.lsh_keys if len(lists.get(lsh, b"")) < PAGES_PER_KEY * KEY_BYTES]
    return [lsh for lsh in roomy[: offer.places] if offer.key not in lists.get(lsh, b"")]


def page_keys(lists: bytes) -> list[bytes]:
    return [lists[at : at + KEY_BYTES] for at in range(0, len(lists), KEY_BYTES)]
