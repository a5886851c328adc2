"""The signatures by which text trees are compared: `bloom`, `keywords` and `minhash`."""

import heapq
import math
import struct
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from hashlib import md5
from operator import eq
from typing import Any, NamedTuple, Protocol, Self

from xxhash import xxh3_64_intdigest, xxh32_intdigest

from distcrawl.core.lazy import lazy
from distcrawl.web.neardup.hashes import Hashes, filter_of, hashed, look_up, smallest
from distcrawl.web.neardup.tree import TextTree, terms

# A page is indexed under the first few of its LSH keys, and looked up under all of them.
LSH_KEYS = 11
INDEXED_KEYS = 6
LSH_KEY_BYTES = 6

FEWEST_BYTES = 8  # Of a filter, which has a byte for each member.
# With under this share of its first ends in a kept page, a page is compared no further.
UNRELATED, FIRST_ENDS = 0.12, 32

_ROUNDING = 0.001  # Of a similarity.
_ALL = 0xFFFF  # As a limit.
_BELOW_LIMIT = 48  # The bits of a hash that do not decide whether it is in a sample.

_WEIGHTS = {"title": 0.05, "headings": 0.05, "paragraphs": 0.05, "clauses": 0.1, "ends": 0.75}
_MOST_MEMBERS = {"title": 8, "headings": 8, "paragraphs": 8, "clauses": 24, "ends": 112}
# Bytes of a clause's head or tail: three Chinese characters, or about two English words. Three
# letters of Thai would say too little. Unrelated pages seldom share a tail of twice the size.
_END, _CUT_END = 9, 18
_IDEOGRAPH_START = frozenset(range(0xE3, 0xEA))  # The first of its three bytes.

KEYWORDS = 40
KEY_SENTENCES = 48
MOST_TERMS = 200_000  # Whose frequencies are remembered.

_TAG_WEIGHTS = {"title": 4, "heading": 3, "p": 2}  # Lists, tables, code and the rest weigh 1.
_KEY_MASK = 0xFFFF_FFFF

PERMUTATIONS = 128
BANDS, ROWS = 16, 2  # Finds 19 in 20 pairs of similarity 0.42.
_SHINGLES_AT_ONCE = 10_000  # Each takes a kilobyte while it is hashed.


class Signature(Protocol):
    """What an algorithm computes from one tree."""

    lsh_keys: list[bytes]  # A near-duplicate is likely to share some of them.

    def sketch(self) -> Any:
        """Small plain data for the store."""

    def compare(self, sketch: Any, least: float = 0) -> dict[str, float]:
        """The similarity of each layer that both have; or of some, if it is well below `least`."""


class Algorithm(NamedTuple):
    sign: Callable[[TextTree], Signature]  # For a tree that has clauses.
    threshold: float  # The default.
    weights: Mapping[str, float]  # By layer.
    indexed_keys: int = INDEXED_KEYS


def load_algorithm(name: str) -> Algorithm:
    if name == "keywords":
        sign = partial(KeywordsSignature, frequencies=DocumentFrequencies())
        return Algorithm(sign, 0.3, {"clauses": 1.0})
    if name == "minhash":
        from datasketch import MinHash  # Importing it takes a second.

        empty = MinHash(PERMUTATIONS, hashfunc=xxh32_intdigest)
        return Algorithm(partial(MinhashSignature, empty=empty), 0.4, {"clauses": 1.0}, BANDS)
    assert name == "bloom"
    return Algorithm(BloomSignature, 0.38, _WEIGHTS)


def _lsh_keys(hashes: Iterable[int]) -> list[bytes]:
    """The low bytes, since the smallest hashes share their high bytes."""
    return [number.to_bytes(8)[-LSH_KEY_BYTES:] for number in hashes]


def _jaccard(shared: float, one: int, other: int) -> float:
    """From an estimate of how many members two sets of these sizes share."""
    shared = max(0, min(shared, one, other))
    return shared / max(1, one + other - shared)


