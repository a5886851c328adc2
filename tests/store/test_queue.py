import pytest

from distcrawl.store.base import LeaseLost
from distcrawl.store.values import (
    MAX_DEPTH,
    MAX_PAYLOAD,
    MAX_PRIORITY,
    Claim,
    Counts,
    Entry,
    Failure,
    Outcome,
    Taken,
)
from tests.store.samples import ANN, BOB, add, entry, failures, settle, start, take, tally


@pytest.fixture(autouse=True)
async def owning_bucket_0(store):
    await start(store)


async def test_a_bucket_that_was_only_added_to_was_not_owned_before(store):
    await store.add({1: [entry(1)]}, revisit=False)
    assert await store.claim(BOB.token, {1: "", 2: ""}) == {
        1: Claim(BOB.token, False, ["a.test"], []),
        2: Claim(BOB.token, False, [], []),
    }


async def test_a_claim_is_refused_unless_it_names_the_dead_owner(store):
    await add(store, entry(1), entry(2))
    await take(store, 1)
    assert await store.claim(BOB.token, {0: "another"}) == {0: Claim(ANN.token)}
    assert await store.claim(BOB.token, {0: ANN.token}) == {
        0: Claim(BOB.token, True, ["a.test"], [entry(1)])
    }
    await settle(store, entry(1), token=BOB.token)
    assert (await tally(store)).pages == 1


async def test_an_owner_that_claims_again_learns_its_leases(store):
    await add(store, entry(1))
    await take(store)
    assert await store.claim(ANN.token, {0: ""}) == {0: Claim(ANN.token, True, [], [entry(1)])}


async def test_only_its_owner_can_release_a_bucket(store):
    await store.release(BOB.token, [0, 1])
    assert (await store.claim(BOB.token, {0: ""}))[0].owner == ANN.token
    await store.release(ANN.token, [0])
    assert await store.claim(BOB.token, {0: ""}) == {0: Claim(BOB.token, True, [], [])}


async def test_a_token_that_does_not_own_the_bucket_writes_nothing(store):
    await add(store, entry(1), entry(2))
    await take(store, 1)
    with pytest.raises(LeaseLost):
        await take(store, token=BOB.token)
    with pytest.raises(LeaseLost):
        await settle(store, entry(1), token=BOB.token)
    with pytest.raises(LeaseLost):
        await store.write_host_state(BOB.token, {0: {"name": b"note"}})
    with pytest.raises(LeaseLost):
        await store.take(ANN.token, {5: {"a.test": 1}})
    assert await tally(store) == Counts(added=2)
    assert await store.waiting_hosts([0]) == {"a.test": 1}
    assert await store.read_host_state({0: ["name"]}) == {}


async def test_an_entry_is_queued_once_even_after_it_was_settled(store):
    await add(store, entry(1), entry(1, priority=5))
    assert await take(store) == [entry(1)]
    await settle(store, entry(1))
    assert await add(store, entry(1), entry(1, depth=0)) == []
    assert await tally(store) == Counts(added=1, settled=1, pages=1)


async def test_add_gives_only_the_hosts_whose_queues_were_empty(store):
    assert await add(store, entry(1), entry(2, priority=1)) == ["a.test"]
    assert await add(store, entry(3), entry(1, host="a.test.b")) == ["a.test.b"]
    await take(store)
    assert await store.waiting_hosts([0, 1]) == {"a.test.b": 1}
    assert await add(store, entry(4)) == ["a.test"]


async def test_a_queue_gives_higher_priorities_first_and_then_the_oldest(store):
    priorities = [0, -1, MAX_PRIORITY, 256, 0, -MAX_PRIORITY, 1, 256, -256]
    entries = [entry(name, priority=priority) for name, priority in enumerate(priorities)]
    await add(store, *entries[:4])
    await add(store, *entries[4:])
    assert await take(store) == sorted(entries, key=lambda each: -each.priority)


async def test_take_says_how_many_still_wait(store):
    await add(store, entry(1), entry(2), entry(3), entry(1, host="b.test"))
    assert await store.take(ANN.token, {0: {"a.test": 2, "b.test": 0, "c.test": 1}}) == {
        "a.test": Taken([entry(1), entry(2)], 1),
        "b.test": Taken([], 1),
        "c.test": Taken([], 0),
    }


async def test_an_entry_found_at_a_smaller_depth_is_revisited_after_its_first_visit(store):
    await add(store, entry(1, depth=300, priority=-9))
    for depth in (300, 301, 2, 2, 3):
        await add(store, entry(1, depth=depth, priority=9), revisit=True)
    first, again = await take(store)
    assert first == entry(1, depth=300, priority=-9)
    assert again == entry(1, depth=2, priority=-MAX_PRIORITY)._replace(again=True)
    await settle(store, again)
    assert (await store.claim(ANN.token, {0: ""}))[0].leased == [first]


