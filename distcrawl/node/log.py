"""What a node says, and where: the log in JOBDIR, standard error, and its last line on an error."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter, LogFormatterResult
from scrapy.settings import BaseSettings
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices, printable
from distcrawl.node.internals import leave_errors_to_logging

MOST_ERRORS = 5  # From spiders, pipelines and Scrapy itself. The log has them all.

OUR_COMMAND = "DISTCRAWL_COMMAND"  # A setting of our `crawl` command, which tells errors itself.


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


class Terminal(logging.Handler):
    """Standard error, where notices and progress go. Standard output is left to `-o -`."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.print_above_display: Callable[[str], None] | None = None
        self.has_failed: Callable[[], bool] = lambda: False  # Then one line will say why.
        self._errors = 0

    def say(self, line: str) -> None:
        if self.print_above_display:
            self.print_above_display(printable(line))
            return
        with contextlib.suppress(OSError):  # A crawl outlives its terminal or pipe.
            print(printable(line), file=sys.stderr, flush=True)

    def show_notices(self, settings: BaseSettings) -> None:
        if settings["LOG_FILE"] or not settings.getbool("LOG_ENABLED"):  # Else the log shows them.
            logging.root.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == notices.name and record.levelno < logging.ERROR:
            self.say(("Warning: " if record.levelno > logging.INFO else "") + record.getMessage())
        elif record.levelno >= logging.ERROR and not self.has_failed():
            self._errors += 1
            if self._errors <= MOST_ERRORS:
                cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
                self.say(f"Warning: {record.getMessage()[:200]}{cause[:200]}")
            elif self._errors == MOST_ERRORS + 1:
                self.say("Warning: further errors are only in the log.")


terminal = Terminal()


def exit_with(error: CrawlError, crawler: Crawler) -> None:
    """Other crawlers of the process run to their end first."""
    if crawler.settings.getbool(OUR_COMMAND):
        return
    text = f"Error: {error}"
    has_reactor = crawler.settings.getbool("TWISTED_REACTOR_ENABLED")
    if crawler.settings["LOG_FILE"] or not has_reactor:
        notices.error(str(error))
    if not has_reactor:
        crawler.spider = None  # The runner then sets `bootstrap_failed`.
        return
    from twisted.internet import reactor

    def leave() -> None:
        reactor.getThreadPool().stop()
        raise SystemExit(text)

    def interrupt_shutdown() -> Deferred[None]:
        asyncio.get_running_loop().call_soon(leave)  # Twisted would swallow SystemExit.
        return Deferred()

    reactor.addSystemEventTrigger("before", "shutdown", interrupt_shutdown)  # type: ignore[arg-type]


def hide_aftermath(error: CrawlError, crawler: Crawler) -> None:
    """Scrapy closes components that it never opened, and logs a traceback for each."""
    if crawler.settings.getbool(OUR_COMMAND):
        return
    # The filter outlives the crawl, so it may hold neither the spider nor the error's traceback.
    spiders, text = WeakSet(filter(None, [crawler.spider])), str(error)

    def is_news(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR or not (
            getattr(record, "spider", None) in spiders
            or (record.exc_info and str(record.exc_info[1]) == text)
            or record.getMessage().startswith("Unhandled error in Deferred")
        )

    for handler in logging.root.handlers:
        handler.addFilter(is_news)
    leave_errors_to_logging()
