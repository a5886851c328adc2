"""The frontier of the buckets that one token owns, put together from its parts."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping

from distcrawl.cluster.inbox import NEW_WORK, Inbox
from distcrawl.cluster.membership import Membership
from distcrawl.core.tasks import TaskScope
from distcrawl.frontier.checkpoint import Checkpoint
from distcrawl.frontier.dispatcher import Dispatcher
from distcrawl.frontier.equipment import Equipment
from distcrawl.frontier.filter import RequestFilter
from distcrawl.frontier.hosts import HostTable
from distcrawl.frontier.lender import Lender
from distcrawl.frontier.loans import Loans
from distcrawl.frontier.outcomes import OutcomeRecorder
from distcrawl.frontier.prefetch import Prefetcher
from distcrawl.frontier.quota import PageQuota
from distcrawl.frontier.robots import RobotsFetcher
from distcrawl.frontier.umpire import Umpire
from distcrawl.store.values import Claim


class Frontier:
    def __init__(
        self,
        kit: Equipment,
        membership: Membership,
        inbox: Inbox,
        tasks: TaskScope,
        on_change: Callable[[Collection[int]], None],
    ) -> None:
        self._kit = kit
        crawl, token = kit.crawl, membership.member.token
        self.budget = PageQuota(crawl, membership.member, tasks)
        self.hosts = HostTable(crawl, tasks, kit.outbox, kit.clock)
        self.checkpoint = Checkpoint(
            crawl=crawl,
            token=token,
            outbox=kit.outbox,
            results=kit.results,
            budget=self.budget,
            inbox=inbox,
            on_change=on_change,
        )
        outcomes = OutcomeRecorder(
            self.checkpoint,
            kit.results.journal,
            kit.codec,
            kit.stats,
            kit.visits,
            kit.plan.dead_end,
        )
        self.dispatcher = Dispatcher(
            crawl=crawl,
            tasks=tasks,
            hosts=self.hosts,
            budget=self.budget,
            resolver=kit.resolver,
            concurrency=kit.options.concurrency,
        )
        robots = RobotsFetcher(
            hosts=self.hosts,
            inbox=inbox,
            tasks=tasks,
            clock=kit.clock,
            schedule=self.dispatcher.schedule,
            on_sitemaps=self._queue_sitemaps,
            agent=kit.agent,
            retries=kit.options.retries,
        )
        self.dispatcher.supply = Prefetcher(
            crawl=crawl,
            token=token,
            tasks=tasks,
            hosts=self.hosts,
            robots=robots,
            budget=self.budget,
            outcomes=outcomes,
            codec=kit.codec,
            request_filter=RequestFilter(kit),
            is_guest=kit.plan.is_guest,
        )
        self.dispatcher.offer = Umpire(
            crawl=crawl,
            options=kit.options,
            turns=kit.turns,
            hosts=self.hosts,
            dispatcher=self.dispatcher,
            robots=robots,
            outcomes=outcomes,
            checkpoint=self.checkpoint,
            codec=kit.codec,
            lease_left=membership.time_left,
        ).offer
        lender = Lender(
            kit=kit,
            membership=membership,
            tasks=tasks,
            hosts=self.hosts,
            dispatcher=self.dispatcher,
            robots=robots,
        )
        self.loans = Loans(kit, membership, inbox, tasks, lender)
        inbox.readers[NEW_WORK] = self.dispatcher.wake

    @property
    def is_idle(self) -> bool:
        has_work = self.hosts.active or self.dispatcher.inactive or self._kit.turns.by_request
        return not has_work and self.checkpoint.is_clean

    def hosts_by_bucket(self) -> Counter[int]:
        active = Counter(host.bucket for host in self.hosts.active.values())
        return active + self.hosts.inactive.by_bucket()

    def stop(self) -> None:
        self.dispatcher.stop()
        self._kit.turns.withdraw_ready()

    async def open_buckets(self, claims: Mapping[int, Claim]) -> None:
        await self.budget.adopt([entry for claim in claims.values() for entry in claim.leased])
        self.checkpoint.owned |= claims.keys()
        for bucket, claim in claims.items():
            self.hosts.open_bucket(bucket, owned_before=claim.owned_before)
            for entry in sorted(claim.leased, key=lambda entry: (-entry.priority, entry.depth)):
                host = self.hosts.activate(entry.host)
                assert host
                host.leases.append(entry)
                if rest := self._kit.plan.inherit(entry):
                    host.throttle.rest(time.monotonic(), rest)
            self.dispatcher.wake_all(bucket, {*claim.hosts, *(each.host for each in claim.leased)})

    def close_buckets(self, buckets: Collection[int]) -> None:
        self.loans.lender.buckets_closing(buckets)
        self.hosts.close_buckets(buckets)

    async def unsettled_buckets(self) -> set[int]:
        under_way = {turn.host.bucket for turn in self._kit.turns.by_request.values()}
        await self.checkpoint.commit()
        return under_way

    def let_go(self, buckets: Collection[int]) -> None:
        self.checkpoint.owned.difference_update(buckets)
        self.loans.lender.let_go(buckets)

    def _queue_sitemaps(self, robots_url: str, sitemaps: list[str]) -> None:
        kit = self._kit
        kit.outbox.entries += map(kit.codec.encode, kit.plan.sitemaps(robots_url, sitemaps))
