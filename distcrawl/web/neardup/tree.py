"""The text-structure tree: a page's title, headings, paragraphs and clauses, less its template.

Its text is in UTF-8, with case, width and punctuation normalised.
"""

import re
import string
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import compress, filterfalse

from distcrawl.core.lazy import lazy
from distcrawl.web.blocks import HEADINGS, Block
from distcrawl.web.neardup.scan import clauses_among, find_template, learn_template, sort_blocks
from distcrawl.web.page import Page

SHORTEST_CLAUSE = 13  # In bytes, less spaces: three English words or five Chinese characters.
LONGEST_CLAUSE = 200  # On average, in a text that has punctuation.

_NEXT_TEXT = "\x00"  # The HTML parser lets none through.
_PIECE = 1_000  # Characters. Normalising is quadratic in a run of combining marks.
_MOST_REPLACED = 50
_ASCII = bytes(range(128))
_STOPS = b",.;:!?|()"
_TO_LINES = bytes.maketrans(_STOPS, b"\n" * len(_STOPS)).lower()
_MARKS = bytes(set(string.punctuation.encode()) - set(_STOPS)) + b"\t\r"
_MARKS_AND_SPACE = _MARKS + b" "
_WIDE_STOPS = "，。、；：！？（）।،؛؟"
_MINUS_SIGNS = "−–"
_WIDE_MARKS = re.compile(r"[^\x00-\x7f\w]+")
_PLAIN_IDEOGRAPHS = re.compile("[\u4e00-\u9fff]+")
_IDEOGRAPHS = "\u3040-\u9fff"  # With kana. These scripts put no spaces between words.
_TERM = re.compile(rf"(?=([{_IDEOGRAPHS}]{{1,2}}))|([^\s{_IDEOGRAPHS}]+)")
# The first two of a letter's three bytes in Thai, Lao, Burmese and Khmer.
_SCRIPTS_WITHOUT_STOPS = [letter.encode()[:2] for letter in "กเກເကក"]
# Text with no stops is cut at each letter whose number is a multiple of 16. A copy is cut at the
# same places, however its paragraphs and spaces differ.
_CUT = re.compile(rb"p|[\xc2-\xf4][\x80-\xbf]{0,2}[\x80\x90\xa0\xb0](?![\x80-\xbf])")

GENERATION = 100_000  # Blocks. Two generations take about 20 MB.

# Lengths are in UTF-8 bytes, by which a Chinese sentence weighs about as much as an English one.
SHORTEST_TEXT = 180
SHORTEST_TITLE = 20  # Of a link that stands for a heading.
LONGEST_TEASER = 400
FEWEST_TEASERS = 3
FEWEST_CLAUSES = 5

_SITE = re.compile(r"\w+://(?:www\.)?([^/?#]+)").match


class Normalised:
    """Texts in UTF-8, with a zero byte between them. The tree and the outline share this work."""

    __slots__ = "bare", "marked"

    def __init__(self, texts: Iterable[str]) -> None:
        joined = _NEXT_TEXT.join(texts)
        self.marked = joined.encode() if joined.isascii() else _normalise(joined)
        # In lower case, with a line break for each stop, and no other marks or spaces.
        self.bare = self.marked.translate(_TO_LINES, _MARKS_AND_SPACE)

    def first_terms(self) -> list[bytes]:
        first = self.marked[: self.marked.index(0)] if 0 in self.marked else self.marked
        return terms(first.translate(_TO_LINES, _MARKS))


def split_clauses(lines: bytes) -> list[list[bytes]]:
    """Each text's clauses, from `clause_lines`."""
    return [
        [one.strip() for one in text.split(b"\n") if len(one) - one.count(b" ") >= SHORTEST_CLAUSE]
        for text in lines.split(b"\0")
    ]


def clause_lines(texts: Iterable[str]) -> bytes:
    """As `Normalised.bare`, with the spaces."""
    return Normalised(texts).marked.translate(_TO_LINES, _MARKS)


def _lacks_stops(lines: bytes, pieces: int, clauses: int, size: int) -> bool:
    """By its script, or else by the length of its clauses."""
    if clauses < FEWEST_CLAUSES and size > 2 * SHORTEST_TEXT:
        return True
    return len(lines) > LONGEST_CLAUSE * (1 + pieces) or lacks_spaces(lines)


def lacks_spaces(text: bytes) -> bool:
    """Whether it is mostly in a script that has neither stops nor spaces between words."""
    may_be_such = 0xE0 in text or 0xE1 in text
    return may_be_such and 6 * sum(map(text.count, _SCRIPTS_WITHOUT_STOPS)) > len(text)


def terms(clause: bytes) -> list[bytes]:
    """Words, or overlapping pairs of characters where the script has no spaces."""
    if clause.isascii():
        return clause.split()
    return [(pair or word).encode() for pair, word in _TERM.findall(clause.decode())]


