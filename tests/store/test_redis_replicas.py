import asyncio
import signal
from contextlib import suppress

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import LeaseLost, StoreUnavailable
from distcrawl.store.redis import RedisStore
from tests.servers import RedisServer, SentinelGroup, free_port, has_replicated, wait_until
from tests.store.samples import (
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


@pytest.fixture
def replica(server, tmp_path):
    with RedisServer(tmp_path / "replica", "--replicaof", "127.0.0.1", server.port) as replica:
        wait_until(lambda: has_replicated(server), "the first sync")
        yield replica


@pytest.fixture
def group(tmp_path):
    with SentinelGroup(tmp_path, password="first", sentinel_password="second") as group:
        yield group


async def beat_until_the_server_changes(store):
    async with asyncio.timeout(30):
        with suppress(LeaseLost):
            while True:
                await once_available(lambda: beat(store))
                await asyncio.sleep(0.05)


@pytest.mark.parametrize("info", ["+info", "-info"])
async def test_a_settle_that_the_replica_does_not_confirm_fails(server, replica, opened, info):
    server.client().execute_command("ACL", "SETUSER", "default", info)
    store = await opened(RedisStore(server.url, "site", {"socket_timeout": 1}))
    await start(store)
    while not store._client.replicas.connected:  # Without INFO, it may take more than one probe.
        await beat(store)
        await asyncio.sleep(0.05)
    replica.process.send_signal(signal.SIGSTOP)
    await add(store, entry(1))
    with pytest.raises(StoreUnavailable, match="replica that does not answer"):
        await settle(store, *await take(store))


async def test_a_crawl_that_lost_its_replica_goes_on_degraded(server, replica, opened):
    store = await opened(RedisStore(server.url, "site"))
    await start(store)
    assert not (await beat(store)).degraded
    replica.kill()
    assert (await once_available(lambda: beat(store))).degraded
    newcomer = await opened(RedisStore(server.url, "site"))
    await newcomer.join(RECORD.id, BOB, LONG)
    assert (await beat(newcomer, BOB)).degraded
    replica.start()
    wait_until(lambda: has_replicated(server), "the replica")
    assert not (await beat(store)).degraded


@pytest.mark.parametrize(
    "hiding", ["--rename-command WAIT hidden", "--user default on nopass ~* &* +@all -wait"]
)
async def test_a_server_that_withholds_wait_is_used_degraded(tmp_path, opened, hiding):
    with (
        RedisServer(tmp_path / "one", *hiding.split(), "--repl-ping-replica-period", 1) as server,
        RedisServer(tmp_path / "two", "--replicaof", "127.0.0.1", server.port),
    ):
        wait_until(lambda: server.client().info().get("slave0", {}).get("offset"), "the sync")
        store = await opened(RedisStore(server.url, "site"))
        (warning,) = await store.open()
        assert "withholds WAIT" in warning
        await start(store)
        await add(store, entry(1))
        await settle(store, *await take(store))
        assert (await beat(store)).degraded
        assert (await tally(store)).pages == 1


async def test_a_replica_that_dies_while_it_is_waited_for_fails_no_call(server, replica, opened):
    store = await opened(RedisStore(server.url, "site"))
    await start(store)
    replica.process.send_signal(signal.SIGSTOP)
    beating = asyncio.create_task(beat(store))
    await asyncio.to_thread(wait_until, lambda: server.client().info()["blocked_clients"], "a wait")
    replica.kill()
    assert (await beating).degraded


async def test_a_replica_that_still_loads_its_first_copy_holds_nothing_up(server, tmp_path, opened):
    store = await opened(RedisStore(server.url, "site"))
    await start(store)
    with RedisServer(tmp_path / "slow", "--key-load-delay", 30_000_000) as slow:
        slow.client().replicaof("127.0.0.1", server.port)
        primary = server.client()
        wait_until(lambda: primary.info().get("slave0", {}).get("state") == "online", "the copy")
        await add(store, entry(1))
        await settle(store, *await take(store))
        assert not (await beat(store)).degraded


async def test_a_failover_keeps_what_was_settled_and_freezes_the_crawl(group, opened):
    dead_sentinel = f"@127.0.0.1:{free_port()},"
    store = await opened(RedisStore(group.url.replace("@", dead_sentinel), "site"))
    assert "first" not in store.location
    assert "second" not in store.location
    await start(store)
    assert not (await beat(store)).degraded
    await add(store, entry(1), entry(2))
    await settle(store, *await take(store, 1))
    group.primary().kill()
    await beat_until_the_server_changes(store)
    await once_available(lambda: store.join(RECORD.id, ANN_AGAIN, LONG))
    pulse = await beat(store, ANN_AGAIN)
    assert (pulse.frozen, pulse.degraded) == (True, True)
    assert (await tally(store))[:3] == (2, 1, 1)


async def test_a_primary_that_was_replaced_but_still_answers_confirms_nothing(group, opened):
    store = await opened(RedisStore(group.url, "site"))
    await start(store)
    await add(store, entry(1))
    await take(store)
    old = group.primary()
    group.sentinel.client().execute_command("SENTINEL", "FAILOVER", group.SERVICE)
    wait_until(lambda: old.client().info()["connected_slaves"] == 0, "the promotion")
    with pytest.raises(StoreUnavailable):
        await settle(store, entry(1))
    await beat_until_the_server_changes(store)
    assert (await tally(store)).pages == 0


async def test_dead_sentinels_stop_only_a_primary_with_no_replica(group, opened):
    store = await opened(RedisStore(group.url, "site"))
    await start(store)
    replica = group.replica()
    group.sentinel.kill()
    assert not (await beat(store)).degraded
    replica.kill()
    for _ in range(3):
        with pytest.raises(StoreUnavailable):
            await beat(store)
    group.sentinel.start()
    assert (await once_available(lambda: beat(store))).degraded


async def test_mistakes_in_a_sentinel_url_are_named(group):
    for url, line in {
        group.url.replace("second", "wrong"): "sentinel_password",
        group.url.replace("first", "wrong"): "refused the user name or password",
        group.url.replace("/crawl", "/other"): "no sentinel that watches 'other'",
        f"redis://:second@127.0.0.1:{group.sentinel.port}": "is a sentinel",
        f"redis://:first@127.0.0.1:{group.replica().port}": "read-only replica",
    }.items():
        with pytest.raises(CrawlError, match=line):
            await RedisStore(url, "site").open()
