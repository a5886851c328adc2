"""Whether two pages' titles and headlines are those of siblings, revisions or renderings."""

import re
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from distcrawl.core.lazy import lazy
from distcrawl.web.blocks import Block
from distcrawl.web.neardup.body import Account
from distcrawl.web.neardup.tree import Normalised, lacks_spaces
from distcrawl.web.phrases import GENERIC, RENDERING, VERSION, says, without

MOST_WORDS = 12  # Of a headline, that are looked for in the text.
STEM = 6  # Letters of a word, by which it is found in another form.

_FIGURES = re.compile(r"\d+").findall
_PARTS = re.compile(r"\s[-–—·•»/]+\s|[|｜:：_()（）\[\]【】]").split
_PERMALINK = " ¶§🔗"
_SECTION_NUMBER = re.compile(r"^(?:\w{1,3}\.)+\s+")
_WORDS = re.compile(r"[^\W\d_]+").findall


class Names(NamedTuple):
    title: str
    headline: str  # Empty if it has none.


class NamePair:
    """The names of a kept page and of a new one."""

    def __init__(self, kept: Account, new: Account) -> None:
        first, second = _names(kept), _names(new)
        self.kept, self.new = _without_rendering(first, second), _without_rendering(second, first)

    @lazy
    def is_revision(self) -> bool:
        """One headline, and one title but for a version's number or a word such as "print"."""
        one, other = self.kept, self.new
        if one == other:
            return True
        words, others = sorted((set(_WORDS(one.title)), set(_WORDS(other.title))), key=len)
        return (
            one.headline == other.headline != "" and words <= others and one.headline in one.title
        )

    @lazy
    def is_rendering(self) -> bool:
        """Two titles over one headline, as a print or AMP copy has."""
        one, other = self.kept, self.new
        if one.title == other.title:
            return False
        if one.headline and other.headline:
            parts, others = set(_parts(one.headline)), set(_parts(other.headline))
            return parts <= others or others <= parts
        # With no headline on either side, only the titles can show that the two belong together.
        return bool(one.headline or other.headline) or not _are_strangers(one.title, other.title)

    @lazy
    def is_edition(self) -> bool:
        """As in two versions of a manual."""
        one, other = self.kept, self.new
        is_both = self.is_revision and self.is_rendering
        return is_both and _WORDS(one.title) == _WORDS(other.title)

    @lazy
    def are_siblings(self) -> bool:
        """Names that differ in one place, as those of "Red mug" and "Blue mug" do."""
        one, other = self.kept, self.new
        if bool(one.headline) != bool(other.headline):
            return False
        parts, others = (_parts(each.headline or each.title) for each in (one, other))
        first = " ".join([part for part in parts if part not in others])
        second = " ".join([part for part in others if part not in parts])
        shared = _shared_start(first, second) + _shared_start(first[::-1], second[::-1])
        shorter, longer = sorted((len(first), len(second)))
        return 0 < 0.4 * shorter <= shared >= 0.2 * longer

    @lazy
    def is_variant(self) -> bool:
        """A headline that qualifies the other, as "Rain jacket (kids)" does."""
        one, other = self.kept, self.new
        shorter, longer = sorted((_parts(one.headline), _parts(other.headline)), key=len)
        if not shorter or len(shorter) == len(longer) or longer[: len(shorter)] != shorter:
            return False
        return not says(RENDERING, " ".join(longer[len(shorter) :]))

    @property
    def is_renumbered(self) -> bool:
        """The headlines differ in their figures alone."""
        one, other = self.kept.headline, self.new.headline
        figures, others = _FIGURES(one), _FIGURES(other)
        return figures != others and len(figures) == len(others) and _WORDS(one) == _WORDS(other)


def name_of(names: Names) -> str:
    """A first heading that the title does not have may be the site's, or a section's."""
    if names.headline and names.headline in names.title:
        return names.headline
    return f"{max(_parts(names.title), key=len, default='')} {names.headline}".strip()


def mentions(blocks: list[Block], names: Iterable[str], fewest: int = 1) -> float:
    """The greatest share of a name's words that the blocks have, if that is `fewest` or more."""
    text, best = Normalised([block.text for block in blocks]).bare, 0.0
    for stems in map(_stems, names):
        if (count := sum([stem in text for stem in stems])) >= fewest:
            best = max(best, count / len(stems))
    return best


def may_name(block: Block, headline: str) -> bool:
    """Whether the block says what the page is about, where the headline says so or says nothing."""
    return not _stems(headline) or mentions([block], [headline]) > 0


def _names(account: Account) -> Names:
    title, headline = account.title, account.headline
    return Names(_plain(title), _plain(title[:headline] if isinstance(headline, int) else headline))


def _without_rendering(names: Names, other: Names) -> Names:
    """Such as "Print version", alone or added to the other page's headline."""
    rest = names.headline.replace(other.headline, " ")
    if not rest.strip() or not says(RENDERING, rest):
        return names
    words = _WORDS(without(VERSION, rest))
    if not all(says(RENDERING, word) or len(word) < 3 for word in words) or _FIGURES(rest):
        return names
    return names._replace(headline=other.headline if other.headline in names.headline else "")


def _plain(name: str) -> str:
    return _SECTION_NUMBER.sub("", name).rstrip(_PERMALINK).casefold()


def _are_strangers(title: str, other: str) -> bool:
    return _parts(title)[:1] != _parts(other)[:1] and title not in other and other not in title


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _parts(name: str) -> list[str]:
    return list(filter(None, map(str.strip, _PARTS(name))))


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
