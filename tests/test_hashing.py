import math
import os
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.cluster.hashing import BUCKETS, Rendezvous, assign
from distcrawl.store.values import bucket_of

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
names = st.text(min_size=1, max_size=12) | st.integers(0, 99).map("node-{}".format)
clusters = st.dictionaries(names, st.floats(0.5, 4), min_size=2, max_size=12)


def is_likely(count, trials, share):
    """Within five standard deviations of the binomial mean."""
    return abs(count - trials * share) <= 5 * math.sqrt(trials * share * (1 - share))


def without(weights, node):
    return {name: weight for name, weight in weights.items() if name != node}


@pytest.mark.parametrize("pattern", ["www.site{}.example", "{}.blog.example", "例{}.example"])
def test_similar_host_names_spread_evenly_over_the_buckets(pattern):
    hosts = BUCKETS * 100
    counts = Counter(bucket_of(pattern.format(n), BUCKETS) for n in range(hosts))
    assert set(counts) == set(range(BUCKETS))
    assert all(is_likely(count, hosts, 1 / BUCKETS) for count in counts.values())


def test_a_lone_node_owns_every_bucket():
    assert assign(BUCKETS, {"only": 1}) == ["only"] * BUCKETS


@pytest.mark.parametrize("size", [2, 3, 10, 100])
def test_equal_nodes_get_equal_shares(size):
    weights = {f"node-{n}": 1.0 for n in range(size)}
    counts = Counter(assign(BUCKETS, weights))
    assert set(counts) == set(weights)
    assert all(is_likely(count, BUCKETS, 1 / size) for count in counts.values())


@seeded
@given(clusters)
def test_a_share_is_proportional_to_the_weight(weights):
    counts = Counter(assign(BUCKETS, weights))
    total = sum(weights.values())
    assert all(is_likely(counts[node], BUCKETS, weights[node] / total) for node in weights)


@seeded
@given(clusters)
def test_a_join_moves_the_joiners_share_and_only_to_the_joiner(weights):
    joiner = next(iter(weights))
    before, after = assign(BUCKETS, without(weights, joiner)), assign(BUCKETS, weights)
    gainers = [new for old, new in zip(before, after, strict=True) if old != new]
    assert set(gainers) == {joiner}
    assert is_likely(len(gainers), BUCKETS, weights[joiner] / sum(weights.values()))


@seeded
@given(clusters)
def test_a_loss_moves_only_the_lost_nodes_buckets_and_spreads_them_by_weight(weights):
    lost = next(iter(weights))
    survivors = without(weights, lost)
    before, after = assign(BUCKETS, weights), assign(BUCKETS, survivors)
    moved = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    assert [old for old, _ in moved] == [lost] * before.count(lost)
    gains, total = Counter(new for _, new in moved), sum(survivors.values())
    assert all(is_likely(gains[node], len(moved), survivors[node] / total) for node in survivors)


@seeded
@given(clusters)
def test_the_order_of_the_members_changes_nothing(weights):
    assert assign(BUCKETS, dict(reversed(weights.items()))) == assign(BUCKETS, weights)


@seeded
@given(st.lists(st.dictionaries(st.sampled_from("abcde"), st.sampled_from([1, 2.5]), min_size=1)))
def test_a_hash_that_is_kept_through_changes_agrees_with_a_fresh_one(history):
    kept = Rendezvous(64)
    for weights in history:
        assert kept.assign(weights) == assign(64, weights)


def test_a_move_holds_only_while_its_node_is_a_member():
    weights = {"a": 1, "b": 1}
    usual = assign(BUCKETS, weights)
    moved, orphaned = usual.index("a"), usual.index("b")
    expected = [*usual[:moved], "b", *usual[moved + 1 :]]
    assert assign(BUCKETS, weights, {moved: "b", orphaned: "gone"}) == expected


@pytest.mark.parametrize("weights", [{}, {"a": 0}, {"a": 1, "b": -1}, {"a": math.nan}])
def test_an_empty_cluster_or_a_weight_that_is_not_positive_is_refused(weights):
    with pytest.raises(ValueError, match="positive weights"):
        assign(BUCKETS, weights)


def test_another_process_reaches_the_same_answers():
    answers = "[bucket_of('a.example', 1024), assign(64, {'a': 1, 'b': 2.5, 'c': 1})]"
    imports = "from distcrawl.cluster.hashing import *; from distcrawl.store.values import *"
    script = f"{imports}; print({answers})"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert printed.strip() == str(eval(answers))


def test_the_hash_is_the_one_that_stored_crawls_were_made_with():
    assert bucket_of("example.com", BUCKETS) == 649
    assert "".join(assign(24, {"a": 1, "b": 2, "c": 1})) == "acbbccbccababacabaabaabb"
