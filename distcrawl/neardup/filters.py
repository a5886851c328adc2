"""A Bloom filter of bounded size, from which the Jaccard similarity to a set can be estimated.

A large set is sampled: the filter takes only its smallest hashes. Every page hashes a feature
alike, so another set's hashes up to the same limit are a sample of the same kind.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from xxhash import xxh3_64_intdigest

BITS_PER_FEATURE = 10
FEWEST_BITS = 128

_GREATEST_HASH = 2**64 - 1


def sorted_hashes(features: Iterable[bytes]) -> list[int]:
    return sorted(set(map(xxh3_64_intdigest, features)))


def jaccard(shared: float, one: int, other: int) -> float:
    """From an estimate of how many members two sets of these sizes share."""
    shared = max(0, min(shared, one, other))
    return shared / (one + other - shared)


class BloomFilter(NamedTuple):
    """Each member sets two bits."""

    members: int
    limit: int  # The greatest hash that it would have taken.
    bits: bytes

    @classmethod
    def of(cls, hashes: Sequence[int], most: int) -> Self:
        sample = hashes[:most]
        size = max(FEWEST_BITS, BITS_PER_FEATURE * len(sample) + 7 & -8)
        bits = 0
        for member in sample:
            bits |= 1 << member % size | 1 << (member >> 24) % size
        limit = sample[-1] if len(hashes) > most else _GREATEST_HASH
        return cls(len(sample), limit, bits.to_bytes(size // 8))

    def similarity(self, hashes: Sequence[int]) -> float:
        """To a set of sorted hashes. The filter must have members."""
        sample = hashes[: bisect_right(hashes, self.limit)]
        bits, size = int.from_bytes(self.bits), 8 * len(self.bits)
        hits = sum([bits >> one % size & bits >> (one >> 24) % size & 1 for one in sample])
        by_chance = (bits.bit_count() / size) ** 2
        shared = len(sample) - (len(sample) - hits) / (1 - by_chance)
        return jaccard(shared, len(sample), self.members)
