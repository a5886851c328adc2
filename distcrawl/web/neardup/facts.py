"""Whether a page that reads like a kept one says something of its own.

A copy may add a little, leave out a little and, on another site, reword. It does not put something
else in the place of what the kept page says.
"""

import re
from collections import Counter
from collections.abc import Iterable

from distcrawl.core.lazy import lazy
from distcrawl.web.blocks import HEADINGS, Block
from distcrawl.web.neardup.body import Account, Body, layouts_differ
from distcrawl.web.neardup.names import NamePair, may_name, mentions, name_of
from distcrawl.web.neardup.outline import Change, How, changes, sizes_with_figures
from distcrawl.web.phrases import RENDERING, STAMP, says

SENTENCE = 40  # Bytes of words. A shorter block is a label, a byline or a counter.
FOOTNOTE = 300  # A notice under a print copy is no longer.
LABELS = 2  # That may differ between copies, on top of a share of the page's blocks.
FACT = 2  # The weight of other figures that keeps a page.
DATA = ("tr", "pre")  # Tags.
MENTIONED = 0.2  # Of a headline's words. Any text has fewer by chance.

_INSTANT = re.compile(r"20\d\d.{1,16}\d:\d\d:\d\d|\d:\d\d:\d\d.{1,16}20\d\d").search
_FIGURE = re.compile(r"\d").search
_TWO_FIGURES = re.compile(r"\d\D{2,40}\d").search
_DATE = re.compile(r"\d:\d\d|(?<!\d)20\d\d(?!\d)").search
_UNIT = "[$¢-¥฿₠-⃀﷼￥°℃℉%元円]"
_AMOUNT = re.compile(rf"{_UNIT} ?\d|\d ?{_UNIT}|(?<![\d.])\d+[.,]\d\d?(?![\d.])").search


Changed = tuple[Change, Block, int]  # With the block and its size.


class Comparison:
    """A new page's main content against the account of a kept page."""

    def __init__(self, body: Body, kept: Account) -> None:
        self._body, self._kept = body, kept
        self._is_other_layout = layouts_differ(kept.layout, body.account.layout)

    @lazy
    def _names(self) -> NamePair:
        return NamePair(self._kept, self._body.account)

    @lazy
    def _found(self) -> list[Changed]:
        body = self._body
        return [
            (change, block, body.sizes[change.block])
            for change in changes(self._kept.outline, body.account.outline)
            if (block := body.blocks[change.block]).text not in body.template
        ]

    def is_reworded(self) -> bool:
        """An excerpt is not: it repeats its source word for word, though it may end mid-block."""
        return _is_reworded(self._found)

    def is_restyled(self) -> bool:
        """Siblings come from one template. In another, a site's text is as a reprint would be."""
        return self._is_other_layout and not self._names.are_siblings and self._is_about_headline()

    def differs_as_reprint(self, *, is_same_site: bool) -> str | None:
        """The two have nothing in common but the text, and another site may have edited it."""
        names = self._names
        if names.is_renumbered:
            return f"it is called {_quote(names.new.headline)}, like a sibling"
        if not (found := self._found):
            return None
        in_place = [each for each in found if names.are_siblings or _is_in_place(*each[:2])]
        is_edited = _is_edited(found) or names.is_edition
        rows = [each[1] for each in found if _is_other_row(*each)]
        if len(rows) > LABELS and not (is_edited or is_same_site):
            return f"its table has other rows, such as {_quote(rows[0].text)}"
        is_edited = is_edited and not (names.are_siblings or is_same_site)
        figures = self._other_figures(in_place, is_edited=is_edited)
        return figures or self._own_description(found)

    def differs_within_site(self) -> str | None:
        """A site rewords a page only to revise it, and then keeps its name."""
        names, is_restyled = self._names, self._is_other_layout
        first, second = names.kept, names.new
        if names.are_siblings or (not is_restyled and names.is_variant):
            return f"it is called {_quote(second.headline or second.title)}, like a sibling"
        is_revision, is_rendering = (names.is_revision, names.is_rendering)
        is_renamed = first.headline and second.headline and first.headline != second.headline
        if is_renamed and not is_rendering and not self._is_about_headline():
            return f"its headline, {_quote(second.headline)}, is what sets it apart"
        besides = {self._kept.beside, self._body.account.beside}
        if not (is_revision or is_rendering) and len(besides - {0}) > 1:
            return "it has another name, and other text beside its main content"
        is_edition = names.is_edition
        found = self._found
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
        own = self._body.own_size
        if is_revision or is_rendering:
            is_within = (
                labels <= LABELS + len(self._body.sizes) // 8 and added <= SENTENCE + own / 4
            )
        else:
            is_within = labels == 0 and added <= SENTENCE + own / 10
        return None if is_within else f"it has more of its own, such as {_quote(found[0][1].text)}"

    def _own_description(self, found: list[Changed]) -> str | None:
        """Shops share their terms word for word, and each page describes something else."""
        # An editor keeps how a block starts or ends, so such a block counts double.
        edits = sum([size * (1 + (each.how is How.REWORDED)) for each, _, size in found])
        if _is_reworded(found) or 3 * edits > 2 * sum(self._body.sizes):
            return None
        first, second = self._names.kept, self._names.new
        called = name_of(first), name_of(second)
        is_namesake = called[0] in second.title or called[1] in first.title
        has_headlines = first.headline and second.headline
        own = [
            block
            for change, block, size in found
            if change.how is not How.ADDED
            and (min(size, change.other_size) >= SENTENCE or not is_namesake)
            and (has_headlines or self._is_swapped(change, size))
            and not (_is_pointer(block) or _is_stamp(block) or _is_date(block, size))
            and (is_namesake or not block.text.casefold().startswith(called[0]))
            and block.text.casefold() not in first.title
            and (change.how is not How.REWORDED or may_name(block, called[1]))
        ]
        if not own:
            return None
        changed = {change.block for change, _, _ in found}
        shared = [block for place, block in enumerate(self._body.blocks) if place not in changed]
        if mentions(shared, called) >= MENTIONED:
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
        return next((n for n, size in enumerate(self._body.sizes) if size >= SENTENCE), 0)

    def _is_about_headline(self) -> bool:
        """Whether the text is what either headline names, and not terms that any page may have."""
        headlines = self._names.kept.headline, self._names.new.headline
        return mentions(self._body.blocks, headlines, fewest=2) >= 0.5

    def _other_figures(self, found: Iterable[Changed], *, is_edited: bool) -> str | None:
        """An editor changes a figure here and there, so then a share of them must differ."""
        weights: Counter[bool] = Counter()  # Of sentences, and of shorter blocks.
        found = [each for each in found if each[0].has_other_figures]
        if is_edited and found:
            sizes = Counter(
                [size >= SENTENCE for size in sizes_with_figures(self._body.account.outline)]
            )
            weights.subtract({is_sentence: count // 3 for is_sentence, count in sizes.items()})
        for change, block, size in found:
            if not is_edited or _is_in_place(change, block):
                weights[size >= SENTENCE] += _weigh_figures(change, block, size)
                if weights[size >= SENTENCE] >= FACT:
                    return f"it gives other figures, as in {_quote(block.text)}"
        return None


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


def _quote(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
