"""Ending with one line and status 1, where no command of ours runs the process."""

import asyncio
import logging

from scrapy.crawler import Crawler
from twisted.internet.defer import Deferred

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices

OUR_COMMAND = "DISTCRAWL_COMMAND"  # A setting of our `crawl` command, which tells errors itself.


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
    spider = crawler.spider

    def is_news(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR or not (
            getattr(record, "spider", None) is spider
            or (record.exc_info and record.exc_info[1] is error)
            or record.getMessage().startswith("Unhandled error in Deferred")
        )

    for handler in logging.root.handlers:
        handler.addFilter(is_news)
