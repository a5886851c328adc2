"""A Redis Cluster in good health: reaching it, and slots that move."""

import asyncio
import itertools

import pytest
import trustme
from redis.crc import key_slot

from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.keys import bucket_slot, key_groups
from distcrawl.store.values import BucketDump, Counts, Duplicate, IndexDump, Outcome
from tests.servers import RedisCluster, RedisServer, command, free_port, node_id
from tests.store.samples import (
    ANN,
    BOB,
    LONG,
    RECORD,
    add,
    beat,
    entry,
    settle,
    start,
    take,
    tally,
)
from tests.store.test_index import filed, key, offer
from tests.store.test_redis_connecting import SECRET, crawls_a_page, refusal


@pytest.fixture
def kind():
    return "cluster"


@pytest.fixture
def cluster(common_cluster):
    return common_cluster


def groups_of(store):
    return {group.name: group for group in key_groups(store.crawl, RECORD.buckets)}


async def test_a_user_of_its_own_reaches_a_cluster_over_tls_by_any_address(tmp_path, opened):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    cluster = RedisCluster(
        tmp_path,
        *("--tls-cert-file", tmp_path / "server.pem", "--tls-key-file", tmp_path / "server.pem"),
        *("--tls-ca-cert-file", tmp_path / "ca.pem", "--tls-auth-clients", "no"),
        *("--tls-cluster", "yes"),
        *("--user", "crawler", "on", f">{SECRET}", "~distcrawl:*", "+@all", "-@dangerous", "+info"),
        primaries=2,
        node_timeout=30,
    )
    ports = [free_port() for _ in cluster.servers]
    for server, port in zip(cluster.servers, ports, strict=True):
        server.config_args += ["--tls-port", str(port)]
    with cluster:
        for n, addresses in enumerate([ports[:1], [free_port(), ports[1]]]):
            place = ",".join(f"127.0.0.1:{port}" for port in addresses)
            url = f"rediss://crawler:{SECRET}@{place}?ssl_ca_certs={tmp_path}/ca.pem"
            store = await opened(RedisStore(url, f"crawl {n}"))
            assert await crawls_a_page(store)
            assert len(await store.counts(range(64))) == 64
            assert {port for _, port in store._client.topology.clients} == set(ports)
            assert SECRET not in store.location
        assert "password" in await refusal(url.replace("crawler", "nobody"))


async def test_what_is_no_working_cluster_is_named(tmp_path, common_redis, cluster):
    dead = f"127.0.0.1:{free_port()}"
    assert "not in cluster mode" in await refusal(f"{common_redis.url},{dead}")
    assert "cannot be reached" in await refusal(f"redis://:{SECRET}@{dead},{dead}")
    assert "malformed" in await refusal(f"redis://:{SECRET}@{dead},")
    assert "refused a command" in await refusal(f"{cluster.servers[0].url}/3")
    with RedisServer(tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()) as server:
        assert "knows of no slots" in await refusal(server.url)


async def test_only_the_slots_in_use_need_a_server(tmp_path, opened):
    config = ("--cluster-enabled", "yes", "--cluster-require-full-coverage", "no")
    with RedisServer(tmp_path, *config, "--cluster-port", free_port()) as server:
        slots = {key_groups("site", 1)[0].slot, bucket_slot("site", 0)}
        command(server, "CLUSTER", "ADDSLOTS", *slots)
        store = RedisStore(server.url, "site", {"socket_timeout": 30})
        (warning,) = await store.open()
        assert "appendfsync always" in warning
        assert await crawls_a_page(store)
        await store.close()
        hasty = await opened(RedisStore(server.url, "site", {"socket_timeout": 1}))
        with pytest.raises(StoreUnavailable, match=f"holds slot {bucket_slot('site', 1)}"):
            await hasty.counts([1])


async def test_the_groups_hold_all_keys_and_the_index_is_spread_evenly(cluster, store):
    await start(store)
    await store.claim(ANN.token, dict.fromkeys(range(RECORD.buckets), ""))
    await store.offer([offer(n, n) for n in range(1280)])
    holders = {group: cluster.holder(group.slot) for group in groups_of(store).values()}
    for server in cluster.servers:
        here = [group for group, holder in holders.items() if holder is server]
        keys = set(command(server, "KEYS", f"distcrawl:{{{store.crawl}/*"))
        assert keys <= {name for group in here for name in group.keys}
        sizes = [command(server, "HLEN", group.guard) for group in here if "index" in group.name]
        assert all(5 < size < 50 for size in sizes)


