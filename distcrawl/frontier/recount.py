"""Finding the URLs whose place in the results is not what the end of their lease counts.

The moves go through the outbox, so they are in the store before the page that caused them is
settled. An ordinary page causes none.
"""

from collections.abc import Mapping
from typing import Any

from scrapy import Request

from distcrawl.cluster.counts import Listing, Move, moved_before, recount
from distcrawl.cluster.crawl import Crawl
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.fetch import InFlight
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.frontier.repeats import Repeats, is_judged_anew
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
_FIRST = "first"  # A URL's lease, other than those that queue it once more.


class Recount:
    def __init__(self, crawl: Crawl, outbox: Outbox, in_flight: InFlight, repeats: Repeats) -> None:
        self._crawl = crawl
        self._outbox = outbox
        self._in_flight = in_flight
        self._repeats = repeats
        self._moves: list[tuple[Move, bool]] = []  # With whether it is only for an unmoved URL.

    def saw_record(self, kind: Kind, _time: float, record: Mapping[str, Any]) -> None:
        """For each line of the journal."""
        if kind in _NOW:
            url = record["url"]
            self._move(url, self._before(url) or Listing.PAGES, _NOW[kind])
            self._move(f"text of {url}", Listing.NONE, Listing.NONE)
        elif kind is Kind.PAGE and "url" in record:
            url = record["url"]
            if was := self._crawl.control.recrawls and self._before(url):
                self._move(url, was, Listing.PAGES)
            if record.get("text_error"):  # A page, whose text is listed as skipped.
                self._move(f"text of {url}", Listing.NONE, Listing.SKIPPED)
            elif was:
                self._move(f"text of {url}", Listing.NONE, Listing.NONE)

    def skipped_unqueued(self, url: str) -> None:
        self._move(f"link to {url}", Listing.NONE, Listing.SKIPPED)

    def duplicate_queued_again(self, url: str) -> None:
        """Its first lease ended as a duplicate, unless a note says otherwise."""
        self._add(Move(url, Listing.PAGES, Listing.DUPLICATES, _FIRST), if_unmoved=True)
        self._add(Move(url, Listing.PAGES, Listing.DUPLICATES), if_unmoved=True)

    def ended(self, entry: Entry, request: Request, outcome: Outcome) -> None:
        """On the lease's owner, before it is settled."""
        if outcome == Outcome.REQUEUED:
            return
        url, now, leases = request.url, _COUNTED.get(outcome), self._repeats.leases
        is_repeat = entry.fingerprint in leases
        leases.discard(entry.fingerprint)
        if is_judged_anew(request):
            if not entry.again:  # Or its bucket counts it nowhere.
                self._add(Move(url, Listing.NONE, now or Listing.NONE, entry.fingerprint.hex()))
            if now:
                self._move(url, Listing.PAGES, now)
        elif entry.again:
            return
        elif times := self._crawl.control.counted.get(url):
            # A forgotten URL was counted before, presumably as what it is now.
            self._add(Move(url, Listing.NONE, now or Listing.NONE, f"forgotten {times}"))
        elif is_repeat:  # The two cancel out, and so undo any move from before.
            self._add(Move(url, Listing.PAGES, now or Listing.PAGES, _FIRST))
            self._move(url, Listing.PAGES, now or Listing.PAGES)

    def _before(self, url: str) -> Listing | None:
        """Where the crawl had the URL, if a recrawl is fetching it."""
        for request in self._in_flight.by_request:
            if request.url == url and (revisit := revisit_of(request)):
                is_duplicate = revisit["version"] is None or revisit.get("is_duplicate")
                return Listing.DUPLICATES if is_duplicate else Listing.PAGES
        return None

    def _move(self, name: str, was: Listing, now: Listing) -> None:
        self._add(Move(name, was, now))

    def _add(self, move: Move, *, if_unmoved: bool = False) -> None:
        if not self._moves:
            self._outbox.writes.append(self._send)
        self._moves.append((move, if_unmoved))

    async def _send(self) -> None:
        while batch := self._moves[:]:
            asked = (move.name for move, if_unmoved in batch if if_unmoved)
            moved, moves = await moved_before(self._crawl, asked), []
            for move, if_unmoved in batch:
                if not (if_unmoved and move.name in moved):
                    moves.append(move)
                if not move.lease:
                    moved.add(move.name)
            await recount(self._crawl, moves)
            del self._moves[: len(batch)]
