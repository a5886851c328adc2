"""A page's outline: a few bytes for each block, by which a later page finds what it has changed.

Similarity cannot tell a copy from a page that gives other facts in the same words, since the facts
may be a hundredth of the text. The outline says where two pages differ, and in what way.
"""

import re
import string
import struct
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import partial
from math import isqrt
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from distcrawl.web.blocks import Block
from distcrawl.web.neardup.tree import Normalised

MOST_LINES = 300
FIRST_LINES = 180  # These always come before the middle.

_SPAN = 40  # Blocks, among which a long page's middle starts or ends.
_END = 12  # Bytes of words.
_COUNTS = 8  # Figures are counted modulo this.
_LONGEST_ROW = 80
_TELLING = 25  # Bytes of words. A shorter block may mean something else in another place.
_PAIRED_BY = attrgetter("head", "tail", "words"), attrgetter("head"), attrgetter("tail")
_LINE = struct.Struct("<HHHBB")
_DIGITS = string.digits.encode()
_NOT_WORDS = _DIGITS + b"\n"
_MINUS = re.compile(rb"-(?=\d)(?<!\w-)")
_TO_FIGURES = bytes(byte if byte in _DIGITS + b"\0" else 32 for byte in range(256))


class Line(NamedTuple):
    """Hashes of a block's parts."""

    head: int
    tail: int
    figures: int  # 0 if it has none. The low bits count them.
    words: int
    root: int  # Twice the square root of its size, which fits a byte.

    @property
    def size(self) -> int:
        """About how many bytes its words have."""
        return self.root**2 // 4


class How(Enum):
    RENUMBERED = auto()  # Much the same words as a block of the other page, and as many figures.
    REWORDED = auto()  # It starts or ends as that block does.
    RELABELLED = auto()  # Like a row: short, and as long as a block there with as many figures.
    REPLACED = auto()  # The other page has something else in its place.
    ADDED = auto()


class Change(NamedTuple):
    block: int  # Its index in the new page.
    how: How
    other_size: int  # Of what the other page has in its place.
    has_other_figures: bool  # That has figures too, and not the same.
    is_at_end: bool  # Nothing that both pages have comes after it.


def outline(blocks: list[Block], normalised: Normalised, left_out: int | None) -> bytes:
    """Of the blocks that `outlined` gives. `normalised` has a title, and then the blocks."""
    wordings = normalised.bare.translate(None, _NOT_WORDS).split(b"\0")[1:]
    figures = _MINUS.sub(b"00", normalised.marked).translate(_TO_FIGURES).split(b"\0")[1:]
    for texts in (wordings, figures):
        if middle := _middle(blocks):
            texts[middle] = [b" ".join(texts[middle])]
        if left_out is not None:
            del texts[left_out]
    pack = _LINE.pack
    return b"".join(
        [
            pack(
                crc32(words[:_END]) & 0xFFFF,
                crc32(words[-_END:]) & 0xFFFF,
                (crc32(b" ".join(some)) % 0x1FFF + 1) * _COUNTS + len(some) % _COUNTS
                if some
                else 0,
                crc32(words) & 0xFF,
                isqrt(4 * size) if (size := len(words)) < 16_000 else 255,
            )
            for words, some in zip(wordings, map(bytes.split, figures), strict=True)
        ]
    )


def outlined(blocks: list[Block], left_out: int | None) -> list[Block]:
    """A page's blocks, less its headline, and with the middle of a long page as one."""
    some = blocks.copy()
    if middle := _middle(blocks):
        some[middle] = [Block("p", " ".join([block.text for block in blocks[middle]]), 0)]
    if left_out is not None:
        del some[left_out]
    return some


def _middle(blocks: list[Block]) -> slice | None:
    """The text says where it starts and ends, so a copy with a few more blocks has the same."""
    if len(blocks) <= MOST_LINES:
        return None

    def least(places: range) -> int:
        return min(places, key=lambda place: crc32(blocks[place].text.encode()))

    start = least(range(FIRST_LINES, FIRST_LINES + _SPAN))
    return slice(start, least(range(len(blocks) - 2 * _SPAN, len(blocks) - _SPAN)))


