"""Whether a page that reads like a kept one says something of its own.

A copy may add a little, leave out a little and, on another site, reword. It does not put something
else in the place of what the kept page says.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import takewhile
from operator import eq
from typing import NamedTuple
from zlib import crc32

from distcrawl.core.lazy import lazy
from distcrawl.web.blocks import HEADINGS, Block
from distcrawl.web.neardup.outline import (
    FIRST_LINES,
    Change,
    How,
    changes,
    outline,
    outlined,
    packed_lines,
    sizes_of,
    sizes_with_figures,
)
from distcrawl.web.neardup.tree import Normalised, lacks_spaces
from distcrawl.web.page import Page
from distcrawl.web.phrases import GENERIC, RENDERING, STAMP, VERSION, says, without

SENTENCE = 40  # Bytes of words. A shorter block is a label, a byline or a counter.
FOOTNOTE = 300  # A notice under a print copy is no longer.
LABELS = 2  # That may differ between copies, on top of a share of the page's blocks.
FACT = 2  # The weight of other figures that keeps a page.
MOST_WORDS = 12  # Of a headline, that are looked for in the text.
LONGEST_NAME = 120  # Characters.
DATA = ("tr", "pre")  # Tags.
MENU = 3  # Links.
STEM = 6  # Letters of a word, by which it is found in another form.
MENTIONED = 0.2  # Of a headline's words. Any text has fewer by chance.

_INSTANT = re.compile(r"20\d\d.{1,16}\d:\d\d:\d\d|\d:\d\d:\d\d.{1,16}20\d\d").search
_FIGURE = re.compile(r"\d").search
_FIGURES = re.compile(r"\d+").findall
_TWO_FIGURES = re.compile(r"\d\D{2,40}\d").search
_DATE = re.compile(r"\d:\d\d|(?<!\d)20\d\d(?!\d)").search
_UNIT = "[$¢-¥฿₠-⃀﷼￥°℃℉%元円]"
_AMOUNT = re.compile(rf"{_UNIT} ?\d|\d ?{_UNIT}|(?<![\d.])\d+[.,]\d\d?(?![\d.])").search
_PARTS = re.compile(r"\s[-–—·•»/]+\s|[|｜:：_()（）\[\]【】]").split
_PERMALINK = " ¶§🔗"
_SECTION_NUMBER = re.compile(r"^(?:\w{1,3}\.)+\s+")
_WORDS = re.compile(r"[^\W\d_]+").findall


Changed = tuple[Change, Block, int]  # With the block and its size.


class Names(NamedTuple):
    title: str
    headline: str  # Empty if it has none.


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
        self._page, self._template = page, template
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
    def _blocks(self) -> list[Block]:
        return outlined(self._page.blocks, self._headline_at)

    @lazy
    def sizes(self) -> list[int]:
        return sizes_of(self.account.outline)

    def share_of(self, kept: Account) -> float:
        """How much of the text that is not template the kept page has too, block for block."""
        theirs = set(packed_lines(kept.outline))
        shared = sum([size for line, size in self._own_lines if line in theirs])
        return round(shared / max(1, self._own_size), 3)

    @lazy
    def _own_lines(self) -> list[tuple[int, int]]:
        """Those that are not template, packed, with their sizes."""
        lines = zip(packed_lines(self.account.outline), self.sizes, self._blocks, strict=True)
        return [(line, size) for line, size, block in lines if block.text not in self._template]

    @property
    def _own_size(self) -> int:
        return sum([size for _, size in self._own_lines])

    def is_reworded(self, kept: Account) -> bool:
        """An excerpt is not: it repeats its source word for word, though it may end mid-block."""
        return _is_reworded(self._changes(kept))

    def is_restyled(self, kept: Account) -> bool:
        """Siblings come from one template. In another, a site's text is as a reprint would be."""
        if not _layouts_differ(kept.layout, self.account.layout):
            return False
        first, second = _names_of(kept, self.account)
        return not _are_siblings(first, second) and self._is_about(first.headline, second.headline)

    def differs_as_reprint(self, kept: Account, *, is_same_site: bool) -> str | None:
        """The two have nothing in common but the text, and another site may have edited it."""
        first, second = _names_of(kept, self.account)
        if first.headline != second.headline and _is_renumbered(first.headline, second.headline):
            return f"it is called {_quote(second.headline)}, like a sibling"
        if not (found := list(self._changes(kept))):
            return None
        are_siblings = _are_siblings(first, second)
        in_place = [each for each in found if are_siblings or _is_in_place(*each[:2])]
        is_edited = _is_edited(found) or _is_edition(first, second)
        rows = [each[1] for each in found if _is_other_row(*each)]
        if len(rows) > LABELS and not (is_edited or is_same_site):
            return f"its table has other rows, such as {_quote(rows[0].text)}"
        is_edited = is_edited and not (are_siblings or is_same_site)
        figures = self._other_figures(in_place, is_edited=is_edited)
        return figures or self._own_description(found, first, second)

    def differs_within_site(self, kept: Account) -> str | None:
        """A site rewords a page only to revise it, and then keeps its name."""
        first, second = _names_of(kept, self.account)
        is_restyled = _layouts_differ(kept.layout, self.account.layout)
        if _are_siblings(first, second) or (not is_restyled and _is_variant(first, second)):
            return f"it is called {_quote(second.headline or second.title)}, like a sibling"
        is_revision, is_rendering = _is_revision(first, second), _is_rendering(first, second)
        is_renamed = first.headline and second.headline and first.headline != second.headline
        if is_renamed and not is_rendering and not self._is_about(first.headline, second.headline):
            return f"its headline, {_quote(second.headline)}, is what sets it apart"
        besides = {kept.beside, self.account.beside}
        if not (is_revision or is_rendering) and len(besides - {0}) > 1:
            return "it has another name, and other text beside its main content"
        is_edition = _is_edition(first, second)
        found = list(self._changes(kept))
        if figures := self._other_figures(found, is_edited=is_edition):
            return figures
        is_edited = is_edition or _is_reworded(found)
        links_rotate = first == second and sum([_is_pointer(each[1]) for each in found]) > LABELS
        labels = added = 0
        for change, block, size in found:
            is_alone = change.other_size < SENTENCE  # The other page has only a label there.
            is_notice = (
                change.how is How.REPLACED and size >= SENTENCE and (is_alone or size < FOOTNOTE)
            )
            if change.how is How.ADDED:
                added += 0 if _is_pointer(block) else size
            elif self._points(change, block) or (
                links_rotate and _is_relinked(change, block, size)
            ):
                labels += 1
            elif is_notice and change.is_at_end and (is_rendering or (is_revision and is_alone)):
                added += size
            elif change.how is How.RENUMBERED or min(size, change.other_size) < SENTENCE:
                is_frame = is_rendering and _is_frame(change, block, is_restyled=is_restyled)
                if not (is_frame or (is_revision and is_edited) or _is_stamp(block)):
                    return f"it has {_quote(block.text)} where the other page has another label"
                labels += 1
                added += max(0, size - change.other_size)
            elif change.how is How.REWORDED and is_revision and is_edited:
                labels += block.tag == "tr"
            elif is_edition and self._is_inside(change):
                added += size
            else:
                return f"it has {_quote(block.text)} where the other page has something else"
        own = self._own_size
        if is_revision or is_rendering:
            is_within = labels <= LABELS + len(self.sizes) // 8 and added <= SENTENCE + own / 4
        else:
            is_within = labels == 0 and added <= SENTENCE + own / 10
        return None if is_within else f"it has more of its own, such as {_quote(found[0][1].text)}"

    def _own_description(self, found: list[Changed], first: Names, second: Names) -> str | None:
        """Shops share their terms word for word, and each page describes something else."""
        # An editor keeps how a block starts or ends, so such a block counts double.
        edits = sum([size * (1 + (each.how is How.REWORDED)) for each, _, size in found])
        if _is_reworded(found) or 3 * edits > 2 * sum(self.sizes):
            return None
        names = _name_of(first), _name_of(second)
        is_namesake = names[0] in second.title or names[1] in first.title
        has_headlines = first.headline and second.headline
        own = [
            block
            for change, block, size in found
            if change.how is not How.ADDED
            and (min(size, change.other_size) >= SENTENCE or not is_namesake)
            and (has_headlines or self._is_swapped(change, size))
            and not (_is_pointer(block) or _is_stamp(block) or _is_date(block, size))
            and (is_namesake or not block.text.casefold().startswith(names[0]))
            and block.text.casefold() not in first.title
            and (change.how is not How.REWORDED or _may_name(block, names[1]))
        ]
        if not own:
            return None
        changed = {change.block for change, _, _ in found}
        shared = [block for place, block in enumerate(self._blocks) if place not in changed]
        if _mentions(shared, names) >= MENTIONED:
            return None
        return f"it has {_quote(own[0].text)}, and the rest is not about its headline"

    def _is_swapped(self, change: Change, size: int) -> bool:
        """The first or the last block, in the place of one of about its size."""
        return not self._is_inside(change) and 3 * abs(size - change.other_size) < change.other_size

    def _points(self, change: Change, block: Block) -> bool:
        """A plain heading above the text names the page instead."""
        return _is_pointer(block) and (block.link_length > 0 or change.block > self._opening)

    def _is_inside(self, change: Change) -> bool:
        """What sets siblings apart comes first or last. An editor works anywhere."""
        return change.block > self._opening and not change.is_at_end

    @lazy
    def _opening(self) -> int:
        return next((n for n, size in enumerate(self.sizes) if size >= SENTENCE), 0)

    def _is_about(self, *headlines: str) -> bool:
        """Whether the text is what one of them names, rather than terms that any page may have."""
        return _mentions(self._blocks, headlines, fewest=2) >= 0.5

    def _changes(self, kept: Account) -> Iterator[Changed]:
        for change in changes(kept.outline, self.account.outline):
            if (block := self._blocks[change.block]).text not in self._template:
                yield change, block, self.sizes[change.block]

    def _other_figures(self, found: Iterable[Changed], *, is_edited: bool) -> str | None:
        """An editor changes a figure here and there, so then a share of them must differ."""
        weights: Counter[bool] = Counter()  # Of sentences, and of shorter blocks.
        found = [each for each in found if each[0].has_other_figures]
        if is_edited and found:
            sizes = Counter([size >= SENTENCE for size in sizes_with_figures(self.account.outline)])
            weights.subtract({is_sentence: count // 3 for is_sentence, count in sizes.items()})
        for change, block, size in found:
            if not is_edited or _is_in_place(change, block):
                weights[size >= SENTENCE] += _weigh_figures(change, block, size)
                if weights[size >= SENTENCE] >= FACT:
                    return f"it gives other figures, as in {_quote(block.text)}"
        return None


def _place_of_headline(blocks: list[Block]) -> int | None:
    for place, block in enumerate(blocks[:FIRST_LINES]):
        if block.tag == "h1":
            return place
    return 0 if blocks and blocks[0].tag in HEADINGS else None


def _layout_of(page: Page) -> tuple[int, int]:
    """How many links it has, and a hash of the first few, which are those of its menu."""
    return len(page.links), crc32(" ".join(page.links[:MENU]).encode()) & 0xFFFF


def _layouts_differ(one: Sequence[int], other: Sequence[int]) -> bool:
    fewer, more = sorted((one[0], other[0]))
    return one[1] != other[1] and more > 1.5 * fewer


def _mentions(blocks: list[Block], names: Iterable[str], fewest: int = 1) -> float:
    """The greatest share of a name's words that the blocks have, if that is `fewest` or more."""
    text, best = Normalised([block.text for block in blocks]).bare, 0.0
    for stems in map(_stems, names):
        if (count := sum([stem in text for stem in stems])) >= fewest:
            best = max(best, count / len(stems))
    return best


def _may_name(block: Block, headline: str) -> bool:
    """Whether the block says what the page is about, where the headline says so or says nothing."""
    return not _stems(headline) or _mentions([block], [headline]) > 0


def _stems(name: str) -> list[bytes]:
    """Where a script has no spaces, any few letters stand for a word."""
    stems = []
    for term in Normalised([without(GENERIC, name)]).first_terms():
        word = term.decode()
        if lacks_spaces(term):
            stems += [word[start : start + 3] for start in range(0, len(word) - 2, 3)]
        elif len(word) > 3 or (len(word) > 1 and len(term) > 2 * len(word)):
            stems.append(word[:STEM])
    return [stem.encode() for stem in stems[:MOST_WORDS]]


def _is_reworded(found: Iterable[Changed]) -> bool:
    return sum([each.how is How.REWORDED and size >= SENTENCE for each, _, size in found]) > 2


def _is_edited(found: Iterable[Changed]) -> bool:
    """Whether more than its tables and figures have changed, besides a byline or so."""
    hows = [
        change.how
        for change, block, _ in found
        if block.tag not in DATA and change.how not in (How.RENUMBERED, How.RELABELLED)
    ]
    return How.REWORDED in hows or len(hows) > 2 * LABELS


def _is_other_row(change: Change, block: Block, size: int) -> bool:
    """Not one that the other page has broken into several blocks."""
    return block.tag == "tr" and change.how is not How.ADDED and size <= 2 * change.other_size


def _is_in_place(change: Change, block: Block) -> bool:
    """Whether the other page has a block of the same form there."""
    is_row = change.how is How.RELABELLED and block.tag in (*DATA, "li")
    return is_row or change.how is How.RENUMBERED


def _is_pointer(block: Block) -> bool:
    """A link or a heading, which points to what a page says."""
    return block.tag in HEADINGS or (2 * block.link_length > len(block.text) and block.tag != "tr")


def _is_relinked(change: Change, block: Block, size: int) -> bool:
    """A list item that is a link with a short note, or has changed by no more than its link."""
    is_within = change.how is How.REWORDED and abs(size - change.other_size) < 3 * block.link_length
    return block.tag == "li" and (is_within or (block.link_length > 0 and size < SENTENCE))


def _is_stamp(block: Block) -> bool:
    """A counter, or the time of the visit. Any other number may be what the page is there for."""
    text = block.text
    is_short = len(text) < 2 * SENTENCE
    return is_short and bool(_FIGURE(text) and (says(STAMP, text) or _INSTANT(text)))


def _is_frame(change: Change, block: Block, *, is_restyled: bool) -> bool:
    """Such as "Back to the article", where the other rendering has its byline or its buttons."""
    if change.how is not How.REPLACED or change.has_other_figures:
        return False
    if _FIGURE(block.text) and not _DATE(block.text):
        return False
    return is_restyled or says(RENDERING, block.text)


def _weigh_figures(change: Change, block: Block, size: int) -> int:
    """Two sites give one text their own dates, and may each add one number."""
    if _is_pointer(block):
        return 0
    if _AMOUNT(block.text):
        return 2 * FACT
    if block.tag != "tr" and _is_stamp(block):
        return 0
    if _is_date(block, size):
        return int(block.tag == "tr")
    is_labelled = change.how is How.RENUMBERED and size > 3
    is_fact = size >= SENTENCE or block.tag in DATA or is_labelled or _TWO_FIGURES(block.text)
    return FACT if is_fact else 1


def _is_date(block: Block, size: int) -> bool:
    return size < 2 * SENTENCE and bool(_DATE(block.text))


def _names(account: Account) -> Names:
    title, headline = account.title, account.headline
    return Names(_plain(title), _plain(title[:headline] if isinstance(headline, int) else headline))


def _names_of(kept: Account, new: Account) -> tuple[Names, Names]:
    first, second = _names(kept), _names(new)
    return _without_rendering(first, second), _without_rendering(second, first)


def _without_rendering(names: Names, other: Names) -> Names:
    """Such as "Print version", alone or added to the other page's headline."""
    rest = names.headline.replace(other.headline, " ")
    if not rest.strip() or not says(RENDERING, rest):
        return names
    words = _WORDS(without(VERSION, rest))
    if not all(says(RENDERING, word) or len(word) < 3 for word in words) or _FIGURE(rest):
        return names
    return names._replace(headline=other.headline if other.headline in names.headline else "")


def _plain(name: str) -> str:
    return _SECTION_NUMBER.sub("", name).rstrip(_PERMALINK).casefold()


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


def _is_edition(one: Names, other: Names) -> bool:
    """As in two versions of a manual."""
    is_both = _is_revision(one, other) and _is_rendering(one, other)
    return is_both and _WORDS(one.title) == _WORDS(other.title)


def _is_renumbered(name: str, other: str) -> bool:
    figures, others = _FIGURES(name), _FIGURES(other)
    return figures != others and len(figures) == len(others) and _WORDS(name) == _WORDS(other)


def _name_of(names: Names) -> str:
    """A first heading that the title does not have may be the site's, or a section's."""
    if names.headline and names.headline in names.title:
        return names.headline
    return f"{max(_parts(names.title), key=len, default='')} {names.headline}".strip()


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
    shorter, longer = sorted((len(first), len(second)))
    return 0 < 0.4 * shorter <= shared >= 0.2 * longer


def _is_variant(one: Names, other: Names) -> bool:
    """A headline that qualifies the other, as "Rain jacket (kids)" does."""
    shorter, longer = sorted((_parts(one.headline), _parts(other.headline)), key=len)
    if not shorter or len(shorter) == len(longer) or longer[: len(shorter)] != shorter:
        return False
    return not says(RENDERING, " ".join(longer[len(shorter) :]))


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _parts(name: str) -> list[str]:
    return list(filter(None, map(str.strip, _PARTS(name))))


def _quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