def _normalise(text: str) -> bytes:
    """Few of a text's distinct characters change, so each of those is replaced in turn."""
    encoded = text.encode()
    wide = set(_PLAIN_IDEOGRAPHS.sub("", encoded.translate(None, _ASCII).decode()))
    changed = {one: plain for one in wide if (plain := _plain(one)) != one}
    if any(map(unicodedata.combining, changed)):
        pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
        text = "".join([unicodedata.normalize("NFC", piece) for piece in pieces])
        changed = {one: plain for one in set(text) if (plain := _plain(one)) != one}
    if len(changed) > _MOST_REPLACED:
        return text.translate(str.maketrans(changed)).encode()
    for one, plain in changed.items():
        text = text.replace(one, plain)
    return text.encode()


@lru_cache(maxsize=16_384)
def _plain(character: str) -> str:
    """Digits and marks become ASCII ones."""
    if character.isascii():
        return character
    if character in _WIDE_STOPS:
        return ","
    if character in _MINUS_SIGNS:
        return "-"
    if character.isdecimal():
        return str(int(character))
    return _WIDE_MARKS.sub("~", unicodedata.normalize("NFKC", character)).lower()


class Templates:
    """Learns what each site repeats, and remembers a block as long as pages keep showing it.

    A block is template once two pages of its site have shown it. A second fetch is the same page,
    and a copy is not given to `learn`. Each node learns alone, and afresh at each start.
    """

    def __init__(self, generation: int = GENERATION) -> None:
        self._generation = generation
        # By block: 0 for template, or the one page that has shown it.
        # Every page shows the empty block.
        self._young: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def find(self, site: str, texts: Iterable[str]) -> set[str]:
        """Those that are template."""
        return find_template(self._young, self._old, hash(site), texts)

    def knows(self, site: str) -> bool:
        return bool(self.find(site, [""]))

    def learn(self, url: str, texts: Iterable[str]) -> None:
        learn_template(self._young, self._old, hash(site_of(url)), hash(url), [*texts, ""])
        if len(self._young) >= self._generation:
            self._young, self._old = {}, self._young


Paragraph = tuple[str, list[bytes]]  # Its tag and its clauses.


class TextTree:
    """The tree of those of a page's paragraphs that are in `prose`.

    `normalised` has the page's title and then its blocks. Nodes have no spaces, since `bloom`
    needs none. What has them is made on demand.
    """

    def __init__(
        self, page: Page, normalised: Normalised, prose: dict[str, str], *, may_cut: bool = True
    ) -> None:
        self._page, self._prose = page, prose
        self.title = normalised.first_terms()
        found, self.headings = sort_blocks(page.blocks, normalised.bare.split(b"\0")[1:], prose)
        self.paragraphs = list(found.values())
        if len(found) < len(prose):
            self.paragraphs += Normalised(filterfalse(found.__contains__, prose)).bare.split(b"\0")
        self.text = b"\n".join(self.paragraphs)
        pieces = self.text.split(b"\n")
        self.clauses, size = clauses_among(pieces, SHORTEST_CLAUSE)
        # With no punctuation, its clauses end at certain letters.
        self.is_cut = may_cut and _lacks_stops(self.text, len(pieces), len(self.clauses), size)
        if self.is_cut:
            pieces = _CUT.sub(b"\n", self.text).split(b"\n")
            self.clauses, size = clauses_among(pieces, SHORTEST_CLAUSE)
        self.size = size + len(self.clauses)
        self.is_short = self.size < SHORTEST_TEXT or len(self.clauses) < FEWEST_CLAUSES

    def heading_terms(self) -> list[bytes]:
        return terms(
            clause_lines([" ".join(b.text for b in self._page.blocks if b.tag in HEADINGS)])
        )

    @lazy
    def spaced_paragraphs(self) -> list[Paragraph]:
        lines = clause_lines(self._prose)
        if self.is_cut:
            lines = _CUT.sub(b"\n", lines.replace(b" ", b""))
        clauses = split_clauses(lines)
        return list(compress(zip(self._prose.values(), clauses, strict=False), clauses))

    @lazy
    def spaced_clauses(self) -> list[bytes]:
        """In their order, each once."""
        return list(dict.fromkeys(one for _, clauses in self.spaced_paragraphs for one in clauses))


@lru_cache(maxsize=1024)
def site_of(url: str) -> str:
    """A URL's host and port, without `www.`. Any other name is a site of its own."""
    return found[1].lower() if (found := _SITE(url)) else url


def teasers_in(blocks: list[Block], prose: Mapping[str, str]) -> set[str]:
    """Short paragraphs that stand alone under linked headings. They tell of other pages."""
    starts = [n for n, b in enumerate(blocks) if b.link_length and _is_linked_heading(b)]
    if len(starts) < FEWEST_TEASERS:
        return set()
    teasers = set()
    for start, end in zip(starts, [*starts[1:], len(blocks)], strict=True):
        texts = [block.text for block in blocks[start:end] if block.text in prose]
        if len(texts) == 1 and len(texts[0].encode()) <= LONGEST_TEASER:
            teasers.add(texts[0])
    return teasers if len(teasers) >= FEWEST_TEASERS else set()


def _is_linked_heading(block: Block) -> bool:
    if 2 * block.link_length <= len(block.text):
        return False
    return block.tag in HEADINGS or (
        block.tag == "div" and len(block.text.encode()) >= SHORTEST_TITLE
    )
