"""The settings and spiders of a Scrapy project that knows nothing of distcrawl but its add-on."""

import asyncio
import os
import signal
import time
from pathlib import Path
from urllib.parse import urlsplit

import scrapy
from scrapy import Request, signals
from scrapy.exceptions import IgnoreRequest
from scrapy.http import JsonRequest
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider
from scrapy_redis.spiders import RedisCrawlSpider, RedisSpider

ADDONS = {"distcrawl.Addon": 0}
SPIDER_MODULES = ["tests.addon.project"]
DOWNLOAD_DELAY = 0
CLUSTER_BUCKETS = 16
LOG_LEVEL = "INFO"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False


class Base(scrapy.Spider):
    urls = ""
    once = ""  # A file that is made when the spider kills its process, which it does only once.

    async def start(self):
        for url in self.urls.split():
            yield Request(url, dont_filter=True)

    def die_once(self):
        if self.once and not Path(self.once).exists():
            Path(self.once).touch()
            os.kill(os.getpid(), signal.SIGKILL)


class Links(Base):
    name = "links"

    def parse(self, response):
        self.state = getattr(self, "state", {})
        self.state["pages"] = self.state.get("pages", 0) + 1
        yield {"url": response.url, "pages": self.state["pages"]}
        yield from response.follow_all(css="a")


class Blocking(Base):
    name = "blocking"

    def parse(self, response):
        time.sleep(1.2)
        yield {"url": response.url}


class Stock(Base):
    """Each item tells what the spider saw of one of Scrapy's behaviours."""

    name = "stock"
    allowed_domains = ("127.0.0.1",)
    custom_settings = {"DEPTH_LIMIT": 1, "RETRY_TIMES": 1}  # noqa: RUF012
    has_idled = False

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider.idle, signals.spider_idle)
        return spider

    async def start(self):
        yield {"case": "start item"}
        yield Request(self.urls)
        yield self.case("data", "data:,hello", dont_filter=True)
        yield self.case("file", Path(__file__).as_uri(), dont_filter=True)
        yield self.case("dead", self.dead)

    def case(self, name, url, kind=Request, **options):
        return kind(
            url, callback=self.saw, errback=self.failed, cb_kwargs={"case": name}, **options
        )

    def parse(self, response):
        at = response.urljoin
        yield {"case": "home"}
        yield {"case": "odd", "values": {b"key": [2**70, "\ud800", urlsplit("a:b")], (1, 2): {3}}}
        yield self.case("own meta", "data:,", meta={"sitemap": 1}, dont_filter=True)
        yield self.case("exempt", at("/private/mine"), meta={"dont_obey_robotstxt": True})
        yield self.case("post", at("/post"), JsonRequest, data={"a": 1}, headers={"X-Mine": "1"})
        yield self.case("cookie", at("/hop"), cookies={"mine": "1"})
        yield self.case("refresh", at("/refresh"))
        yield self.case("404", at("/none"))
        yield self.case("handled", at("/moved"), meta={"handle_httpstatus_list": [301]})
        yield self.case("forbidden", at("/private"))
        yield self.case("slow", at("/slow"), meta={"download_timeout": 0.1, "dont_retry": True})
        yield self.case("offsite", at("/offsite").replace("127.0.0.1", "localhost"))
        yield self.case("long", at("/" + "x" * 3000))
        for _ in range(2):
            yield self.case("once", at("/once"))
            yield self.case("twice", at("/twice"), dont_filter=True)
        yield Request(at("/mended"), lambda response: None)
        yield self.case("mended", at("/mended"))

    def saw(self, response, case):
        yield {"case": case, "status": response.status, "depth": response.meta["depth"]}
        if case == "once":
            yield self.case("too deep", response.urljoin("/deep"))

    def failed(self, failure):
        yield {"case": failure.request.cb_kwargs["case"], "error": failure.type.__name__}

    def idle(self):
        if not self.has_idled:
            self.has_idled = True
            self.crawler.engine.crawl(self.case("idle", self.urls + "/idle"))


class Ranked(Base):
    name = "ranked"

    def parse(self, response):
        path = response.url.rpartition("/")[2]
        if not path:
            yield from (response.follow(f"/low{number}") for number in range(6))
            yield response.follow("/high", priority=5)
        elif path == "low0":
            yield response.follow("/urgent", priority=9)


class WithoutQuery:
    def fingerprint(self, request):
        return request.url.partition("?")[0].encode()


class Dying(Base):
    name = "dying"

    async def start(self):
        for number, url in enumerate(self.urls.split()):
            yield Request(url, dont_filter=True)
            if number == 1 and self.where == "start":
                await asyncio.sleep(0.5)  # For these to reach the store.
                self.die_once()

    async def parse(self, response):
        yield {"page": response.url, "part": 1}
        yield {"page": response.url, "part": 2}
        yield response.follow("/child", self.child, dont_filter=True)
        if self.where == "page":
            await asyncio.sleep(0.5)
            self.die_once()

    def child(self, response):
        yield {"page": response.url}


class Rules(CrawlSpider):
    name = "rules"
    rules = (Rule(LinkExtractor(allow="/item"), "item"), Rule(LinkExtractor(allow="/list")))

    async def start(self):
        yield Request(self.urls)

    def item(self, response):
        yield {"url": response.url}


class Maps(SitemapSpider):
    name = "maps"
    sitemap_rules = (("/item", "item"),)

    def __init__(self, urls):
        super().__init__()
        self.sitemap_urls = [urls]

    def item(self, response):
        yield {"url": response.url}


class Files(Base):
    name = "files"
    custom_settings = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}}  # noqa: RUF012

    def parse(self, response):
        sources = response.css("img::attr(src)").getall()
        yield {"url": response.url, "file_urls": list(map(response.urljoin, sources))}
        yield from response.follow_all(css="a")


class Images(Files):
    name = "images"
    custom_settings = {  # noqa: RUF012
        "ITEM_PIPELINES": {"scrapy.pipelines.images.ImagesPipeline": 1},
        "IMAGES_URLS_FIELD": "file_urls",
    }


class Login(Base):
    name = "login"

    async def start(self):
        try:
            await self.crawler.engine.download_async(Request(self.urls))
        except IgnoreRequest as refusal:
            yield {"refusal": str(refusal)}


class TokenMiddleware:
    """Asks the same host for a token, in the middle of each page's download."""

    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.crawler = crawler
        return middleware

    async def process_request(self, request):
        if "/page" in request.url:
            url = request.url.partition("/page")[0] + "/token"
            token = await self.crawler.engine.download_async(Request(url))
            request.headers["X-Token"] = token.text


class Fed(RedisSpider):
    name = "fed"
    once = ""

    def make_request_from_data(self, data):
        Base.die_once(self)
        return "text" if data == b"no request" else super().make_request_from_data(data)

    def parse(self, response):
        yield {"url": response.url, "job": response.meta.get("job")}


class FedRules(RedisCrawlSpider):
    name = "fedrules"
    rules = (Rule(LinkExtractor(), "item"),)

    def item(self, response):
        yield {"url": response.url}


class Scripted(Base):
    name = "scripted"

    async def start(self):
        from scrapy_playwright.page import PageMethod

        steps = [PageMethod("wait_for_selector", "a", state="attached")]
        yield Request(self.urls, meta={"playwright": True, "playwright_page_methods": steps})

    def parse(self, response):
        yield {"links": response.css("a::attr(href)").getall()}
