import asyncio

import pytest

from distcrawl.store.base import CrawlGone
from distcrawl.store.values import Members, Outcome
from tests.store.samples import ANN, LONG, RECORD, SEEDS, add, beat, entry, settle, start, take


async def test_a_fresh_store_holds_no_crawl(store):
    assert await store.describe() is None
    assert await store.seeded() == 0
    assert await store.messages(0) == []
    assert await store.list_members() == Members(0, [], {}, {})


async def test_a_crawl_is_created_with_its_seeds(store):
    assert await store.create(RECORD, iter(SEEDS)) == RECORD
    assert await store.describe() == RECORD
    assert [await store.seed_chunk(index) for index in range(2)] == SEEDS


async def test_a_crawl_may_have_no_seeds(store):
    record = RECORD._replace(seed_chunks=0)
    assert await store.create(record, []) == record


async def test_of_creators_at_the_same_moment_one_wins_with_its_own_seeds(store):
    winners = await asyncio.gather(
        *(store.create(RECORD._replace(id=name), [name.encode()] * 2) for name in "abc")
    )
    (winner,) = set(winners)
    assert [await store.seed_chunk(index) for index in range(2)] == [winner.id.encode()] * 2


async def test_a_crawl_whose_seeds_break_off_is_not_created(store):
    def broken():
        yield b"stale"
        raise OSError("unreadable")

    with pytest.raises(OSError, match="unreadable"):
        await store.create(RECORD, broken())
    assert await store.describe() is None
    await store.create(RECORD, SEEDS)
    assert await store.seed_chunk(0) == SEEDS[0]


async def test_a_deleted_crawl_leaves_nothing(store):
    await start(store)
    await add(store, entry(1), entry(2), entry(3))
    await settle(store, (await take(store, 2))[0], outcome=Outcome.FAILED)
    await store.write_host_state(ANN.token, {0: {"name": b"note"}})
    await store.reserve_quota(ANN, 5, [entry(1).lease_id])
    await store.mark_seeded(2)
    await store.send(b"pause")
    await store.delete(RECORD.buckets)

    assert await store.describe() is None
    assert [part async for part in store.dump(0)] == []
    with pytest.raises(CrawlGone):
        await store.seed_chunk(0)
    await store.create(RECORD, SEEDS)
    assert not await store.join(RECORD.id, ANN, LONG)
    pulse = await beat(store)
    assert (pulse.messages, pulse.seeded, pulse.quota_used) == (0, 0, 0)
    assert await store.send(b"first again") == 1


async def test_buckets_are_deleted_even_when_there_is_no_crawl(store):
    await add(store, entry(1))
    await store.delete(RECORD.buckets)
    assert await add(store, entry(1)) == ["a.test"]


async def test_the_count_of_seeded_chunks_never_shrinks(store):
    await start(store)
    for chunks in (2, 10, 9):
        await store.mark_seeded(chunks)
    assert await store.seeded() == (await beat(store)).seeded == 10


async def test_messages_are_read_in_order_in_bounded_batches(store):
    await start(store)
    sent = [b"\xff%d" % number for number in range(250)]
    assert [await store.send(message) for message in sent] == list(range(1, 251))
    read = []
    while batch := await store.messages(len(read)):
        assert len(batch) < len(sent)
        read += batch
    assert read == sent
    assert (await beat(store)).messages == 250


async def test_a_crawl_is_still_there_after_closing_and_opening(store):
    await start(store)
    await add(store, entry(1))
    await store.close()
    assert await store.open() == []
    assert await take(store) == [entry(1)]


async def test_calls_at_the_same_time_get_their_own_answers_though_some_are_cancelled(store):
    chunks = [b"%d" % number for number in range(200)]
    await store.create(RECORD._replace(seed_chunks=200), chunks)
    calls = [asyncio.create_task(store.seed_chunk(index)) for index in range(200)]
    for call in calls[::2]:
        await asyncio.sleep(0)
        call.cancel()
    assert await asyncio.gather(*calls[1::2]) == chunks[1::2]
