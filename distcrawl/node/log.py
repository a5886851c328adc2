"""The log in JOBDIR."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter, LogFormatterResult
from scrapy.settings import BaseSettings
from twisted.python.failure import Failure


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the journal, and not with a traceback for each line."""


@contextmanager
def log_to_file(path: Path, settings: BaseSettings, *, always: bool = False) -> Iterator[None]:
    if settings["LOG_FILE"] and not always:  # scrapyd deletes all but its newest logs.
        yield
        return
    handler = _LogFile(path, encoding="utf-8", errors="backslashreplace")
    handler.setLevel(settings["LOG_LEVEL"])
    handler.setFormatter(logging.Formatter(settings["LOG_FORMAT"], settings["LOG_DATEFORMAT"]))
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        with suppress(OSError):
            handler.close()


class QuietLogFormatter(LogFormatter):
    """Builds no line for each page unless the level is DEBUG. The frontier logs failures."""

    verbose = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "QuietLogFormatter":
        formatter = cls()
        formatter.verbose = crawler.settings["LOG_LEVEL"] in ("DEBUG", logging.DEBUG)
        return formatter

    def crawled(self, *args: Any) -> Any:
        return super().crawled(*args) if self.verbose else None

    def scraped(self, *args: Any) -> Any:
        return super().scraped(*args) if self.verbose else None

    def dropped(self, *args: Any) -> Any:
        return super().dropped(*args) if self.verbose else None

    def download_error(
        self, failure: Failure, request: Request, spider: Spider, errmsg: str | None = None
    ) -> LogFormatterResult:
        result = super().download_error(failure, request, spider, errmsg)
        result["level"] = logging.DEBUG
        return result
