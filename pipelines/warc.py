"""WARC output. It takes responses as they come off the wire, so it hears of those that give no
item too: redirects, errors, robots.txt and near-duplicates."""

from typing import Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import ACCEPTED_ENCODINGS
from scrapy.http import Response

from distcrawl import __version__
from distcrawl.cluster.config import CrawlConfig, checked, number
from distcrawl.core.errors import CrawlError
from distcrawl.node.node import Node

_ALL_ENCODINGS = b", ".join(ACCEPTED_ENCODINGS)


class WarcPipeline:
    def __init__(self, node: Node, *, file_size: int) -> None:
        self._node = node
        self._file_size = file_size
        self._is_open = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        file_size = checked("WARC_FILE_SIZE", settings["WARC_FILE_SIZE"], number(int, 1))
        return cls(Node.of(crawler), file_size=file_size)

    def open_spider(self) -> None:
        self._node.crawl.config_listeners.append(self._follow)
        if self._node.crawl.config.warc:
            self._open()

    def _follow(self, config: CrawlConfig) -> None:
        """`distcrawl set` may turn it on."""
        try:
            if config.warc and not self._is_open:
                self._open()
        except CrawlError as error:
            self._node.fail(error)

    def _open(self) -> None:
        # Late, so that a crawl without WARC never imports warcio.
        from distcrawl.store.results.warc import Archive, Exchange

        node, frontier = self._node, self._node.frontier
        info = {
            "software": f"distcrawl/{__version__}",
            "isPartOf": frontier.crawl.name,
            "robots": "obey" if frontier.crawl.config.obey_robots else "ignore",
            "http-header-user-agent": frontier.crawl.config.user_agent or "",
        }
        self._exchange = Exchange.of
        self._archive = Archive(
            node.job.folder, node=frontier.node, info=info, file_size=self._file_size
        )
        node.results.archive, self._is_open = self._archive, True
        node.crawler.signals.connect(self._add, signals.response_downloaded)
        node.crawler.signals.connect(self._offer_encodings, signals.request_reached_downloader)
        node.crawler.signals.connect(self._finish, signals.engine_stopped)

    def _offer_encodings(self, request: Request) -> None:
        """A body is stored as sent, and not every reader of WARC decodes br and zstd."""
        if (
            self._node.crawl.config.warc
            and request.headers.get("Accept-Encoding") == _ALL_ENCODINGS
        ):
            request.headers["Accept-Encoding"] = "gzip, deflate"

    def _add(self, request: Request, response: Response) -> None:
        if self._node.crawl.config.warc and request.url.startswith("http"):
            clock, fetch = self._node.clock, self._node.fetch_of(request)
            taken = clock.monotonic() - fetch.cleared_at if fetch and fetch.cleared_at else 0
            self._archive.add(self._exchange(request, response, clock.store_time() - taken))

    def _finish(self) -> None:
        """For what came after the last page, such as a robots.txt."""
        try:
            self._archive.flush()
        except CrawlError as error:
            self._node.fail(error)
