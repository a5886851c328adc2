from decimal import Decimal

import scrapy

from bookshop.items import Book


class BooksSpider(scrapy.Spider):
    name = "books"
    shop = "http://127.0.0.1:8000"

    async def start(self):
        yield scrapy.Request(self.shop)

    def parse(self, response):
        yield from response.follow_all(css="a.shelf", callback=self.parse_shelf)

    def parse_shelf(self, response):
        shelf = response.css("h1::text").get()
        for link in response.css("a.book"):
            book = Book(title=link.css("::text").get(), shelf=shelf)
            yield response.follow(link, self.parse_book, cb_kwargs={"book": book}, priority=1)

    def parse_book(self, response, book):
        if price := response.css(".price::text").get():
            book.price = Decimal(price)
        yield book
