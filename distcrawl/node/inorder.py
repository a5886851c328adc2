"""A callback's output, handled in order by the task that has it.

Scrapy starts two more tasks and a queue for every response, even with CONCURRENT_ITEMS=1.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

from scrapy import Request, Spider
from scrapy.utils.asyncgen import as_async_generator
from twisted.python.failure import Failure

AT_A_STRETCH = 100  # Then the loop's other work gets a turn.


def handle_output_in_order(spider: Spider) -> None:
    """For the signal `spider_opened`."""
    scraper = spider.crawler.engine.scraper

    async def handle(
        result: Iterable[Any] | AsyncIterator[Any], request: Request, response: Any
    ) -> None:
        outputs = result if isinstance(result, AsyncIterator) else as_async_generator(result)
        count = 0
        try:
            async for output in outputs:
                await scraper._process_spidermw_output_async(output, response)
                if not (count := count + 1) % AT_A_STRETCH:
                    await asyncio.sleep(0)
        except Exception:  # The callback's: Scrapy catches those of the pipelines.
            scraper.handle_spider_error(Failure(), request, response)  # type: ignore[no-untyped-call]

    if scraper.concurrent_items == 1:
        scraper.handle_spider_output_async = handle  # type: ignore[method-assign]
