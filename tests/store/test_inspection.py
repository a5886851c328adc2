import pytest

from distcrawl.store.values import Counts, Failure, Outcome
from tests.store.samples import add, entry, settle, start, take, tally


@pytest.fixture(autouse=True)
async def owning_bucket_0(store):
    await start(store)


async def test_a_hosts_queue_and_leases_can_be_read_in_order(store):
    entries = [entry(n, payload=b"x" * 100) for n in range(2500)]
    await add(store, *entries, entry("other", host=entries[0].host + ".b"))
    taken = await take(store, 3)
    assert sorted(await store.leased([0, 1])) == sorted(taken)
    waiting = [each async for batch in store.waiting(0, entries[0].host) for each in batch]
    assert waiting == entries[3:]


async def test_a_forgotten_entry_is_unseen_and_no_longer_kept(store):
    first, second = entry(1, depth=3), entry(2)
    await add(store, first, second)
    await settle(store, *await take(store), outcome=Outcome.FAILED, reason="why")
    assert await store.seen_depth(0, first.fingerprint) == 3
    assert await store.find_failure(0, first.fingerprint, 3) == Failure(first, "why")
    for _ in range(2):
        await store.forget(0, first.fingerprint, parked=False)
    assert await store.seen_depth(0, first.fingerprint) is None
    assert await store.find_failure(0, first.fingerprint, 3) is None
    assert await tally(store) == Counts(added=2, settled=2, failed=1)
    await add(store, first, second)
    assert await take(store) == [first]


async def test_a_pin_replaces_the_nodes_last_and_goes_with_the_crawl(store):
    for node, content in (("a", b"1"), ("b", b"2"), ("a", b"3")):
        await store.set_recent_pages(node, content)
    assert await store.recent_pages() == {"a": b"3", "b": b"2"}
    await store.delete(1)
    assert await store.recent_pages() == {}


async def test_parked_entries_are_counted_apart_from_failed_and_skipped_ones(store):
    outcomes = [Outcome.PARKED, Outcome.PARKED, Outcome.FAILED, Outcome.SKIPPED]
    await add(store, *map(entry, range(len(outcomes))))
    for leased, outcome in zip(await take(store), outcomes, strict=True):
        await settle(store, leased, outcome=outcome)
    assert await store.parked([0, 1]) == {0: 2, 1: 0}


async def test_a_url_is_recounted_once_and_from_where_it_last_was(store):
    moves = [("a", "pages", "skips"), ("b", "pages", "pages"), ("c", "pages", "gone")]
    for _ in range(2):
        await store.recount({1: moves})
    await store.recount({1: [("a", "pages", "gone")]})
    notes = await store.read_host_state({1: ["pages", "skips", "gone", "b"]})
    assert notes == {"pages": b"-2", "skips": b"0", "gone": b"2"}
