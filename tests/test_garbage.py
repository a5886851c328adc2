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
