"""A page's outline: a few bytes for each block, by which a later page finds what it has changed.

Similarity cannot tell a copy from a page that gives other facts in the same words, since the facts
may be a hundredth of the text. The outline says where two pages differ, and in what way.
"""

import re
import string
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from math import isqrt
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

import stringzilla

from distcrawl.web.blocks import Block
from distcrawl.web.neardup.scan import FIGURE_COUNTS, outline_lines
from distcrawl.web.neardup.tree import Normalised

MOST_LINES = 300
FIRST_LINES = 180  # These always come before the middle.

_SPAN = 40  # Blocks, among which a long page's middle starts or ends.
_LONGEST_ROW = 80
# The least packed lines with 4 and with 25 bytes of words. A figure alone is no anchor, and a
# short block that comes twice may mean something else in each place.
_ANCHOR, _TELLING = (isqrt(4 * size) << 56 for size in (4, 25))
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
        return self.root * self.root // 4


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
    signed = _MINUS.sub(b"00", normalised.marked)
    figures = stringzilla.translate(signed, _TO_FIGURES).split(b"\0")[1:]
    middle = _middle(blocks)
    for texts in (wordings, figures):
        if middle:
            texts[middle] = [b" ".join(texts[middle])]
        if left_out is not None:
            del texts[left_out]
    return outline_lines(wordings, figures)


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


def packed_lines(outline: bytes) -> tuple[int, ...]:
    """Each line as one number, which is enough to tell equal ones."""
    return struct.unpack(f"<{len(outline) // _LINE.size}Q", outline)


def sizes_of(outline: bytes) -> list[int]:
    return [root * root // 4 for root in outline[_LINE.size - 1 :: _LINE.size]]


def sizes_with_figures(outline: bytes) -> list[int]:
    return [root * root // 4 for _, _, figures, _, root in _LINE.iter_unpack(outline) if figures]


def changes(kept_outline: bytes, new_outline: bytes) -> Iterator[Change]:
    """The new page's blocks that the kept page lacks. What it only leaves out is no change.

    Blocks that each page has once are anchors. What follows an anchor in one page is compared with
    what follows it in the other, so the time is linear and moved blocks are no change.
    """
    if kept_outline == new_outline:
        return
    kept, new = packed_lines(kept_outline), packed_lines(new_outline)
    before, after = Counter(kept), Counter(new)
    shared = before.keys() & after.keys()
    anchors = {line for line in shared if line >= _ANCHOR and before[line] == after[line] == 1}
    repeated = {line for line in shared - anchors if line >= _TELLING}
    theirs, ours = _gaps(kept, anchors, repeated), _gaps(new, anchors, repeated)
    last = next(filter(anchors.__contains__, reversed(new)), -1)
    for anchor, gap in ours.items():
        others = theirs.get(anchor, [])
        if len(gap) != len(others) or any(
            new[i] != kept[j] for i, j in zip(gap, others, strict=True)
        ):
            lines = _lines_at(others, kept_outline), _lines_at(gap, new_outline)
            yield from _changes_in(*lines, anchor == last)


Gap = dict[int, Line]  # By the block's index.


def _gaps(
    lines: Iterable[int], anchors: set[int], left_out: set[int]
) -> dict[int | None, list[int]]:
    """The indexes of the lines that follow each anchor."""
    anchor = None
    gaps: dict[int | None, list[int]] = {}
    for index, line in enumerate(lines):
        if line in anchors:
            anchor = line
        elif line not in left_out:
            gaps.setdefault(anchor, []).append(index)
    return gaps


def _lines_at(indexes: list[int], outline: bytes) -> Gap:
    return {n: tuple.__new__(Line, _LINE.unpack_from(outline, n * _LINE.size)) for n in indexes}


def _changes_in(kept: Gap, new: Gap, is_at_end: bool) -> Iterator[Change]:
    if kept and len(kept) + len(new) > 2:
        _remove_joined(kept, new)
        _remove_joined(new, kept)
    for index, line, other in _take_pairs(kept, new):
        if line != other:
            differ = bool(line.figures and other.figures) and line.figures != other.figures
            as_many = line.figures % FIGURE_COUNTS == other.figures % FIGURE_COUNTS
            is_renumbered = differ and as_many and _are_near(line.size, other.size)
            how = How.RENUMBERED if is_renumbered else How.REWORDED
            yield Change(index, how, other.size, differ, is_at_end)
    size = sum([line.size for line in kept.values()])
    figures = {line.figures for line in kept.values()} - {0}
    shapes = {(line.root, line.figures % FIGURE_COUNTS) for line in kept.values() if line.figures}
    for index, line in new.items():
        how = How.REPLACED if kept else How.ADDED
        differ = bool(line.figures and figures) and line.figures not in figures
        roots = range(line.root - 2, line.root + 3) if differ and line.size < _LONGEST_ROW else ()
        if any((root, line.figures % FIGURE_COUNTS) in shapes for root in roots):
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
        if set(map(key, kept.values())).isdisjoint(map(key, new.values())):
            continue
        waiting: dict[object, list[int]] = {}
        for index, line in reversed(kept.items()):
            waiting.setdefault(key(line), []).append(index)
        for index, line in list(new.items()):
            if others := waiting.get(key(line)):
                del new[index]
                yield index, line, kept.pop(others.pop())


def _are_near(one: int, other: int) -> bool:
    return abs(one - other) <= 10 + max(one, other) / 8
