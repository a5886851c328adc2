"""A page's main content, and the account of it that the index holds."""

from collections.abc import Sequence, Set
from typing import NamedTuple
from zlib import crc32

from distcrawl.core.lazy import lazy
from distcrawl.web.blocks import HEADINGS, Block
from distcrawl.web.neardup.outline import FIRST_LINES, outline, outlined, packed_lines, sizes_of
from distcrawl.web.neardup.tree import Normalised
from distcrawl.web.page import Page

LONGEST_NAME = 120  # Characters.
MENU = 3  # Links.


class Account(NamedTuple):
    """What a page is called and what it says, as far as the index can hold it."""

    title: str
    headline: str | int  # Empty if it has none. Its length, if the title starts with it.
    outline: bytes  # Of the other blocks.
    beside: int  # The hash of the longest paragraph outside the main content, or 0.
    is_mostly_template: bool
    layout: tuple[int, int]  # See `_layout_of`.


class Body:
    """A new page's main content, to be compared with the accounts of kept pages."""

    def __init__(
        self,
        page: Page,
        normalised: Normalised,
        template: Set[str],
        beside: str,
        *,
        is_mostly_template: bool,
    ) -> None:
        self._page, self.template = page, template
        place = self._headline_at = _place_of_headline(page.blocks)
        title = page.title[:LONGEST_NAME]
        headline = "" if place is None else page.blocks[place].text[:LONGEST_NAME]
        self.account = Account(
            title,
            len(headline) if title.startswith(headline) else headline,
            outline(page.blocks, normalised, place),
            crc32(beside.encode()) & 0xFFFF,
            is_mostly_template,
            _layout_of(page),
        )

    @lazy
    def blocks(self) -> list[Block]:
        return outlined(self._page.blocks, self._headline_at)

    @lazy
    def sizes(self) -> list[int]:
        return sizes_of(self.account.outline)

    def share_of(self, kept: Account) -> float:
        """How much of the text that is not template the kept page has too, block for block."""
        theirs = set(packed_lines(kept.outline))
        shared = sum([size for line, size in self._own_lines if line in theirs])
        return round(shared / max(1, self.own_size), 3)

    @lazy
    def _own_lines(self) -> list[tuple[int, int]]:
        """Those that are not template, packed, with their sizes."""
        lines = zip(packed_lines(self.account.outline), self.sizes, self.blocks, strict=True)
        return [(line, size) for line, size, block in lines if block.text not in self.template]

    @lazy
    def own_size(self) -> int:
        return sum([size for _, size in self._own_lines])


def _place_of_headline(blocks: list[Block]) -> int | None:
    for place, block in enumerate(blocks[:FIRST_LINES]):
        if block.tag == "h1":
            return place
    return 0 if blocks and blocks[0].tag in HEADINGS else None


def _layout_of(page: Page) -> tuple[int, int]:
    """How many links it has, and a hash of the first few, which are those of its menu."""
    return len(page.links), crc32(" ".join(page.links[:MENU]).encode()) & 0xFFFF


def layouts_differ(one: Sequence[int], other: Sequence[int]) -> bool:
    fewer, more = sorted((one[0], other[0]))
    return one[1] != other[1] and more > 1.5 * fewer
