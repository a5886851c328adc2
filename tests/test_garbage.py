import gc
import weakref

import pytest

from distcrawl import garbage


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture
def collector():
    thresholds = gc.get_threshold()
    yield garbage.Collector()
    gc.set_threshold(*thresholds)
    gc.unfreeze()


def old_garbage(collector, count=1):
    cycles = [Cycle() for _ in range(count)]
    collector.collect_young()
    return weakref.ref(cycles[0])


def test_old_objects_are_left_alone_while_there_is_little_garbage(collector):
    old, young = old_garbage(collector), weakref.ref(Cycle())
    collector.collect_young()
    collector.count_old()
    assert young() is None
    assert old() is not None


def test_much_young_garbage_brings_a_full_collection(collector):
    old = old_garbage(collector)
    for _ in range(garbage.YOUNG_GARBAGE + 1):
        Cycle()
    collector.collect_young()
    assert old() is None


def test_cycles_that_all_die_old_cannot_pile_up(collector):
    old = old_garbage(collector, garbage.OLD_GROWTH + 1)
    assert old() is not None
    collector.count_old()
    assert old() is None
