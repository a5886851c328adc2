"""The owner's side: lending responses, and settling them when their helpers have kept the records.

Invariant: a lent page stays leased, and in flight, on its owner. It is settled only after SAFE.
Whatever else becomes of its helper, the owner handles the page itself or fetches it again.
"""

import secrets
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any

from scrapy.http import Response

from distcrawl.cluster.status import Status
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.direct import HANDOVER_PATIENCE
from distcrawl.frontier.fetch import Event, Fetch, State
from distcrawl.frontier.hosts import Host
from distcrawl.node.node import Node
from distcrawl.node.session import Session
from distcrawl.node.spread import messages
from distcrawl.node.spread.judging import Judging, site_of
from distcrawl.node.spread.load import Load
from distcrawl.store.values import Ack, Member, Outcome

MOST_HELPERS = 32
LEAST_WINDOW = 6  # Pages that a helper may have, beside those that it finishes in WINDOW seconds.
WINDOW = 1.5
MOST_WAITING = 64
LARGEST_BODY = 8 << 20
MOST_BYTES = 32 << 20  # Of the responses that are lent, compressed. The store may hold them all.
REST = 5.0  # For a helper that has given a page back.


@dataclass(eq=False)
class _Helper:
    member: Member
    pages: int = 0  # Lent, and not finished.
    waiting: int = 0  # Of those, at its last word: for a verdict or a commit. They give it no work.
    finished_at: deque[float] = field(default_factory=deque)
    rests_until: float = 0.0

    @property
    def work(self) -> int:
        return max(self.pages - min(self.waiting, MOST_WAITING), 0)

    def window(self, now: float) -> int:
        while self.finished_at and self.finished_at[0] < now - WINDOW:
            self.finished_at.popleft()
        return LEAST_WINDOW + len(self.finished_at)


@dataclass(eq=False)
class _Lent:
    fetch: Fetch
    judging: Judging
    response: bytes  # Packed. Empty once the page is finished.
    helper: _Helper
    heard_at: float
    closed_at: float | None = None  # When its bucket began to leave.
    is_safe: bool = False


