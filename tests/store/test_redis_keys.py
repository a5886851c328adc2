import pytest

from distcrawl.store.redis import RedisStore
from distcrawl.store.values import Outcome
from tests.store.samples import ANN, LONG, RECORD, SEEDS, add, beat, entry, settle, start, take


@pytest.fixture
async def store(server, opened):
    return await opened(RedisStore(server.url, "site"))


async def test_no_crawl_name_clashes_with_another(server, opened):
    names = ["", "a", "a/0", "a%2F0", "a/control", "a}:{", "*", "爬 虫\n"]
    stores = [await opened(RedisStore(server.url, name)) for name in names]
    for name, store in zip(names, stores, strict=True):
        assert (await store.create(RECORD._replace(id=name), SEEDS)).id == name
        assert await add(store, entry(1)) == ["a.test"]
    for store in stores:
        assert await store.waiting_hosts([0]) == {"a.test": 1}
        await store.delete(RECORD.buckets)
    assert server.client().keys() == []


async def test_a_buckets_keys_are_made_together_and_stay(server, store):
    await store.create(RECORD, SEEDS)
    await add(store, entry(1))
    keys = set(server.client().keys("distcrawl:{site/0}:*"))
    await start(store)
    await settle(store, *await take(store), outcome=Outcome.FAILED)
    await store.requeue({0: [entry(1)]})
    await settle(store, *await take(store))
    assert len(keys) == 7
    assert set(server.client().keys("distcrawl:{site/0}:*")) == keys


async def test_reading_makes_no_keys(server, store):
    await store.counts(range(1024))
    await store.waiting_hosts(range(1024))
    await store.list_members()
    assert server.client().keys() == []


async def test_only_inboxes_locks_and_unfinished_uploads_expire(server, store):
    with pytest.raises(ZeroDivisionError):
        await store.create(RECORD, (bytes(1 // number) for number in (1, 0)))
    await start(store)
    await store.notify({"ann": [b"letter"]})
    await store.take_addresses({"::1": "ticket"}, LONG)
    client = server.client()
    expiring = [key.split(b":")[2] for key in client.scan_iter() if client.ttl(key) > 0]
    assert sorted(expiring) == [b"address", b"inbox", b"upload"]


async def test_a_deleted_crawl_leaves_no_key_in_a_redis_cluster(common_cluster, opened):
    store = await opened(RedisStore(common_cluster.url, "deleted"))
    await start(store)
    await store.add({0: [entry(1)], 1: [entry(2)]}, revisit=True)
    await store.reserve_quota(ANN, 1, [entry(1).lease_id])
    await settle(store, *await take(store))
    await store.close_quota(spent=[entry(1).lease_id], refunded=[])
    await store.take_addresses({"::1": "a", "::2": "b"}, LONG)
    await store.free_addresses([("::1", "a", 0), ("::2", "b", 0)])
    await store.notify({"ann": [b"letter"]})
    assert (await beat(store)).quota_used == 1
    await store.leave(ANN)
    await store.delete(RECORD.buckets)
    assert not any(server.client().keys("*{deleted/*") for server in common_cluster.servers)


async def test_a_visited_url_costs_16_bytes_and_a_waiting_one_30_over_its_payload(server, store):
    def bytes_each(name):
        return server.client().memory_usage(f"distcrawl:{{site/0}}:{name}", samples=0) / 10_000

    entries = [entry(n, host=f"www.host{n % 100}.test", payload=bytes(60)) for n in range(10_000)]
    await add(store, *entries)
    assert bytes_each("seen") <= 16
    assert bytes_each("queue") + bytes_each("lengths") <= 60 + 30
