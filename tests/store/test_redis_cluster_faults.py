"""A Redis Cluster whose shards hang, restart and fail over. Each test leaves it whole."""

import asyncio
import itertools
import os
import secrets

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import LeaseLost, StoreUnavailable
from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.client import Replicas
from distcrawl.store.redis.keys import bucket_slot, key_groups
from tests.servers import RedisCluster, command, node_id, wait_until
from tests.store.samples import (
    ANN,
    ANN_AGAIN,
    BOB,
    LONG,
    RECORD,
    add,
    beat,
    entry,
    once_available,
    settle,
    start,
    take,
    tally,
)
from tests.store.test_redis_faults import cut_connections, frozen, restart

CONFIG = ("--appendfsync", "always", "--cluster-require-full-coverage", "no")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("plain"), *CONFIG, node_timeout=30) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def replicated(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("replicated"), *CONFIG, replicas=1) as cluster:
        yield cluster


def control_slot(crawl):
    return key_groups(crawl, 0)[0].slot


@pytest.fixture
def started(opened):
    """Gives a store whose bucket 0 is not on the control keys' server, and that bucket's server."""

    async def start_on(cluster, **params):
        cluster.wait_until_whole()
        crawl = next(
            name
            for name in (secrets.token_hex(4) for _ in itertools.count())
            if cluster.holder(control_slot(name)) is not cluster.holder(bucket_slot(name, 0))
        )
        store = await opened(RedisStore(cluster.url, crawl, params))
        await start(store)
        return store, cluster.holder(bucket_slot(crawl, 0))

    return start_on


async def test_a_write_is_not_sent_again_after_a_lost_connection(plain, started):
    store, shard = await started(plain)
    cut_connections(shard)
    with pytest.raises(StoreUnavailable):
        await add(store, entry(1))
    assert (await tally(store)).added == 0
    assert await take(store) == []
    assert not (await beat(store)).frozen


async def test_a_shard_that_hangs_holds_up_no_heartbeat_and_no_newcomer(plain, started, opened):
    store, shard = await started(plain, socket_timeout=1.5)
    await beat(store)
    with frozen(shard):
        adding = asyncio.create_task(add(store, entry(1)))
        await beat(store)
        assert not adding.done()
        url = f"{shard.url},{plain.url.removeprefix('redis://')}"
        onlooker = await opened(RedisStore(url, store.crawl, {"socket_timeout": 1.5}))
        assert (await onlooker.send(b"pause")) == 1
        with pytest.raises(StoreUnavailable, match=f"{shard.port}.*no answer in time"):
            await adding
        assert (await beat(store)).messages == 1


async def test_a_newcomer_notices_a_restart_and_ends_the_leases_of_those_who_did_not(
    plain, started, opened
):
    store, shard = await started(plain)
    restart(shard)
    newcomer = await opened(RedisStore(plain.url, store.crawl))
    await once_available(lambda: newcomer.join(RECORD.id, BOB, LONG))
    assert (await beat(newcomer, BOB)).frozen
    with pytest.raises(StoreUnavailable):
        await beat(store)
    for call in (beat(store), take(store)):
        with pytest.raises(LeaseLost, match="restarted or failed over"):
            await call
    await store.join(RECORD.id, ANN_AGAIN, LONG)
    assert (await beat(store, ANN_AGAIN)).frozen


async def test_a_shard_that_comes_back_empty_is_not_taken_for_finished_work(plain, started):
    store, shard = await started(plain)
    await add(store, entry(1))
    command(shard, "FLUSHALL")
    with pytest.raises(CrawlError, match=r"has lost 100\.0% of the crawl") as caught:
        await store.join(RECORD.id, ANN_AGAIN, LONG)
    remedy = str(caught.value).rpartition(" ")[2].rstrip(".")
    command(plain.holder(control_slot(store.crawl)), "DEL", remedy)
    await store.join(RECORD.id, ANN_AGAIN, LONG)


