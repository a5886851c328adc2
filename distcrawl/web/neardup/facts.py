"""Whether a page that reads like a kept one says something of its own.

A copy may add a little, leave out a little and, on another site, reword. It does not put something
else in the place of what the kept page says.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from itertools import takewhile
from operator import eq
from typing import NamedTuple
from zlib import crc32

from distcrawl.web.blocks import HEADINGS, Block
from distcrawl.web.neardup.outline import Change, How, Line, bounded, changes, lines_of, outline
from distcrawl.web.neardup.tree import normalise_texts, terms
from distcrawl.web.page import Page

SENTENCE = 40  # Bytes of words. A shorter block is a label, a byline or a counter.
FOOTNOTE = 300  # A notice under a print copy is no longer.
LABELS = 2  # That may differ between copies, on top of a share of the page's blocks.
FACT = 2  # The weight of other figures that keeps a page.
MOST_WORDS = 12  # Of a headline, that are looked for in the text.
LONGEST_NAME = 120  # Characters.

_CLOCK = re.compile(r"\d:\d\d").search
_TWO_FIGURES = re.compile(r"\d\D{2,40}\d").search
_DATE = re.compile(r"\d:\d\d|(?<!\d)20\d\d(?!\d)").search
_UNIT = "[$¢-¥฿₠-⃀﷼￥°℃℉%元円]"
_AMOUNT = re.compile(rf"{_UNIT} ?\d|\d ?{_UNIT}|(?<![\d.])\d+[.,]\d\d?(?![\d.])").search
_PARTS = re.compile(r"\s[-–—·•»/]+\s|[|｜:：_()（）\[\]【】]").split
_SECTION_NUMBER = re.compile(r"^(?:\w{1,3}\.)+\s+")
_WORDS = re.compile(r"[^\W\d_]+").findall


Changed = tuple[Change, Block, int]  # With the block and its size.


class Names(NamedTuple):
    title: str
    headline: str  # Empty if it has none.


class Account(NamedTuple):
    """What a page is called and what it says, as far as the index can hold it."""

    title: str
    headline: str  # Empty if it has none.
    outline: bytes  # Of the other blocks.
    beside: int  # The hash of the longest paragraph outside the main content, or 0.
    is_mostly_template: bool


class Body:
    """A new page's main content, to be compared with the accounts of kept pages."""

    def __init__(
        self, page: Page, template: Set[str], beside: str, *, is_mostly_template: bool
    ) -> None:
        self._template = template
        blocks, headline = page.blocks, ""
        tags = [block.tag for block in blocks]
        place = tags.index("h1") if "h1" in tags else 0
        if tags and tags[place] in HEADINGS:
            headline, blocks = blocks[place].text, blocks[:place] + blocks[place + 1 :]
        self._blocks = bounded(blocks)
        self.account = Account(
            page.title[:LONGEST_NAME],
            headline[:LONGEST_NAME],
            outline(self._blocks),
            crc32(beside.encode()),
            is_mostly_template,
        )

    @cached_property
    def lines(self) -> list[Line]:
        return lines_of(self.account.outline)

    def share_of(self, kept: Account) -> float:
        """How much of the text that is not template the kept page has too, block for block."""
        theirs = set(lines_of(kept.outline))
        shared = sum([line.size for line in self._own_lines if line in theirs])
        return round(shared / max(1, sum([line.size for line in self._own_lines])), 3)

    @cached_property
    def _own_lines(self) -> list[Line]:
        pairs = zip(self.lines, self._blocks, strict=True)
        return [line for line, block in pairs if block.text not in self._template]

    def is_reworded(self, kept: Account) -> bool:
        """An excerpt is not: it repeats its source word for word, though it may end mid-block."""
        return _is_reworded(self._changes(kept))

    def differs_across_sites(self, kept: Account) -> str | None:
        """Two sites have nothing in common but the text, and either may have edited it."""
        are_siblings = _are_siblings(_names(kept), _names(self.account))
        return self._other_figures(self._changes(kept), is_edited=not are_siblings)

    def differs_within_site(self, kept: Account) -> str | None:
        """A site rewords a page only to revise it, and then keeps its name."""
        first, second = _names(kept), _names(self.account)
        if _are_siblings(first, second):
            return f"it is called {_quote(self.account.headline or second.title)}, like a sibling"
        is_revision, is_rendering = _is_revision(first, second), _is_rendering(first, second)
        is_renamed = first.headline and second.headline and first.headline != second.headline
        if is_renamed and not is_rendering and not self._is_about(first.headline, second.headline):
            return f"its headline, {_quote(self.account.headline)}, is what sets it apart"
        besides = {kept.beside, self.account.beside}
        if not (is_revision or is_rendering) and len(besides - {0}) > 1:
            return "it has another name, and other text beside its main content"
        is_edition = is_revision and is_rendering and _WORDS(first.title) == _WORDS(second.title)
        found = list(self._changes(kept))
        if figures := self._other_figures(found, is_edited=is_edition):
            return figures
        # What sets a page apart from its siblings comes first or last. An editor works anywhere.
        opening = next((n for n, line in enumerate(self.lines) if line.size >= SENTENCE), 0)
        is_edited = is_edition or _is_reworded(found)
        links_rotate = first == second and sum([_is_pointer(each[1]) for each in found]) > LABELS
        labels = added = 0
        for change, block, size in found:
            is_inside = change.block > opening and not change.is_at_end
            is_alone = change.other_size < SENTENCE  # The other page has only a label there.
            is_notice = (
                change.how is How.REPLACED and size >= SENTENCE and (is_alone or size < FOOTNOTE)
            )
            if change.how is How.ADDED:
                added += 0 if _is_pointer(block) else size
            elif _is_pointer(block) or (links_rotate and _is_relinked(change, block, size)):
                labels += 1
            elif is_notice and change.is_at_end and (is_rendering or (is_revision and is_alone)):
                added += size
            elif change.how is How.RENUMBERED or min(size, change.other_size) < SENTENCE:
                if not (is_revision and is_edited) and not _is_stamp(change.how, block):
                    return f"it has {_quote(block.text)} where the other page has another label"
                labels += 1
                added += max(0, size - change.other_size)
            elif change.how is How.REWORDED and is_revision and is_edited:
                labels += block.tag == "tr"
            elif is_edition and is_inside:
                added += size
            else:
                return f"it has {_quote(block.text)} where the other page has something else"
        own = sum([line.size for line in self._own_lines])
        if is_revision or is_rendering:
            is_within = labels <= LABELS + len(self.lines) // 8 and added <= SENTENCE + own / 4
        else:
            is_within = labels == 0 and added <= SENTENCE + own / 10
        return None if is_within else f"it has more of its own, such as {_quote(found[0][1].text)}"

    def _is_about(self, *headlines: str) -> bool:
        """Whether the text is what one of them names, rather than terms that any page may have."""
        text, *names = normalise_texts([" ".join(b.text for b in self._blocks), *headlines])
        for name in names:
            words = [word for word in terms(name) if len(word) > 3][:MOST_WORDS]
            if sum([word in text for word in words]) >= max(2, 0.6 * len(words)):
                return True
        return False

    def _changes(self, kept: Account) -> Iterator[Changed]:
        for change in changes(lines_of(kept.outline), self.lines):
            if (block := self._blocks[change.block]).text not in self._template:
                yield change, block, self.lines[change.block].size

    def _other_figures(self, found: Iterable[Changed], *, is_edited: bool) -> str | None:
        """An editor changes a figure here and there, so then a share of them must differ."""
        weights: Counter[bool] = Counter()  # Of sentences, and of shorter blocks.
        if is_edited:
            sizes = Counter([line.size >= SENTENCE for line in self.lines if line.figures])
            weights.subtract({is_sentence: count // 3 for is_sentence, count in sizes.items()})
        for change, block, size in found:
            is_in_place = change.how is How.RENUMBERED or (
                change.how is How.RELABELLED and block.tag in ("tr", "li")
            )
            if change.has_other_figures and (is_in_place or not is_edited):
                weights[size >= SENTENCE] += _weigh_figures(block, size)
                if weights[size >= SENTENCE] >= FACT:
                    return f"it gives other figures, as in {_quote(block.text)}"
        return None


def _is_reworded(found: Iterable[Changed]) -> bool:
    return sum([each.how is How.REWORDED and size >= SENTENCE for each, _, size in found]) > 2


def _is_pointer(block: Block) -> bool:
    """A link or a heading, which points to what a page says."""
    return block.tag in HEADINGS or (2 * block.link_length > len(block.text) and block.tag != "tr")


def _is_relinked(change: Change, block: Block, size: int) -> bool:
    """A list item that is a link with a short note, or has changed by no more than its link."""
    is_within = change.how is How.REWORDED and abs(size - change.other_size) < 3 * block.link_length
    return block.tag == "li" and (is_within or (block.link_length > 0 and size < SENTENCE))


def _is_stamp(how: How, block: Block) -> bool:
    """A counter or a time that has moved on, or a dated line such as a print copy adds."""
    if how is How.RENUMBERED:
        return bool(_CLOCK(block.text)) or not _DATE(block.text)
    return bool(_DATE(block.text)) and (how is not How.REWORDED or bool(_CLOCK(block.text)))


def _weigh_figures(block: Block, size: int) -> int:
    """A time or a date changes from one fetch to the next, and so may one counter."""
    if _is_pointer(block):
        return 0
    if _AMOUNT(block.text):
        return 2 * FACT
    if size < 2 * SENTENCE and _DATE(block.text):
        return int(block.tag == "tr")
    return FACT if size >= SENTENCE or block.tag == "tr" or _TWO_FIGURES(block.text) else 1


def _names(account: Account) -> Names:
    return Names(_plain(account.title), _plain(account.headline))


def _plain(name: str) -> str:
    return _SECTION_NUMBER.sub("", name).casefold()


def _is_revision(one: Names, other: Names) -> bool:
    """One headline, and one title but for a version's number or a word such as "print"."""
    if one == other:
        return True
    words, others = sorted((set(_WORDS(one.title)), set(_WORDS(other.title))), key=len)
    return one.headline == other.headline != "" and words <= others and one.headline in one.title


def _is_rendering(one: Names, other: Names) -> bool:
    """Two titles over one headline, as a print or AMP copy has."""
    if one.title == other.title:
        return False
    if one.headline and other.headline:
        parts, others = set(_parts(one.headline)), set(_parts(other.headline))
        return parts <= others or others <= parts
    # With no headline on either side, only the titles can show that the two belong together.
    return bool(one.headline or other.headline) or not _are_strangers(one.title, other.title)


def _are_strangers(title: str, other: str) -> bool:
    return _parts(title)[:1] != _parts(other)[:1] and title not in other and other not in title


def _are_siblings(one: Names, other: Names) -> bool:
    """Names that differ in one place, as those of "Red mug" and "Blue mug" do."""
    if bool(one.headline) != bool(other.headline):
        return False
    parts, others = (_parts(each.headline or each.title) for each in (one, other))
    first = " ".join([part for part in parts if part not in others])
    second = " ".join([part for part in others if part not in parts])
    shared = _shared_start(first, second) + _shared_start(first[::-1], second[::-1])
    shorter = min(len(first), len(second))
    return 0 < 0.4 * shorter <= shared


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _parts(name: str) -> list[str]:
    return list(filter(None, map(str.strip, _PARTS(name))))


def _quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
