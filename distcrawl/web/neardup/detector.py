"""Decides whether one page is a near-duplicate of another.

An identical page is one. Otherwise the algorithm gives a similarity, and since dropping a real page
is the worse error, the further rules here and in facts.py can only keep a page.
"""

from collections.abc import Callable, Collection, Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import msgpack
import stringzilla
from xxhash import xxh3_64_digest

from distcrawl.core.lazy import lazy
from distcrawl.web.blocks import linked_length
from distcrawl.web.neardup.body import Account, Body
from distcrawl.web.neardup.facts import Comparison
from distcrawl.web.neardup.hashes import hashed
from distcrawl.web.neardup.outline import sizes_of
from distcrawl.web.neardup.scan import prose_of
from distcrawl.web.neardup.signatures import (
    LSH_KEY_BYTES,
    BloomFilter,
    Signature,
    load_algorithm,
)
from distcrawl.web.neardup.tree import (
    SHORTEST_TEXT,
    Normalised,
    Templates,
    TextTree,
    clause_lines,
    site_of,
    teasers_in,
)
from distcrawl.web.page import Page

FEWEST_BYTES = 16  # Of text, for a page to be compared at all.
TELLING_BYTES = 100  # Less text than this does not tell which page it is.
ARTICLE = 1000  # Bytes of prose. With as much, a page full of links is no listing.
MOST_LONGER = 1.5
MOST_SHORTER = 0.5
WITHIN_SITE = 0.8  # For a record with no outline.
# A page's subject is the words in both its title and its headline that its text has.
SUBJECT_WORDS = 3
SUBJECT_BYTES = range(4, 40)
BYTES_PER_MENTION = 2000
OFTEN = 3  # So many mentions make one word enough.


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


class Record(NamedTuple):
    """What the index holds of a kept page."""

    url: str
    algorithm: str  # Empty for a page that only an identical one matches.
    length: int
    identity: bytes  # In a record with no outline, the title's hash.
    subject: list[tuple[bytes, int]]
    details: Any  # An Account. In a record with no outline, a Bloom filter of its blocks.
    sketch: Any


class Detector:
    """Signs pages, and holds what the kept ones have taught it of each site's template."""

    def __init__(self, algorithm: str, threshold: float | None = None) -> None:
        self.choice = algorithm, threshold
        self.name = algorithm
        self.algorithm = load_algorithm(algorithm)
        self.threshold = threshold or self.algorithm.threshold
        self.templates = Templates()
        self.pack: Callable[[Record], bytes] = msgpack.Packer().pack

    def sign(self, url: str, page: Page) -> "SignedPage":
        return SignedPage(self, url, page)


