"""`keywords`: prefix filtering, then the MD5 fingerprints of each page's key sentences.

Nodes learn their own document frequencies, so two may choose different key sentences from one text.
A kept page's key sentences are therefore looked for among all the sentences of the new page.
"""

import heapq
import math
import struct
from collections import Counter
from collections.abc import Mapping
from hashlib import md5
from typing import Any

from distcrawl.web.neardup.algorithm import ANCHORS, PLACES, as_anchors
from distcrawl.web.neardup.clauses import terms
from distcrawl.web.neardup.filters import jaccard
from distcrawl.web.neardup.tree import TextTree

KEYWORDS = 40
KEY_SENTENCES = 48
MOST_TERMS = 200_000  # Whose frequencies are remembered.

_TAG_WEIGHTS = {"title": 4, "heading": 3, "p": 2}  # Lists, tables, code and the rest weigh 1.
_KEY_MASK = 0xFFFF_FFFF


class DocumentFrequencies:
    """When it is full all counts are halved, which forgets the rare terms."""

    def __init__(self, most: int = MOST_TERMS) -> None:
        self._most = most
        self._pages = 0.0
        self._counts: Counter[bytes] = Counter()

    def __len__(self) -> int:
        return len(self._counts)

    def weigh(self, frequencies: Mapping[bytes, float]) -> dict[bytes, float]:
        """Count a page in, and give its terms' TF-IDF."""
        self._pages += 1
        self._counts.update(frequencies.keys())
        pages, counts = self._pages + 1, self._counts
        weights = {term: tf * math.log(pages / counts[term]) for term, tf in frequencies.items()}
        while len(self._counts) > self._most:
            self._pages /= 2
            self._counts = Counter({t: n // 2 for t, n in self._counts.items() if n > 1})
        return weights


class KeywordsSignature:
    def __init__(self, tree: TextTree, frequencies: DocumentFrequencies) -> None:
        self._tree = tree
        self._terms = {clause: terms(clause) for clause in tree.clauses}
        weights = frequencies.weigh(self._term_frequencies())
        best = heapq.nlargest(KEYWORDS, weights, key=weights.__getitem__)
        self._keywords = {term: weights[term] for term in best}
        self._fingerprints = {clause: _fingerprint(clause) for clause in tree.clauses}
        # The prefix filter: sets that overlap well share a member near the start of one order.
        self.anchors = as_anchors(sorted(set(self._fingerprints.values()))[:ANCHORS])

    def sketch(self) -> tuple[int, bytes]:
        keys = {self._fingerprints[clause] & _KEY_MASK for clause in self._key_sentences()}
        return len(self._fingerprints), struct.pack(f">{len(keys)}I", *sorted(keys))

    def compare(self, sketch: Any) -> dict[str, float]:
        sentences, packed = sketch
        own = {fingerprint & _KEY_MASK for fingerprint in self._fingerprints.values()}
        found = [key in own for (key,) in struct.iter_unpack(">I", packed)]
        shared = sentences * sum(found) / len(found)
        return {"clauses": jaccard(shared, len(self._fingerprints), sentences)}

    def _term_frequencies(self) -> dict[bytes, float]:
        """Each term's share of the page, with the weights of its tags normalised to a sum of 1."""
        tree = self._tree
        by_tag = {"title": terms(tree.title), "heading": terms(b" ".join(tree.headings))}
        for tag, clauses in tree.paragraphs:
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
        """From each paragraph, in proportion to its length, those richest in keywords."""
        lengths = [sum(map(len, clauses)) for _, clauses in self._tree.paragraphs]
        total, so_far = sum(lengths), 0
        chosen = []
        for (_, clauses), length in zip(self._tree.paragraphs, lengths, strict=True):
            quota = KEY_SENTENCES * (so_far + length) // total - KEY_SENTENCES * so_far // total
            chosen += heapq.nlargest(quota, clauses, key=self._richness)
            so_far += length
        return chosen

    def _richness(self, clause: bytes) -> float:
        found = self._terms[clause]
        return sum([self._keywords.get(term, 0) for term in found]) / (len(found) + 1)


def _fingerprint(clause: bytes) -> int:
    return int.from_bytes(md5(clause.translate(None, b" "), usedforsecurity=False).digest()[:8])


class Keywords:
    threshold = 0.3
    weights: Mapping[str, float] = {"clauses": 1.0}
    places = PLACES

    def __init__(self) -> None:
        self._frequencies = DocumentFrequencies()

    def sign(self, tree: TextTree) -> KeywordsSignature:
        return KeywordsSignature(tree, self._frequencies)
