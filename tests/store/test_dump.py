import pytest

from distcrawl.store.values import Outcome
from tests.store.samples import ANN, BOB, add, entry, failures, settle, start, take, tally


@pytest.fixture(params=["sqlite", "redis", "cluster"])
async def target(request, new_store, opened):
    return await opened(new_store(request.param))


async def test_a_bucket_moves_whole_from_any_store_to_any_other(store, target):
    await start(store)
    entries = [entry(number, depth=2, priority=number % 3) for number in range(6000)]
    others = [entry(number, host="b.test") for number in range(3)]
    await add(store, *entries, *others)
    await add(store, entry(0, depth=1), revisit=True)
    await settle(store, *await take(store, 700))
    await settle(store, *await take(store, 700), outcome=Outcome.FAILED, reason="404")
    await take(store, 1, host="b.test")
    notes = {f"note {number}": b"\xff" * number for number in range(600)}
    await store.write_host_state(ANN.token, {0: notes})

    async for part in store.dump(0):
        assert len(part.waiting) < 4000
        await target.load(0, part)

    claim = (await target.claim(BOB.token, {0: ""}))[0]
    assert (claim.owned_before, sorted(claim.hosts)) == (True, ["a.test", "b.test"])
    await add(target, *entries, entry(0, depth=1), revisit=True)
    assert await tally(target) == await tally(store)
    assert await take(target, token=BOB.token) == await take(store)
    assert await take(target, host="b.test", token=BOB.token) == others
    assert sorted(await failures(target)) == sorted(await failures(store))
    assert await target.read_host_state({0: list(notes)}) == notes
    assert await add(target, entry(1, depth=1), revisit=True) == ["a.test"]


async def test_a_bucket_that_was_only_read_dumps_nothing(store):
    await store.counts([0])
    await store.waiting_hosts([0])
    await store.release(ANN.token, [0])
    await store.requeue({0: [entry(1)]})
    assert [part async for part in store.dump(0)] == []
