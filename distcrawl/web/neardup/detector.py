"""Decides whether one page is a near-duplicate of another.

The algorithm gives a similarity. Dropping a real page is the worse error, so the further rules
here can only keep a page.
"""

from functools import cached_property
from itertools import islice
from typing import NamedTuple

import msgpack
from xxhash import xxh3_64_digest

from distcrawl.web.neardup.signatures import BloomFilter, Signature, hashed, load_algorithm
from distcrawl.web.neardup.tree import Templates, TextTree, build_tree, site_of, terms
from distcrawl.web.page import Page

WITHIN_SITE = 0.8  # Siblings and listings share far more than pages of two sites do.
NEAR_IDENTICAL = 0.85  # Above this, the subject is not checked.
MOST_LONGER = 1.5
MOST_SHORTER = 0.5
MOST_BLOCKS = 48  # In the filter of the main content's exact blocks.
# A page's subject is the words in both its title and its headline that its text repeats.
SUBJECT_WORDS = 4
SUBJECT_BYTES = range(4, 40)
FEWEST_MENTIONS = 2
BYTES_PER_MENTION = 2000


class Verdict(NamedTuple):
    original: str  # The kept page's URL.
    similarity: float
    layers: dict[str, float]
    mismatch: str | None  # Why the new page is no duplicate, if it is none.


def duplicate_fields(verdict: Verdict | None) -> dict[str, str | float | None]:
    """The fields that mark a duplicate in the results."""
    return {
        "duplicate_of": verdict.original if verdict else None,
        "similarity": verdict.similarity if verdict else None,
    }


class Detector:
    """Signs pages. It learns each site's template, so it must be given every page."""

    def __init__(self, algorithm: str, threshold: float | None = None) -> None:
        self.choice = algorithm, threshold
        self.name = algorithm
        self.algorithm = load_algorithm(algorithm)
        self.threshold = threshold or self.algorithm.threshold
        self._templates = Templates()

    def sign(self, url: str, page: Page) -> "SignedPage":
        return SignedPage(self, url, page, build_tree(url, page, self._templates))


class SignedPage:
    """A page, ready to be compared with the records of kept pages."""

    def __init__(self, detector: Detector, url: str, page: Page, tree: TextTree) -> None:
        self.detector = detector
        self.url = url
        self.tree = tree
        self._page = page
        self._title = xxh3_64_digest(tree.title)

    @property
    def skip_reason(self) -> str | None:
        """Why the page is neither dropped nor indexed, if so."""
        if self.tree.is_listing:
            return "it is a listing"
        return "it has too little text of its own" if self.tree.is_short else None

    @cached_property
    def signature(self) -> Signature:
        return self.detector.algorithm.sign(self.tree)

    @cached_property
    def _blocks(self) -> set[int]:
        """With links, short lines and template, which may tell two pages of a site apart."""
        return hashed([block.text.encode() for block in self._page.blocks])

    def _subject(self) -> list[tuple[bytes, int]]:
        headline = set(terms(b" ".join(self.tree.headings[:2])))  # It lacks the site's name.
        shared = sorted(headline.intersection(terms(self.tree.title)))
        words = [word for word in shared if len(word) in SUBJECT_BYTES]
        words.sort(key=len, reverse=True)
        least = max(FEWEST_MENTIONS, len(self.tree.text) / BYTES_PER_MENTION)
        counts = zip(words, map(self.tree.text.count, words), strict=True)
        return list(islice((each for each in counts if each[1] >= least), SUBJECT_WORDS))

    @cached_property
    def record(self) -> bytes:
        """What the index holds of a kept page."""
        blocks, sketch = BloomFilter.of(self._blocks, MOST_BLOCKS), self.signature.sketch()
        outline = len(self.tree.text), self._title, self._subject(), blocks
        record: bytes = msgpack.packb((self.url, self.detector.name, *outline, sketch))
        return record

    def compare(self, record: bytes) -> Verdict:
        url, algorithm, length, title, subject, blocks, sketch = msgpack.unpackb(record)
        if algorithm != self.detector.name:
            return Verdict(url, 0.0, {}, "the other page was indexed by another algorithm")
        layers, weights = self.signature.compare(sketch), self.detector.algorithm.weights
        weight = sum(weights[name] for name in layers)
        similarity = round(sum(weights[name] * layers[name] for name in layers) / weight, 3)
        mismatch = None
        if similarity < self.detector.threshold:
            mismatch = f"the similarity is below the threshold, {self.detector.threshold:g}"
        elif len(self.tree.text) > MOST_LONGER * length:
            mismatch = "it is much longer, like an article after its teaser"
        elif len(self.tree.text) < MOST_SHORTER * length:
            mismatch = "it is much shorter, like a teaser or an excerpt"
        elif site_of(url) == site_of(self.url):
            mismatch = self._mismatch_within_site(title, BloomFilter(*blocks), layers["clauses"])
        elif similarity < NEAR_IDENTICAL:
            mismatch = self._mismatch_of_subject(subject)
        return Verdict(url, similarity, layers, mismatch)

    def _mismatch_of_subject(self, subject: list[tuple[bytes, int]]) -> str | None:
        """Sibling reference pages say the same of different things, also on two sites."""
        for word, count in subject:
            if 3 * self.tree.text.count(word) < count:
                return f"it hardly mentions {word.decode()!r}, which the other page is about"
        return None

    def _mismatch_within_site(
        self, title: bytes, blocks: BloomFilter, clauses: float
    ) -> str | None:
        if title != self._title:
            return "it is on the same site, with another title"
        if (least := min(clauses, blocks.similarity(self._blocks))) < WITHIN_SITE:
            return f"it is on the same site, and alike by only {least:.2f} of {WITHIN_SITE}"
        return None
