"""One unbroken membership of the cluster.

Invariant: nothing that a term believes about the store outlives it. Any trouble ends the term, and
the next one starts with a new token and empty caches, and takes all unsettled work as not done.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import islice

from distcrawl.cluster.balance import (
    BucketLoad,
    offers_among,
    plan_moves,
    planner,
    reading_interval,
)
from distcrawl.cluster.ending import final_counts
from distcrawl.cluster.inbox import Inbox
from distcrawl.cluster.membership import Membership
from distcrawl.cluster.ownership import Ownership
from distcrawl.cluster.scanner import BucketScanner
from distcrawl.cluster.seeds import unpack_seeds
from distcrawl.cluster.status import Status
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.equipment import Equipment
from distcrawl.frontier.frontier import Frontier
from distcrawl.store.base import LeaseLost, StoreUnavailable
from distcrawl.store.values import Counts

BEAT = 0.2
SURVEY = 1.0
CALM_BEFORE_MOVES = 3  # Readings of the members that must agree before buckets move by load.
RATE_SURVEYS = 10
SEEDS_AT_ONCE = 500
SEEDING_BUCKET = 0  # Its owner queues the seeds, so seeding is leased like any work.


class Session:
    def __init__(
        self, kit: Equipment, *, sweep: Callable[[], None], is_starting: Callable[[], bool]
    ):
        self.membership = Membership(
            kit.crawl, kit.clock, kit.name, kit.options.weight, kit.options.lease
        )
        self.result: Counts | None = None  # Set when the whole crawl is finished.
        self.is_running = False
        self._kit = kit
        self._crawl = kit.crawl
        self._sweep = sweep
        self._is_starting = is_starting
        self._tasks = TaskScope()
        self._inbox = Inbox(kit.crawl, self.membership, self._tasks)
        self._scanner = BucketScanner(
            kit.crawl.store, lambda host: self.frontier.dispatcher.wake(host)
        )
        self.frontier = Frontier(
            kit, self.membership, self._inbox, self._tasks, self._scanner.changed
        )
        self._ownership = Ownership(
            kit.crawl.store, self.membership, self.frontier, self._scanner.claimed
        )
        self._revision = -1
        self._fetched: deque[tuple[float, int]] = deque(maxlen=RATE_SURVEYS)
        self._behind: deque[bool] = deque(maxlen=10)
        self._offers: list[tuple[int, int]] = []
        self._offers_epoch = -1
        self._pulsed = asyncio.Event()
        self._leaving = asyncio.Event()

    async def run(self, on_joined: Callable[[bool], Awaitable[None]]) -> None:
        """Returns after `leave`. `on_joined` is told whether this resumes a stopped crawl."""
        try:
            await self._tasks.run(self._serve(on_joined))
        finally:
            self.is_running = False
            self.frontier.stop()

    def leave(self) -> None:
        """For when Scrapy has finished all its requests."""
        self._leaving.set()

    @property
    def is_seeding(self) -> bool:
        has_seeds = self.is_running and self._kit.plan.seed_request is not None
        return has_seeds and self.membership.reply.seeded < self._crawl.record.seed_chunks

    def interrupt(self, error: StoreUnavailable) -> None:
        """For trouble that a caller outside the term met."""
        self._tasks.fail(error)

    def status(self) -> Status:
        return Status(
            counts=self._scanner.total,
            fetched=self._kit.stats.fetched,
            hosts=len(self.frontier.hosts.active) + len(self.frontier.dispatcher.inactive),
            in_flight=self._kit.turns.downloading,
            behind=self._is_behind(),
            settled_in=self._ownership.is_settled and not self.frontier.dispatcher.stopped,
            counted=self._ownership.is_settled and self._scanner.covers(self._ownership.held),
            position=self._crawl.position,
            unsettled=bool(self._kit.turns.by_request) or not self.frontier.checkpoint.is_clean,
            rate=self._rate(),
            degraded=self.is_running and self.membership.reply.degraded,
            offers=self._offers,
            epoch=self._offers_epoch,
        )

    def _is_behind(self) -> bool:
        return 2 * sum(self._behind) > len(self._behind)

    def _rate(self) -> float:
        if len(self._fetched) < 2:
            return 0.0
        (start, before), (end, after) = self._fetched[0], self._fetched[-1]
        return (after - before) / (end - start)

    async def _serve(self, on_joined: Callable[[bool], Awaitable[None]]) -> None:
        self._kit.seen.clear()
        await self._crawl.read_log(from_start=True)
        resumed = await self.membership.join()
        await self._beat()
        self._tasks.spawn(self._keep_beating())
        self._tasks.spawn(self._watch_lease())
        await on_joined(resumed)
        await self._beat()
        self.is_running = True
        for work in (
            self.frontier.checkpoint.run(self._sweep),
            self._keep_buckets(),
            self._keep_surveying(),
            self._keep_balance(),
            self._watch_for_end(),
        ):
            self._tasks.spawn(work)
        await self._leaving.wait()
        self.frontier.stop()
        self._sweep()
        await self.frontier.checkpoint.commit()

    async def _keep_beating(self) -> None:
        while True:
            await asyncio.sleep(min(BEAT, self._kit.options.lease / 10))
            await self._beat()

    async def _beat(self) -> None:
        frontier, crawl = self.frontier, self._crawl
        self._behind.append(frontier.dispatcher.capacity.waiting > 0)
        busy = not (self.is_running and frontier.is_idle) or self._is_starting()
        reply = await self.membership.beat(busy=busy, status=self.status().pack())
        if reply.messages > crawl.position:
            await crawl.read_log()
        if self._revision != crawl.control.revision:
            self._revision = crawl.control.revision
            self._kit.seen.clear()
            frontier.hosts.forget_verdicts()
            frontier.dispatcher.reschedule_all()
        self._inbox.deliver(reply.hints)
        frontier.budget.update(reply.quota_used)
        if not frontier.budget.used_up:
            frontier.dispatcher.unpark()
            frontier.dispatcher.widen_front()
        self._pulsed.set()
        self._pulsed.clear()

    async def _watch_lease(self) -> None:
        """A heartbeat can hang for longer than the lease."""
        while (left := self.membership.time_left()) > 0:
            await asyncio.sleep(min(left, 1.0) + 0.001)
        raise LeaseLost("no heartbeat got through in time")

    async def _keep_buckets(self) -> None:
        seeding: asyncio.Task[None] | None = None
        while not self.frontier.dispatcher.stopped:
            await self._ownership.reconcile()
            unseeded = self.membership.reply.seeded < self._crawl.record.seed_chunks
            if unseeded and (seeding is None or seeding.done()):
                seeding = self._tasks.spawn(self._seed())
            await self._pulsed.wait()
        if self._crawl.store.shared and self.result is None:
            await self.membership.withdraw()  # One slow request must not hold all its buckets.
            while True:
                await self._pulsed.wait()
                await self._ownership.reconcile()

    async def _seed(self) -> None:
        store, kit = self._crawl.store, self._kit
        if kit.plan.seed_request is None:
            return
        while SEEDING_BUCKET in self._ownership.held and not self.frontier.dispatcher.stopped:
            if (index := await store.seeded()) >= self._crawl.record.seed_chunks:
                return
            requests = map(kit.plan.seed_request, unpack_seeds(await store.seed_chunk(index)))
            while some := list(islice(requests, SEEDS_AT_ONCE)):
                await self.frontier.checkpoint.add([kit.codec.encode(seed) for seed in some])
                await asyncio.sleep(0)
            await store.mark_seeded(index + 1)

    async def _keep_surveying(self) -> None:
        await self._pulsed.wait()  # By then the first buckets are claimed.
        while True:
            self._fetched.append((time.monotonic(), self._kit.stats.fetched))
            await self._scanner.round(self._ownership.held)
            if len(self.membership.members.members) > 1 and self._ownership.is_settled:
                self._offers = offers_among(self._bucket_loads(), behind=self._is_behind())
                self._offers_epoch = self.membership.members.epoch
            await asyncio.sleep(SURVEY)

    def _bucket_loads(self) -> dict[int, BucketLoad]:
        return {
            bucket: BucketLoad(hosts, self._scanner.by_bucket.get(bucket, Counts()).queued)
            for bucket, hosts in self.frontier.hosts_by_bucket().items()
        }

    async def _keep_balance(self) -> None:
        """Every node reads the statuses, since its progress line and its history add them up."""
        membership, calm = self.membership, 0
        while True:
            await asyncio.sleep(reading_interval(len(membership.members.members)))
            if len(membership.members.members) == 1:
                continue
            members = await membership.read_roster()
            moves = plan_moves(members) if planner(members) == membership.member.node else {}
            calm = calm + 1 if moves else 0
            if calm == CALM_BEFORE_MOVES:
                await self._crawl.store.move_buckets(moves)
                calm = 0

    async def _watch_for_end(self) -> None:
        while self.result is None:
            await self._pulsed.wait()
            if self.membership.reply.all_idle or self.frontier.budget.used_up:
                started = time.monotonic()
                result, unfinished = await final_counts(self._crawl)
                if result:
                    may_end = self._kit.plan.may_end
                    if result.queued or may_end is None or await may_end():  # Queued: at max_pages.
                        self.result = result
                else:
                    await self._scanner.scan(list(self._ownership.held.intersection(unfinished)))
                    # Every node may be asking, so keep it a small share of the store's time.
                    await asyncio.sleep(10 * (time.monotonic() - started))

    async def resign(self) -> None:
        """Hands the node's hosts over at once. Nothing may be in flight."""
        with contextlib.suppress(LeaseLost):
            await self._crawl.store.leave(self.membership.member)
