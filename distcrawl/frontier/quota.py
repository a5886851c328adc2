"""max_pages, exact for the cluster.

Invariant: a request is sent only with a permit, and at most max_pages permits are spent or held.
A permit belongs to the lease, not to the node, so it passes to whoever takes over after a crash.
One whose URL turns out to be no page is refunded.
"""

from collections.abc import Sequence

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.store.values import FETCHED, Ack, Entry, Member


class PageQuota:
    def __init__(self, crawl: Crawl, member: Member, tasks: TaskScope) -> None:
        self.used_up = False
        self._crawl = crawl
        self._member = member
        self._held: set[bytes] = set()
        self._admissions = Batcher(tasks, self._admit)

    def update(self, quota_used: int) -> None:
        limit = self._crawl.config.max_pages
        self.used_up = limit is not None and quota_used >= limit and not self._crawl.is_full

    def covers(self, entry: Entry) -> bool:
        """Whether the entry needs no new permit."""
        return self._crawl.config.max_pages is None or entry.again or entry.lease_id in self._held

    async def permit(self, entry: Entry) -> bool:
        return self.covers(entry) or (not self.used_up and await self._admissions.ask(entry))

    async def adopt(self, entries: Sequence[Entry]) -> None:
        if entries and self._crawl.config.max_pages is not None:
            ids = [entry.lease_id for entry in entries]
            self._hold(ids, await self._crawl.store.quota_reserved(ids))

    async def refund(self, acks: Sequence[Ack]) -> None:
        """Before settling, or a crash in between would strand the permits."""
        if ids := self._let_go([s for s in acks if s.outcome not in FETCHED]):
            await self._crawl.store.close_quota(spent=(), refunded=ids)

    async def spend(self, acks: Sequence[Ack]) -> None:
        """After settling, or a page fetched again after a crash would need a second permit."""
        if ids := self._let_go(acks):
            await self._crawl.store.close_quota(spent=ids, refunded=())

    def _let_go(self, acks: Sequence[Ack]) -> list[bytes]:
        if not self._held:
            return []
        ids = self._held.intersection(ack.entry.lease_id for ack in acks)
        self._held -= ids
        return list(ids)

    def _hold(self, ids: Sequence[bytes], granted: Sequence[bool]) -> None:
        self._held.update(id_ for id_, held in zip(ids, granted, strict=True) if held)

    async def _admit(self, entries: list[Entry]) -> Sequence[bool]:
        if (limit := self._crawl.config.max_pages) is None:
            return [True] * len(entries)
        ids = [entry.lease_id for entry in entries]
        granted = await self._crawl.store.reserve_quota(self._member, limit, ids)
        self._hold(ids, granted)
        self.used_up = not all(granted)
        return granted