async def test_address_turns_are_spread_over_the_groups_and_move_with_them(cluster, store):
    addresses = [f"127.0.1.{n}" for n in range(250)]
    await store.take_addresses(dict.fromkeys(addresses[::2], "first"), LONG)
    pattern = f"distcrawl:{{{store.crawl}/*:address:*"
    locks = [command(server, "KEYS", pattern) for server in cluster.servers]
    slots = {key_slot(lock) for lock in itertools.chain(*locks)}
    assert all(locks)
    assert slots <= {group.slot for group in groups_of(store).values()}
    cluster.move_slot(slots.pop())
    waits = await store.take_addresses(dict.fromkeys(addresses, "second"), LONG)
    assert [address for address in addresses if waits[address]] == addresses[::2]
    await store.free_addresses([(address, "second", 0) for address in addresses])
    waits = await store.take_addresses(dict.fromkeys(addresses, "third"), LONG)
    assert [address for address in addresses if waits[address]] == addresses[::2]


async def test_of_copies_that_two_nodes_offer_at_once_one_at_least_is_kept(cluster, store, opened):
    other = await opened(RedisStore(cluster.url, store.crawl))
    for n in range(1, 30):
        ours, theirs = await asyncio.gather(store.offer([offer(n, n)]), other.offer([offer(-n, n)]))
        assert (ours, theirs) in [([[]], [[]]), ([[]], [[filed(n)]]), ([[filed(-n)]], [[]])]


async def test_work_goes_on_while_its_slots_move_key_by_key(cluster, store):
    await start(store)
    await store.offer([offer(1, 10)])
    numbers = itertools.count()

    async def work():
        await add(store, entry(next(numbers)))
        await settle(store, *await take(store))
        await store.take_addresses({"::1": "ticket"}, 0.01)
        assert await store.offer([offer(2, 10)]) == [[filed(1)]]
        assert not (await beat(store)).frozen

    used = [
        group.slot
        for group in groups_of(store).values()
        if command(cluster.holder(group.slot), "EXISTS", group.guard)
    ]
    assert len(used) >= 3
    for slot in used:
        working = asyncio.create_task(work())
        for _ in cluster.moving_slot(slot):
            await asyncio.wait([working], timeout=0.02)
            if working.done():
                working.result()
                working = asyncio.create_task(work())
        await working
    count = next(numbers)
    assert await tally(store) == Counts(added=count, settled=count, pages=count)


async def test_keys_that_have_all_arrived_are_used_before_their_slot_follows(cluster, store):
    await start(store)
    slot = bucket_slot(store.crawl, 0)
    source, move = cluster.holder(slot), cluster.moving_slot(slot)
    while command(source, "CLUSTER", "COUNTKEYSINSLOT", slot):  # Other crawls may share the slot.
        next(move)
    await add(store, entry(1))
    await settle(store, *await take(store))
    assert list(move) == []
    assert (await tally(store)).pages == 1


async def test_a_scan_that_its_slot_leaves_midway_misses_nothing(cluster, store):
    await start(store)
    entries = [entry(n, payload=bytes(100)) for n in range(600)]
    await add(store, *entries)
    await settle(store, *await take(store), outcome=Outcome.FAILED)
    found, moved = [], False
    async for batch in store.failures(0):
        found += [failure.entry for failure in batch]
        if len(found) > 300 and not moved:
            cluster.move_slot(bucket_slot(store.crawl, 0))
            moved = True
    assert sorted(found) == sorted(entries)


async def test_forgotten_scripts_are_loaded_again_with_no_error(cluster, store):
    await start(store)
    for server in cluster.servers:
        command(server, "SCRIPT", "FLUSH")
    assert await add(store, entry(1)) == ["a.test"]