class BloomFilter(NamedTuple):
    """A filter of bounded size that estimates its Jaccard similarity to a set. Two bits a member.

    Of a large set it takes only the smallest hashes. Every page hashes a feature alike, so another
    set's hashes up to the same limit are a sample of the same kind.
    """

    members: int
    limit: int  # The top bits of the greatest hash that it would have taken.
    bits: bytes

    @classmethod
    def of(cls, hashes: Hashes, most: int) -> Self:
        """With about `most` members at most."""
        limit = _ALL if len(hashes) <= most else _ALL * most // len(hashes)
        members, bits = filter_of(hashes, limit, FEWEST_BYTES)
        return tuple.__new__(cls, (members, limit, bits))

    @classmethod
    def stored(cls, members: int, limit: int, bits: bytes) -> Self:
        """In a record with no outline, the limit is a whole hash."""
        limit = limit if limit <= _ALL else limit >> _BELOW_LIMIT
        return tuple.__new__(cls, (members, limit, bits))

    def similarity(self, hashes: Hashes) -> float:
        sample, shared = self._shared(hashes, len(hashes))
        return _jaccard(shared, sample, self.members)

    def share_of(self, hashes: Hashes) -> float:
        """About what share of them it holds, by the first few."""
        sample, shared = self._shared(hashes, FIRST_ENDS)
        return max(0, shared) / max(1, sample)

    def _shared(self, hashes: Hashes, most: int) -> tuple[int, float]:
        """The size of a sample, and an estimate of how many of it are members."""
        sample, hits = look_up(hashes, self.limit, self.bits, most)
        by_chance = (int.from_bytes(self.bits).bit_count() / (8 * len(self.bits))) ** 2
        return sample, sample - (sample - hits) / (1 - by_chance)


def feature_strings(texts: Iterable[bytes]) -> list[bytes]:
    """In Chinese, the first character and the last two. Elsewhere, about as many words."""
    return [
        text[:3] + text[-6:]
        if len(text) > 3 and text[-3] in _IDEOGRAPH_START
        else text[:4] + text[-10:]
        for text in texts
    ]


class BloomSignature:
    """A feature string for each node of the tree, and a Bloom filter for each layer.

    The last layer holds each clause's two ends separately. An end is not affected by a changed word
    at the other end, or by an added or removed comma or line break.
    """

    def __init__(self, tree: TextTree) -> None:
        end = _CUT_END if tree.is_cut else _END
        self._layers = {
            "title": hashed(tree.title),
            "headings": hashed(feature_strings(tree.headings)),
            "paragraphs": hashed([each[:9] + each[-9:] for each in tree.paragraphs]),
            "clauses": hashed(tree.clauses, 0, 2 * end),
            "ends": hashed(tree.clauses, end, end),
        }
        self.lsh_keys = _lsh_keys(smallest(self._layers["clauses"], LSH_KEYS))

    def sketch(self) -> list[BloomFilter]:
        return [BloomFilter.of(self._layers[name], most) for name, most in _MOST_MEMBERS.items()]

    def compare(self, sketch: Any, least: float = 0) -> dict[str, float]:
        ends = BloomFilter.stored(*sketch[-1])
        alike = ends.similarity(self._layers["ends"])
        if 1 - _WEIGHTS["ends"] * (1 - alike) < least - _ROUNDING:  # Were the others all equal.
            return {"ends": alike}
        share = ends.share_of(self._mixed_ends)
        if share < UNRELATED:
            return {"ends": share / 2}  # As for two sets of one size.
        return {
            name: BloomFilter.stored(*other).similarity(hashes)
            for (name, hashes), other in zip(self._layers.items(), sketch, strict=True)
            if name == "ends" or (hashes and other[0])
        }

    @lazy
    def _mixed_ends(self) -> Hashes:
        """In the order of a set of numbers, which is much the same in every process."""
        return array("Q", list(set(self._layers["ends"])))


