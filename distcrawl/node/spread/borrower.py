"""The helper's side: a borrowed response goes through Scrapy as if this node had downloaded it.

Invariant: the owner hears SAFE only from this node's commit, so after the page's links are in the
store and its records are kept. The helper sends no request for the page, and settles nothing.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from scrapy.exceptions import DropItem
from scrapy.http import Response

from distcrawl.core.reasons import Reason
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.fetch import OUTCOMES, Event, Fetch, FetchDeferred, Result, Slot, State
from distcrawl.frontier.hosts import Host
from distcrawl.frontier.throttle import HostThrottle
from distcrawl.node import itemtools
from distcrawl.node.node import Node
from distcrawl.node.origin import Origin, current_origin
from distcrawl.node.session import Session
from distcrawl.node.spread import messages
from distcrawl.node.spread.judging import learner_of
from distcrawl.node.spread.load import Load
from distcrawl.store.values import BORROWED, Ack, Entry, Member
from distcrawl.web.page import Document, Page

ASK_AGAIN_AFTER = 3.0
_EVENTS = {
    State.DUPLICATE: Event.DUPLICATE,
    State.SKIPPED: Event.SKIP,
    State.FAILED: Event.FAIL,
    State.PASSED_ON: Event.PASS_ON,
    State.ABANDONED: Event.ABANDON,
}


@dataclass(eq=False)
class _Borrowed:
    """A `Loan`."""

    node: Node
    session: Session
    host: str
    ticket: str
    owner: Member
    response: Response | None  # Until the page is finished.
    fetch: Fetch | None = None  # Likewise.
    origin: Origin | None = None  # Once a pipeline has asked the owner.
    links: list[str] | None = None  # Once it has been shown.
    is_recalled: bool = False
    verdicts: dict[str, asyncio.Future[messages.Verdict | None]] = field(default_factory=dict)

    @property
    def is_work(self) -> bool:
        """For this node, and not waiting for its owner's verdict or for a commit."""
        return self.fetch is not None and all(each.done() for each in self.verdicts.values())

    def tell(self, kind: str, *content: Any) -> None:
        self.session.inbox.send_to(self.owner.node, kind, self.host, self.ticket, *content)

    def show(self, url: str, page: Page, links: list[str]) -> None:
        self.links = links
        self.tell(messages.SHOW, url, messages.pack_page(page, links))

    async def judge(self, pipeline: object, document: Document, item: Any) -> Any:
        self.origin = origin = current_origin.get()
        assert origin and origin.fetch
        verdict = await self._verdict(type(pipeline).__name__, document)
        if verdict is None:
            origin.fetch.report(Event.ABANDON)
            raise DropItem("its owner has taken it back", log_level="DEBUG")
        origin.fetch.request.meta.update(verdict.meta)
        if learner := learner_of(self.node):
            learner.adopt(origin.fetch.request.url, verdict.site)
        if event := _EVENTS.get(State(verdict.state)):
            origin.fetch.report(event, Reason.parse(verdict.reason))
        if verdict.dropped is not None:
            raise DropItem(verdict.dropped, log_level="DEBUG")
        if verdict.fields:
            declared = (
                itemtools.ItemAdapter.get_field_names_from_class(type(item)) or verdict.fields
            )
            itemtools.ItemAdapter(item).update(
                {k: v for k, v in verdict.fields.items() if k in declared}
            )
        return item

    def recall(self) -> None:
        """The owner will have it handled again, so its items go no further."""
        self.is_recalled = True
        if self.fetch and self.fetch.state in OUTCOMES:
            self.fetch.report(Event.ABANDON)
        for verdict in self.verdicts.values():
            if not verdict.done():
                verdict.set_result(None)

    async def _verdict(self, pipeline: str, document: Document) -> messages.Verdict | None:
        """Asked once for all of the page's items. None if the page is recalled."""
        if self.is_recalled:
            return None
        if pipeline not in self.verdicts:
            verdict = self.verdicts[pipeline] = asyncio.get_running_loop().create_future()
            is_known = self.links is not None
            while not verdict.done():
                page = (
                    ()
                    if is_known
                    else (document.url, messages.pack_page(document.page, self.links))
                )
                self.tell(messages.JUDGE, pipeline, *page)
                await asyncio.wait([verdict], timeout=ASK_AGAIN_AFTER)
                is_known = False
        return await asyncio.shield(self.verdicts[pipeline])


@dataclass
class _NoSlot:
    """A `Slot` that lets nothing be sent."""

    host: Host

    def is_valid(self) -> bool:
        return False

    async def extend(self) -> None:
        pass

    def sent(self) -> None:
        pass

    def release(self, *, used: bool, at: float | None = None) -> None:
        pass

    async def renewed(self) -> Slot:
        raise FetchDeferred

    def save_host(self) -> None:
        pass


