"""Random calls on a bucket, each checked against the contract written out in plain Python."""

import asyncio
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from distcrawl.store.base import LeaseLost
from distcrawl.store.values import MAX_PRIORITY, Counts, Failure, Outcome
from tests.store.samples import add, entry, failures, settle, take, tally

OUTCOMES = [outcome for outcome in Outcome if outcome != Outcome.PARKED]
HOSTS = st.sampled_from(["a", "a.b"])
TOKENS = st.sampled_from(["ann", "ann", "ann", "bob"])
ENTRIES = st.builds(
    entry,
    st.integers(0, 40),
    host=HOSTS,
    depth=st.integers(0, 3),
    priority=st.sampled_from([0, 0, 1, -MAX_PRIORITY]),
    payload=st.sampled_from([b"", b"\0" * 400, b"\xff" * 700, b"x" * 2000]),
)
STEPS = st.one_of(
    st.tuples(st.just("add"), st.lists(ENTRIES, min_size=1, max_size=12), st.booleans()),
    st.tuples(st.just("take"), TOKENS, HOSTS, st.integers(0, 6)),
    st.tuples(st.just("settle"), TOKENS, st.lists(st.sampled_from(OUTCOMES), max_size=5)),
    st.tuples(st.just("claim"), TOKENS, TOKENS),
    st.tuples(st.just("retry"), st.integers(1, 3)),
)
COUNTED = {
    Outcome.PAGE: "pages",
    Outcome.DUPLICATE: "duplicates",
    Outcome.SKIPPED: "skipped",
    Outcome.REQUEUED: "added",
}


class Model:
    def __init__(self, store):
        self.store = store
        self.owner = None
        self.depths = {}
        self.waiting, self.leased, self.failed = [], [], []
        self.counts = Counter()

    def lengths(self):
        return Counter(each.host for each in self.waiting)

    async def add(self, entries, revisit):
        before = self.lengths()
        for each in entries:
            if each.fingerprint in self.depths:
                if not revisit or each.depth >= self.depths[each.fingerprint]:
                    continue
                each = each._replace(priority=-MAX_PRIORITY, again=True)
            self.depths[each.fingerprint] = each.depth
            self.waiting.append(each)
            self.counts["added"] += 1
        woken = await add(self.store, *entries, revisit=revisit)
        assert sorted(woken) == sorted(self.lengths().keys() - before.keys())

    async def take(self, token, host, count):
        call = take(self.store, count, host=host, token=token)
        if token != self.owner:
            return await refused(call)
        queue = [each for each in self.waiting if each.host == host]
        head = sorted(queue, key=lambda each: -each.priority)[:count]
        self.waiting = [each for each in self.waiting if each not in head]
        self.leased += head
        assert await call == head
        return None

    async def settle(self, token, outcomes):
        for each, outcome in list(zip(self.leased, outcomes, strict=False)):
            call = settle(self.store, each, each, outcome=outcome, reason="why", token=token)
            if token != self.owner:
                await refused(call)
                continue
            await call
            self.leased.remove(each)
            self.counts["settled"] += 1
            if outcome in COUNTED:
                self.counts[COUNTED[outcome]] += 1
            if outcome == Outcome.REQUEUED:
                self.waiting.append(each)
            elif outcome == Outcome.FAILED:
                self.failed.append(each)

    async def claim(self, token, dead):
        claim = (await self.store.claim(token, {0: dead}))[0]
        if self.owner in (None, token, dead):
            assert claim.owned_before == (self.owner is not None)
            assert sorted(claim.hosts) == sorted(self.lengths())
            assert sorted(claim.leased) == sorted(self.leased)
            self.owner = token
        assert claim.owner == self.owner

    async def retry(self, count):
        retried, self.failed = self.failed[:count], self.failed[count:]
        self.waiting += retried
        self.counts["added"] += len(retried)
        assert await self.store.requeue({0: retried * 2}) == len(retried)

    async def check(self):
        counts = await tally(self.store)
        assert counts == Counts(**self.counts, failed=len(self.failed))
        assert counts.queued == len(self.waiting) + len(self.leased)
        assert await self.store.waiting_hosts([0]) == self.lengths()
        kept = [Failure(each, "why") for each in self.failed]
        assert sorted(await failures(self.store)) == sorted(kept)


async def refused(call):
    with pytest.raises(LeaseLost):
        await call


@settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(steps=st.lists(STEPS, min_size=20, max_size=60))
def test_a_store_does_what_the_model_does(kind, new_store, steps):
    if kind == "cluster":  # It runs the same scripts as one server, and each check costs more.
        steps = steps[:10]

    async def play(store):
        await store.open()
        try:
            model = Model(store)
            for name, *arguments in [("claim", "ann", ""), *steps]:
                await getattr(model, name)(*arguments)
                await model.check()
        finally:
            await store.close()

    asyncio.run(play(new_store(kind)))