class DocumentFrequencies:
    """Counts the pages that have each term. When full, it halves all counts and drops the rare."""

    def __init__(self, most: int = MOST_TERMS) -> None:
        self._most = most
        self._pages = 0.0
        self._counts: Counter[bytes] = Counter()

    def weigh(self, frequencies: Mapping[bytes, float]) -> dict[bytes, float]:
        """Count a page, and give its terms' TF-IDF."""
        self._pages += 1
        self._counts.update(frequencies.keys())
        pages, counts = self._pages + 1, self._counts
        weights = {term: tf * math.log(pages / counts[term]) for term, tf in frequencies.items()}
        while len(self._counts) > self._most:
            self._pages /= 2
            self._counts = Counter({t: n // 2 for t, n in self._counts.items() if n > 1})
        return weights


class KeywordsSignature:
    """Prefix filtering, then the MD5 fingerprints of the page's key sentences.

    Nodes learn their own document frequencies, so two may choose different key sentences from one
    text. A kept page's key sentences are therefore looked for among all those of the new page.
    """

    def __init__(self, tree: TextTree, frequencies: DocumentFrequencies) -> None:
        self._tree = tree
        self._terms = {clause: terms(clause) for clause in tree.spaced_clauses}
        weights = frequencies.weigh(self._term_frequencies())
        best = heapq.nlargest(KEYWORDS, weights, key=weights.__getitem__)
        self._keywords = {term: weights[term] for term in best}
        self._fingerprints = {clause: _fingerprint(clause) for clause in tree.spaced_clauses}
        # The prefix filter: sets that overlap well share a member near the start of one order.
        self.lsh_keys = _lsh_keys(sorted(set(self._fingerprints.values()))[:LSH_KEYS])

    def sketch(self) -> tuple[int, bytes]:
        keys = {self._fingerprints[clause] & _KEY_MASK for clause in self._key_sentences()}
        return len(self._fingerprints), struct.pack(f">{len(keys)}I", *sorted(keys))

    def compare(self, sketch: Any, least: float = 0) -> dict[str, float]:
        sentences, packed = sketch
        own = {fingerprint & _KEY_MASK for fingerprint in self._fingerprints.values()}
        found = [key in own for (key,) in struct.iter_unpack(">I", packed)]
        shared = sentences * sum(found) / len(found)
        return {"clauses": _jaccard(shared, len(self._fingerprints), sentences)}

    def _term_frequencies(self) -> dict[bytes, float]:
        """Each term's share of the page, with the weights of its tags normalised to a sum of 1."""
        tree = self._tree
        by_tag = {"title": tree.title, "heading": tree.heading_terms()}
        for tag, clauses in tree.spaced_paragraphs:
            for clause in clauses:
                by_tag.setdefault(tag, []).extend(self._terms[clause])
        total = sum(_TAG_WEIGHTS.get(tag, 1) * len(found) for tag, found in by_tag.items())
        frequencies: dict[bytes, float] = {}
        for tag, found in by_tag.items():
            for term, count in Counter(found).items():
                share = _TAG_WEIGHTS.get(tag, 1) * count / total
                frequencies[term] = frequencies.get(term, 0) + share
        return frequencies

    def _key_sentences(self) -> list[bytes]:
        """From each paragraph, in proportion to its length, those with the most keywords."""
        lengths = [sum(map(len, clauses)) for _, clauses in self._tree.spaced_paragraphs]
        total, so_far = sum(lengths), 0
        chosen = []
        for (_, clauses), length in zip(self._tree.spaced_paragraphs, lengths, strict=True):
            quota = KEY_SENTENCES * (so_far + length) // total - KEY_SENTENCES * so_far // total
            chosen += heapq.nlargest(quota, clauses, key=self._keyword_density)
            so_far += length
        return chosen

    def _keyword_density(self, clause: bytes) -> float:
        found = self._terms[clause]
        return sum([self._keywords.get(term, 0) for term in found]) / (len(found) + 1)


def _fingerprint(clause: bytes) -> int:
    return int.from_bytes(md5(clause.translate(None, b" "), usedforsecurity=False).digest()[:8])


class MinhashSignature:
    """datasketch's MinHash of three-term shingles. Each of its bands gives an LSH key."""

    def __init__(self, tree: TextTree, empty: Any) -> None:
        words, minhash = terms(b" ".join(tree.spaced_clauses)), empty.copy()
        for start in range(0, len(words) - 2, _SHINGLES_AT_ONCE):
            some = words[start : start + _SHINGLES_AT_ONCE + 2]
            minhash.update_batch(set(map(b" ".join, zip(some, some[1:], some[2:], strict=False))))
        values = minhash.hashvalues.astype("<u4")
        self._minima = values.astype("<u2")  # The low 16 bits tell minima apart well enough.
        self.lsh_keys = _lsh_keys(
            xxh3_64_intdigest(values[start : start + ROWS].tobytes(), seed=start)
            for start in range(0, BANDS * ROWS, ROWS)
        )

    def sketch(self) -> bytes:
        return bytes(self._minima.tobytes())

    def compare(self, sketch: Any, least: float = 0) -> dict[str, float]:
        other = struct.unpack(f"<{PERMUTATIONS}H", sketch)
        return {"clauses": sum(map(eq, self._minima.tolist(), other)) / PERMUTATIONS}
