"""What the running code works on: a page, the start requests, or an entry of a Redis key.

Invariant: an origin that is handled again, after a crash, gives its requests and items the same
names again. So the store and `export` can drop the repeats, even of `dont_filter` requests and of
items that have no URL.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import xxhash
from scrapy.http import Response

from distcrawl.frontier.fetch import Fetch


@dataclass(slots=True, eq=False)
class Origin:
    name: bytes
    fetch: Fetch | None = None  # None for seeds, which the user chose and no page did.
    response: Response | None = None
    duplicate_check: Any = None  # The near-duplicate pipeline's.
    has_kept_item: bool = False
    _requests: dict[bytes, int] = field(default_factory=dict)
    _items: int = 0

    def name_request(self, fingerprint: bytes) -> bytes:
        count = self._requests[fingerprint] = self._requests.get(fingerprint, 0) + 1
        return xxhash.xxh3_64_digest(self.name + fingerprint + count.to_bytes(8))

    def name_item(self, url: str | None) -> str:
        """Given a URL that names the page alone, its first item supersedes an earlier failure."""
        self._items += 1
        if url and self._items == 1:
            return url
        return f"{self.name.hex()}#{self._items}"


# Scrapy's tasks inherit it, from a download's end through the callback to the last pipeline.
current_origin: ContextVar[Origin | None] = ContextVar("current_origin", default=None)
