"""Links on their way to the store, and a bounded memory of those that went before."""

from collections.abc import Awaitable, Callable, Iterable
from math import inf

from distcrawl.store.values import Entry

GENERATION = 100_000


class KnownLinks:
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


class Outbox:
    """What must reach the store before the pages that found it are settled.

    It outlives trouble with the store: an item leaves only once the store has taken it.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.entries_stored = 0
        self.messages: list[bytes] = []
        self.errands: list[Callable[[], Awaitable[None]]] = []  # Each is safe to repeat.
        self.notes: dict[tuple[str, str], bytes] = {}  # By host and subject.

    def __bool__(self) -> bool:
        return bool(self.entries or self.errands or self.messages or self.notes)
