import asyncio
import shutil
import signal
from contextlib import contextmanager, suppress

import pytest

from distcrawl.store.base import CrawlGone, LeaseLost, StoreUnavailable
from distcrawl.store.redis import RedisStore
from tests.servers import RedisServer, free_port, wait_until
from tests.store.samples import (
    ANN,
    ANN_AGAIN,
    BOB,
    BRIEF,
    LONG,
    RECORD,
    SEEDS,
    add,
    beat,
    entry,
    once_available,
    outlive_brief,
    settle,
    start,
    take,
    tally,
)


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "redis", "--appendfsync", "always") as server:
        yield server


@pytest.fixture
async def store(server, opened):
    store = await opened(RedisStore(server.url, "site"))
    await start(store)
    return store


def cut_connections(server):
    server.client().client_kill_filter(_type="normal")


def restart(server):
    server.kill()
    server.start()


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


async def hear_of_the_loss(store):
    with pytest.raises(StoreUnavailable):
        await store.seeded()


async def test_a_lost_connection_is_told_and_the_same_server_is_trusted_again(server, store):
    cut_connections(server)
    await hear_of_the_loss(store)
    assert not (await beat(store)).frozen


async def test_calls_that_waited_behind_a_lost_connection_are_not_sent(server, store):
    cut_connections(server)
    results = await asyncio.gather(store.seeded(), add(store, entry(1)), return_exceptions=True)
    assert [type(result) for result in results] == [StoreUnavailable] * 2
    assert (await tally(store)).added == 0


async def test_a_loss_that_only_a_cancelled_call_met_is_told_to_the_next(server, store):
    with frozen(server):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(store.seeded(), 0.05)
        restart(server)
    await asyncio.sleep(0.05)
    await hear_of_the_loss(store)
    assert await store.describe() == RECORD


async def test_a_cancelled_call_leaves_no_reply_behind_and_keeps_the_connection(server, store):
    client = server.client()
    connections = client.info("stats")["total_connections_received"]
    with frozen(server), pytest.raises(TimeoutError):
        await asyncio.wait_for(store.seed_chunk(0), 0.05)
    assert await store.seed_chunk(1) == SEEDS[1]
    assert client.info("stats")["total_connections_received"] == connections


async def test_a_server_that_does_not_answer_is_unavailable(server, store, opened):
    hasty = await opened(RedisStore(server.url, "site", {"socket_timeout": 0.5}))
    with frozen(server), pytest.raises(StoreUnavailable, match="no answer in time"):
        await hasty.seed_chunk(0)
    assert await once_available(lambda: hasty.seed_chunk(1)) == SEEDS[1]


async def test_flushed_scripts_are_told_and_loaded_again(server, store):
    server.client().script_flush()
    with pytest.raises(StoreUnavailable, match="scripts"):
        await add(store, entry(1))
    assert await add(store, entry(1)) == ["a.test"]


async def test_a_full_server_refuses_whole_scripts_but_lets_a_node_read_and_leave(server, store):
    server.client().config_set("maxmemory", 1)
    with pytest.raises(StoreUnavailable, match="maxmemory"):
        await add(store, entry(1))
    cut_connections(server)
    await hear_of_the_loss(store)
    assert (await tally(store)).added == 0
    await store.release(ANN.token, [0])
    await store.leave(ANN)
    assert (await store.list_members()).members == []
    server.client().config_set("maxmemory", 0)
    assert await add(store, entry(1)) == ["a.test"]
    assert (await store.claim(BOB.token, {0: ""}))[0].owner == BOB.token


async def test_a_server_short_of_replicas_is_unavailable(server, store):
    server.client().config_set("min-replicas-to-write", 1)
    with pytest.raises(StoreUnavailable, match="min-replicas-to-write"):
        await add(store, entry(1))


async def test_a_server_that_cannot_save_is_unavailable(server, store):
    client = server.client()
    (server.folder / "dump.rdb").mkdir()
    client.config_set("save", "3600 1")
    client.bgsave()
    wait_until(lambda: client.info()["rdb_last_bgsave_status"] == "err", "the save to fail")
    with pytest.raises(StoreUnavailable, match="disk"):
        await add(store, entry(1))


async def test_a_server_busy_with_a_script_is_unavailable(server, store):
    client = server.client()
    client.config_set("busy-reply-threshold", 10)
    looping = client.connection_pool.get_connection()
    looping.send_command("EVAL", "while true do end", 0)
    with pytest.raises(StoreUnavailable, match="SCRIPT KILL"):
        for _ in range(1000):
            await store.seeded()
    client.script_kill()
    assert not (await once_available(lambda: beat(store))).frozen


