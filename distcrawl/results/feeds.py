"""Scrapy's local feeds, with JSON Lines ones brought under the checkpoint."""

from pathlib import Path
from typing import IO, Any, Self, cast

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FileFeedStorage

from distcrawl.errors import CrawlError
from distcrawl.node import Node
from distcrawl.results.feedcheck import is_appendable


class CheckpointedFeedStorage(FileFeedStorage):
    def __init__(self, uri: str, *, feed_options: dict[str, Any] | None, node: Node) -> None:
        super().__init__(uri, feed_options=feed_options)
        self._node = node
        self._appendable = is_appendable(feed_options or {})

    @classmethod
    def from_crawler(
        cls, crawler: Crawler, uri: str, *, feed_options: dict[str, Any] | None = None
    ) -> Self:
        return cls(uri, feed_options=feed_options, node=Node.of(crawler))

    def open(self, spider: Spider) -> IO[bytes]:
        if not self._appendable:
            return super().open(spider)
        try:
            file = self._node.results.feed(Path(self.path), overwrite=self.write_mode == "wb")
        except CrawlError as error:
            self._node.fail(error)  # Scrapy would only log it, and go on without the feed.
            raise
        return cast(IO[bytes], file)

    def store(self, file: IO[bytes]) -> None:
        if self._appendable:
            self._node.results.forget_feed(Path(self.path))
        else:
            super().store(file)
