import pytest

from distcrawl.store.base import LeaseLost
from tests.store.samples import ANN, BOB, BRIEF, LONG, RECORD, beat, entry, outlive_brief, start

IDS = [entry(number).lease_id for number in range(1000)]


async def test_an_address_has_one_holder_and_others_learn_the_time_left(store):
    assert await store.take_addresses({"::1": "a"}, LONG) == {"::1": 0}
    waits = await store.take_addresses({"::1": "b", "127.0.0.2": "b"}, 1)
    assert LONG / 2 < waits["::1"] <= LONG
    assert waits["127.0.0.2"] == 0


async def test_a_lock_that_nobody_frees_ends_by_itself_and_stays_ended(store):
    await store.take_addresses({"::1": "a"}, BRIEF)
    await outlive_brief()
    await store.free_addresses([("::1", "a", LONG)])
    assert await store.take_addresses({"::1": "b"}, LONG) == {"::1": 0}


async def test_only_the_holder_sets_when_a_lock_ends(store):
    await store.take_addresses({"::1": "a"}, LONG)
    await store.free_addresses([("::1", "b", 0)])
    await store.free_addresses([("::1", "a", 60)])
    assert 0 < (await store.take_addresses({"::1": "b"}, LONG))["::1"] <= 60
    await store.free_addresses([("::1", "a", 0)])
    assert await store.take_addresses({"::1": "b"}, LONG) == {"::1": 0}


async def test_the_limit_is_exact_over_all_members(store):
    await start(store)
    await store.join(RECORD.id, BOB, LONG)
    assert await store.reserve_quota(ANN, 700, IDS[:400]) == [True] * 400
    assert await store.reserve_quota(BOB, 700, IDS[400:]) == [True] * 300 + [False] * 300
    assert await store.quota_reserved(IDS) == [True] * 700 + [False] * 300
    assert (await beat(store)).quota_used == 700


async def test_a_held_permit_is_granted_again_at_no_cost(store):
    await start(store)
    a, b, c = IDS[:3]
    assert await store.reserve_quota(ANN, 2, [a, a, b, c, a]) == [True, True, True, False, True]


async def test_spent_reservations_stay_used_and_refunded_ones_are_free(store):
    await start(store)
    a, b, c, d = IDS[:4]
    await store.reserve_quota(ANN, 2, [a, b])
    for _ in range(2):
        await store.close_quota(spent=[a, c], refunded=[b, d])
    assert await store.quota_reserved([a, b]) == [False, False]
    assert await store.reserve_quota(ANN, 2, [c, d, a]) == [True, False, False]


async def test_a_reset_forgets_held_reservations_and_sets_the_spent_count(store):
    await start(store)
    await store.reserve_quota(ANN, 10, IDS[:3])
    await store.reset_quota(7)
    assert await store.quota_reserved(IDS[:1]) == [False]
    assert (await beat(store)).quota_used == 7


async def test_only_a_live_member_is_admitted(store):
    await start(store)
    await store.join(RECORD.id, BOB, BRIEF)
    await outlive_brief()
    for member in (BOB, ANN._replace(token="old"), ANN._replace(node="nobody")):
        with pytest.raises(LeaseLost):
            await store.reserve_quota(member, 10, IDS[:1])
    assert await store.quota_reserved(IDS[:1]) == [False]
