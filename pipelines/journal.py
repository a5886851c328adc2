"""The last pipeline: what reaches it is kept."""

from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler

from distcrawl.node.node import Node


class JournalPipeline:
    def __init__(self, node: Node) -> None:
        self._node = node

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Node.of(crawler))

    def process_item(self, item: Any) -> Any:
        record = item if type(item) is dict else ItemAdapter(item).asdict()
        self._node.results.keep(item, record, None)
        return item
