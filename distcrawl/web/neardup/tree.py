"""The text-structure tree: a page's title, headings, paragraphs and clauses, less its template.

Its text is in UTF-8, with case, width and punctuation normalised.
"""

import re
import string
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain, compress

from distcrawl.web.blocks import HEADINGS, Block, linked_length
from distcrawl.web.page import Page

SHORTEST_CLAUSE = 15  # In bytes: three English words or five Chinese characters.

_NEXT_TEXT = "\x00"  # The HTML parser lets none through.
_PIECE = 1_000  # Characters. NFKC is quadratic in a run of combining marks.
_STOPS = b",.;:!?|()"
_STOPS_TO_LINES = bytes.maketrans(_STOPS, b"\n" * len(_STOPS))
_MARKS = bytes(set(string.punctuation.encode()) - set(_STOPS)) + b"\t\r"
_WIDE_STOPS = "，。、；：！？（）।،؛؟"
_WIDE_MARKS = re.compile(r"[^\x00-\x7f\w]+")
_IDEOGRAPHS = "\u3040-\u9fff"  # With kana. These scripts put no spaces between words.
_TERM = re.compile(rf"(?=([{_IDEOGRAPHS}]{{1,2}}))|([^\s{_IDEOGRAPHS}]+)")

GENERATION = 100_000  # Blocks. Two generations take about 20 MB.
PAGES_TO_LEARN = 2
OWN_PROSE = 100  # Characters.

_TEMPLATE = 0

# Lengths are in UTF-8 bytes, by which a Chinese sentence weighs about as much as an English one.
SHORTEST_PARAGRAPH = 30
SHORTEST_TEXT = 250
FEWEST_CLAUSES = 5
MOST_LINKED = 0.3  # Of a paragraph's characters.

_SITE = re.compile(r"\w+://(?:www\.)?([^/?#]+)").match


def split_clauses(texts: Iterable[str], shortest: int = SHORTEST_CLAUSE) -> list[list[bytes]]:
    """Each text's clauses."""
    joined = _NEXT_TEXT.join([text if text.isascii() else _normalise(text) for text in texts])
    lines = joined.encode().lower().translate(_STOPS_TO_LINES, _MARKS)
    return [
        [clause for clause in map(bytes.strip, text.split(b"\n")) if len(clause) >= shortest]
        for text in lines.split(_NEXT_TEXT.encode())
    ]


def normalise_texts(texts: Iterable[str]) -> list[bytes]:
    """Each text whole, in the form that clauses have. Those with no words are left out."""
    return [b" ".join(b" ".join(text).split()) for text in split_clauses(texts, 1) if text]


def terms(clause: bytes) -> list[bytes]:
    """Words, or overlapping pairs of characters where the script has no spaces."""
    if clause.isascii():
        return clause.split()
    return [(pair or word).encode() for pair, word in _TERM.findall(clause.decode())]


def _normalise(text: str) -> str:
    if len(text) > _PIECE:
        return "".join([_normalise(text[i : i + _PIECE]) for i in range(0, len(text), _PIECE)])
    for stop in _WIDE_STOPS:  # First, since NFKC is quick on text that it leaves as it is.
        text = text.replace(stop, ",")
    return _WIDE_MARKS.sub("", unicodedata.normalize("NFKC", text)).lower()


class Templates:
    """Learns what each site repeats, and remembers a block as long as pages keep showing it.

    A block is template once two distinct pages of its site have shown it. A page is not distinct
    from one with the same title unless it has prose of its own, so neither a second fetch nor a
    plain copy turns an article into template. Each node learns alone, and afresh at each start.
    Where two have learned differently, copies look less alike than they are, and both are kept.
    """

    def __init__(self, generation: int = GENERATION) -> None:
        self._generation = generation
        # By block: _TEMPLATE, or the title that it came with. By site: its distinct pages.
        self._young: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def knows(self, site: str) -> bool:
        return self._pages_of(site) >= PAGES_TO_LEARN

    def learn(
        self, site: str, title: bytes, main: Collection[str], rest: Iterable[str]
    ) -> set[str]:
        """Learn a page's blocks, and give those that were template already."""
        page, site_key, young, old = hash((title,)), hash(site), self._young, self._old
        keys = {text: site_key ^ hash(text) for text in chain(main, rest)}
        states = {text: young.get(key, old.get(key)) for text, key in keys.items()}
        has_own_prose = sum([len(text) for text in main if states[text] is None]) >= OWN_PROSE
        is_distinct = has_own_prose or page not in states.values()
        young[site_key] = self._pages_of(site) + is_distinct
        for key, state in zip(keys.values(), states.values(), strict=True):
            young[key] = page if state is None else _TEMPLATE if is_distinct else state
        if len(young) >= self._generation:
            self._young, self._old = {}, young
        return {text for text, state in states.items() if state == _TEMPLATE}

    def _pages_of(self, site: str) -> int:
        return self._young.get(hash(site)) or self._old.get(hash(site), 0)


Paragraph = tuple[str, list[bytes]]  # Its tag and its clauses.


@dataclass(frozen=True, slots=True)
class TextTree:
    title: bytes
    headings: list[bytes]
    paragraphs: list[Paragraph]
    clauses: list[bytes]  # Of all paragraphs, each once.
    text: bytes  # Those clauses, one to a line.
    is_listing: bool

    @property
    def is_short(self) -> bool:
        return len(self.text) < SHORTEST_TEXT or len(self.clauses) < FEWEST_CLAUSES


def site_of(url: str) -> str:
    """A URL's host and port, without `www.`. Any other name is a site of its own."""
    return found[1].lower() if (found := _SITE(url)) else url


def build_tree(url: str, page: Page, templates: Templates) -> TextTree:
    """`templates` learns from the page."""
    site, title = site_of(url), b"".join(normalise_texts([page.title]))
    is_known = templates.knows(site)
    main = _prose(page.blocks)
    around = main if len(page.all_blocks) == len(page.blocks) else _prose(page.all_blocks)
    template = templates.learn(site, title, main, () if around is main else around)
    own = {text: tag for text, tag in main.items() if text not in template} if template else main
    if is_known and len("".join(own).encode()) < SHORTEST_TEXT:
        # The main content was template or nearly empty, so the page's text lies outside it.
        own = {text: tag for text, tag in around.items() if text not in template}
    by_paragraph = split_clauses(own)
    paragraphs = list(compress(zip(own.values(), by_paragraph, strict=False), by_paragraph))
    clauses = list(dict.fromkeys(chain.from_iterable(by_paragraph)))
    return TextTree(
        title=title,
        headings=normalise_texts([block.text for block in page.blocks if block.tag in HEADINGS]),
        paragraphs=paragraphs,
        clauses=clauses,
        text=b"\n".join(clauses),
        is_listing=2 * linked_length(page.blocks) > len(page.text),
    )


def _prose(blocks: list[Block]) -> dict[str, str]:
    """Each paragraph's text, with its tag."""
    return {
        text: tag
        for tag, text, link_length in blocks
        if (not link_length or link_length <= MOST_LINKED * len(text))
        and (len(text) >= SHORTEST_PARAGRAPH or len(text.encode()) >= SHORTEST_PARAGRAPH)
        and tag not in HEADINGS
    }