async def test_a_fingerprint_that_spans_two_stored_ones_is_new(store):
    first, second = Entry("a.test", b"ABCDEFGH", 0x4949, 0, b""), entry(2)
    spanning = first._replace(fingerprint=b"EFGHII" + second.fingerprint[:2])
    await add(store, first, second)
    await add(store, spanning, spanning)
    assert await take(store) == [first, second, spanning]


async def test_extreme_entries_come_back_unchanged(store):
    entries = [
        Entry("[::1]:80 例", bytes(8), 0, 0, b""),
        Entry("[::1]:80 例", b"\xff" * 8, MAX_DEPTH, 0, bytes(MAX_PAYLOAD), again=True),
        Entry("[::1]:80 例", b"%[]().*\0", 1, 0, bytes(range(256)) * 10),
    ]
    await add(store, *entries)
    assert await take(store, host="[::1]:80 例") == entries


async def test_each_outcome_is_counted_once(store):
    entries = {outcome: entry(outcome.name) for outcome in Outcome}
    await add(store, *entries.values())
    await take(store)
    for _ in range(2):
        for outcome, each in entries.items():
            await settle(store, each, outcome=outcome)
    assert await store.counts([0, 7]) == {
        0: Counts(added=8, settled=7, pages=1, duplicates=1, failed=1, skipped=2),
        7: Counts(),
    }


async def test_a_requeued_entry_waits_with_its_new_payload_and_priority(store):
    await add(store, entry(1), entry(2))
    await take(store, 1)
    retry = entry(1, priority=-1, payload=b"second try")
    await settle(store, retry, outcome=Outcome.REQUEUED)
    assert await take(store) == [entry(2), retry]


async def test_a_failure_is_kept_until_it_is_requeued(store):
    await add(store, entry(1))
    await take(store)
    failed = entry(1, priority=3, payload=b"changed")
    await settle(store, failed, outcome=Outcome.FAILED, reason="超时")
    assert await failures(store) == [Failure(failed, "超时")]
    assert await store.requeue({0: [entry(1), entry(1), entry(2)], 3: [entry(3)]}) == 1
    assert await failures(store) == []
    assert await tally(store) == Counts(added=2, settled=1)
    assert await take(store) == [entry(1)]


async def test_a_parked_entry_is_kept_but_counts_as_skipped_until_it_is_requeued(store):
    await add(store, entry(1))
    await settle(store, *await take(store), outcome=Outcome.PARKED, reason="over")
    assert await failures(store) == [Failure(entry(1), "over")]
    assert await tally(store) == Counts(added=1, settled=1, skipped=1)
    assert await store.requeue({0: [entry(1)]}, parked=True) == 1
    assert await tally(store) == Counts(added=2, settled=1)


async def test_every_failure_is_listed_once_while_they_are_requeued(store):
    entries = [entry(number) for number in range(1500)]
    await add(store, *entries)
    await settle(store, *await take(store), outcome=Outcome.FAILED)
    listed = []
    async for batch in store.failures(0):
        assert len(batch) <= 600
        listed += [failure.entry for failure in batch]
        assert await store.requeue({0: [failure.entry for failure in batch]}) == len(batch)
    assert sorted(listed) == sorted(entries)


async def test_host_states_pass_to_the_next_owner(store):
    await store.write_host_state(ANN.token, {0: {"robots": b"old", "": b""}})
    await store.write_host_state(ANN.token, {0: {"robots": b"\x00new"}})
    await store.claim(BOB.token, {0: ANN.token})
    assert await store.read_host_state({1: ["other"], 0: ["missing", "robots", ""]}) == {
        "robots": b"\x00new",
        "": b"",
    }


async def test_large_batches_keep_their_order_and_are_all_remembered(store):
    entries = [entry(number) for number in range(20_000)]
    assert await add(store, *entries) == ["a.test"]
    await add(store, *entries)
    assert await take(store, 12_345) + await take(store) == entries
    await settle(store, *entries)
    assert await tally(store) == Counts(added=20_000, settled=20_000, pages=20_000)


async def test_one_take_serves_thousands_of_hosts(store):
    entries = [entry(1, host=f"{number}.test") for number in range(9000)]
    await add(store, *entries)
    taken = await store.take(ANN.token, {0: {each.host: 1 for each in entries}})
    assert taken == {each.host: Taken([each], 0) for each in entries}


async def test_empty_batches_do_nothing(store):
    assert await store.add({1: []}, revisit=True) == []
    assert await store.take(ANN.token, {0: {}}) == {}
    assert await store.claim(ANN.token, {}) == await store.counts([]) == {}
    assert await store.read_host_state({0: []}) == await store.waiting_hosts([]) == {}
    assert await store.requeue({0: []}) == 0
    await store.ack(ANN.token, {0: []})
    await store.write_host_state(ANN.token, {0: {}})
    assert await tally(store) == Counts()
    assert [part async for part in store.dump(1)] == []
