"""Plain Scrapy, tuned as its guide to broad crawls advises; given a Redis URL, scrapy-redis."""

import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response, TextResponse
from scrapy.linkextractors import LinkExtractor

from benchmarks.peers.task import CONCURRENCY, CONCURRENCY_PER_HOST, RESULTS, SEEDS

SETTINGS = {
    "CONCURRENT_ITEMS": 1,
    "CONCURRENT_REQUESTS": CONCURRENCY,
    "CONCURRENT_REQUESTS_PER_DOMAIN": CONCURRENCY_PER_HOST,
    "COOKIES_ENABLED": False,  # This also keeps tldextract from downloading its suffix list.
    "DOWNLOAD_DELAY": 0,
    "FEEDS": {str(RESULTS): {"format": "jsonlines"}},
    "LOG_LEVEL": "INFO",
    "REACTOR_THREADPOOL_MAXSIZE": 20,
    "REMOTE_CONTROL_ENABLED": False,
    "RETRY_ENABLED": False,
    "ROBOTSTXT_OBEY": True,
    "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.DownloaderAwarePriorityQueue",
    "TELNETCONSOLE_ENABLED": False,
}
SCRAPY_REDIS_SETTINGS = {
    "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
    "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
}


class BroadSpider(Spider):
    name = "broad"
    links = LinkExtractor()

    async def start(self) -> Any:
        for url in self.start_urls:
            yield Request(url)  # Unlike the default, this marks the seed as seen.

    def parse(self, response: Response, *args: Any, **kwargs: Any) -> Iterator[Any]:
        assert isinstance(response, TextResponse)
        yield {
            "url": response.url,
            "title": response.xpath("string(//title)").get(),
            "text": response.xpath("string(//body)").get(),
        }
        for link in self.links.extract_links(response):
            yield Request(link.url)


def main(redis_url: str | None = None) -> None:
    seeds = SEEDS.read_text().split()
    on_redis = SCRAPY_REDIS_SETTINGS | {"REDIS_URL": redis_url} if redis_url else {}
    process = AsyncCrawlerProcess(SETTINGS | on_redis)  # Reads no scrapy.cfg.
    hosts = [urlsplit(seed).hostname for seed in seeds]
    process.crawl(BroadSpider, start_urls=seeds, allowed_domains=hosts)
    process.start()


if __name__ == "__main__":
    main(*sys.argv[1:])
