"""The commit: what makes finished pages safe, in groups.

Invariant: a page is settled only after (1) its links are in the store and (2) its items are on the
disk, and at RESULTS_URL if the crawl has one. Each step is safe to repeat, so a crash anywhere
costs a second fetch and never a page.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Sequence

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.inbox import NEW_WORK, Inbox
from distcrawl.core.notices import notices
from distcrawl.core.tasks import Batcher, TaskScope
from distcrawl.frontier.uploads import Finished, UploadQueue
from distcrawl.store.results.journal import Results
from distcrawl.store.values import BORROWED, FETCHED, Ack, Entry, Member, by_bucket, note_name

INTERVAL = 0.1
MOST_PUT_OFF = 2  # Commits in a row. Each costs a sync, and a call for each bucket.
FEW_PAGES = 64
LINKS_PER_CALL = 1000
TIME_TO_UPLOAD = 10.0  # At a stop.


class PageQuota:
    """max_pages, exact for the cluster.

    Invariant: a request is sent only with a permit, and at most max_pages permits are spent or
    held. A permit belongs to the lease, so it passes to whoever takes over after a crash. One
    whose URL turns out to be no page is refunded.
    """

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


class Outbox:
    """What must reach the store before the pages that found it are settled.

    It outlives an outage of the store: an item leaves only once the store has taken it.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.entries_stored = 0
        self.messages: list[bytes] = []
        self.writes: list[Callable[[], Awaitable[None]]] = []  # Each is safe to repeat.
        self.notes: dict[tuple[str, str], bytes] = {}  # By host and subject.
        # The lease ids of pages that count towards max_pages_per_host and are not settled, by host.
        self.unsettled_pages: dict[str, set[bytes]] = {}
        self.urgent = asyncio.Event()  # The next commit should not wait for its time.
        self.progress = asyncio.Event()

    async def flush(self) -> None:
        """Returns once the store has all entries that were here before the call."""
        goal = self.entries_stored + len(self.entries)
        while self.entries_stored < goal:
            self.urgent.set()
            self.progress.clear()
            await self.progress.wait()

    def __bool__(self) -> bool:
        return bool(self.entries or self.writes or self.messages or self.notes)