async def test_no_write_passes_a_fence(cluster, store):
    await start(store)
    await store.offer([offer(1, 10)])
    await add(store, entry(1), entry(2))
    leased = await take(store, 1)
    await store.reserve_quota(ANN, 5, [entry(1).lease_id])
    await store.take_addresses({"::2": "ticket"}, LONG)
    clients = {server: server.client() for server in cluster.servers}
    holders = {group: clients[cluster.holder(group.slot)] for group in groups_of(store).values()}

    def changes():
        return [client.info()["rdb_changes_since_last_save"] for client in clients.values()]

    for group, client in holders.items():
        client.execute_command(*group.fence(b"note"))
    before = changes()
    writes = [
        add(store, entry(3)),
        take(store, 1),
        settle(store, *leased),
        store.claim(ANN.token, {1: ""}),
        store.write_host_state(ANN.token, {0: {"name": b""}}),
        store.load(2, BucketDump(host_state=[("name", b"")], counts=Counts(1))),
        store.forget(0, entry(2).fingerprint, parked=False),
        beat(store),
        store.join(RECORD.id, BOB, LONG),
        store.send(b"message"),
        store.notify({"ann": [b"letter"]}),
        store.set_recent_pages("ann", b""),
        store.mark_seeded(1),
        store.take_addresses({"::1": "ticket"}, LONG),
        store.free_addresses([("::2", "ticket", 0)]),
        store.close_quota(spent=[], refunded=[entry(1).lease_id]),
        store.close_quota(spent=[entry(1).lease_id], refunded=[]),
        store.reset_quota(3),
        store.offer([offer(2, 20)]),
        store.add_duplicates([Duplicate(key(1), entry(1))]),
        store.withdraw([key(1)]),
        store.load_index(IndexDump(pages=[filed(3)])),
    ]
    tasks = [asyncio.create_task(write) for write in writes]
    for _ in range(10):  # Reads pass, and queue behind the writes' tries.
        assert (await tally(store)).added == 2
    assert not any(task.done() for task in tasks)
    assert changes() == before
    for group, client in holders.items():
        assert client.execute_command(*group.read_fence()) == b"note"
        client.execute_command(*group.lift())
    await asyncio.gather(*tasks)
    assert (await tally(store)).added == 3


async def test_a_fence_travels_with_a_copy_and_costs_no_lease(cluster, store):
    await start(store)
    await add(store, entry(1))
    for name, write in [("0", lambda: take(store)), ("control", lambda: beat(store))]:
        group = groups_of(store)[name]
        source = cluster.holder(group.slot)
        target = next(server for server in cluster.servers if server is not source)
        command(source, *group.fence())
        writing = asyncio.create_task(write())
        command(target, "CLUSTER", "SETSLOT", group.slot, "IMPORTING", node_id(source))
        keys = command(source, "CLUSTER", "GETKEYSINSLOT", group.slot, 1000)
        command(source, "MIGRATE", "127.0.0.1", target.port, "", 0, 30_000, "COPY", "KEYS", *keys)
        command(target, "CLUSTER", "SETSLOT", group.slot, "NODE", node_id(target))
        cluster.wait_until_whole()
        await asyncio.wait([writing], timeout=0.1)
        assert not writing.done()
        command(target, *group.lift())
        await writing
    await settle(store, entry(1))
    assert (await tally(store)).pages == 1
    assert not (await beat(store)).frozen


async def test_a_move_that_nobody_finishes_is_named(cluster, store, monkeypatch):
    monkeypatch.setattr("distcrawl.store.redis.cluster.MOVE_TIMEOUTS", 0.02)
    group = groups_of(store)["0"]
    command(cluster.holder(group.slot), *group.fence())
    with pytest.raises(StoreUnavailable, match="stuck in moving a slot"):
        await add(store, entry(1))


async def test_leases_do_not_run_out_by_moving_to_a_server_whose_clock_is_ahead(cluster, store):
    await start(store)
    control = groups_of(store)["control"]
    set_back = """
        local member = redis.call('HGET', KEYS[1], 'ann')
        local expires = struct.unpack('>d', member) - 3600
        redis.call('HSET', KEYS[1], 'ann', struct.pack('>d', expires) .. string.sub(member, 9))
    """
    command(cluster.holder(control.slot), "EVAL", set_back, 1, control.keys[1])
    cluster.move_slot(control.slot)
    assert (await store.list_members()).members == [ANN]
    assert not (await beat(store)).frozen
