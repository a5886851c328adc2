import asyncio

import pytest

from distcrawl.ops.move import copy_crawl
from distcrawl.store.ranking import CANDIDATES, PAGES_PER_KEY
from distcrawl.store.redis import RedisStore
from distcrawl.store.values import Duplicate, IndexedPage, Offer
from tests.store.samples import RECORD, SEEDS, entry


def key(number):
    return number.to_bytes(8, signed=True)


def filed(number):
    return IndexedPage(key(number), b"\xff\x00record %d" % number)


def offer(number, *anchors, places=6, cleared=()):
    names = [b"\xff\x00%d" % anchor for anchor in anchors]
    unlike = [key(other) for other in cleared]
    return Offer(*filed(number), names, places, lambda page: page.key not in unlike)


async def test_a_page_is_indexed_only_when_it_has_cleared_those_before_it(store):
    assert await store.offer([offer(1, 10, 11), offer(2, 11, 12)]) == [[], [filed(1)]]
    assert await store.offer([offer(3, 12)]) == [[]]
    assert await store.offer([offer(2, 11, 12, cleared=[1])]) == [[filed(3)]]
    assert await store.offer([offer(2, 11, 12, cleared=[1, 3])]) == [[]]
    assert await store.offer([offer(4, 11)]) == [[filed(1), filed(2)]]


async def test_two_pages_of_a_batch_that_clear_an_older_one_are_compared_with_each_other(store):
    await store.offer([offer(1, 10)])
    batch = [offer(2, 10, cleared=[1]), offer(3, 10, cleared=[1])]
    assert await store.offer(batch) == [[], [filed(2)]]


async def test_a_page_offered_again_is_given_its_first_record_and_no_other(store):
    await store.offer([offer(1, 10), offer(2, 20)])
    assert await store.offer([offer(1, 20)._replace(record=b"changed")]) == [[filed(1)]]


async def test_of_many_offers_at_once_with_one_lsh_key_exactly_one_is_indexed(store):
    replies = await asyncio.gather(*(store.offer([offer(n, 10)]) for n in range(20)))
    assert replies.count([[]]) == 1


async def test_the_candidates_are_the_few_with_most_lsh_keys_in_common(store):
    await store.offer([*(offer(n, n) for n in range(8)), offer(9, 20, 21)])
    (candidates,) = await store.offer([offer(10, *range(8), 20, 21)])
    assert candidates == [filed(9), *map(filed, range(CANDIDATES - 1))]
    assert await store.offer([offer(10, *range(8), 20, 21, cleared=[9, 0, 1, 2, 3])]) == [[]]


async def test_a_late_neighbour_holds_a_page_back_only_if_it_ranks_among_the_best(store):
    await store.offer([offer(n, n) for n in range(CANDIDATES)])
    again = offer(10, *range(8), cleared=range(CANDIDATES))
    await store.offer([offer(10, *range(8)), offer(5, 5), offer(6, 6, 7)])
    assert await store.offer([again]) == [[filed(6)]]
    await store.withdraw([key(6)])
    await store.offer([offer(7, 7)])
    assert await store.offer([again]) == [[]]
    assert await store.offer([again]) == [[filed(10)]]


async def test_outranked_neighbours_cost_no_round_trip_to_redis(server, opened):
    store, client = await opened(RedisStore(server.url, "site")), server.client()
    await store.offer([offer(n, n) for n in range(8)])
    client.config_resetstat()
    assert await store.offer([offer(10, *range(8), cleared=range(CANDIDATES))]) == [[]]
    assert client.info("commandstats")["cmdstat_evalsha"]["calls"] == 2


async def test_a_page_takes_its_places_under_the_first_lsh_keys_that_have_room(store):
    crowd = range(PAGES_PER_KEY)
    await store.offer([offer(n, 10, cleared=crowd) for n in crowd])
    await store.offer([offer(9, 10, 11, 12, places=1, cleared=crowd)])
    assert await store.offer([offer(20, 10), offer(21, 11), offer(22, 12)]) == [
        list(map(filed, crowd)),
        [filed(9)],
        [],
    ]


async def test_a_withdrawn_page_gives_up_its_copies_and_takes_no_more(store):
    await store.offer([offer(-1, 10), offer(2, 20)])
    copies = [
        Duplicate(key(-1), entry(1, priority=-3)),
        Duplicate(key(2), entry(2)),
        Duplicate(key(3), entry(3)),
    ]
    for _ in range(2):
        assert await store.add_duplicates(copies) == [True, True, False]
    for _ in range(2):
        assert await store.withdraw([key(-1), key(3)]) == [entry(1, priority=-3)]
    assert await store.add_duplicates(copies[:1]) == [False]
    assert await store.offer([offer(-1, 10), offer(5, 10)]) == [[], [filed(-1)]]


@pytest.mark.parametrize("target_kind", ["sqlite", "redis", "cluster"])
async def test_the_index_moves_with_its_crawl(store, target_kind, new_store, opened):
    target, numbers = await opened(new_store(target_kind)), range(1200)
    await store.create(RECORD, SEEDS)
    await store.offer([offer(n, n) for n in numbers])
    await store.add_duplicates([Duplicate(key(7), entry(n)) for n in numbers])
    await copy_crawl(store, target, RECORD)
    assert await target.offer([offer(-1, n) for n in numbers]) == [[filed(n)] for n in numbers]
    assert sorted(await target.withdraw([key(7)])) == sorted(map(entry, numbers))


async def test_deleting_the_crawl_empties_the_index(store):
    await store.offer([offer(1, 10)])
    await store.add_duplicates([Duplicate(key(1), entry(1))])
    await store.delete(RECORD.buckets)
    assert [part async for part in store.dump_index()] == []
