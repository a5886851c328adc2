import asyncio

import pytest

from distcrawl.node import reactor
from distcrawl.node.reactor import MOST, Gatherer

LONG = 1e6


@pytest.fixture(autouse=True)
def no_longest_hold(monkeypatch):
    monkeypatch.setattr(reactor, "LONGEST_HOLD", LONG)


async def arrive(gatherer, count, latency=LONG):
    tasks = [asyncio.create_task(gatherer.wait(latency)) for _ in range(count)]
    for _ in range(3):
        await asyncio.sleep(0)
    return tasks


async def test_among_few_downloads_no_response_is_held():
    (task,) = await arrive(Gatherer(lambda: 16), 1)
    assert task.done()


@pytest.mark.parametrize(("downloading", "batch"), [(48, 4), (10_000, MOST)])
async def test_responses_go_on_together_once_a_small_share_has_come(downloading, batch):
    gatherer = Gatherer(lambda: downloading)
    held = await arrive(gatherer, batch - 1)
    assert not any(task.done() for task in held)
    held.pop().cancel()
    held += await arrive(gatherer, 1)
    assert all(task.done() for task in held)


async def test_a_quick_response_does_not_wait_as_long_as_a_slow_one_may():
    gatherer = Gatherer(lambda: 256)
    await asyncio.gather(*await arrive(gatherer, 1), *await arrive(gatherer, 1, latency=0.01))
