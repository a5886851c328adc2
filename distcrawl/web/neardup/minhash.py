"""`minhash`: datasketch's MinHash of the clauses' shingles, with its LSH bands as anchors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from datasketch import MinHash, MinHashLSH
from xxhash import xxh3_64_intdigest, xxh32_intdigest

from distcrawl.web.neardup.algorithm import as_anchors
from distcrawl.web.neardup.clauses import terms
from distcrawl.web.neardup.tree import TextTree

PERMUTATIONS = 128
BANDS, ROWS = 16, 2  # Finds 19 in 20 pairs of similarity 0.42.

_STORED = "<u2"  # The low 16 bits of a minimum tell it from another well enough.


class MinhashSignature:
    def __init__(self, minhash: MinHash, bands: list[tuple[int, int]]) -> None:
        values = minhash.hashvalues.astype("<u4")
        self._minima = values.astype(_STORED)
        self.anchors = as_anchors(
            xxh3_64_intdigest(values[start:end].tobytes(), seed=start) for start, end in bands
        )

    def sketch(self) -> bytes:
        return bytes(self._minima.tobytes())

    def compare(self, sketch: Any) -> dict[str, float]:
        return {"clauses": float((self._minima == np.frombuffer(sketch, _STORED)).mean())}


class Minhash:
    threshold = 0.4
    weights: Mapping[str, float] = {"clauses": 1.0}
    places = BANDS

    def __init__(self) -> None:
        self._empty = MinHash(PERMUTATIONS, hashfunc=xxh32_intdigest)
        self._bands = MinHashLSH(num_perm=PERMUTATIONS, params=(BANDS, ROWS)).hashranges

    def sign(self, tree: TextTree) -> MinhashSignature:
        words = terms(tree.text)
        minhash = self._empty.copy()
        minhash.update_batch(set(map(b" ".join, zip(words, words[1:], words[2:], strict=False))))
        return MinhashSignature(minhash, self._bands)
