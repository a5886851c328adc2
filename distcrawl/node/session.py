"""A node's membership of the cluster. A session is one unbroken membership, under one token.

Invariant: nothing that a session believes about the store outlives it. After any error from the
store, the node joins again with a new token and empty caches, and takes all unsettled work as not
done. There is no other way of recovery.
"""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable
from typing import Protocol

from scrapy.http import Response

from distcrawl.cluster.balance import BucketLoad, keep_balanced, offers_among
from distcrawl.cluster.counts import as_listed
from distcrawl.cluster.crawl import final_counts, total
from distcrawl.cluster.inbox import Inbox
from distcrawl.cluster.membership import Membership
from distcrawl.cluster.ownership import BucketScanner, Ownership
from distcrawl.cluster.status import Status
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.buckets import OwnedBuckets
from distcrawl.frontier.fetch import Fetch, Result, State
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.slowest import slowest_host
from distcrawl.store.base import LeaseLost, NodeReplaced, StoreUnavailable
from distcrawl.store.values import Counts

logger = logging.getLogger(__name__)

HEARTBEAT = 0.2
SCAN_INTERVAL = 1.0
RATE_SCANS = 10
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
HEALTHY_SESSION = 2.0  # An outage after a session of this length is a new one.
TIME_TO_LEAVE = 5.0


class Engine(Protocol):
    """What a session needs of the process that downloads its requests."""

    @property
    def is_busy(self) -> bool:
        """With work that is yet to reach the frontier."""

    async def joined(self, resumed: bool) -> None:
        """For the start of each session. `resumed` says that no other node was running."""

    async def may_end(self) -> bool:
        """Asked when nothing is left to do, and may then queue more."""

    async def send(self, fetch: Fetch) -> Result:
        """Makes a direct download."""

    def sweep(self) -> None:
        """Finishes the fetches that the spider and the pipelines are done with."""

    def abort_downloads(self) -> None: ...

    def stop(self) -> None:
        """The crawl is finished, or an operator has told the node to stop."""


class Sharing(Protocol):
    """Lends pages to other nodes, and borrows theirs, for as long as one session lasts."""

    @property
    def can_help(self) -> bool: ...

    def lend(self, fetch: Fetch, response: Response) -> bool:
        """Whether another node gets the response. If so, the fetch's download has ended."""

    async def run(self) -> None: ...

    async def drain(self) -> None:
        """Waits a while for the pages that are lent."""