class Lender:
    def __init__(self, node: Node, session: Session, load: Load) -> None:
        self.lent: dict[str, _Lent] = {}  # By ticket.
        self._node = node
        self._session = session
        self._load = load
        self._inbox = session.inbox
        self._now = node.clock.monotonic
        self._helpers: dict[str, _Helper] = {}  # By token: those that have room.
        self._itself = _Helper(session.membership.member)
        self._bytes = 0
        self._inbox.readers |= {
            messages.SHOW: self._shown,
            messages.JUDGE: self._asked,
            messages.FINISHED: self._finished,
            messages.SAFE: self._safe,
            messages.RETURNED: self._returned,
            messages.HOLDING: self._held,
        }

    @property
    def is_lending(self) -> bool:
        return bool(self.lent or self._helpers)

    def lend(self, fetch: Fetch, response: Response) -> bool:
        """For each response to a queued request. If it is lent, its download has ended."""
        node, host, entry = self._node, fetch.host, fetch.entry
        self._load.downloaded[host.name] += 1
        if not (
            entry and (helper := self._choose_helper(host)) and self._may_lend(fetch, response)
        ):
            return False
        try:
            packed = messages.pack_response(node.frontier.codec, entry, fetch.request, response)
        except (UnstorableRequest, TypeError):  # A middleware has left its own objects in them.
            return False
        node.in_flight.lend(fetch, response)
        self._session.buckets.tracker.release_capacity(fetch)  # Its helper's window counts it now.
        node.poison_pages.clear(fetch)
        node.crawler.stats.inc_value("cluster/pages_lent")
        self._load.lent += 1
        self._bytes += len(packed)
        self._send(_Lent(fetch, Judging(node, self._session, fetch), packed, helper, self._now()))
        return True

    def review(self) -> None:
        """Finds the helpers, and takes back the pages of those that are gone or silent."""
        members, now = self._session.membership.members, self._now()
        others = [each for each in members.members if each.token != self._itself.member.token]
        known = {lent.helper.member.token: lent.helper for lent in self.lent.values()}
        known |= self._helpers
        self._helpers = {}
        for member in others if self._load.overloaded else ():
            status = Status.unpack(members.statuses.get(member.node, b""))
            if member.weight and status.can_help and len(self._helpers) < MOST_HELPERS:
                self._helpers[member.token] = known.get(member.token) or _Helper(member)
        live = {member.token for member in members.members}
        for ticket, lent in list(self.lent.items()):
            if lent.fetch.host.closed:
                lent.closed_at = lent.closed_at or now
            if not lent.is_safe and (
                lent.helper.member.token not in live
                or now - lent.heard_at > self._node.config.lease
                or now - (lent.closed_at or now) > HANDOVER_PATIENCE
            ):
                self._take_back(ticket)

    def abandon_all(self) -> None:
        """They stay leased, for the next session or the next owner."""
        for ticket in list(self.lent):
            self._abandon(self.lent.pop(ticket))

    def _may_lend(self, fetch: Fetch, response: Response) -> bool:
        host, entry, uploader = fetch.host, fetch.entry, self._node.results.uploader
        assert entry
        return (
            not (host.closed or self._session.buckets.dispatcher.stopped)
            and not (uploader and uploader.outage)  # No page could be settled here.
            and response.status == 200
            and type(response) in messages.RESPONSE_CLASSES
            and response.request in (None, fetch.request)
            and len(response.body) <= LARGEST_BODY
            and self._bytes < MOST_BYTES
            and not entry.again  # What is known of its last visit is in this node's folder.
            and entry.fingerprint not in self._node.crawl.control.deaths
            and "playwright_page" not in fetch.request.meta
        )

    def _choose_helper(self, host: Host) -> _Helper | None:
        """Helpers come first, since the owner has the downloads to make. One may have as many
        pages as wait here, so that a pipeline with a long wait for each is kept full too. None
        gets more than the owner has left, so that all end together."""
        if host.name not in self._load.overloaded:
            return None
        now = self._now()
        here = host.unfinished - host.in_flight - len(self.lent)
        left = inf if host.more else here + len(host.leases) + host.in_flight - 1
        fills = {
            helper: max(helper.work / max(helper.window(now), here), helper.pages / left)
            for helper in self._helpers.values()
            if helper.rests_until < now and left > 0
        }
        helper = min(fills, key=fills.__getitem__, default=None)
        return helper if helper and fills[helper] < 1 else None

    def _send(self, lent: _Lent) -> None:
        fetch, helper, ticket = lent.fetch, lent.helper.member, secrets.token_hex(8)
        self.lent[ticket] = lent
        lent.helper.pages += 1
        self._inbox.send_to(
            *(helper.node, messages.LEND, fetch.host.name, ticket),
            *(self._itself.member, helper.token, fetch.entry, fetch.network),
            *(lent.response, site_of(self._node, fetch.request.url)),
        )

    def _shown(self, host: str, ticket: str, url: str, page: bytes) -> None:
        if lent := self.lent.get(ticket):
            lent.judging.show(url, page)

    def _asked(self, host: str, ticket: str, pipeline: str, *document: str | bytes) -> None:
        if lent := self.lent.get(ticket):
            node = lent.helper.member.node
            answer = partial(self._inbox.send_to, node, messages.VERDICT, host, ticket, pipeline)
            lent.judging.judge(pipeline, answer, *document)

    def _finished(self, host: str, ticket: str) -> None:
        if (lent := self.lent.get(ticket)) and lent.response:
            lent.helper.finished_at.append(self._now())
            self._release(lent)

    def _safe(self, host: str, ends: list[list[Any]]) -> None:
        for end in ends:
            self._finished(host, end[0])
            self._ended(*end)

    def _ended(self, ticket: str, outcome: int, reason: str, payload: bytes, is_kept: bool) -> None:
        if lent := self.lent.get(ticket):
            assert lent.fetch.entry
            lent.is_safe = True
            entry = lent.fetch.entry._replace(payload=payload)
            keeper = lent.helper.member.node if outcome == Outcome.PAGE else ""
            ack = Ack(entry, Outcome(outcome), reason, keeper)
            self._session.tasks.spawn(self._settle(ticket, lent, ack, is_kept))

    async def _settle(self, ticket: str, lent: _Lent, ack: Ack, is_kept: bool) -> None:
        await lent.judging.conclude(is_kept=is_kept)
        if self.lent.pop(ticket, None):
            if lent.fetch.state is State.ABANDONED:
                self._abandon(lent)
            else:
                self._node.in_flight.take_back(lent.fetch, ack)
            if not self.lent:
                self._node.frontier.outbox.urgent.set()

    def _returned(self, host: str, ticket: str) -> None:
        if ticket in self.lent:
            self._take_back(ticket)

    def _held(self, host: str, helper: str, tickets: dict[str, bool]) -> None:
        waiting = 0
        for ticket, is_work in tickets.items():
            if lent := self.lent.get(ticket):
                lent.heard_at = self._now()
                lent.helper.waiting = waiting = waiting + (bool(lent.response) and not is_work)
            else:
                self._inbox.send_to(helper, messages.RECALL, host, ticket)

    def _take_back(self, ticket: str) -> None:
        """A page of which nothing has been learned is lent to this node, which saves a fetch."""
        lent = self.lent.pop(ticket)
        helper, host = lent.helper, lent.fetch.host
        helper.rests_until = self._now() + REST
        self._inbox.send_to(helper.member.node, messages.RECALL, host.name, ticket)
        is_untouched = lent.response and not lent.judging.has_begun
        if is_untouched and helper is not self._itself and not host.closed:
            helper.pages -= 1
            lent.helper, lent.heard_at = self._itself, self._now()
            self._send(lent)
        else:
            self._abandon(lent)

    def _abandon(self, lent: _Lent) -> None:
        fetch = lent.fetch
        assert fetch.entry
        self._release(lent)
        lent.judging.cancel()
        fetch.report(Event.ABANDON)
        fetch.host.leases.insert(0, fetch.entry)
        self._node.frontier.repeats.leases.add(fetch.entry.fingerprint)
        self._node.in_flight.take_back(fetch, None)

    def _release(self, lent: _Lent) -> None:
        if lent.response:
            lent.helper.pages -= 1
            self._bytes -= len(lent.response)
            lent.response = b""
            lent.judging.let_links_go()
