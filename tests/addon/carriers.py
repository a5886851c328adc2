"""Spiders whose requests carry loaders, models, cookies, and what cannot be stored."""

import threading
from decimal import Decimal

import pydantic
import scrapy
from itemloaders.processors import MapCompose, TakeFirst
from scrapy import Request
from scrapy.loader import ItemLoader

from tests.addon.project import Base


class Book(scrapy.Item):
    title = scrapy.Field()
    shelf = scrapy.Field()
    price = scrapy.Field()
    cover = scrapy.Field()
    offer = scrapy.Field()


class BookLoader(ItemLoader):
    default_item_class = Book
    default_output_processor = TakeFirst()
    title_in = MapCompose(lambda title: f"{title.strip()}!")
    price_in = MapCompose(lambda price, loader_context: f"{price} {loader_context['currency']}")
    cover_in = MapCompose(lambda link, loader_context: loader_context["response"].urljoin(link))


class Seller(pydantic.BaseModel):
    home: pydantic.HttpUrl


class Offer(pydantic.BaseModel, extra="allow"):
    seller: Seller
    cents: Decimal = pydantic.Field(alias="euros")
    note: str = "none"
    _visits: int = 0

    @pydantic.field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return 100 * euros


class Shop(Base):
    name = "shop"

    def parse(self, response):
        for row in response.css("li"):
            loader = BookLoader(selector=row, response=response, currency="EUR", spider=self)
            loader.add_css("title", "a::text")
            offer = Offer(seller={"home": "http://seller.test"}, euros="2", colour="red")
            offer._visits = 1
            carried = {"meta": {"loader": loader}, "cb_kwargs": {"offer": offer}}
            yield response.follow(row.css("a")[0], self.detail, **carried)

    def detail(self, response, offer):
        loader = response.meta["loader"]
        assert loader.context["spider"] is self
        loader.add_xpath("shelf", "preceding::h1/text()")
        loader.add_css("cover", "img::attr(src)")
        loader.selector = response.selector
        loader.add_css("price", "p::text")
        given = offer.model_dump(mode="json", exclude_unset=True)
        loader.add_value("offer", [given | {"visits": offer._visits}])
        yield loader.load_item()


class Locking(Base):
    name = "locking"
    custom_settings = {"ROBOTSTXT_OBEY": False}  # noqa: RUF012

    def meta(self, place):
        return {"guard": threading.Lock()} if self.settings["LOCK_IN"] == place else {}

    async def start(self):
        yield Request(f"{self.urls}/first", self.detail, meta=self.meta("start"))
        yield Request(f"{self.urls}/list")

    def parse(self, response):
        yield response.follow("/locked", self.detail, meta=self.meta("page"))
        yield response.follow("/free", self.detail)
        yield {"url": response.url}

    def detail(self, response):
        yield {"url": response.url}


class Member(Base):
    """Takes each step at the login host with two cookie jars, and then visits all of `urls`."""

    name = "member"
    custom_settings = {"ROBOTSTXT_OBEY": False}  # noqa: RUF012

    async def start(self):
        for jar in ("ann", 2):
            yield self.step(jar, self.steps.split())

    def step(self, jar, steps):
        return Request(f"{self.login}{steps[0]}?{jar}", meta={"cookiejar": jar, "steps": steps})

    async def parse(self, response):
        jar, (step, *later) = response.meta["cookiejar"], response.meta["steps"]
        download = self.crawler.engine.download_async
        if step == "aside":  # Some of these hosts are another node's.
            for number, url in enumerate(self.urls.split()):
                await download(Request(f"{url}set?{number}", meta={"cookiejar": jar}))
        yield self.visit(self.urls.split(), {"cookiejar": jar, "step": step, "later": later})

    def visit(self, urls, meta):
        meta = {key: meta[key] for key in ("cookiejar", "step", "later")}
        url = f"{urls[0]}{meta['step']}?{meta['cookiejar']}"
        return Request(url, self.visited, meta=meta, cb_kwargs={"urls": urls[1:]})

    def visited(self, response, urls):
        yield {"url": response.url}
        if urls:
            yield self.visit(urls, response.meta)
        elif later := response.meta["later"]:
            yield self.step(response.meta["cookiejar"], later)