async def test_a_server_that_is_loading_is_unavailable(tmp_path, opened):
    slowly = ("--key-load-delay", 200, "--loading-process-events-interval-bytes", 1024)
    with RedisServer(tmp_path, "--appendonly", "no", *slowly) as server:
        store = await opened(RedisStore(server.url, "site"))
        await store.claim(ANN.token, dict.fromkeys(range(500), ""))
        server.client().save()
        server.kill()
        await hear_of_the_loss(store)
        starting, troubles = asyncio.create_task(asyncio.to_thread(server.start)), set()
        while not starting.done():
            try:
                await store.seeded()
            except StoreUnavailable as trouble:
                troubles.add(str(trouble))
            await asyncio.sleep(0.01)
        assert any("still loading" in trouble for trouble in troubles)
        assert await once_available(store.seeded) == 0


async def test_a_demoted_server_is_unavailable_even_for_reading(server, store):
    server.client().replicaof("127.0.0.1", free_port())
    for call in (lambda: beat(store), store.describe):
        with pytest.raises(StoreUnavailable, match="replica"):
            await call()


async def test_after_a_restart_a_token_works_no_more_and_the_crawl_is_frozen(server, store):
    await add(store, entry(1), entry(2))
    await take(store, 1)
    restart(server)
    await hear_of_the_loss(store)
    for call in (
        beat(store),
        take(store),
        settle(store, entry(1)),
        store.claim(ANN.token, {1: ""}),
        store.reserve_quota(ANN, 1, [entry(1).lease_id]),
        store.write_host_state(ANN.token, {0: {"name": b""}}),
    ):
        with pytest.raises(LeaseLost):
            await call
    await store.join(RECORD.id, ANN_AGAIN, LONG)
    assert (await beat(store, ANN_AGAIN)).frozen
    with pytest.raises(LeaseLost):
        await settle(store, entry(1))
    assert (await store.claim(ANN_AGAIN.token, {0: ANN.token}))[0].leased == [entry(1)]


@pytest.mark.parametrize("looks_first", [False, True])
async def test_a_newcomer_keeps_members_whose_heartbeats_were_lost(server, opened, looks_first):
    store = await opened(RedisStore(server.url, "site"))
    await start(store, lease=2)
    (log,) = server.folder.glob("*/*.incr.aof")
    tail = log.stat().st_size
    await beat(store)
    server.kill()
    with log.open("r+b") as file:
        file.truncate(tail)
    await asyncio.sleep(2)
    server.start()

    newcomer = await opened(RedisStore(server.url, "site"))
    if looks_first:
        assert (await newcomer.list_members()).members == [ANN]
    await newcomer.join(RECORD.id, BOB, LONG)
    assert (await beat(newcomer, BOB)).frozen
    assert (await newcomer.list_members()).members == [ANN, BOB]
    while (await beat(newcomer, BOB)).frozen:
        await asyncio.sleep(0.05)
    assert (await newcomer.list_members()).members == [BOB]


async def test_a_node_that_saw_the_restart_freezes_even_a_crawl_with_no_members(server, store):
    await store.leave(ANN)
    restart(server)
    await hear_of_the_loss(store)
    await store.join(RECORD.id, ANN_AGAIN, LONG)
    assert (await beat(store, ANN_AGAIN)).frozen


async def test_a_restart_of_a_stopped_crawls_server_freezes_nothing(server, store, opened):
    await store.leave(ANN)
    restart(server)
    later = await opened(RedisStore(server.url, "site"))
    assert await later.join(RECORD.id, ANN_AGAIN, LONG)
    assert not (await beat(later, ANN_AGAIN)).frozen


async def test_a_crawl_whose_nodes_died_with_the_server_is_resumed(server, store, opened):
    await beat(store, lease=BRIEF)
    restart(server)
    await outlive_brief()
    assert await (await opened(RedisStore(server.url, "site"))).join(RECORD.id, BOB, LONG)


async def test_without_info_any_lost_connection_counts_as_a_restart(server, opened):
    server.client().execute_command("ACL", "SETUSER", "default", "-info")
    store = await opened(RedisStore(server.url, "site"))
    await start(store)
    assert not (await beat(store)).frozen
    cut_connections(server)
    await hear_of_the_loss(store)
    with pytest.raises(LeaseLost):
        await beat(store)
    await store.join(RECORD.id, ANN_AGAIN, LONG)
    assert (await beat(store, ANN_AGAIN)).frozen


async def test_a_server_that_comes_back_empty_has_lost_the_crawl(server, store):
    server.kill()
    shutil.rmtree(server.folder)
    server.start()
    with suppress(StoreUnavailable):
        await beat(store)
    with pytest.raises(CrawlGone, match="no longer holds the crawl 'site'"):
        await store.join(RECORD.id, ANN_AGAIN, LONG)


async def test_seeds_lost_on_their_way_make_no_crawl(server, opened):
    def chunks():
        yield SEEDS[0]
        server.client().flushall()
        yield SEEDS[1]

    store = await opened(RedisStore(server.url, "site"))
    with pytest.raises(StoreUnavailable, match="seeds"):
        await store.create(RECORD, chunks())
    assert server.client().keys() == []
