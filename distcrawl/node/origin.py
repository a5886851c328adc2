"""What the running code works on: a page, the start requests, or an entry of a Redis key.

Invariant: an origin that is handled again, after a crash, gives its requests and items the same
names again. So the store and `export` can drop the repeats, even of `dont_filter` requests and of
items that have no URL.
"""

import asyncio
from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import xxhash
from scrapy.http import Response

from distcrawl.frontier.turn import Fetch


@dataclass(eq=False)
class Origin:
    name: bytes
    turn: Fetch | None = None  # None for seeds, which the user chose and no page did.
    response: Response | None = None
    judging: asyncio.Task[Any] | None = None  # Whether the response is a near-duplicate.
    _requests: Counter[bytes] = field(default_factory=Counter)
    _items: int = 0

    def name_request(self, fingerprint: bytes) -> bytes:
        self._requests[fingerprint] += 1
        count = self._requests[fingerprint]
        return xxhash.xxh3_64_digest(self.name + fingerprint + count.to_bytes(8))

    def name_item(self, url: str | None) -> str:
        """Given a URL that names the page alone, its first item supersedes an earlier failure."""
        self._items += 1
        if url and self._items == 1:
            return url
        return f"{self.name.hex()}#{self._items}"


# Scrapy's tasks inherit it, from a download's end through the callback to the last pipeline.
current_origin: ContextVar[Origin | None] = ContextVar("current_origin", default=None)