@pytest.mark.parametrize(
    ("config", "said"),
    [([], "does not sync every"), (["--rename-command", "CONFIG", ""], "may not sync every")],
)
async def test_links_in_a_shards_lost_tail_are_sent_again(tmp_path, opened, config, said):
    with RedisCluster(tmp_path, *config, primaries=1, node_timeout=30) as cluster:
        (shard,) = cluster.servers
        store = await opened(RedisStore(shard.url, "site"))
        (warning,) = await store.open()
        assert said in warning
        await start(store)
        await add(store, entry(1))
        await settle(store, *await take(store))
        shard.stop()
        (log,) = shard.folder.glob("appendonlydir/*.incr.aof")
        synced = log.stat().st_size
        shard.start()
        await once_available(lambda: add(store, entry(2)))
        shard.kill()
        os.truncate(log, synced)
        shard.start()
        assert (await once_available(lambda: tally(store))).added == 1
        await once_available(lambda: store.join(RECORD.id, ANN_AGAIN, LONG))
        assert (await tally(store)).added == 2


async def test_a_primary_that_comes_and_goes_by_clean_moves_freezes_nothing(tmp_path, opened):
    with RedisCluster(tmp_path, *CONFIG, primaries=1, spares=1, node_timeout=30) as cluster:
        first, spare = cluster.servers
        store = await opened(RedisStore(first.url, "site"))
        await start(store)
        for n, target in enumerate([spare, first]):
            cluster.move_slot(bucket_slot("site", 0), target)
            cluster.wait_until_whole()
            await add(store, entry(n))
            await settle(store, *await take(store))
            assert command(target, "CLUSTER", "COUNTKEYSINSLOT", bucket_slot("site", 0))
            assert not (await beat(store)).frozen
        spare.kill()
        newcomer = await opened(RedisStore(first.url, "site"))
        await newcomer.join(RECORD.id, BOB, LONG)
        assert not (await beat(store)).frozen
        assert (await tally(store)).pages == 2


async def test_a_link_is_not_called_stored_until_its_replica_has_it(replicated, started, opened):
    store, shard = await started(replicated)
    hasty = await opened(RedisStore(replicated.url, store.crawl, {"socket_timeout": 2}))
    replica = replicated.replica_of(shard)
    with frozen(replica), pytest.raises(StoreUnavailable, match="replica that does not answer"):
        await add(hasty, entry(1))


async def test_a_failover_keeps_links_and_claims_and_freezes_the_crawl(replicated, started):
    store, _ = await started(replicated)
    await add(store, entry(1))
    old = replicated.fail_over(bucket_slot(store.crawl, 0))
    try:
        with pytest.raises(StoreUnavailable):
            await tally(store)
        with pytest.raises(LeaseLost):
            await take(store)
        await once_available(lambda: store.join(RECORD.id, ANN_AGAIN, LONG))
        assert (await beat(store, ANN_AGAIN)).frozen
        assert (await store.claim(ANN_AGAIN.token, {0: ""}))[0].owner == ANN.token
        assert await store.waiting_hosts([0]) == {"a.test": 1}
    finally:
        old.start()


async def test_a_planned_failover_between_a_write_and_its_wait_is_passing_trouble(
    replicated, started, monkeypatch
):
    store, shard = await started(replicated)
    wait_for_replica = Replicas._wait

    async def fail_over_first(*arguments):
        monkeypatch.undo()
        command(replicated.replica_of(shard), "CLUSTER", "FAILOVER")
        wait_until(lambda: command(shard, "ROLE")[0] == b"slave", "the failover")
        return await wait_for_replica(*arguments)

    monkeypatch.setattr(Replicas, "_wait", fail_over_first)
    with pytest.raises(StoreUnavailable, match="stopped being the primary"):
        await add(store, entry(1))
    await once_available(lambda: store.join(RECORD.id, ANN_AGAIN, LONG))
    assert await store.waiting_hosts([0]) == {"a.test": 1}


async def test_a_primary_that_has_not_heard_of_its_failover_is_not_believed(
    tmp_path, cleanup, started
):
    replicated = cleanup.enter_context(
        RedisCluster(tmp_path, *CONFIG, primaries=2, replicas=1, node_timeout=30)
    )
    store, shard = await started(replicated, socket_timeout=30)
    replica = replicated.replica_of(shard)
    for other in replicated.servers:  # From now on it pays no heed to what they say.
        if other is not shard:
            command(shard, "CLUSTER", "FORGET", node_id(other))
    command(replica, "CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until(lambda: not command(shard, "ROLE")[2], "the replica to leave")
    with pytest.raises(StoreUnavailable, match="replaced by its replica"):
        await add(store, entry(1))
