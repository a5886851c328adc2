"""Garbage collection that keeps the reactor's pauses short.

A collection takes time for every object that it looks at, and a node with a thousand hosts in hand
has over 100,000. The crawler itself leaves next to no cycles, so old objects are looked at only on
a sign that a user's code does.
"""

import gc
import itertools

NEVER = 2**30
MOST_YOUNG = 20_000  # Net, so a steady flow of short-lived objects needs the timer as well.
INTERVAL = 2.0
# The signs: so much garbage among young objects, or so many old ones beyond twice the last count.
YOUNG_GARBAGE = 20_000
OLD_GROWTH = 250_000
TICKS_BETWEEN_COUNTS = 10


class Collector:
    def __init__(self) -> None:
        """What exists by now is mostly code, and is never looked at again."""
        gc.freeze()
        gc.set_threshold(MOST_YOUNG, NEVER, NEVER)
        gc.enable()
        self._ticks = itertools.count(1)
        self._freed = _young_freed()
        self._most_old = OLD_GROWTH

    def tick(self) -> None:
        gc.collect(0)
        is_counting = next(self._ticks) % TICKS_BETWEEN_COUNTS == 0
        has_grown = is_counting and len(gc.get_objects()) > self._most_old
        if has_grown or _young_freed() - self._freed > YOUNG_GARBAGE:
            gc.collect()
            self._freed = _young_freed()
            self._most_old = 2 * len(gc.get_objects()) + OLD_GROWTH


def _young_freed() -> int:
    return int(gc.get_stats()[0]["collected"])