def lines_of(packed: bytes) -> list[Line]:
    return list(map(partial(tuple.__new__, Line), _LINE.iter_unpack(packed)))


def packed_lines(packed: bytes) -> Iterable[int]:
    """Quicker, for telling equal lines."""
    return array("Q", packed)


def sizes_of(packed: bytes) -> list[int]:
    return [root * root // 4 for root in packed[_LINE.size - 1 :: _LINE.size]]


def changes(kept: list[Line], new: list[Line]) -> Iterator[Change]:
    """The new page's blocks that the kept page lacks. What it only leaves out is no change.

    Blocks that each page has once are anchors. What follows an anchor in one page is compared with
    what follows it in the other, so the time is linear and moved blocks are no change.
    """
    anchors = _single(kept) & _single(new)
    repeated = {line for line in set(kept).intersection(new) if line.size >= _TELLING} - anchors
    before, after = _gaps(kept, anchors, repeated), _gaps(new, anchors, repeated)
    last = next(reversed(after))
    for anchor, gap in after.items():
        if gap:
            yield from _changes_in(before[anchor], gap, anchor is last and anchor is not None)


Gap = dict[int, Line]  # By the block's index.


def _single(lines: list[Line]) -> set[Line]:
    """A figure alone is no anchor, since it means something else in another place."""
    return {line for line, count in Counter(lines).items() if count == 1 and line.size > 3}


def _gaps(lines: list[Line], anchors: set[Line], left_out: set[Line]) -> dict[Line | None, Gap]:
    gap: Gap = {}
    gaps: dict[Line | None, Gap] = {None: gap}
    for index, line in enumerate(lines):
        if line in anchors:
            gap = gaps[line] = {}
        elif line not in left_out:
            gap[index] = line
    return gaps


def _changes_in(kept: Gap, new: Gap, is_at_end: bool) -> Iterator[Change]:
    if kept and len(kept) + len(new) > 2:
        _remove_joined(kept, new)
        _remove_joined(new, kept)
    for index, line, other in _take_pairs(kept, new):
        if line != other:
            differ = bool(line.figures and other.figures) and line.figures != other.figures
            as_many = line.figures % _COUNTS == other.figures % _COUNTS
            is_renumbered = differ and as_many and _are_near(line.size, other.size)
            how = How.RENUMBERED if is_renumbered else How.REWORDED
            yield Change(index, how, other.size, differ, is_at_end)
    size = sum([line.size for line in kept.values()])
    figures = {line.figures for line in kept.values()} - {0}
    shapes = {(line.root, line.figures % _COUNTS) for line in kept.values() if line.figures}
    for index, line in new.items():
        how = How.REPLACED if kept else How.ADDED
        differ = bool(line.figures and figures) and line.figures not in figures
        roots = range(line.root - 2, line.root + 3) if differ and line.size < _LONGEST_ROW else ()
        if any((root, line.figures % _COUNTS) in shapes for root in roots):
            how = How.RELABELLED
        yield Change(index, how, size, differ, is_at_end)


def _remove_joined(wholes: Gap, parts: Gap) -> None:
    """Remove each block that the other page has in several parts, and those parts."""
    heads = {line.head: index for index, line in parts.items()}
    tails = {line.tail: index for index, line in parts.items()}
    for index, whole in list(wholes.items()):
        span = range(heads.get(whole.head, MOST_LINES), tails.get(whole.tail, -1) + 1)
        if len(span) < 2 or not all(part in parts for part in span):
            continue
        if _are_near(whole.size, sum([parts[part].size for part in span])):
            del wholes[index]
            for part in span:
                del parts[part]


def _take_pairs(kept: Gap, new: Gap) -> Iterator[tuple[int, Line, Line]]:
    """Pair blocks in their order: by all their words, then by their starts, then by their ends."""
    for key in _PAIRED_BY:
        if not (kept and new):
            return
        waiting: dict[object, list[int]] = {}
        for index, line in reversed(kept.items()):
            waiting.setdefault(key(line), []).append(index)
        for index, line in list(new.items()):
            if others := waiting.get(key(line)):
                del new[index]
                yield index, line, kept.pop(others.pop())


def _are_near(one: int, other: int) -> bool:
    return abs(one - other) <= 10 + max(one, other) / 8
