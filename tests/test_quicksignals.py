import asyncio

import pytest
from pydispatch import dispatcher
from scrapy import signals
from scrapy.extensions.corestats import CoreStats
from scrapy.signalmanager import SignalManager
from scrapy.statscollectors import StatsCollector
from scrapy.utils.test import get_crawler

from distcrawl.node.quicksignals import QuickSignals


async def test_an_item_is_counted_and_any_other_receiver_is_awaited():
    stats, heard = StatsCollector(get_crawler()), []
    manager, core = QuickSignals(stats), CoreStats(stats)

    async def slowly(item):
        await asyncio.sleep(0)
        heard.append(item)

    for item, receiver in enumerate((core.item_scraped, slowly)):
        manager.connect(receiver, signals.item_scraped)
        await manager.send_catch_log_async(signal=signals.item_scraped, item=item, spider=None)
    assert (stats.get_value("item_scraped_count"), heard) == (2, [1])


@pytest.mark.parametrize("any_signal", [False, True])
@pytest.mark.parametrize("any_sender", [False, True])
def test_a_receiver_of_the_earlier_manager_is_heard_until_it_leaves(any_signal, any_sender):
    crawler, signal = get_crawler(), object()
    earlier, manager = SignalManager(crawler), QuickSignals(crawler)
    wanted = {
        "signal": dispatcher.Any if any_signal else signal,
        "sender": dispatcher.Any if any_sender else crawler,
    }

    def double(number):
        return 2 * number

    earlier.connect(double, **wanted)
    try:
        assert manager.send_catch_log(signal, number=4) == [(double, 8)]
    finally:
        manager.disconnect(double, **wanted)
    assert manager.send_catch_log(signal, number=4) == []
