"""Users' pipelines and spiders, for nodes to load."""

import asyncio
import copy
import os
import signal
from pathlib import Path

from scrapy.exceptions import DropItem

from distcrawl.spiders.site import SiteSpider


class DropOriginalSlowly:
    """Holds /original until the node has dropped a page for it."""

    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        pipeline.stats = crawler.stats
        return pipeline

    async def process_item(self, item):
        if not item["url"].endswith("/original"):
            return item
        while not self.stats.get_value("neardup/duplicates"):
            await asyncio.sleep(0.01)
        raise DropItem("not wanted")


class KillAtFirstOriginal:
    def process_item(self, item):
        mark = Path(os.environ["KILLED_MARK"])
        if item["url"].endswith("/original") and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return item


class Copy:
    def process_item(self, item):
        return copy.deepcopy(item)


class WithLanguage(SiteSpider):
    name = "with_language"

    def parse(self, response):
        for item in super().parse(response):
            yield {**item, "lang": "en"} if isinstance(item, dict) else item