class Session:
    def __init__(self, frontier: Frontier, engine: Engine, lease: float) -> None:
        crawl, config = frontier.crawl, frontier.config
        self.membership = Membership(crawl, frontier.clock, frontier.node, config.weight, lease)
        self.result: Counts | None = None  # Set when the whole crawl is finished.
        self.is_running = False
        self.sharing: Sharing | None = None
        self._frontier = frontier
        self._engine = engine
        self._crawl = crawl
        self._now = frontier.clock.monotonic
        self.tasks = tasks = TaskScope()
        self.inbox = inbox = Inbox(crawl, self.membership, tasks)
        self._scanner = scanner = BucketScanner(
            crawl.store, frontier.clock, lambda host: self.buckets.dispatcher.wake(host)
        )
        self.buckets: OwnedBuckets = OwnedBuckets(
            frontier, self.membership, inbox, tasks, send=engine.send, on_change=scanner.changed
        )
        self._ownership = Ownership(crawl.store, self.membership, self.buckets, scanner.claimed)
        self._revision = -1
        self._fetched: deque[tuple[float, int]] = deque(maxlen=RATE_SCANS)
        self._saturated: deque[bool] = deque(maxlen=10)
        self._offers: list[tuple[int, int]] = []
        self._offers_epoch = -1
        self._backing_off = 0
        self._slowest = Status().slowest
        self._heartbeat_done = asyncio.Event()
        self._leaving = asyncio.Event()

    async def run(self) -> None:
        """Returns after `leave`."""
        try:
            await self.tasks.run(self._serve())
        finally:
            self.is_running = False
            self.buckets.dispatcher.stop()

    def share_pages(self, sharing: Sharing) -> None:
        self.sharing = sharing
        self.tasks.spawn(sharing.run())

    def leave(self) -> None:
        """For when Scrapy has finished all its requests."""
        self._leaving.set()

    def interrupt(self, error: StoreUnavailable) -> None:
        """For an error that a caller outside the session met."""
        self.tasks.fail(error)

    async def next_heartbeat(self) -> None:
        await self._heartbeat_done.wait()

    @property
    def is_seeded(self) -> bool:
        return self.membership.reply.seeded >= self._crawl.record.seed_chunks

    def status(self) -> Status:
        buckets, in_flight, ownership = self.buckets, self._frontier.in_flight, self._ownership
        return Status(
            counts=self._scanner.total,
            fetched=self._frontier.stats.fetched,
            hosts=len(buckets.hosts.active) + len(buckets.hosts.inactive),
            in_flight=in_flight.downloading,
            saturated=self._is_saturated(),
            has_its_buckets=ownership.is_settled and not buckets.dispatcher.stopped,
            counted=ownership.is_settled and self._scanner.covers(ownership.held),
            position=self._crawl.position,
            unsettled=bool(in_flight.by_request) or not buckets.checkpoint.is_clean,
            rate=self._rate(),
            degraded=self.is_running and self.membership.reply.degraded,
            offers=self._offers,
            epoch=self._offers_epoch,
            backing_off=self._backing_off,
            outage=str(self._frontier.health.outage or ""),
            can_help=bool(self.is_running and self.sharing and self.sharing.can_help),
            slowest=self._slowest,
        )

    def statuses(self) -> list[Status]:
        """Of all nodes, as of their last heartbeats that this node has read."""
        packed = self.membership.members.statuses.items()
        others = [Status.unpack(each) for node, each in packed if node != self._frontier.node]
        return [*others, self.status()]

    def _is_saturated(self) -> bool:
        return 2 * sum(self._saturated) > len(self._saturated)

    def _rate(self) -> float:
        if len(self._fetched) < 2:
            return 0.0
        (start, before), (end, after) = self._fetched[0], self._fetched[-1]
        return (after - before) / (end - start)

    async def _serve(self) -> None:
        self._frontier.seen.clear()
        await self._crawl.read_log(from_start=True)
        earlier = list(self._crawl.control.present.values())
        resumed = await self.membership.join()
        await self._heartbeat()
        self.tasks.spawn(self._keep_heartbeat())
        self.tasks.spawn(self.membership.watch_lease())
        await self._engine.joined(resumed)
        node, token, _ = self.membership.member
        await self._crawl.announce("joined", [node, token, earlier if resumed else []])
        await self._heartbeat()
        self.is_running = True
        for work in (
            self.buckets.checkpoint.run(self._engine.sweep),
            self._keep_buckets(),
            self._keep_scanning(),
            keep_balanced(self._crawl.store, self.membership),
            self._watch_for_end(),
        ):
            self.tasks.spawn(work)
        await self._leaving.wait()
        self.buckets.dispatcher.stop()
        if self.sharing:
            await self.sharing.drain()
        self._engine.sweep()
        await self.buckets.checkpoint.close()
        await self._crawl.announce("left", node)
        await self.inbox.flush()

    async def _keep_heartbeat(self) -> None:
        while True:
            await asyncio.sleep(min(HEARTBEAT, self._frontier.config.lease / 10))
            await self._heartbeat()

    async def _heartbeat(self) -> None:
        buckets, dispatcher, crawl = self.buckets, self.buckets.dispatcher, self._crawl
        self._saturated.append(dispatcher.capacity.waiting > 0)
        busy = not (self.is_running and buckets.is_idle) or self._engine.is_busy
        reply = await self.membership.heartbeat(busy=busy, status=self.status().pack())
        if reply.messages > crawl.position:
            await crawl.read_log()
        if crawl.tells_to_stop(self._frontier.node):
            self._engine.stop()
        if self._revision != crawl.control.revision:
            self._revision = crawl.control.revision
            self._frontier.seen.clear()
            buckets.hosts.forget_verdicts()
            dispatcher.reschedule_all()
        dispatcher.release_stalled()
        self.inbox.deliver()
        buckets.quota.update(reply.quota_used)
        if not buckets.quota.used_up:
            dispatcher.unpark()
            dispatcher.activate_more()
        self._heartbeat_done.set()
        self._heartbeat_done.clear()

    async def _keep_buckets(self) -> None:
        seeding: asyncio.Task[None] | None = None
        while not self.buckets.dispatcher.stopped:
            await self._ownership.reconcile()
            if not self.is_seeded and (seeding is None or seeding.done()):
                seeding = self.tasks.spawn(self.buckets.queue_seeds())
            await self.next_heartbeat()
        if self._crawl.store.shared and self.result is None:
            await self.membership.withdraw()  # One slow request must not hold all its buckets.
            while True:
                await self.next_heartbeat()
                await self._ownership.reconcile()

    async def _keep_scanning(self) -> None:
        await self.next_heartbeat()  # By then the first buckets are claimed.
        while True:
            self._fetched.append((self._now(), self._frontier.stats.fetched))
            self._backing_off = len(self.buckets.hosts.backing_off())
            await self._scanner.round(self._ownership.held)
            self._slowest = slowest_host(self._crawl, self.buckets.hosts, self._scanner.by_bucket)
            if not self.membership.is_only_member and self._ownership.is_settled:
                loads = {
                    bucket: BucketLoad(hosts, self._scanner.by_bucket.get(bucket, Counts()).queued)
                    for bucket, hosts in self.buckets.hosts_by_bucket().items()
                }
                self._offers = offers_among(loads, saturated=self._is_saturated())
                self._offers_epoch = self.membership.members.epoch
            await asyncio.sleep(SCAN_INTERVAL)

    async def _watch_for_end(self) -> None:
        while self.result is None:
            await self.next_heartbeat()
            if self.membership.reply.all_idle or self.buckets.quota.used_up:
                started = self._now()
                result, unfinished = await final_counts(self._crawl)
                if result is None:
                    await self._scanner.scan(list(self._ownership.held.intersection(unfinished)))
                    # Every node may be asking, so keep it a small share of the store's time.
                    await asyncio.sleep(10 * (self._now() - started))
                elif result.queued or await self._engine.may_end():  # Queued: at max_pages.
                    self.result = result
        self._engine.stop()


