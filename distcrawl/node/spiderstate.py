"""`spider.state`, as in Scrapy: each node's own, in its JOBDIR."""

from scrapy import Spider
from scrapy.extensions import spiderstate


class SpiderState(spiderstate.SpiderState):
    """Scrapy's would empty the file when a node fails to start, as when Redis is away."""

    _is_loaded = False

    def spider_opened(self, spider: Spider) -> None:
        super().spider_opened(spider)
        self._is_loaded = True

    def spider_closed(self, spider: Spider) -> None:
        if self._is_loaded:
            super().spider_closed(spider)
