"""A node's part in a recrawl: noting each page's version in the journal, and what became of it.

Invariant: a version is noted only after its page's record. So a later recrawl never takes for
unchanged a version that the results do not hold.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from scrapy import Request

from distcrawl.cluster.crawl import Crawl
from distcrawl.frontier.changes import Change
from distcrawl.frontier.codec import Codec, link_request
from distcrawl.frontier.links import Outbox
from distcrawl.frontier.revisit import (
    FETCHED_VERSION,
    REVISIT,
    SITEMAP,
    Revisit,
    Version,
    is_unchanged,
    revisit_of,
)
from distcrawl.frontier.robotsfiles import REFUSED
from distcrawl.store.duplicates import page_key
from distcrawl.store.results.journal import Journal, Kind
from distcrawl.store.values import FETCHED, Entry, Outcome
from distcrawl.web.networks import NETWORK
from distcrawl.web.targets import spelt_network

WITHDRAWN_AT_ONCE = 200


class Visits:
    def __init__(self, crawl: Crawl, journal: Journal, outbox: Outbox, codec: Codec) -> None:
        self.changes: Counter[Change] = Counter()  # In this process.
        self._crawl = crawl
        self._journal = journal
        self._outbox = outbox
        self._codec = codec
        self._answered: WeakSet[Request] = WeakSet()
        self._to_withdraw: list[str] = []

    def ended(self, entry: Entry, request: Request, outcome: Outcome, reason: str) -> None:
        url, version = request.meta.pop(FETCHED_VERSION, (request.url, None))
        version = version if outcome in FETCHED or version == SITEMAP else None
        if revisit := revisit_of(request):
            if outcome == Outcome.REQUEUED or request in self._answered:
                return
            if version:
                self._note(request, url, version, _change(revisit, version), revisit["round"])
            else:
                self._note_unchecked(request, revisit, reason or "no page came")
        elif entry.again:
            self._journal.record(Kind.NEARER, {"url": url, "depth": entry.depth})
        elif version:
            number = self._crawl.orders.recrawls
            is_new = number and version != SITEMAP
            self._note(request, url, version, Change.NEW if is_new else None, number)
        elif outcome not in (*FETCHED, Outcome.REQUEUED) and self._crawl.policy.neardup_enabled:
            # A link from another network may have fetched the same URL.
            may_have_twin = REFUSED in reason or self._codec.crosses(entry, request)
            if not may_have_twin:
                self._unfile(url)  # It may have been filed just before a crash.

    def not_modified(self, request: Request, revisit: Revisit, validators: Version) -> None:
        self._answered.add(request)
        version = (revisit["version"] or {}) | validators
        self._note(request, request.url, version, Change.UNCHANGED, revisit["round"])

    def gone(self, request: Request, revisit: Revisit, reason: str) -> None:
        self._answered.add(request)
        if "no_page" in (revisit["version"] or {}):
            self._note_unchecked(request, revisit, reason)
            return
        url, version = request.url, {"no_page": reason}
        self._journal.record(Kind.GONE, {"url": url, "reason": reason})
        self._note(request, url, version, Change.GONE, revisit["round"], reason=reason)
        request.meta[REVISIT] = revisit | {"version": version}  # Redirects may yet lead back.
        self._unfile(url)

    def judged_anew(self, duplicates: Iterable[Entry]) -> Iterable[Entry]:
        """For duplicates whose original has left the index. In a recrawl they are revisits."""
        return map(self._as_revisit, duplicates) if self._crawl.orders.recrawls else duplicates

    def _as_revisit(self, entry: Entry) -> Entry:
        old = self._codec.decode(entry)
        request = link_request(
            old.url, entry.depth, old.meta.get("referer"), network=old.meta.get(NETWORK)
        )
        request.meta[REVISIT] = Revisit(
            url=old.url, round=self._crawl.orders.recrawls, version=None
        )
        return self._codec.in_place_of(entry, request)._replace(again=True)

    def _unfile(self, url: str) -> None:
        if not self._to_withdraw:
            self._outbox.errands.append(self._withdraw)
        self._to_withdraw.append(url)

    async def _withdraw(self) -> None:
        """No page may stay dropped for one that is gone, least of all its own new address."""
        while urls := self._to_withdraw[:WITHDRAWN_AT_ONCE]:
            duplicates = await self._crawl.store.withdraw(list(map(page_key, urls)))
            self._outbox.entries += self.judged_anew(duplicates)
            del self._to_withdraw[: len(urls)]

    def _note_unchecked(self, request: Request, revisit: Revisit, reason: str) -> None:
        version = revisit["version"] or {}
        change = None if "no_page" in version else Change.UNCHECKED
        self._note(request, request.url, version, change, revisit["round"], reason=reason)

    def _note(
        self,
        request: Request,
        url: str,
        version: Version,
        change: Change | None,
        number: int,
        **more: Any,
    ) -> None:
        meta = request.meta
        visit = {"url": url, "depth": meta["depth"], "referer": meta["referer"], "version": version}
        if (network := meta.get(NETWORK)) and network != spelt_network(url):
            visit["network"] = network
        if number:
            visit |= {"round": number, "change": change, **more}
        if change:
            self.changes[change] += 1
        self._journal.record(Kind.VISIT, visit)


def _change(revisit: Revisit, version: Version) -> Change | None:
    if revisit["version"] is None or version == SITEMAP:
        return None
    if "no_page" in revisit["version"]:
        return Change.NEW
    return Change.UNCHANGED if is_unchanged(revisit, version) else Change.CHANGED
