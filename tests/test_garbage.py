import gc
import weakref

import pytest
from scrapy.http import HtmlResponse

from distcrawl.node import reactor as garbage


class Cycle:
    def __init__(self):
        self.itself = self


def parsed_response():
    response = HtmlResponse("http://a.test/", body=b"<p>", encoding="utf-8")
    response.css("p")
    return response


@pytest.fixture
def collector():
    gc.collect()
    thresholds = gc.get_threshold()
    yield garbage.GcTuner()
    gc.set_threshold(*thresholds)
    gc.unfreeze()


def old_garbage(collector, count=1, make=Cycle):
    cycles = [make() for _ in range(count)]
    Cycle()  # So that the next young collection is not left out.
    collector.collect_young()
    return weakref.ref(cycles[0])


def test_old_objects_are_left_alone_while_there_is_little_garbage(collector):
    old, young = old_garbage(collector), weakref.ref(Cycle())
    collector.collect_young()
    collector.count_objects()
    assert young() is None
    assert old() is not None


def test_parsed_responses_that_die_old_cannot_pile_up(collector):
    count = garbage.RESPONSE_GROWTH // 2 + 1
    first = old_garbage(collector, count, parsed_response)
    assert first() is not None
    old_garbage(collector, count, parsed_response)
    assert first() is None


def test_cycles_that_all_die_old_cannot_pile_up(collector):
    old = old_garbage(collector, garbage.OBJECT_GROWTH + 1)
    assert old() is not None
    collector.count_objects()
    assert old() is None


def test_young_cycles_are_found_soon_even_after_a_long_time_without_any(collector):
    for _ in range(20):
        collector.collect_young()
    young = weakref.ref(Cycle())
    for _ in range(garbage.MOST_RESTS + 1):
        collector.collect_young()
    assert young() is None
