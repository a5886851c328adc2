"""What each site repeats from page to page, learned as the pages come by.

A block is template once two distinct pages of its site have shown it. A page is not distinct from
one with the same title unless it has prose of its own, so neither a second fetch nor a plain copy
turns an article into template.

Nodes learn alone and afresh at each start. Where two have learned differently, copies look less
alike than they are, and both are kept.
"""

from collections.abc import Collection, Iterable
from itertools import chain

GENERATION = 100_000  # Blocks. Two generations take about 20 MB.
PAGES_TO_LEARN = 2
OWN_PROSE = 100  # Characters.

_TEMPLATE = 0


class Templates:
    """Two generations: a block is remembered as long as pages keep showing it."""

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
        """Take in a page's blocks, and give those that were template before it came."""
        page, site_key, young, old = hash((title,)), hash(site), self._young, self._old
        keys = {text: site_key ^ hash(text) for text in chain(main, rest)}
        marks = {text: young.get(key, old.get(key)) for text, key in keys.items()}
        has_own_prose = sum([len(text) for text in main if marks[text] is None]) >= OWN_PROSE
        is_distinct = has_own_prose or page not in marks.values()
        young[site_key] = self._pages_of(site) + is_distinct
        for key, mark in zip(keys.values(), marks.values(), strict=True):
            young[key] = page if mark is None else _TEMPLATE if is_distinct else mark
        if len(young) >= self._generation:
            self._young, self._old = {}, young
        return {text for text, mark in marks.items() if mark == _TEMPLATE}

    def _pages_of(self, site: str) -> int:
        return self._young.get(hash(site)) or self._old.get(hash(site), 0)
