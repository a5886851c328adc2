"""A Bloom filter of bounded size, from which the Jaccard similarity to a set can be estimated.

A large set is sampled: the filter takes only its smallest hashes. Every page hashes a feature
alike, so another set's hashes up to the same limit are a sample of the same kind.
"""

import struct
import sys
from array import array
from collections.abc import Collection, Iterable, Set
from typing import NamedTuple, Self

from xxhash import xxh3_64_intdigest

BITS_PER_FEATURE = 8
FEWEST_BITS = 128

_GREATEST_HASH = 2**64 - 1
_ONE = ord("1")
_LOW_QUARTERS = "=HH4x" if sys.byteorder == "little" else "=4xHH"


def hashed(features: Iterable[bytes]) -> set[int]:
    return set(map(xxh3_64_intdigest, features))


def jaccard(shared: float, one: int, other: int) -> float:
    """From an estimate of how many members two sets of these sizes share."""
    shared = max(0, min(shared, one, other))
    return shared / max(1, one + other - shared)


class BloomFilter(NamedTuple):
    """Each member sets two bits."""

    members: int
    limit: int  # The greatest hash that it would have taken.
    bits: bytes

    @classmethod
    def of(cls, hashes: Set[int], most: int) -> Self:
        """With about `most` members at most."""
        limit = _GREATEST_HASH * most // max(most, len(hashes))
        sample = _up_to(limit, hashes)
        size = max(FEWEST_BITS, BITS_PER_FEATURE * len(sample)) // 8 * 8
        digits = bytearray(b"0") * size  # Setting a digit is quicker than setting a bit.
        for first, second in _positions(sample):
            digits[first % size] = digits[second % size] = _ONE
        return cls(len(sample), limit, int(digits, 2).to_bytes(size // 8))

    def similarity(self, hashes: Set[int]) -> float:
        sample = _up_to(self.limit, hashes)
        size = 8 * len(self.bits)
        digits = f"{int.from_bytes(self.bits):0{size}b}".encode()
        hits = sum([digits[i % size] == digits[j % size] == _ONE for i, j in _positions(sample)])
        by_chance = (digits.count(_ONE) / size) ** 2
        shared = len(sample) - (len(sample) - hits) / (1 - by_chance)
        return jaccard(shared, len(sample), self.members)


def _up_to(limit: int, hashes: Set[int]) -> Collection[int]:
    return hashes if limit == _GREATEST_HASH else [one for one in hashes if one <= limit]


def _positions(hashes: Collection[int]) -> Iterable[tuple[int, int]]:
    """Two from the low half of each hash, since the high half decides who is in a sample."""
    return struct.iter_unpack(_LOW_QUARTERS, array("Q", list(hashes)))
