import time

import pytest

from distcrawl.store.base import CrawlGone, LeaseLost, NodeReplaced
from tests.store.samples import ANN, BOB, BRIEF, LONG, RECORD, beat, outlive_brief, start

ANN_AGAIN = ANN._replace(token="ann-token-2", weight=3.0)


async def test_only_the_crawl_that_the_caller_knew_can_be_joined(store):
    with pytest.raises(CrawlGone):
        await store.join(RECORD.id, ANN, LONG)
    await start(store)
    with pytest.raises(CrawlGone):
        await store.join("another-id", BOB, LONG)
    await store.delete(RECORD.buckets)
    with pytest.raises(CrawlGone):
        await beat(store)


async def test_a_join_resumes_when_there_were_members_and_no_other_is_live(store):
    await store.create(RECORD, [b"", b""])
    assert not await store.join(RECORD.id, ANN, LONG)
    assert await store.join(RECORD.id, ANN_AGAIN, LONG)
    assert not await store.join(RECORD.id, BOB, BRIEF)
    await store.leave(ANN_AGAIN)
    await outlive_brief()
    assert await store.join(RECORD.id, ANN, LONG)


async def test_members_are_listed_by_node_with_their_last_status(store):
    await start(store, BOB)
    await store.join(RECORD.id, ANN, LONG)
    await beat(store, BOB, status=b"old")
    await beat(store, BOB, status=b"\x00new")
    roster = await store.list_members()
    assert roster.members == [ANN, BOB]
    assert roster.statuses == {"bob": b"\x00new"}


async def test_a_reply_has_the_time_and_a_sound_store_is_neither_frozen_nor_degraded(store):
    await start(store)
    before = time.time()
    pulse = await beat(store)
    assert before - 0.001 <= pulse.now <= time.time()
    assert pulse.epoch == (await store.list_members()).epoch
    assert (pulse.frozen, pulse.degraded) == (False, False)


async def test_a_replaced_process_is_told_so_and_cannot_remove_its_successor(store):
    await start(store)
    await store.join(RECORD.id, ANN_AGAIN, LONG)
    with pytest.raises(NodeReplaced):
        await beat(store)
    await store.leave(ANN)
    assert (await store.list_members()).members == [ANN_AGAIN]


async def test_a_lease_that_ran_out_is_not_renewed(store):
    await start(store)
    await beat(store, lease=BRIEF)
    await outlive_brief()
    with pytest.raises(LeaseLost) as caught:
        await beat(store)
    assert not isinstance(caught.value, NodeReplaced)


@pytest.mark.parametrize("look", [beat, lambda store: store.list_members()], ids=["beat", "roster"])
async def test_an_expired_member_is_removed_with_its_status_and_moves(store, look):
    await start(store)
    await store.join(RECORD.id, BOB, LONG)
    await store.move_buckets({1: "bob", 2: "ann"})
    epoch = (await beat(store, BOB, lease=BRIEF, status=b"last words")).epoch
    await outlive_brief()
    assert (await look(store)).epoch > epoch
    roster = await store.list_members()
    assert (roster.members, roster.moves) == ([ANN], {2: "ann"})
    assert "bob" not in roster.statuses


async def test_the_epoch_grows_only_when_members_or_moves_change(store):
    await start(store)

    async def changes_epoch(call):
        before = (await store.list_members()).epoch
        await call
        return (await store.list_members()).epoch > before

    assert await changes_epoch(store.join(RECORD.id, BOB, LONG))
    assert await changes_epoch(store.move_buckets({1: "bob"}))
    assert not await changes_epoch(store.move_buckets({1: "bob", 2: "nobody"}))
    assert not await changes_epoch(beat(store))
    assert await changes_epoch(store.leave(BOB))
    assert not await changes_epoch(store.leave(BOB))


async def test_moves_outlast_a_restart_but_end_with_the_membership(store):
    await start(store)
    await store.move_buckets({1: "ann", 2: "nobody"})
    await store.join(RECORD.id, ANN_AGAIN, LONG)
    assert (await store.list_members()).moves == {1: "ann"}
    await store.leave(ANN_AGAIN)
    await store.join(RECORD.id, ANN, LONG)
    assert (await store.list_members()).moves == {}


async def test_all_are_idle_only_once_each_member_has_said_so(store):
    await start(store)
    await store.join(RECORD.id, BOB, LONG)
    assert not (await beat(store, ANN, busy=False)).all_idle
    assert (await beat(store, BOB, busy=False)).all_idle
    assert not (await beat(store, ANN, busy=True)).all_idle


async def test_hints_reach_their_node_once_and_in_order(store):
    await start(store)
    await store.join(RECORD.id, BOB, LONG)
    await store.notify({"ann": [b"1", b"2"], "bob": [], "nobody": [b"x"]})
    await store.notify({"ann": [b"3"]})
    assert (await beat(store, BOB)).hints == []
    assert (await beat(store)).hints == [b"1", b"2", b"3"]
    assert (await beat(store)).hints == []


async def test_an_inbox_can_be_read_between_heartbeats(store):
    await start(store)
    assert await store.read_inbox("ann") == []
    await store.notify({"ann": [b"1", b"2"]})
    assert await store.read_inbox("ann") == [b"1", b"2"]
    assert (await beat(store)).hints == []


async def test_a_full_inbox_keeps_the_newest_hints(store):
    await start(store)
    letters = [b"%d" % number for number in range(20_000)]
    await store.notify({"ann": letters[:-10]})
    await store.notify({"ann": letters[-10:]})
    assert (await beat(store)).hints == letters[-1000:]
