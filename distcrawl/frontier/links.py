"""Links on their way to the store, and a bounded memory of those that went before."""

from collections.abc import Callable, Iterable
from math import inf

GENERATION = 100_000


class SeenCache:
    """Two generations: a link stays known as long as pages keep naming it."""

    def __init__(self, generation: int = GENERATION) -> None:
        self._generation = generation
        self._young: dict[str, int] = {}
        self._old: dict[str, int] = {}

    def fresh(self, urls: Iterable[str], depth: int, wanted: Callable[[str], bool]) -> list[str]:
        """The wanted URLs that are not known at this depth or less. They are known from now on."""
        young, fresh = self._young, []
        for url in [url for url in urls if young.get(url, inf) > depth]:
            if self._old.get(url, inf) <= depth:
                young[url] = self._old[url]
            elif wanted(url):
                young[url] = depth
                fresh.append(url)
        if len(young) >= self._generation:
            self._young, self._old = {}, young
        return fresh
