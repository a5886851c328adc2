"""A guest's start requests run once for the crawl, not once for each node."""

from collections.abc import AsyncIterator
from typing import Any

from distcrawl.node.start import Starter
from middlewares.base import NodeMiddleware


class StartOnceMiddleware(NodeMiddleware):
    """The outermost spider middleware, so that other nodes run no part of `start()`."""

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        try:
            async for output in Starter(self.node).start(start):
                yield output
        finally:
            self.node.is_starting = False
