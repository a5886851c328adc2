"""The text-structure tree: a page's title, headings, paragraphs and clauses, less its template.

Its text is in UTF-8, with case, width and punctuation normalised.
"""

import re
import string
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress

from distcrawl.web.blocks import HEADINGS, Block
from distcrawl.web.page import Page

SHORTEST_CLAUSE = 15  # In bytes: three English words or five Chinese characters.
LONGEST_CLAUSE = 200  # On average, in a text that has punctuation.

NEXT_TEXT = "\x00"  # The HTML parser lets none through.
_PIECE = 1_000  # Characters. Normalising is quadratic in a run of combining marks.
_MOST_REPLACED = 50
_ASCII = bytes(range(128))
_STOPS = b",.;:!?|()"
_STOPS_TO_LINES = bytes.maketrans(_STOPS, b"\n" * len(_STOPS))
_MARKS = bytes(set(string.punctuation.encode()) - set(_STOPS)) + b"\t\r"
_WIDE_STOPS = "，。、；：！？（）।،؛؟"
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

_TEMPLATE = 0

# Lengths are in UTF-8 bytes, by which a Chinese sentence weighs about as much as an English one.
SHORTEST_PARAGRAPH = 30
SHORTEST_TEXT = 200
FEWEST_CLAUSES = 5
MOST_LINKED = 0.3  # Of a paragraph's characters.

_SITE = re.compile(r"\w+://(?:www\.)?([^/?#]+)").match


def split_clauses(lines: bytes) -> list[list[bytes]]:
    """Each text's clauses, from `clause_lines`."""
    return [
        [one for one in map(bytes.strip, text.split(b"\n")) if len(one) >= SHORTEST_CLAUSE]
        for text in lines.split(b"\0")
    ]


def normalise_texts(texts: Iterable[str]) -> list[bytes]:
    """Each text whole, in the form that clauses have."""
    return [b" ".join(text.split()) for text in clause_lines(texts).split(b"\0")]


def clause_lines(texts: Iterable[str]) -> bytes:
    """Normalised, with a line break for each stop and a zero byte between texts."""
    joined = NEXT_TEXT.join(texts)
    encoded = (joined if joined.isascii() else _normalise(joined)).encode()
    return encoded.lower().translate(_STOPS_TO_LINES, _MARKS)


def _lacks_stops(lines: bytes, paragraphs: int) -> bool:
    """By its script, or else by the length of its clauses."""
    may_be_such = b"\xe0" in lines or b"\xe1" in lines
    if may_be_such and 6 * sum(map(lines.count, _SCRIPTS_WITHOUT_STOPS)) > len(lines):
        return True
    return len(lines) > LONGEST_CLAUSE * (1 + lines.count(b"\n") + paragraphs)


def terms(clause: bytes) -> list[bytes]:
    """Words, or overlapping pairs of characters where the script has no spaces."""
    if clause.isascii():
        return clause.split()
    return [(pair or word).encode() for pair, word in _TERM.findall(clause.decode())]


def _normalise(text: str) -> str:
    """Few of a text's distinct characters change, so each of those is replaced in turn."""
    wide = set(_PLAIN_IDEOGRAPHS.sub("", text.encode().translate(None, _ASCII).decode()))
    changed = {one: plain for one in wide if (plain := _plain(one)) != one}
    if any(map(unicodedata.combining, changed)):
        pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
        text = "".join([unicodedata.normalize("NFC", piece) for piece in pieces])
        changed = {one: plain for one in set(text) if (plain := _plain(one)) != one}
    if len(changed) > _MOST_REPLACED:
        return text.translate(str.maketrans(changed))
    for one, plain in changed.items():
        text = text.replace(one, plain)
    return text


@lru_cache(maxsize=16_384)
def _plain(character: str) -> str:
    if character in _WIDE_STOPS:
        return ","
    return _WIDE_MARKS.sub("", unicodedata.normalize("NFKC", character)).lower()


class Templates:
    """Learns what each site repeats, and remembers a block as long as pages keep showing it.

    A block is template once two pages of its site have shown it. A second fetch is the same page,
    and a copy is not given to `learn`. Each node learns alone, and afresh at each start.
    """

    def __init__(self, generation: int = GENERATION) -> None:
        self._generation = generation
        # By block: _TEMPLATE, or the one page that has shown it. Every page shows the empty block.
        self._young: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def find(self, site: str, texts: Iterable[str]) -> set[str]:
        """Those that are template."""
        site_key, young, old = hash(site), self._young, self._old
        return {
            text
            for text in texts
            if young.get(key := site_key ^ hash(text), old.get(key)) == _TEMPLATE
        }

    def knows(self, site: str) -> bool:
        return bool(self.find(site, [""]))

    def learn(self, url: str, texts: Iterable[str]) -> None:
        page, site_key, young, old = hash(url), hash(site_of(url)), self._young, self._old
        for text in chain(texts, [""]):
            key = site_key ^ hash(text)
            young[key] = page if young.get(key, old.get(key, page)) == page else _TEMPLATE
        if len(young) >= self._generation:
            self._young, self._old = {}, young


Paragraph = tuple[str, list[bytes]]  # Its tag and its clauses.


@dataclass(frozen=True, slots=True)
class TextTree:
    title: bytes
    headings: list[bytes]
    paragraphs: list[Paragraph]
    clauses: list[bytes]  # Of all paragraphs, each once.
    text: bytes  # Those clauses, one to a line.
    is_cut: bool  # It has no punctuation, so its clauses end at certain letters.

    @property
    def is_short(self) -> bool:
        return len(self.text) < SHORTEST_TEXT or len(self.clauses) < FEWEST_CLAUSES


def site_of(url: str) -> str:
    """A URL's host and port, without `www.`. Any other name is a site of its own."""
    return found[1].lower() if (found := _SITE(url)) else url


def build_tree(page: Page, prose: Mapping[str, str], *, may_cut: bool = True) -> TextTree:
    """The tree of those of the page's paragraphs that are in `prose`."""
    title, *headings = normalise_texts(
        [page.title, *[block.text for block in page.blocks if block.tag in HEADINGS]]
    )
    lines = clause_lines(prose)
    if is_cut := may_cut and _lacks_stops(lines, len(prose)):
        lines = _CUT.sub(b"\n", lines.replace(b" ", b""))
    by_paragraph = split_clauses(lines)
    clauses = list(dict.fromkeys(chain.from_iterable(by_paragraph)))
    return TextTree(
        title=title,
        headings=list(filter(None, headings)),
        paragraphs=list(compress(zip(prose.values(), by_paragraph, strict=False), by_paragraph)),
        clauses=clauses,
        text=b"\n".join(clauses),
        is_cut=is_cut,
    )


def prose_of(blocks: list[Block]) -> dict[str, str]:
    """Each paragraph's text, with its tag."""
    return {
        text: tag
        for tag, text, link_length in blocks
        if (len(text) >= SHORTEST_PARAGRAPH or len(text.encode()) >= SHORTEST_PARAGRAPH)
        and (not link_length or link_length <= MOST_LINKED * len(text))
        and tag not in HEADINGS
    }
