from distcrawl.cluster.balance import BucketLoad, plan_moves
from distcrawl.cluster.status import Status
from distcrawl.store.values import Member, Roster

OWN, OTHER = Member("own", "1", 1.0), Member("other", "2", 1.0)
SIX = dict.fromkeys(range(6), BucketLoad(hosts=1, queued=500))


def moves(loads, *, behind=False, other=OTHER, **status):
    statuses = {other.node: Status(**{"settled_in": True} | status).pack()}
    return plan_moves(OWN, loads, Roster(1, [OWN, other], statuses, {}), behind=behind)


def test_an_idle_node_gets_its_share_by_weight():
    assert len(moves(SIX)) == 3
    assert len(moves(SIX, other=OTHER._replace(weight=2.0))) == 4


def test_a_working_node_gets_buckets_only_from_one_that_is_behind():
    assert moves(SIX, hosts=2) == {}
    assert len(moves(SIX, behind=True, hosts=2)) == 2


def test_no_move_is_made_that_cannot_pay():
    assert moves({0: BucketLoad(1, 10**6)}, behind=True) == {}
    assert moves(dict.fromkeys(range(6), BucketLoad(1, 3))) == {}
    assert moves(SIX, settled_in=False) == {}
