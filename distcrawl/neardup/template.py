"""What each site repeats from page to page, learned as the pages come by.

A block is template once two distinct pages of its site have shown it. A page is not distinct from
one with the same title unless it has prose of its own, so neither a second fetch nor a plain copy
turns an article into template.

Nodes learn alone and afresh at each start. Where two have learned differently, copies look less
alike than they are, and both are kept.
"""

from collections.abc import Iterable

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
        return (self._recall(hash(site)) or 0) >= PAGES_TO_LEARN

    def learn(self, site: str, title: bytes, main: Iterable[str], rest: Iterable[str]) -> set[str]:
        """Take in a page's blocks, and give those that were template before it came."""
        page, site_key, recall = hash((title,)), hash(site), self._recall
        marks = {text: recall(site_key ^ hash(text)) for text in main}
        has_own_prose = sum(len(text) for text, mark in marks.items() if mark is None) >= OWN_PROSE
        marks |= {text: recall(site_key ^ hash(text)) for text in rest if text not in marks}
        is_distinct = has_own_prose or page not in marks.values()
        young = self._young
        young[site_key] = (recall(site_key) or 0) + is_distinct
        for text, mark in marks.items():
            if mark is None:
                young[site_key ^ hash(text)] = page
            else:
                young[site_key ^ hash(text)] = _TEMPLATE if is_distinct else mark
        if len(young) >= self._generation:
            self._young, self._old = {}, young
        return {text for text, mark in marks.items() if mark == _TEMPLATE}

    def _recall(self, key: int) -> int | None:
        mark = self._young.get(key)
        return self._old.get(key) if mark is None else mark
