"""The buckets that one session owns: the parts that crawl them, and their opening and closing."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from itertools import islice

from distcrawl.cluster.inbox import NEW_WORK, Inbox
from distcrawl.cluster.membership import Membership
from distcrawl.cluster.seeds import unpack_seeds
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.checkpoint import Checkpoint, PageQuota
from distcrawl.frontier.direct import SlotClient, SlotServer
from distcrawl.frontier.dispatcher import Dispatcher
from distcrawl.frontier.fetch import Fetch, Result
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import HostTable
from distcrawl.frontier.outcomes import OutcomeRecorder
from distcrawl.frontier.prefetch import Prefetcher
from distcrawl.frontier.robots import RobotsFetcher
from distcrawl.frontier.tracker import FetchTracker
from distcrawl.frontier.uploads import UploadQueue
from distcrawl.store.values import Claim

SEEDS_AT_ONCE = 500
SEEDING_BUCKET = 0  # Its owner queues the seeds, so seeding is leased like any work.


class OwnedBuckets:
    def __init__(
        self,
        frontier: Frontier,
        membership: Membership,
        inbox: Inbox,
        tasks: TaskScope,
        *,
        send: Callable[[Fetch], Awaitable[Result]],
        on_change: Callable[[Collection[int]], None],
    ) -> None:
        """`send` makes a direct download. `on_change` is told of buckets that were written to."""
        self._frontier = frontier
        self._membership = membership
        crawl, token = frontier.crawl, membership.member.token
        self.quota = quota = PageQuota(crawl, membership.member, tasks)
        self.hosts = hosts = HostTable(crawl, tasks, frontier.outbox, frontier.clock)
        uploads = UploadQueue(
            frontier.results, frontier.config, frontier.clock.monotonic, self._awaits_upload
        )
        self.checkpoint = checkpoint = Checkpoint(
            crawl, token, frontier.outbox, frontier.results, uploads, quota, inbox, on_change
        )
        outcomes = OutcomeRecorder(frontier, checkpoint)
        robots = RobotsFetcher(frontier, hosts, inbox, tasks, lambda h: self.dispatcher.schedule(h))
        frontier.health.probe = robots.probe
        self.dispatcher: Dispatcher = Dispatcher(
            frontier,
            tasks,
            hosts,
            quota,
            Prefetcher(frontier, token, tasks, hosts, robots, quota, outcomes),
            offer=lambda queued, slot: self.tracker.offer(queued, slot),
            lease_left=membership.time_left,
        )
        self.tracker: FetchTracker = FetchTracker(
            frontier=frontier,
            hosts=hosts,
            dispatcher=self.dispatcher,
            robots=robots,
            outcomes=outcomes,
            checkpoint=checkpoint,
        )
        self.slots = SlotClient(
            SlotServer(frontier, tasks, membership, inbox, hosts, self.dispatcher, robots, send)
        )
        inbox.readers[NEW_WORK] = self.dispatcher.wake

    @property
    def is_idle(self) -> bool:
        has_work = self.hosts.active or self.hosts.inactive or self._frontier.in_flight.by_request
        return not has_work and self.checkpoint.is_synced

    def _awaits_upload(self, buckets: set[int], is_quiet: bool) -> bool:
        """Whether the crawl's end, a pause, a handover or another node waits for these pages."""
        own = buckets & self.checkpoint.owned
        return (
            self._membership.reply.all_idle
            or self.quota.used_up
            or self._frontier.crawl.control.paused
            or not all(map(self.hosts.is_open, own))
            or (is_quiet and own != buckets)
        )

    def hosts_by_bucket(self) -> Counter[int]:
        active = Counter(host.bucket for host in self.hosts.active.values())
        return active + self.hosts.inactive.by_bucket()

    async def open_buckets(self, claims: Mapping[int, Claim]) -> None:
        leased = [entry for claim in claims.values() for entry in claim.leased]
        await self.quota.adopt(leased)
        self._frontier.repeats.leases.update(entry.fingerprint for entry in leased)
        self.checkpoint.owned |= claims.keys()
        for bucket, claim in claims.items():
            self.hosts.open_bucket(bucket, owned_before=claim.owned_before)
            for entry in sorted(claim.leased, key=lambda entry: (-entry.priority, entry.depth)):
                host = self.hosts.activate(entry.host)
                assert host
                host.leases.append(entry)
                if wait := self._frontier.hooks.inherit(entry):
                    host.throttle.hold_off(self._frontier.clock.monotonic(), wait)
            self.dispatcher.wake_all(bucket, {*claim.hosts, *(each.host for each in claim.leased)})

    def close_buckets(self, buckets: Collection[int]) -> None:
        self.hosts.close_buckets(buckets)
        self.dispatcher.wake_waiters()

    async def unsettled_buckets(self) -> set[int]:
        under_way = self._frontier.in_flight.buckets()
        await self.checkpoint.commit()
        return under_way | self.checkpoint.uploads.buckets()

    def let_go(self, buckets: Collection[int]) -> None:
        self.checkpoint.owned.difference_update(buckets)
        self.hosts.let_go(buckets)
        self.dispatcher.wake_waiters()

    async def queue_seeds(self) -> None:
        """From the store's offset on, for as long as this node has the job."""
        crawl, codec = self._frontier.crawl, self._frontier.codec
        seed_request = self._frontier.hooks.seed_request
        while seed_request and self.hosts.is_open(SEEDING_BUCKET) and not self.dispatcher.stopped:
            if (index := await crawl.store.seeded()) >= crawl.record.seed_chunks:
                return
            requests = map(seed_request, unpack_seeds(await crawl.store.seed_chunk(index)))
            while some := list(islice(requests, SEEDS_AT_ONCE)):
                await self.checkpoint.add([codec.encode(seed) for seed in some])
                await asyncio.sleep(0)
            await crawl.store.mark_seeded(index + 1)
