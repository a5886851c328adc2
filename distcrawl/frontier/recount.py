"""Finding the URLs whose place in the results is not what the end of their lease counts.

The moves go through the outbox, so they are in the store before the page that caused them is
settled. An ordinary page causes none.
"""

from collections.abc import Mapping
from typing import Any

from distcrawl.cluster.counts import Listing, Move, recount
from distcrawl.cluster.crawl import Crawl
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.fetch import InFlight
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import Entry, Outcome

_NOW = {
    Kind.NOW_DUPLICATE: Listing.DUPLICATES,
    Kind.NOW_SKIP: Listing.SKIPPED,
    Kind.GONE: Listing.NONE,
}
_COUNTED = {
    Outcome.PAGE: Listing.PAGES,
    Outcome.DUPLICATE: Listing.DUPLICATES,
    Outcome.SKIPPED: Listing.SKIPPED,
}


class Recount:
    def __init__(self, crawl: Crawl, outbox: Outbox, in_flight: InFlight) -> None:
        self._crawl = crawl
        self._outbox = outbox
        self._in_flight = in_flight
        self._moves: list[Move] = []

    def saw_record(self, kind: Kind, _time: float, record: Mapping[str, Any]) -> None:
        """For each line of the journal."""
        if kind in _NOW:
            self._move(record["url"], self._before(record["url"]) or Listing.PAGES, _NOW[kind])
        elif kind is Kind.PAGE and "url" in record:
            if self._crawl.control.recrawls and (was := self._before(record["url"])):
                self._move(record["url"], was, Listing.PAGES)
            if record.get("text_error"):  # A page, whose text is listed as skipped.
                self._move(f"text of {record['url']}", Listing.NONE, Listing.SKIPPED)

    def skipped_unqueued(self, url: str) -> None:
        self._move(f"link to {url}", Listing.NONE, Listing.SKIPPED)

    def duplicate_queued_again(self, entry: Entry) -> None:
        """The end of its new lease will count it."""
        self._move(f"duplicate {entry.fingerprint.hex()}", Listing.DUPLICATES, Listing.NONE)

    def ended(self, url: str, outcome: Outcome) -> None:
        """A forgotten URL was counted before, presumably as what it is now."""
        if (times := self._crawl.control.counted.get(url)) and outcome in _COUNTED:
            self._move(f"forgotten {times} {url}", _COUNTED[outcome], Listing.NONE)

    def _before(self, url: str) -> Listing | None:
        """Where the crawl had the URL, if a recrawl is fetching it."""
        for request in self._in_flight.by_request:
            if request.url == url and (revisit := revisit_of(request)):
                is_duplicate = revisit["version"] is None or revisit.get("is_duplicate")
                return Listing.DUPLICATES if is_duplicate else Listing.PAGES
        return None

    def _move(self, name: str, was: Listing, now: Listing) -> None:
        if not self._moves:
            self._outbox.writes.append(self._send)
        self._moves.append((name, was, now))

    async def _send(self) -> None:
        while moves := self._moves[:]:
            await recount(self._crawl, moves)
            del self._moves[: len(moves)]