class SessionLoop:
    """Keeps a node in its crawl: one session after another, for as long as the store allows."""

    def __init__(self, frontier: Frontier, engine: Engine) -> None:
        self.frontier = frontier
        self._lease = frontier.config.lease
        self._were_in_hand: set[bytes] = set()  # The pages being read when a lease was last lost.
        self.session = Session(frontier, engine, self._lease)
        self.outage: str | None = None  # Why the node waits, if it does.
        self._engine = engine
        self._is_ending = False
        self._sharing: Callable[[Session], Sharing] | None = None
        self.task = asyncio.create_task(self._run())

    def share_pages(self, sharing: Callable[[Session], Sharing]) -> None:
        """In this session, and in all later ones."""
        self._sharing = sharing
        self.session.share_pages(sharing(self.session))

    def wind_down(self) -> None:
        """Start no more requests."""
        self._is_ending = True
        self.session.buckets.dispatcher.stop()

    async def close(self) -> Counts | None:
        """Commit and leave. Gives the crawl's counts, if the store answers."""
        self.wind_down()
        self.session.leave()
        if self.session.is_running:
            await asyncio.wait([self.task])
        self.task.cancel()
        with contextlib.suppress(CrawlError, TimeoutError):
            async with asyncio.timeout(TIME_TO_LEAVE / (5 if self.outage else 1)):
                await self.session.membership.leave()
                crawl = self.frontier.crawl
                return await as_listed(crawl, self.session.result or await total(crawl))
        return None

    async def _run(self) -> None:
        pause = FIRST_PAUSE
        while True:
            recovery = asyncio.create_task(self._notice_recovery(self.session))
            try:
                return await self.session.run()
            except NodeReplaced:
                raise CrawlError(
                    f"Another process has joined as {self.frontier.node}, from a copy of this "
                    "JOBDIR. Give each node a new folder of its own."
                ) from None
            except (StoreUnavailable, LeaseLost) as error:
                pause = min(2 * pause, LONGEST_PAUSE) if self.outage else FIRST_PAUSE
                self._notice_outage(error)
                if isinstance(error, LeaseLost):
                    self._allow_for_slow_page()
            finally:
                recovery.cancel()
            if self._is_ending or self.session.result:
                return None
            await self._drain()
            await asyncio.sleep(pause)
            if self._is_ending:
                return None
            self.session = Session(self.frontier, self._engine, self._lease)
            if self._sharing:
                self.share_pages(self._sharing)

    def _allow_for_slow_page(self) -> None:
        """A callback that blocks for longer than the lease would get its page again for ever."""
        in_flight = self.frontier.in_flight
        fetches = in_flight.by_request.values()
        in_hand = {f.entry.fingerprint for f in fetches if f.entry and f.state is State.ANSWERED}
        in_hand.update(in_flight.last_finished)  # It may have been swept, and not committed.
        in_flight.last_finished = []
        if in_hand & self._were_in_hand:
            self._lease *= 2
            notices.warning(f"A page keeps the node busy, so its lease is now {self._lease:g} s.")
        self._were_in_hand = in_hand

    async def _drain(self) -> None:
        """The next session's token frees this one's hosts, so nothing may be in flight by then."""
        in_flight = self.frontier.in_flight
        if not await in_flight.drained(self.session.membership.time_left()):
            self._engine.abort_downloads()
            await in_flight.drained()

    def _notice_outage(self, error: Exception) -> None:
        logger.debug("The session ended: %r", error)
        if self.outage:
            return
        if isinstance(error, StoreUnavailable):
            self.outage = "waiting for the store"
            notices.warning(f"{error} Waiting for it; nothing is lost.")
        else:
            self.outage = "joining again"
            notices.warning("This node was out of touch for longer than its lease. Joining again.")

    async def _notice_recovery(self, session: Session) -> None:
        now, healthy_since = self.frontier.clock.monotonic, None
        while self.outage:
            await session.next_heartbeat()
            if healthy_since is None or not session.is_running or session.membership.reply.frozen:
                healthy_since = now()
            elif now() - healthy_since > HEALTHY_SESSION:
                self.outage = None
                notices.info("The crawl goes on.")
