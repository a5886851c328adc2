"""A Scrapy project whose items have classes, serializers and values that JSON has not."""

import asyncio
import os
import signal
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import scrapy
from scrapy.extensions.feedexport import BlockingFeedStorage

ADDONS = {"distcrawl.Addon": 0}
SPIDER_MODULES = ["tests.results.shop"]
DOWNLOAD_DELAY = 0
CLUSTER_BUCKETS = 16
LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False
FEED_STORAGES = {"remote": "tests.results.shop.Remote"}


class Remote(BlockingFeedStorage):
    """Like S3, it takes a whole file at the end."""

    def __init__(self, uri, *, feed_options=None):
        self.path = Path(uri.rpartition("/")[2])

    def _store_in_thread(self, file):
        file.seek(0)
        self.path.write_bytes(file.read())
        file.close()


class Size:
    inches = 3


class Book(scrapy.Item):
    number = scrapy.Field()
    price = scrapy.Field(serializer=lambda price: f"${price:.2f}")
    seen = scrapy.Field()
    size = scrapy.Field(serializer=lambda size: size.inches)


@dataclass
class Review:
    number: int
    stars: tuple


class Shop(scrapy.Spider):
    name = "shop"

    async def start(self):
        yield scrapy.Request(f"{self.site}0")

    async def parse(self, response):
        number = int(response.url.rpartition("/")[2])
        size = {"size": Size()} if number == 1 else {}
        yield Book(number=number, price=Decimal(number), seen=datetime(2020, 1, 2), **size)
        if (order := Path(f"die-at-{number}")).exists():
            order.unlink()
            await asyncio.sleep(0.6)  # The book is on the disk, and its page is not settled.
            os.kill(os.getpid(), signal.SIGKILL)
        if Path(f"raise-at-{number}").exists():
            raise ValueError("no stars")
        yield Review(number, ("a", "b"))
        if self.settings.getbool("WITH_DICTS"):
            yield {"number": number}
            yield {"number": number, "seen": datetime(2020, 1, 2)}
        if number < 9:
            yield response.follow(str(number + 1))
