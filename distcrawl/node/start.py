"""Running a spider's `start()` once for the whole crawl.

Invariant: the crawl counts as seeded only when all start requests are in the store. One live node
at a time runs them: the last to claim the job in the message log. If it dies, the next runs them
from the top, and the store drops those that it has.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from scrapy import Request, Spider, signals
from scrapy.exceptions import CloseSpider
from scrapy_redis.spiders import RedisMixin

from distcrawl.cluster.control import message
from distcrawl.cluster.enrolment import FOUNDER_WAIT
from distcrawl.core.errors import CrawlError
from distcrawl.node.node import Node
from distcrawl.node.origin import Origin, current_origin
from distcrawl.store.base import StoreUnavailable

POLL = 0.05
POLL_STORE = 0.25
MOST_UNSTORED = 10_000
NEEDS_ARGUMENTS = (
    "The spider's start() has not run to its end, and needs the arguments that the crawl was "
    "started with. Run the command again with them."
)


class Starter:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._items_under_way = 0

    async def start(self, outputs: AsyncIterator[Any]) -> AsyncIterator[Any]:
        node = self._node
        if not await self._wait_for_the_job():
            return
        current_origin.set(Origin(b"start"))
        for signal in (signals.item_scraped, signals.item_dropped, signals.item_error):
            node.crawler.signals.connect(self._item_ended, signal)
        try:
            async for output in outputs:
                self._items_under_way += not isinstance(output, Request)
                yield output
                while (
                    len(node.frontier.outbox.entries) > MOST_UNSTORED and not node.stopping.is_set()
                ):
                    await asyncio.sleep(POLL)
                if node.stopping.is_set():
                    return
        except CloseSpider:
            raise
        except Exception as error:
            node.fail(
                CrawlError(
                    f"The spider's start() failed with {error!r}. Mend it, then run the same "
                    "command: requests that it has given are not queued twice."
                )
            )
            raise
        await self._finish()

    async def _wait_for_the_job(self) -> bool:
        """False if the start requests have been run."""
        crawl = self._node.crawl
        store, name = crawl.store, self._node.frontier.node
        # Without the crawl's arguments, start() would give the requests of another crawl.
        spider = self._node.crawler.spider
        is_only_fed = isinstance(spider, RedisMixin) and type(spider).start is Spider.start
        may_start = is_only_fed or self._node.hooks.spec.arguments or not crawl.control.arguments
        deadline = time.monotonic() + FOUNDER_WAIT * store.shared
        while not self._node.stopping.is_set():
            with contextlib.suppress(StoreUnavailable):
                await crawl.read_log()
                starters = crawl.control.starters
                starter = starters[-1] if starters else None
                live = [member.node for member in (await store.list_members()).members]
                if await store.seeded():  # After the list: a starter marks, and then leaves.
                    break
                if starter == name and may_start:
                    return True
                if starter in live and starter != name:
                    deadline = time.monotonic() + FOUNDER_WAIT
                elif may_start:
                    await store.send(message("starting", [len(starters), name]))
                    continue
                elif starter == name or time.monotonic() >= deadline:
                    self._node.fail(CrawlError(NEEDS_ARGUMENTS))
            await asyncio.sleep(POLL_STORE)
        return False

    def _item_ended(self, response: object) -> None:
        self._items_under_way -= response is None

    async def _finish(self) -> None:
        node = self._node
        while self._items_under_way > 0:
            await asyncio.sleep(POLL)
        await node.frontier.outbox.flush()
        try:
            await node.results.sync()
            await node.results.upload()
        except CrawlError as error:
            node.fail(error)
        else:
            node.frontier.outbox.writes.append(partial(node.crawl.store.mark_seeded, 1))
