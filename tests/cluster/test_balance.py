import random
from collections import Counter

import pytest

from distcrawl.cluster.balance import (
    MOST_OFFERS,
    OVERLOADED,
    BucketLoad,
    level,
    offers_among,
    plan_moves,
    planner,
    reading_interval,
)
from distcrawl.cluster.hashing import assign
from distcrawl.cluster.status import Status
from distcrawl.store.values import Member, Members

OWN, OTHER = Member("own", "1", 1.0), Member("other", "2", 1.0)
SIX = dict.fromkeys(range(6), BucketLoad(hosts=1, queued=500))
EPOCH = 7


def moves(loads, *, saturated=False, other=OTHER, **status):
    current = Status(has_its_buckets=True, epoch=EPOCH)
    hosts = sum(load.hosts for load in loads.values())
    own = current._replace(
        hosts=hosts, saturated=saturated, offers=offers_among(loads, saturated=saturated)
    )
    statuses = {OWN.node: own.pack(), other.node: current._replace(**status).pack()}
    return plan_moves(Members(EPOCH, [other, OWN], statuses, {}))


def test_an_idle_node_gets_its_share_by_weight():
    assert len(moves(SIX)) == 3
    assert len(moves(SIX, other=OTHER._replace(weight=2.0))) == 4


def test_a_working_node_gets_buckets_only_from_one_that_is_behind():
    assert moves(SIX, hosts=2) == {}
    assert len(moves(SIX, saturated=True, hosts=2)) == 2


def test_no_move_is_made_that_cannot_pay():
    assert moves({0: BucketLoad(1, 10**6)}, saturated=True) == {}
    assert moves(dict.fromkeys(range(6), BucketLoad(1, 3))) == {}
    assert moves(SIX, saturated=True, hosts=5) == {}


def test_a_node_that_is_behind_with_many_short_queues_shares_them():
    assert len(moves(dict.fromkeys(range(24), BucketLoad(1, 10)), saturated=True)) == 12


def test_a_node_that_is_leaving_or_whose_figures_are_old_gets_nothing():
    assert moves(SIX, other=OTHER._replace(weight=0.0)) == {}
    assert moves(SIX, has_its_buckets=False) == {}
    assert moves(SIX, epoch=EPOCH - 1) == {}


def test_a_leaving_node_does_not_plan():
    assert planner(Members(EPOCH, [OTHER._replace(weight=0.0), OWN], {}, {})) == OWN.node


def test_offers_are_few_and_range_from_heavy_to_light():
    offers = offers_among(
        {bucket: BucketLoad(bucket, 500) for bucket in range(1, 1001)}, saturated=False
    )
    assert len(dict(offers)) == MOST_OFFERS
    assert offers[0][1] == 1000
    assert offers[-1][1] < 100


def test_a_node_reads_no_more_statuses_a_second_in_a_larger_cluster():
    assert 1000 / reading_interval(1000) == 20 / reading_interval(20)


def cluster(seed, nodes=12, buckets=512):
    """Buckets whose loads differ a hundredfold, on nodes of three weights."""
    rng = random.Random(seed)
    weights = {f"node-{n}": rng.choice([1.0, 1.5, 2.0]) for n in range(nodes)}
    return [min(rng.paretovariate(1), 100) for _ in range(buckets)], weights


def settle(loads, weights, moves):
    """Adds to `moves` until none is wanted, with every bucket on offer. Gives the owners."""
    while True:
        owners = assign(len(loads), weights, moves)
        held = {node: {} for node in weights}
        for bucket, node in enumerate(owners):
            held[node][bucket] = loads[bucket]
        totals = {node: sum(buckets.values()) for node, buckets in held.items()}
        if not (more := level(totals, weights, held)):
            return owners
        moves |= more


def busiest(loads, weights, owners):
    totals = Counter()
    for node, load in zip(owners, loads, strict=True):
        totals[node] += load / weights[node]
    return max(totals.values()) * sum(weights.values()) / sum(loads)


def changed(before, after):
    return [bucket for bucket, node in enumerate(before) if after[bucket] != node]


@pytest.mark.parametrize("seed", range(5))
def test_skewed_loads_are_levelled_by_few_moves(seed):
    loads, weights = cluster(seed)
    hashed, placed = assign(len(loads), weights), settle(loads, weights, {})
    assert busiest(loads, weights, placed) <= OVERLOADED < busiest(loads, weights, hashed)
    assert len(changed(hashed, placed)) < len(loads) / 5
    assert settle(loads, dict(reversed(weights.items())), {}) == placed


def test_loads_that_jitter_do_not_send_buckets_to_and_fro():
    (loads, weights), rng = cluster(0), random.Random(0)
    pins, moved = {}, Counter()
    owners = settle(loads, weights, pins)
    for _ in range(50):
        jittered = [load * rng.uniform(1 / OVERLOADED, OVERLOADED) for load in loads]
        before, owners = owners, settle(jittered, weights, pins)
        moved.update(changed(before, owners))
    assert moved.total() < len(loads) / 20
    assert max(moved.values(), default=0) <= 2


@pytest.mark.parametrize("seed", range(5))
def test_a_join_or_a_loss_moves_about_that_nodes_share(seed):
    loads, weights = cluster(seed)
    fewer = dict(list(weights.items())[1:])
    share = weights["node-0"] / sum(weights.values())
    for old, new in [(fewer, weights), (weights, fewer)]:
        pins = {}
        before, after = settle(loads, old, pins), settle(loads, new, pins)
        assert set(after) == set(new)
        assert len(changed(before, after)) < 2 * share * len(loads)
        assert busiest(loads, new, after) <= OVERLOADED


def test_with_no_load_the_hash_alone_decides():
    assert settle([0] * 64, {"a": 1, "b": 2}, {}) == assign(64, {"a": 1, "b": 2})


def test_a_bucket_larger_than_a_share_gets_a_node_to_itself():
    owners = settle([1000] + [1] * 63, dict.fromkeys("abcd", 1), {})
    assert owners.count(owners[0]) == 1


def test_a_starved_node_is_fed_though_no_other_is_overloaded():
    weights = {f"node-{n}": 1 for n in range(26)}
    pins = {bucket: f"node-{bucket % 25}" for bucket in range(1000)}
    assert settle([1] * 1000, weights, pins).count("node-25") > 25
