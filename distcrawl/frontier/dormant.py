"""Hosts that have work, but no place at the front. Each is only a name.

Invariant: the store has their work, and the survey names them again and again. So a name that
finds no room here is only late.
"""

from collections import Counter, OrderedDict
from collections.abc import Collection

MOST_NAMES = 300_000  # About 35 MB.


class InactiveHosts:
    """Buckets take turns, and within one the name that has waited longest goes first."""

    def __init__(self, room: int = MOST_NAMES) -> None:
        self._room = room
        self._count = 0
        self._by_bucket: OrderedDict[int, dict[str, None]] = OrderedDict()

    def __len__(self) -> int:
        return self._count

    def add(self, bucket: int, names: Collection[str]) -> None:
        if names and self._count < self._room:
            waiting = self._by_bucket.setdefault(bucket, {})
            before = len(waiting)
            waiting.update(dict.fromkeys(names))
            self._count += len(waiting) - before

    def pop(self) -> str:
        bucket, waiting = self._by_bucket.popitem(last=False)
        del waiting[name := next(iter(waiting))]
        if waiting:
            self._by_bucket[bucket] = waiting
        self._count -= 1
        return name

    def drop(self, buckets: Collection[int]) -> None:
        for bucket in buckets:
            self._count -= len(self._by_bucket.pop(bucket, ()))

    def by_bucket(self) -> Counter[int]:
        return Counter({bucket: len(names) for bucket, names in self._by_bucket.items()})