class SignedPage:
    """A page, ready to be compared with the records of kept pages."""

    def __init__(self, detector: Detector, url: str, page: Page) -> None:
        self.detector = detector
        self.url = url
        self._site = site = site_of(url)
        self._page = page
        self._normalised = Normalised([page.title, *[block.text for block in page.blocks]])
        main = prose_of(page.blocks, {})
        self._beside: dict[str, str] = {}
        self._shown = main
        if len(page.all_blocks) != len(page.blocks):
            self._beside = prose_of(page.all_blocks, main)
            self._shown = self._beside | main
        self._template = template = detector.templates.find(site, main)
        prose = _without(template, main)
        links = linked_length(page.blocks)
        is_listing = 2 * links > len(page.text) and _is_under(ARTICLE, prose)
        if links and (teasers := teasers_in(page.blocks, main)):
            own = _without(teasers, prose)
            prose = prose if _is_under(2 * SHORTEST_TEXT, own) else own
        if self._beside and _is_under(SHORTEST_TEXT, prose) and detector.templates.knows(site):
            # The main content is template or nearly empty, so the page's text may lie outside it.
            prose = prose | _without(detector.templates.find(site, self._beside), self._beside)
        self.tree = TextTree(page, self._normalised, prose)
        self._is_mostly_template = bool(template) and not is_listing and self.tree.is_short
        if self._is_mostly_template:
            self.tree = TextTree(page, self._normalised, prose := main)
        self._prose = prose
        # Why the page matches only one that is identical, if so.
        self.exact_reason = "it has too little text of its own" if self.tree.is_short else None
        if is_listing:
            self.exact_reason = "it is a listing"

    def teach_template(self, verdict: Verdict | None) -> None:
        """A site's own copy of an article does not make the article template."""
        if verdict is None or site_of(verdict.original) != self._site:
            self.detector.templates.learn(self.url, self._shown)

    @property
    def skip_reason(self) -> str | None:
        """Why the page is neither dropped nor indexed, if so."""
        text = self._page.text
        return (
            "it has too little text" if len(text[:FEWEST_BYTES].encode()) < FEWEST_BYTES else None
        )

    @lazy
    def signature(self) -> Signature:
        return self.detector.algorithm.sign(self.tree)

    @lazy
    def lsh_keys(self) -> list[bytes]:
        """It is looked up under all of them, and indexed under the first `places`."""
        if self.exact_reason:
            return [self._identity[:LSH_KEY_BYTES]]
        keys = self.signature.lsh_keys.copy()
        if len(self._page.text) < SHORTEST_TEXT:  # Before its site was known, it was short.
            keys.insert(0, self._identity[:LSH_KEY_BYTES])
        elif self._template:  # The lists of its other keys may be full of its siblings.
            keys.insert(0, xxh3_64_digest(self._body.account.outline)[:LSH_KEY_BYTES])
        if self.tree.is_cut and self._uncut:
            keys += [key for key in self._uncut[1].lsh_keys if key not in keys]
        return keys

    @property
    def places(self) -> int:
        return self.detector.algorithm.indexed_keys

    @lazy
    def record(self) -> bytes:
        if self.exact_reason:
            record = Record(self.url, "", 0, self._identity, [], None, None)
        else:
            name, size, sketch = self.detector.name, self.tree.size, self.signature.sketch()
            account = self._body.account
            record = Record(self.url, name, size, self._identity, self._subject(), account, sketch)
        return self.detector.pack(record)

    def compare(self, record: bytes, *, explains: bool = True) -> Verdict:
        """Unless it `explains`, a similarity that is below the threshold may be a rough one."""
        kept = Record(*msgpack.unpackb(record))
        if kept.algorithm not in ("", self.detector.name):
            return Verdict(kept.url, 0.0, {}, "the other page was indexed by another algorithm")
        if kept.identity == self._identity:
            return Verdict(kept.url, 1.0, {}, None)
        if self.exact_reason or not kept.algorithm:
            reason = self.exact_reason or "the other page is short or a listing"
            return Verdict(kept.url, 0.0, {}, f"{reason}, and the two are not identical")
        has_outline = len(kept.details) != len(BloomFilter._fields)
        account = Account(*kept.details) if has_outline else None
        tree, signature = self.tree, self.signature
        if not has_outline and tree.is_cut and self._uncut:
            tree, signature = self._uncut
        layers = signature.compare(kept.sketch, 0 if explains else self.detector.threshold)
        weights = self.detector.algorithm.weights
        if not has_outline and "ends" in layers:  # Its other features were made in another way.
            layers = {name: layers[name] for name in layers.keys() & {"title", "ends"}}
        weight = sum([weights[name] for name in layers])
        similarity = round(sum([weights[name] * layers[name] for name in layers]) / weight, 3)
        is_same_site = site_of(kept.url) == self._site
        if account and is_same_site and self._template:  # Which the other tree may still hold.
            similarity = max(similarity, self._body.share_of(account))
        if similarity < self.detector.threshold:
            mismatch = f"the similarity is below the threshold, {self.detector.threshold:g}"
            return Verdict(kept.url, similarity, layers, mismatch)
        if not account:
            found = self._mismatch_without_outline(kept, tree, similarity, is_same_site)
        elif is_same_site or self._is_mostly_template or account.is_mostly_template:
            found = self._mismatch_within_site(kept, account)
        else:
            found = self._mismatch_across_sites(kept, account)
        return Verdict(kept.url, similarity, layers, found)

    def _mismatch_across_sites(self, kept: Record, account: Account) -> str | None:
        length, pair = self.tree.size, Comparison(self._body, account)
        mismatch = _mismatch_of_length(length, kept.length)
        if mismatch and not (length < kept.length and pair.is_reworded()):
            return mismatch
        return _mismatch_of_subject(self.tree, kept.subject) or pair.differs_as_reprint(
            is_same_site=False
        )

    def _mismatch_within_site(self, kept: Record, account: Account) -> str | None:
        """Lengths are by the outlines, which do not depend on what was known of the template."""
        sizes = sum(self._body.sizes), sum(sizes_of(account.outline))
        mismatch, pair = _mismatch_of_length(*sizes), Comparison(self._body, account)
        if not pair.is_restyled():
            return mismatch or pair.differs_within_site()
        # In another layout, other links and labels count as main content.
        mismatch = mismatch and _mismatch_of_length(self.tree.size, kept.length)
        return mismatch or pair.differs_as_reprint(is_same_site=True)

    def _mismatch_without_outline(
        self, kept: Record, tree: TextTree, similarity: float, is_same_site: bool
    ) -> str | None:
        """In place of an outline, such a record has its title's hash and a filter of its blocks."""
        if mismatch := _mismatch_of_length(len(b" ".join(tree.spaced_clauses)), kept.length):
            return mismatch
        if not is_same_site:
            return _mismatch_of_subject(tree, kept.subject)
        blocks = hashed([block.text.encode() for block in self._page.blocks])
        least = min(similarity, BloomFilter.stored(*kept.details).similarity(blocks))
        title = b" ".join(clause_lines([self._page.title]).split())
        if kept.identity != xxh3_64_digest(title) or least < WITHIN_SITE:
            return "it is on the same site, with another title or other blocks"
        return None

    @lazy
    def _uncut(self) -> tuple[TextTree, Signature] | None:
        """As a record with no outline has a text that lacks punctuation."""
        tree = TextTree(self._page, self._normalised, self._prose, may_cut=False)
        return None if tree.is_short else (tree, self.detector.algorithm.sign(tree))

    @lazy
    def _identity(self) -> bytes:
        """The same for two pages only if one is the other again."""
        page = self._page
        if len(page.text[:TELLING_BYTES].encode()) < TELLING_BYTES:
            return xxh3_64_digest(self._site.encode(), seed=page.digest)
        return xxh3_64_digest("\0".join([page.title, page.text, *self._beside]).encode())

    @lazy
    def _body(self) -> Body:
        beside = max(self._beside, key=len, default="")
        return Body(
            self._page,
            self._normalised,
            self._template,
            beside,
            is_mostly_template=self._is_mostly_template,
        )

    def _subject(self) -> list[tuple[bytes, int]]:
        tree, subject = self.tree, []
        headline = b" ".join(tree.headings[:2])  # It lacks the site's name.
        words = {one for one in tree.title if len(one) in SUBJECT_BYTES and headline.count(one)}
        for word in sorted(sorted(words), key=len, reverse=True):
            count = 0 if word.isdigit() else stringzilla.count(tree.text, word)
            if count * BYTES_PER_MENTION >= tree.size:
                subject.append((word, count))
                if len(subject) == SUBJECT_WORDS:
                    break
        return subject


def _without(texts: Collection[str], prose: dict[str, str]) -> dict[str, str]:
    return {text: tag for text, tag in prose.items() if text not in texts} if texts else prose


def _is_under(size: int, prose: Iterable[str]) -> bool:
    return all(so_far < size for so_far in accumulate(len(text.encode()) for text in prose))


def _mismatch_of_length(new: int, kept: int) -> str | None:
    if new > MOST_LONGER * kept:
        return "it is much longer, like an article after its teaser"
    if new < MOST_SHORTER * kept:
        return "it is much shorter, like a teaser or an excerpt"
    return None


def _mismatch_of_subject(tree: TextTree, subject: list[tuple[bytes, int]]) -> str | None:
    """Sibling reference pages say the same of different things, also on two sites."""
    unnamed = [(count, word) for word, count in subject if word not in tree.title]
    missing = [(count, word) for count, word in unnamed if 3 * tree.text.count(word) < count]
    if missing and (2 * len(missing) > len(subject) or max(missing)[0] >= OFTEN):
        return f"it hardly mentions {max(missing)[1].decode()!r}, which the other page is about"
    return None
