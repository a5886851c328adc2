"""Leases whose URL may be in the results already, and what their first handling did to others.

Such a lease was taken over, or its helper fell silent, or it is a duplicate's whose original has
gone. What it gives now must replace the earlier record, in the results and in the counts.
"""

from typing import Any

import orjson
from scrapy import Request
from xxhash import xxh3_64_hexdigest

from distcrawl.cluster.crawl import Crawl
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.fetch import Fetch
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import note_name

JUDGED_ANEW = "distcrawl_judged_anew"  # In meta: the URL of a duplicate that is queued again.


def is_judged_anew(request: Request) -> bool:
    """A redirect's target inherits meta."""
    return bool(request.meta.get(JUDGED_ANEW) == request.url)


class Repeats:
    def __init__(self, crawl: Crawl, outbox: Outbox) -> None:
        self.leases: set[bytes] = set()  # Their fingerprints, until they end. Only the owner knows.
        self._crawl = crawl
        self._outbox = outbox

    def includes(self, fetch: Fetch, url: str) -> bool:
        return url == fetch.request.url and (
            is_judged_anew(fetch.request)
            or bool(fetch.entry and fetch.entry.fingerprint in self.leases)
        )

    def note_withdrawal(self, fetch: Fetch, kind: Kind, detail: Any) -> None:
        """For a fetch that takes another page out of the results. A crash may fall between the
        counts and the journal, and then the same fetch must do both again."""
        self._outbox.notes[fetch.host.name, _subject(fetch, kind)] = orjson.dumps(detail)

    async def withdrawal_by(self, fetch: Fetch, kind: Kind) -> Any:
        """What was noted for it before, if anything. Raises CrawlError."""
        if not self.includes(fetch, fetch.request.url):
            return None
        name = note_name(fetch.host.name, _subject(fetch, kind))
        notes = await self._crawl.store.read_host_state({fetch.host.bucket: [name]})
        return orjson.loads(notes.get(name, b"null"))


def _subject(fetch: Fetch, kind: Kind) -> str:
    return f"{kind.name}:{xxh3_64_hexdigest(fetch.request.url.encode())}"
