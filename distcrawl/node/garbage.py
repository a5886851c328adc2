"""Garbage collection that keeps the reactor's pauses short.

A collection takes time for every object that it looks at, and a node with a thousand hosts in hand
has over 100,000. The crawler itself leaves next to no cycles, so old objects are looked at only on
a sign that a user's code does.
"""

import asyncio
import gc
from collections.abc import Callable

from scrapy.http import Response
from scrapy.utils.trackref import live_refs

NEVER = 2**30
MOST_YOUNG = 10_000  # Net, so a steady flow of short-lived objects needs the timer as well.
INTERVAL = 2.0
# The signs: so many more than after the last full collection.
RESPONSE_GROWTH = 1_000  # A response with a selector is a cycle, of few objects and many bytes.
OBJECT_GROWTH = 250_000
COUNT_INTERVAL = 29.0


class GcTuner:
    def __init__(self) -> None:
        """What exists by now is mostly code, and is never looked at again."""
        gc.freeze()
        gc.set_threshold(MOST_YOUNG, NEVER, NEVER)
        gc.enable()
        self._most_responses, self._most_objects = RESPONSE_GROWTH, OBJECT_GROWTH

    def start(self) -> None:
        _repeat(self.collect_young, INTERVAL)
        _repeat(self.count_objects, COUNT_INTERVAL)

    def collect_young(self) -> None:
        gc.collect(0)
        if _live_responses() > self._most_responses:
            self._collect_all()

    def count_objects(self) -> None:
        if len(gc.get_objects()) > self._most_objects:
            self._collect_all()

    def _collect_all(self) -> None:
        gc.collect()
        self._most_responses = _live_responses() + RESPONSE_GROWTH
        self._most_objects = len(gc.get_objects()) + OBJECT_GROWTH


def _repeat(work: Callable[[], None], seconds: float) -> None:
    work()
    asyncio.get_running_loop().call_later(seconds, _repeat, work, seconds)


def _live_responses() -> int:
    return sum(len(live) for kind, live in list(live_refs.items()) if issubclass(kind, Response))
