import asyncio

import pytest

from distcrawl.node import reactor
from distcrawl.node.reactor import MOST, Gatherer

LONG = 1e6


@pytest.fixture(autouse=True)
def no_longest_hold(monkeypatch):
    monkeypatch.setattr(reactor, "LONGEST_HOLD", LONG)


def arrive(gatherer, count, latency=LONG, rest=0.0):
    responses = [asyncio.get_running_loop().create_future() for _ in range(count)]
    for response in responses:
        gatherer.hold(response, latency, rest)
    return responses


def busy(concurrency, downloading):
    gatherer = Gatherer(concurrency, lambda: downloading)
    assert arrive(gatherer, 1)[0].done(), "no other has come of late, so none is expected"
    return gatherer


async def test_among_few_downloads_no_response_is_held():
    assert arrive(busy(256, 16), 1)[0].done()


@pytest.mark.parametrize(
    ("concurrency", "downloading", "rest", "batch"),
    [(256, 48, 0, 4), (10_000, 10_000, 0, MOST), (256, 1, LONG, MOST), (48, 1, LONG, 4)],
)
async def test_responses_go_on_together_once_a_small_share_of_the_slots_is_held(
    concurrency, downloading, rest, batch
):
    gatherer = busy(concurrency, downloading)
    held = arrive(gatherer, batch - 1, rest=rest)
    assert not any(response.done() for response in held)
    held.pop().cancel()
    held += arrive(gatherer, 1, rest=rest)
    assert all(response.done() for response in held)


async def test_a_quick_response_does_not_wait_as_long_as_a_slow_one_may():
    gatherer = busy(256, 256)
    await asyncio.gather(*arrive(gatherer, 1), *arrive(gatherer, 1, latency=0.01))
