"""Spiders, pipelines and extensions for nodes that share one site."""

import asyncio
import time
from pathlib import Path
from urllib.parse import urljoin

from scrapy import Request, Spider

from distcrawl.node.spread.lender import Lender, _Helper
from distcrawl.spiders.site import SiteSpider

COST = 0.04


class SlowSpider(Spider):
    """One of a user's own. Its items tell what its callback was given."""

    name = "slow"

    async def start(self):
        yield Request(self.seeds, cb_kwargs={"parent": None})

    def parse(self, response, parent):
        time.sleep(self.settings.getfloat("PAGE_COST", COST))
        yield from response.follow_all(css="a", cb_kwargs={"parent": response.url})
        yield {
            "url": response.url,
            "title": response.css("title::text").get(),
            "parent": parent,
            "cookie": response.request.headers.get("Cookie"),
            "address": str(response.ip_address),
        }


class SlowSiteSpider(SiteSpider):
    name = "slowsite"

    def parse(self, response):
        time.sleep(self.settings.getfloat("PAGE_COST", COST))
        yield from super().parse(response)


class Blocking:
    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings.getfloat("PAGE_COST", COST))

    def __init__(self, cost):
        self._cost = cost

    def process_item(self, item):
        time.sleep(self._cost)
        return item


class OneAtATime(Blocking):
    """As with one connection to a database."""

    def __init__(self, cost):
        super().__init__(cost)
        self._connection = asyncio.Lock()

    async def process_item(self, item):
        async with self._connection:
            await asyncio.sleep(self._cost)
        return item


class LendEverything:
    """An extension. Its node lends each page that it can, however little it has to do."""

    def __init__(self):
        def any_other(lender, host):
            membership = lender._session.membership
            others = [each for each in membership.members.members if each != membership.member]
            return _Helper(others[0]) if others else None

        Lender._choose_helper = any_other


class FailOnItem41:
    def process_item(self, item):
        if item["title"].startswith("Item 41"):
            raise RuntimeError("the database is away")
        return item


class Held:
    """A pipeline. An item waits while its node's folder has the file `hold`, and then needs a
    download from its host."""

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def __init__(self, crawler):
        self._crawler = crawler
        self._job = Path(crawler.settings["JOBDIR"])

    async def process_item(self, item):
        while (self._job / "hold").exists():
            (self._job / "holding").touch()
            await asyncio.sleep(0.02)
        await self._crawler.engine.download_async(Request(urljoin(item["url"], "/file")))
        return item


# By what is slow: the arguments of `Nodes.start`.
KINDS = {
    "callback": {"spider": "slow"},
    "subclass": {"spider": "slowsite"},
    "pipeline": {"ITEM_PIPELINES": {"tests.spread.plugins.Blocking": 100}},
    "database": {"ITEM_PIPELINES": {"tests.spread.plugins.OneAtATime": 100}},
}
SETTINGS = {"SPIDER_MODULES": "distcrawl.spiders,tests.spread.plugins"}
