"""A page's blocks with the measures by which its main text is chosen, and which are still kept."""

from itertools import accumulate, compress
from operator import mul

from distcrawl.web.blocks import HEADINGS, Block, Region, names

# Lengths of prose are in UTF-8 bytes, by which a Chinese sentence weighs as much as an English one.
_SENTENCE = 50
_TITLES = names("h1 h2 h3")
_LONGEST_TITLE = 1_000


def prose_lengths(blocks: list[Block]) -> list[int]:
    """For each, the length of its text outside links; 0 for headings, links and short lines."""
    lengths = []
    for block in blocks:
        text, linked = block.text, block.link_length
        length = len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
        if length < _SENTENCE or linked * 2 > len(text) or block.tag in HEADINGS:
            length = 0
        elif linked:
            length -= length * linked // len(text)
        lengths.append(length)
    return lengths


def is_link(block: Block) -> bool:
    return block.link_length * 10 > len(block.text) * 7


class Outline:
    """Measures any region in constant time. After dropping regions, call `recount`."""

    def __init__(self, blocks: list[Block], root: Region, title: str) -> None:
        self.blocks = blocks
        self.root = root
        self.kept = [True] * len(blocks)
        self.headline = _headline_of(blocks, title[:_LONGEST_TITLE].casefold())  # An index, or -1.
        self.prose = prose_lengths(blocks)
        self.prose_before = [0, *accumulate(self.prose)]
        self._lengths = [len(block.text) for block in blocks]
        self._length_before = [0, *accumulate(self._lengths)]
        self._linked = [block.link_length for block in blocks]
        self._linked_before = [0, *accumulate(self._linked)]
        self._has_dropped = False

    @property
    def all_prose(self) -> int:
        return self.prose_before[-1]

    def prose_in(self, region: Region) -> int:
        return self.prose_before[region.end] - self.prose_before[region.start]

    def length_of(self, region: Region) -> int:
        return self._length_before[region.end] - self._length_before[region.start]

    def linked_in(self, region: Region) -> int:
        return self._linked_before[region.end] - self._linked_before[region.start]

    def kept_after_headline(self, region: Region) -> int:
        """The length of the region's kept text, less what comes before the headline."""
        start, end = region.start, region.end
        start = self.headline if start < self.headline < end else start
        return sum(compress(self._lengths[start:end], self.kept[start:end]))

    def kept_links_in(self, region: Region) -> int:
        start, end = region.start, region.end
        return sum(compress(self._linked[start:end], self.kept[start:end]))

    def has_headline(self, region: Region) -> bool:
        return region.start <= self.headline < region.end

    def blocks_in(self, region: Region) -> list[Block]:
        return self.blocks[region.start : region.end]

    def kept_in(self, start: int, end: int) -> list[int]:
        return list(compress(range(start, end), self.kept[start:end]))

    def drop(self, region: Region) -> None:
        self.kept[region.start : region.end] = [False] * (region.end - region.start)
        self._has_dropped = True

    def recount(self) -> None:
        """Leave what was dropped out of the prose."""
        if self._has_dropped:
            self.prose = list(map(mul, self.prose, self.kept))
            self.prose_before = [0, *accumulate(self.prose)]
            self._has_dropped = False


def _headline_of(blocks: list[Block], title: str) -> int:
    """The heading that best combines being much of the title, being an h1, and being no link."""
    best, best_rank = -1, (0, 0)
    for index, block in enumerate(blocks):
        if block.tag in _TITLES:
            tag, text, linked = block
            is_in_title = len(text) * 3 > len(title) and text.casefold() in title
            rank = 4 * is_in_title + 3 * (tag == "h1") - 2 * (linked > 0), len(text) * is_in_title
            if rank > best_rank:
                best, best_rank = index, rank
    return best