class Checkpoint:
    def __init__(
        self,
        crawl: Crawl,
        token: str,
        outbox: Outbox,
        results: Results,
        uploads: UploadQueue,
        quota: PageQuota,
        inbox: Inbox,
        on_change: Callable[[Collection[int]], None],
    ) -> None:
        self.owned: set[int] = set()  # Buckets that the token may write to.
        self.hand_back: Callable[[list[Ack]], None] = lambda acks: None  # Those of borrowed pages.
        self._crawl = crawl
        self._token = token
        self._outbox = outbox
        outbox.unsettled_pages.clear()
        self._results = results
        self.uploads = uploads
        self._quota = quota
        self._inbox = inbox
        self._on_change = on_change
        self._finished: list[Finished] = []
        self._committing = asyncio.Lock()
        self._unsettled = 0  # Finished, and at any step of a commit.
        self._has_settled = asyncio.Event()

    @property
    def backlog(self) -> int:
        return len(self._finished)

    @property
    def is_clean(self) -> bool:
        return self.is_synced and not self.uploads

    @property
    def is_synced(self) -> bool:
        """Whether all that is left, if anything, is to upload."""
        return not (self._finished or self._outbox or self._committing.locked())

    def finish(self, bucket: int, ack: Ack, then: Callable[[], None] | None = None) -> None:
        """Everything that the entry gave must already be in the outbox and the journal. `then`
        is called once the store has its links: after the ack, unless that waits for an upload."""
        self._finished.append(Finished(bucket, ack, then))
        self._unsettled += 1
        crawl, host = self._crawl, ack.entry.host
        has_limit = crawl.config_for(host).max_pages_per_host
        if has_limit and ack.outcome in FETCHED and crawl.counts_for_host(ack.entry):
            self._outbox.unsettled_pages.setdefault(host, set()).add(ack.entry.lease_id)

    async def wait_for_room(self) -> None:
        """Before more URLs are leased."""
        while self._unsettled >= self.uploads.limit:
            self._has_settled.clear()
            await self._has_settled.wait()

    async def run(self, sweep: Callable[[], None]) -> None:
        put_off = 0
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(INTERVAL):
                        await self._outbox.urgent.wait()
                sweep()
                put_off = put_off + 1 if put_off < MOST_PUT_OFF and self._can_wait() else 0
                self._outbox.urgent.clear()
                if not put_off:
                    await self.commit()
                elif self._outbox.entries:
                    async with self._committing:
                        await self._store_outbox()
        finally:
            self.uploads.cancel()

    def _can_wait(self) -> bool:
        """Whether only a few of the node's own pages are finished, which nothing waits for."""
        outbox, finished = self._outbox, self._finished
        if outbox.urgent.is_set() or outbox.messages or outbox.writes or self.uploads:
            return False
        return 0 < len(finished) < FEW_PAGES and all(
            bucket != BORROWED and ack.outcome in FETCHED for bucket, ack, _ in finished
        )

    async def commit(self) -> None:
        """It waits for no upload, so links and requeued URLs go on while RESULTS_URL is away."""
        async with self._committing:
            finished, self._finished = self._finished, []
            await self._store_outbox()
            if finished:
                await self._results.sync()
            safe = self.uploads.hold(finished) + self.uploads.take_uploaded(self._outbox.urgent.set)
            if safe:
                await self._ack([(bucket, ack) for bucket, ack, _ in safe])
                self._unsettled -= len(safe)
                self._has_settled.set()
            for _, _, then in safe:
                if then:
                    then()

    async def close(self) -> None:
        """The last commit."""
        self.uploads.is_closing = True
        await self.commit()
        for _ in range(round(TIME_TO_UPLOAD / INTERVAL)):
            if not self.uploads:
                return
            await asyncio.sleep(INTERVAL)
            await self.commit()
        if self.uploads:
            notices.warning(
                f"{len(self.uploads):,} pages have not reached RESULTS_URL, "
                "so they stay queued, and will be fetched again."
            )

    async def add(self, entries: Sequence[Entry]) -> None:
        crawl = self._crawl
        groups = by_bucket((crawl.bucket_of(entry.host), entry) for entry in entries)
        for host in await crawl.store.add(groups, revisit=crawl.config.max_depth is not None):
            self._inbox.send(NEW_WORK, host)
        self._on_change(groups.keys())

    async def _store_outbox(self) -> None:
        outbox = self._outbox
        if outbox.notes:
            await self._store_notes()
        while outbox.writes:
            await outbox.writes[0]()
            del outbox.writes[0]
        entries_left = len(outbox.entries)
        while outbox.messages:  # First, so that a widened scope is there before its links.
            await self._crawl.store.send(outbox.messages[0])
            del outbox.messages[0]
        while entries_left:
            count = min(entries_left, LINKS_PER_CALL)
            await self.add(outbox.entries[:count])
            del outbox.entries[:count]
            outbox.entries_stored += count
            outbox.progress.set()
            entries_left -= count
            if entries_left:
                await asyncio.sleep(0)

    async def _store_notes(self) -> None:
        notes = dict(self._outbox.notes)
        groups: dict[int, dict[str, bytes]] = {}
        for (host, subject), note in self._outbox.notes.items():
            if (bucket := self._crawl.bucket_of(host)) in self.owned:
                groups.setdefault(bucket, {})[note_name(host, subject)] = note
            elif self._inbox.comes_here(host):  # Left from before an outage; keep it for the claim.
                del notes[host, subject]
        if groups:
            await self._crawl.store.write_host_state(self._token, groups)
        for key, note in notes.items():
            if self._outbox.notes[key] is note:
                del self._outbox.notes[key]

    async def _ack(self, finished: list[tuple[int, Ack]]) -> None:
        acks = [ack for bucket, ack in finished if bucket != BORROWED]
        groups = by_bucket(finished)
        self.hand_back(groups.pop(BORROWED, []))
        await self._quota.refund(acks)
        await self._crawl.store.ack(self._token, groups)
        await self._quota.spend(acks)
        unsettled = self._outbox.unsettled_pages
        for _, ack in finished if unsettled else ():
            if ids := unsettled.get(ack.entry.host):
                ids.discard(ack.entry.lease_id)
                if not ids:
                    del unsettled[ack.entry.host]
        self._on_change(groups.keys())