class Borrower:
    """It is the `Tracker` of the borrowed pages."""

    def __init__(self, node: Node, session: Session, load: Load) -> None:
        self.borrowed: dict[str, _Borrowed] = {}  # By ticket.
        self._node = node
        self._session = session
        self._load = load
        self._in_hand: dict[Fetch, _Borrowed] = {}
        self._committing: dict[bytes, list[_Borrowed]] = {}  # By lease.
        session.buckets.checkpoint.hand_back = self._hand_back
        session.inbox.readers |= {
            messages.LEND: self._lent,
            messages.VERDICT: self._judged,
            messages.RECALL: self._recalled,
        }

    def report(self) -> None:
        """Tells each owner which of its pages are here, and gives up those of a dead one."""
        live = {member.token for member in self._session.membership.members.members}
        tickets: dict[str, dict[str, bool]] = {}
        for ticket, page in self.borrowed.items():
            if page.owner.token not in live:
                page.recall()
            elif not page.is_recalled:
                tickets.setdefault(page.owner.node, {})[ticket] = page.is_work
        # Only while it waits for a page is its owner sure to give slots of that page's host.
        self._session.buckets.slots.lenders = {
            page.host: page.owner.node for page in self._in_hand.values() if not page.is_recalled
        }
        name = self._session.membership.member.node
        for owner, held in tickets.items():
            self._session.inbox.send_to(owner, messages.HOLDING, "", name, held)

    def recall_all(self) -> None:
        for page in self.borrowed.values():
            page.recall()

    def downloaded(self, fetch: Fetch, result: Result) -> None:
        if (page := self._in_hand[fetch]).is_recalled:
            page.recall()

    def finished(self, fetch: Fetch) -> None:
        page, entry, host = self._in_hand.pop(fetch), fetch.entry, fetch.host
        assert entry
        page.response = page.fetch = fetch.loan = None
        if page.origin:
            page.origin = Origin(b"", has_kept_item=page.origin.has_kept_item)  # Frees the page.
        if (outcome := OUTCOMES.get(fetch.state)) is None:
            del self.borrowed[page.ticket]
            page.tell(messages.RETURNED)
            return
        self._committing.setdefault(entry.lease_id, []).append(page)
        self._session.buckets.tracker.outcomes.record(
            *(host, entry, fetch.request, outcome, fetch.reason),
            is_complete=fetch.is_complete,
        )
        # Otherwise it keeps its place in this node's window, so an outage stops the loans.
        if len(self._session.buckets.checkpoint.uploads) < 2 * self._node.config.batch_pages:
            page.tell(messages.FINISHED)
        if not self._in_hand:
            self._node.frontier.outbox.urgent.set()

    def _hand_back(self, acks: Sequence[Ack]) -> None:
        """In one message for each owner, since an upload ends more pages than an inbox holds."""
        ends: dict[str, list[list[Any]]] = {}
        for entry, outcome, reason, *_ in acks:
            page = (pages := self._committing[entry.lease_id]).pop(0)
            if not pages:
                del self._committing[entry.lease_id]
            del self.borrowed[page.ticket]
            is_kept = bool(page.origin and page.origin.has_kept_item)
            end = [page.ticket, outcome, reason, entry.payload, is_kept]
            ends.setdefault(page.owner.node, []).append(end)
        for owner, each in ends.items():
            self._session.inbox.send_to(owner, messages.SAFE, "", each)

    def _lent(
        self,
        name: str,
        ticket: str,
        owner: list[Any],
        token: str,
        fields: list[Any],
        network: str,
        packed: bytes,
        site: Any,
    ) -> None:
        node, session, entry = self._node, self._session, Entry(*fields)
        if token != session.membership.member.token:  # It was for an earlier session.
            return
        page = _Borrowed(node, session, name, ticket, Member(*owner), None)
        try:
            page.response = messages.unpack_response(node.frontier.codec, entry, packed)
        except UnstorableRequest:  # As for a class that only the owner has imported.
            page.tell(messages.RETURNED)
            return
        if session.buckets.dispatcher.stopped:
            page.tell(messages.RETURNED)
            return
        request, host = page.response.request, Host(name, BORROWED, HostThrottle())
        assert request
        if learner := learner_of(node):
            learner.adopt(request.url, site)
        fetch = Fetch(request, host, _NoSlot(host), entry, self, State.SENT, has_capacity=False)
        fetch.network, fetch.loan, page.fetch = network, page, fetch
        self.borrowed[ticket] = self._in_hand[fetch] = page
        session.buckets.slots.lenders[name] = page.owner.node
        self._load.borrowed += 1
        node.crawler.stats.inc_value("cluster/pages_borrowed")
        node.in_flight.offer(fetch)

    def _judged(self, host: str, ticket: str, pipeline: str, packed: bytes) -> None:
        if (page := self.borrowed.get(ticket)) and not page.verdicts[pipeline].done():
            page.verdicts[pipeline].set_result(messages.unpack_verdict(packed))

    def _recalled(self, host: str, ticket: str) -> None:
        if page := self.borrowed.get(ticket):
            page.recall()
