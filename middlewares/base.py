"""What all our middlewares share."""

from typing import Self

from scrapy.crawler import Crawler

from distcrawl.node.node import Node


class NodeMiddleware:
    def __init__(self, node: Node) -> None:
        self.node = node

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Node.of(crawler))
