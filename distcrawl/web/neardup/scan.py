"""The loops over a page's blocks and clauses. This module is compiled."""

from collections.abc import Iterable
from math import isqrt

from zlib_ng.zlib_ng import crc32

from distcrawl.web.blocks import HEADINGS, Block

SHORTEST_PARAGRAPH = 30  # Bytes of UTF-8.
MOST_LINKED = 0.3  # Of a paragraph's characters.
FIGURE_COUNTS = 8  # An outline counts a block's figures modulo this.

_TEMPLATE = 0
_END = 12  # Bytes of words.


def prose_of(blocks: list[Block], left_out: dict[str, str]) -> dict[str, str]:
    """Each paragraph's text, with its tag."""
    prose = {}
    for block in blocks:
        text, linked = block.text, block.link_length
        if (
            linked <= MOST_LINKED * len(text)
            and (len(text) >= SHORTEST_PARAGRAPH or len(text.encode()) >= SHORTEST_PARAGRAPH)
            and text not in left_out
            and block.tag not in HEADINGS
        ):
            prose[text] = block.tag
    return prose


def sort_blocks(
    blocks: list[Block], bare: list[bytes], prose: dict[str, str]
) -> tuple[dict[str, bytes], list[bytes]]:
    """From the blocks' `bare` texts: those of the prose, by its texts, and those of headings."""
    paragraphs, headings = {}, []
    if len(bare) != len(blocks):
        raise ValueError("a block has a zero byte in its text")
    for index in range(len(blocks)):
        text = blocks[index].text
        if text in prose:
            paragraphs[text] = bare[index]
        elif bare[index] and blocks[index].tag in HEADINGS:
            headings.append(bare[index])
    return paragraphs, headings


def clauses_among(pieces: list[bytes], shortest: int) -> tuple[set[bytes], int]:
    """The distinct pieces that are long enough, and their total length."""
    clauses: set[bytes] = set()
    size = 0
    for piece in pieces:
        if len(piece) >= shortest and piece not in clauses:
            clauses.add(piece)
            size += len(piece)
    return clauses, size


def find_template(
    young: dict[int, int], old: dict[int, int], site: int, texts: Iterable[str]
) -> set[str]:
    """See `tree.Templates`. Sites, pages and blocks are known by their hashes."""
    template = set()
    for text in texts:
        key = site ^ hash(text)
        shown_by = young.get(key)
        if shown_by is None:
            shown_by = old.get(key)
        if shown_by == _TEMPLATE:
            template.add(text)
    return template


def learn_template(
    young: dict[int, int], old: dict[int, int], site: int, page: int, texts: Iterable[str]
) -> None:
    for text in texts:
        key = site ^ hash(text)
        if young.setdefault(key, old.get(key, page) if old else page) != page:
            young[key] = _TEMPLATE


def outline_lines(wordings: list[bytes], figures: list[bytes]) -> bytes:
    """An `outline.Line` for each block, packed. Spaces part a block's figures."""
    lines = bytearray(8 * len(wordings))
    for index in range(len(wordings)):
        words, some, at = wordings[index], figures[index].split(), 8 * index
        size, whole = len(words), crc32(words)
        _put(lines, at, crc32(words[:_END]) if size > _END else whole)
        _put(lines, at + 2, crc32(words[size - _END :]) if size > _END else whole)
        if some:
            number = crc32(b" ".join(some))
            _put(lines, at + 4, (number % 0x1FFF + 1) * FIGURE_COUNTS + len(some) % FIGURE_COUNTS)
        lines[at + 6] = whole & 0xFF
        lines[at + 7] = isqrt(4 * size) if size < 16_000 else 255
    return bytes(lines)


def _put(lines: bytearray, at: int, number: int) -> None:
    """Its low 16 bits."""
    lines[at], lines[at + 1] = number & 0xFF, number >> 8 & 0xFF
