"""The store keeps every write through joins, leaves, and crashes in the middle of a move."""

import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.mesh import member, migration
from distcrawl.ops.launch.mesh.migration import CoordinatorSession, ReconcileAborted
from distcrawl.ops.launch.mesh.registry import REGISTRY_SLOT
from distcrawl.ops.launch.mesh.runner import MeshRunner
from distcrawl.store.values import CrawlRecord
from tests.mesh.members import BUCKETS, Members, soon
from tests.mesh.pcs import SECRET

pytestmark = pytest.mark.timeout(400)


@pytest.fixture
async def pcs(tmp_path):
    members = Members(tmp_path)
    yield members
    await members.close()


@asynccontextmanager
async def under_writes(pcs):
    writer = asyncio.create_task(pcs.keep_adding())
    try:
        yield
    finally:
        writer.cancel()
    await pcs.assert_nothing_is_lost()


def after_each_call(monkeypatch, hook):
    """Of the coordinator's. `hook` is given the PC's address, and the commands' words."""
    run = CoordinatorSession.run

    async def hooked(self, server, commands):
        replies = await run(self, server, commands)
        hook(self.registry.addresses[server], {word for each in commands for word in each[:4]})
        return replies

    monkeypatch.setattr(CoordinatorSession, "run", hooked)


async def test_joins_at_once_and_a_leave_survive_a_coordinator_that_stops_at_any_step(
    pcs, monkeypatch
):
    steps = ["HSET", "IMPORTING", "ZADD", "RPUSH", "RESTORE", "NODE", "HDEL", "REPLICATE"]
    seeds = [b"%d " % n + bytes(1000) for n in range(30)]

    async def read_seeds(store):
        return [await store.seed_chunk(n) for n in range(len(seeds))]

    def stop_once_at_each(address, words):
        if met := [step for step in steps if step in words]:
            steps.remove(met[0])
            raise ReconcileAborted

    monkeypatch.setattr(migration, "LARGE_KEY", 20_000)
    monkeypatch.setattr(migration, "PIECE", 20)
    pcs.start(0)
    await pcs.settled()
    await pcs.call(lambda store: store.create(CrawlRecord("id", BUCKETS, len(seeds), b""), seeds))
    await pcs.add(30, payload_size=1000)
    await pcs.call(lambda store: store.send(b"a message"))
    after_each_call(monkeypatch, stop_once_at_each)
    async with under_writes(pcs):
        pcs.start(1)
        pcs.start(2)
        await pcs.settled()
        before = pcs.holders()
        assert set(before.values()) == {0, 1, 2}
        await pcs.leave(0)
        await pcs.settled()
    await soon(pcs.replicas_match, "the replicas")
    assert not steps
    assert {before[slot] for slot, pc in pcs.holders().items() if pc != before[slot]} == {0}
    assert await pcs.call(lambda store: store.messages(0)) == [b"a message"]
    assert await pcs.call(read_seeds) == seeds


async def test_a_pc_may_die_in_the_middle_of_a_move_or_freeze_or_miss_the_resume(pcs, monkeypatch):
    deaths, plan = [], []

    def die_as_planned(address, words):
        if plan and plan[0][0] in words:
            deaths.append(asyncio.create_task(pcs.kill(plan.pop()[1])))
            raise ReconcileAborted

    after_each_call(monkeypatch, die_as_planned)
    for number in range(3):
        pcs.start(number)
    await pcs.settled()
    async with under_writes(pcs):
        # The target, before its first slot and with it; then the coordinator, a source too.
        for step, victim in (("RESTORE", 3), ("NODE", 3), ("RESTORE", 0)):
            plan.append((step, victim))
            pcs.start(3, join=1)
            await soon(lambda: pcs.admit_joiners() or not plan, "the move")
            await deaths.pop()
            await pcs.settled()
        # One server alone, until its replica has taken over. Its PC is left with two replicas.
        await pcs.freeze_primary_until_replaced(1)
        await pcs.settled()
    assert set(pcs.holders().values()) == {1, 2, 3}

    # A joiner reads the registry from the PC that holds it, and that one alone misses the resume.
    monkeypatch.setattr(member, "LEASES_BEFORE_FAILOVER", 0)
    missing = pcs.holders()[REGISTRY_SLOT]
    pcs.start(4, join=missing)
    await soon(lambda: pcs.running[4].registry, "the registry")
    for number in (1, 2, 3):
        await pcs.kill(number)
    present = {1, 2, 3} - {missing}
    for number in present:
        pcs.start(number, join=missing)
    await pcs.settled()
    await pcs.assert_nothing_is_lost()
    assert set(pcs.holders().values()) == present | {4}


async def test_a_share_outlives_a_new_cluster_that_is_founded_at_its_address(
    pcs, monkeypatch, tmp_path
):
    """As when the first PC has a new disk, and is given its old command."""
    for number in range(3):
        pcs.start(number)
    await pcs.settled()
    await pcs.add()
    await soon(pcs.replicas_match, "the replicas")
    for number in range(3):
        await pcs.kill(number)
    shutil.rmtree(tmp_path / "pc0")
    monkeypatch.setattr(member, "LEASES_BEFORE_FAILOVER", 1)
    strangers = Members(tmp_path)
    strangers.addresses = pcs.addresses
    try:
        strangers.start(0)
        await strangers.settled()
        pcs.start(1, join=2)
        pcs.start(2, join=1)
        await pcs.settled()
        await pcs.assert_nothing_is_lost()
    finally:
        await strangers.close()


async def test_a_joiner_that_the_others_cannot_reach_gives_up(pcs, monkeypatch, tmp_path):
    first, joiner, *_ = pcs.addresses
    connect = migration.connect

    async def connect_through_firewall(address, *login):
        if address in joiner.servers:
            raise ConnectionRefusedError
        return await connect(address, *login)

    monkeypatch.setattr(migration, "connect", connect_through_firewall)
    monkeypatch.setenv("DISTCRAWL_SECRET", SECRET)
    monkeypatch.setenv("SCRAPY_SETTINGS_MODULE", "distcrawl.settings")
    pcs.start(0)
    await pcs.settled()
    with pytest.raises(CrawlError, match=f"can reach {joiner.host} on the ports"):
        await MeshRunner(joiner, first, tmp_path / "joiner", (), stay=False).run([])
