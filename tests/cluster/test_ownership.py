"""Ownership and leases under random joins, losses and pauses: a real store, a made-up clock."""

import asyncio
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl, total
from distcrawl.cluster.membership import Membership
from distcrawl.cluster.ownership import Ownership
from distcrawl.core.clock import Clock
from distcrawl.store.base import LeaseLost
from distcrawl.store.sqlite import SqliteStore
from distcrawl.store.values import Ack, CrawlRecord, Entry, Outcome

BUCKETS, LEASE, URLS = 8, 10.0, 3


class Node:
    """The product's membership and ownership, around a crawler that only takes and settles."""

    def __init__(self, crawl, name, clock):
        self.store = crawl.store
        self.membership = Membership(
            crawl, Clock(lease_time=lambda: clock.now - 777), name, 1.0, LEASE
        )
        self.ownership = Ownership(crawl.store, self.membership, self, lambda buckets: None)
        self.open, self.leases, self.in_flight = set(), {}, {}

    def on_the_wire(self):
        return self.open | self.in_flight.keys() if self.membership.time_left() > 0 else set()

    async def open_buckets(self, claims):
        self.open |= claims.keys()
        self.leases |= {bucket: list(claim.leased) for bucket, claim in claims.items()}

    def close_buckets(self, buckets):
        self.open -= set(buckets)

    async def unsettled_buckets(self):
        return set(self.in_flight)

    def let_go(self, buckets):
        for bucket in buckets:
            del self.leases[bucket]

    async def beat(self):
        await self.membership.heartbeat(busy=True, status=b"")
        await self.ownership.reconcile()

    async def send(self):
        for bucket in self.on_the_wire() - self.in_flight.keys():
            wants = {bucket: {str(bucket): 2}}
            self.leases[bucket] += (await self.store.take(self.token, wants))[str(bucket)].entries
            if self.leases[bucket]:
                self.in_flight[bucket] = self.leases[bucket].pop()

    async def settle(self):
        done, self.in_flight = self.in_flight, {}
        await self.store.ack(
            self.token,
            {bucket: [Ack(entry, Outcome.PAGE)] for bucket, entry in done.items()},
        )

    @property
    def token(self):
        return self.membership.member.token


async def play(path, steps, clock):
    store = SqliteStore(path, "site")
    store.shared = True  # The same contract as Redis's, with a clock that a test can set.
    await store.open()
    record = await store.create(CrawlRecord("id", BUCKETS, 0, Crawl.define("", CrawlConfig())), [])
    crawl, nodes = Crawl(store, record), {}
    entries = {
        bucket: [Entry(str(bucket), bytes([n]) * 8, 0, 0, b"url") for n in range(URLS)]
        for bucket in range(BUCKETS)
    }
    await store.add(entries, revisit=False)

    async def step(action, name):
        if action == "wait":  # A pause, for every node that does not beat meanwhile.
            clock.now += LEASE * 0.31
        elif action == "join":  # Or a restart.
            nodes[name] = Node(crawl, name, clock)
            await nodes[name].membership.join()
        elif action == "move":
            await store.move_buckets({int(clock.now) % BUCKETS: name})
        elif action == "crash":
            nodes.pop(name, None)
        elif action == "leave" and name in nodes:
            await store.leave(nodes.pop(name).membership.member)
        elif name in nodes:
            try:
                await getattr(nodes[name], action)()
            except LeaseLost:
                assert not nodes[name].on_the_wire()
                await step("join", name)
        sending = [bucket for node in nodes.values() for bucket in node.on_the_wire()]
        assert len(sending) == len(set(sending))

    for action, name in [*steps, ("join", "last")]:
        await step(action, name)
    for _ in range(8 + URLS):
        await step("wait", None)
        for action in ("beat", "send", "settle"):
            for name in list(nodes):
                await step(action, name)
    assert sorted(bucket for node in nodes.values() for bucket in node.open) == [*range(BUCKETS)]
    tally = await total(crawl)
    assert (tally.pages, tally.queued) == (BUCKETS * URLS, 0)
    await store.close()


ACTIONS = ["join", "crash", "leave", "move", "settle", *2 * ["wait", "send"], *5 * ["beat"]]
STEPS = st.lists(
    st.tuples(st.sampled_from(ACTIONS), st.sampled_from("abc")), min_size=40, max_size=90
)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(STEPS)
def test_no_bucket_has_two_senders_and_every_url_is_settled_once(steps):
    clock = SimpleNamespace(now=1000.0)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("distcrawl.store.sqlite.members.time", SimpleNamespace(time=lambda: clock.now)),
    ):
        founding = [("join", "a"), ("beat", "a")]
        asyncio.run(play(Path(folder, "store.sqlite"), founding + steps, clock))
