"""Garbage collection that keeps the reactor's pauses short.

A collection takes time for every object that it looks at, and a node with a thousand hosts in hand
has over 100,000. The crawler itself leaves next to no cycles, so old objects are looked at only on
a sign that a user's code does.
"""

import asyncio
import gc
from collections.abc import Callable

NEVER = 2**30
MOST_YOUNG = 10_000  # Net, so a steady flow of short-lived objects needs the timer as well.
INTERVAL = 2.0
# The signs: so much garbage among young objects, or so many old ones beyond twice the last count.
YOUNG_GARBAGE = 20_000
OLD_GROWTH = 250_000
COUNT_INTERVAL = 29.0


class Collector:
    def __init__(self) -> None:
        """What exists by now is mostly code, and is never looked at again."""
        gc.freeze()
        gc.set_threshold(MOST_YOUNG, NEVER, NEVER)
        gc.enable()
        self._freed = _young_freed()
        self._most_old = OLD_GROWTH

    def start(self) -> None:
        _repeat(self.collect_young, INTERVAL)
        _repeat(self.count_old, COUNT_INTERVAL)

    def collect_young(self) -> None:
        gc.collect(0)
        if _young_freed() - self._freed > YOUNG_GARBAGE:
            self._collect_all()

    def count_old(self) -> None:
        if len(gc.get_objects()) > self._most_old:
            self._collect_all()

    def _collect_all(self) -> None:
        gc.collect()
        self._freed = _young_freed()
        self._most_old = 2 * len(gc.get_objects()) + OLD_GROWTH


def _repeat(work: Callable[[], None], seconds: float) -> None:
    work()
    asyncio.get_running_loop().call_later(seconds, _repeat, work, seconds)


def _young_freed() -> int:
    return int(gc.get_stats()[0]["collected"])
