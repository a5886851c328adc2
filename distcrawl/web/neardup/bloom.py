"""`bloom`: a feature string for each node of the tree, and a Bloom filter for each layer.

Below the clauses lies one more layer, their two ends taken apart. An end outlives a changed word
at the other end, and a comma or line break that comes or goes.
"""

from collections.abc import Iterable, Mapping
from itertools import chain
from operator import itemgetter
from typing import Any

from distcrawl.web.neardup.algorithm import ANCHORS, PLACES, as_anchors
from distcrawl.web.neardup.clauses import terms
from distcrawl.web.neardup.filters import BloomFilter, hashed
from distcrawl.web.neardup.tree import TextTree

_MOST_MEMBERS = {"title": 16, "headings": 16, "paragraphs": 16, "clauses": 48, "ends": 128}
# Nine bytes are three Chinese characters, or about two English words.
_HEAD, _TAIL = itemgetter(slice(9)), itemgetter(slice(-9, None))
_ANCHOR = itemgetter(slice(-18, None))  # So much of a clause that unrelated pages seldom share it.
_IDEOGRAPH_START = frozenset(range(0xE3, 0xEA))  # The first of its three bytes.


def feature_strings(texts: Iterable[bytes]) -> list[bytes]:
    """In Chinese, the first character and the last two. Elsewhere, about as many words."""
    return [
        text[:3] + text[-6:]
        if len(text) > 3 and text[-3] in _IDEOGRAPH_START
        else text[:4] + text[-10:]
        for text in texts
    ]


class BloomSignature:
    def __init__(self, tree: TextTree) -> None:
        bare = tree.text.translate(None, b" ").split(b"\n")
        features = dict(zip(tree.clauses, feature_strings(bare), strict=True))
        self._layers = {
            "title": hashed(terms(tree.title)),
            "headings": hashed(feature_strings(tree.headings)),
            "paragraphs": hashed(
                [features[clauses[0]] + features[clauses[-1]] for _, clauses in tree.paragraphs]
            ),
            "clauses": hashed(features.values()),
            "ends": hashed(chain(map(_HEAD, bare), map(_TAIL, bare))),
        }
        self.anchors = as_anchors(sorted(hashed(map(_ANCHOR, bare)))[:ANCHORS])

    def sketch(self) -> list[BloomFilter]:
        return [BloomFilter.of(self._layers[name], most) for name, most in _MOST_MEMBERS.items()]

    def compare(self, sketch: Any) -> dict[str, float]:
        filters = map(BloomFilter._make, sketch)
        return {
            name: other.similarity(hashes)
            for (name, hashes), other in zip(self._layers.items(), filters, strict=True)
            if hashes and other.members
        }


class Bloom:
    threshold = 0.38
    weights: Mapping[str, float] = {
        "title": 0.05,
        "headings": 0.05,
        "paragraphs": 0.05,
        "clauses": 0.1,
        "ends": 0.75,
    }
    places = PLACES

    def sign(self, tree: TextTree) -> BloomSignature:
        return BloomSignature(tree)
