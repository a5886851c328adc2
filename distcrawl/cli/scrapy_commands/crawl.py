"""`scrapy crawl`, with one clear line and a non-zero exit for a job that could not be done."""

import argparse
import logging
from typing import Any, ClassVar

from scrapy import Spider, signals
from scrapy.commands import crawl
from scrapy.crawler import Crawler
from scrapy.exceptions import UsageError
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.defer import deferred_from_coro
from twisted.python.failure import Failure

from distcrawl.cluster.config import ARGUMENTS
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.node.addon import COMPONENTS
from distcrawl.node.log import OUR_COMMAND, terminal
from distcrawl.node.node import Node
from distcrawl.node.progress import last_lines, verdict, without_secrets
from distcrawl.node.reactor import GcTuner
from distcrawl.node.scrapyd import configure_for_scrapyd, is_hosted
from distcrawl.node.settingscheck import check_settings, warn_of_misspelt_settings
from distcrawl.ops import DEFAULT_CRAWL
from distcrawl.ops.launch.crawlfile import CrawlFile, is_crawl_file
from distcrawl.ops.launch.spiderfile import (
    is_spider_file,
    load_spider,
    misspelt_names,
    remember_spider,
)


class Command(crawl.Command):
    default_settings: ClassVar[dict[str, Any]] = {OUR_COMMAND: True}

    def syntax(self) -> str:
        return "[options] <spider | crawl.toml | my.py | URL...>"

    def short_desc(self) -> str:
        return "Run a spider by its name, a crawl file, or the spider in a Python file"

    def long_desc(self) -> str:
        return (
            f"{self.short_desc()}. URLs alone are the seeds of the spider `site`. "
            "The usual options are -s JOBDIR=job, -a max_pages=100 and -a seeds=seeds.txt; "
            "the manual's settings.md lists all."
        )

    def process_options(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.settings is not None
        known = list(self.settings)
        try:
            if args and all(word.lower().startswith(("http://", "https://")) for word in args):
                if any(pair.startswith("seeds=") for pair in opts.spargs):
                    raise UsageError("Give the seeds as URLs or with -a seeds=, and not both.")
                opts.spargs.append("seeds=" + " ".join(url.replace(" ", "%20") for url in args))
                args[:] = [DEFAULT_CRAWL]
            elif len(args) == 1 and is_crawl_file(args[0]):
                file = CrawlFile.read(args[0], self.settings)
                args[0] = file.spider
                opts.spargs[:0], opts.set[:0] = file.argument_pairs, file.setting_pairs
            super().process_options(args, opts)
            if len(args) != 1:
                extra = f", not {without_secrets(args)}" if args else ""
                raise UsageError(f"Name one spider{extra}: crawl site -a seeds=seeds.txt")
            _refuse_arguments_as_settings(args[0], self.settings)
            if is_spider_file(args[0]):
                load_spider(args[0])  # Now, since a setting may name its pipeline.
            if is_hosted(opts.spargs):
                configure_for_scrapyd(self.settings, args[0], opts.spargs)
            check_settings(self.settings)
        except (UsageError, CrawlError) as error:
            terminal.say(f"Error: {error}")
            raise SystemExit(2) from None
        if not (is_hosted(opts.spargs) and self.settings["LOG_FILE"]):  # There, stderr is the log.
            terminal.show_notices(self.settings)
        warn_of_misspelt_settings(self.settings, known)
        if is_spider_file(args[0]):
            spider = load_spider(args[0])
            warn_of_misspelt_settings(BaseSettings(spider.custom_settings), known)
            for warning in misspelt_names(spider):
                notices.warning(warning)

    def run(self, args: list[str], opts: argparse.Namespace) -> None:
        assert self.crawler_process
        try:
            crawler = self._create_crawler(self._spider(args[0]))
            crawler.signals.connect(
                lambda: remember_spider(Node.of(crawler).job, args[0]),
                signals.spider_opened,
                weak=False,
            )
            self._crawl(crawler, opts.spargs)
            node = Node.of(crawler)
            if error := verdict(node):
                raise error
            for line in last_lines(node):
                terminal.say(line)
        except CrawlError as error:
            terminal.say(f"Error: {error}")
            self.exitcode = 1

    def _spider(self, word: str) -> type[Spider] | str:
        assert self.crawler_process
        if is_spider_file(word):
            return load_spider(word)
        if word not in (names := self.crawler_process.spider_loader.list()):
            raise CrawlError(
                f"There is no spider {without_secrets([word])}. Choose from: {', '.join(names)}. "
                "Or give crawl.toml, my.py, or a URL with its https://. "
                "A spider of another project is run there, by `scrapy crawl`."
            )
        return word

    def _crawl(self, crawler: Crawler, arguments: dict[str, str]) -> None:
        assert self.crawler_process
        failures: list[Failure] = []
        _hide_aftermath_of_a_false_start(crawler)
        terminal.has_failed = lambda: _has_failed(crawler)
        running = self.crawler_process.crawl(crawler, **arguments)
        deferred_from_coro(running).addErrback(failures.append)
        crawler.signals.connect(GcTuner().start, signals.spider_opened, weak=False)
        self.crawler_process.start()
        for failure in failures:
            failure.raiseException()


def _refuse_arguments_as_settings(spider: str, settings: BaseSettings) -> None:
    """Nothing would read `-s max_pages=10`, and the crawl would have no limit."""
    # In capitals, it may be a setting that the user's own code reads.
    has_own_code = is_spider_file(spider) or any(
        settings.getpriority(name) == SETTINGS_PRIORITIES["cmdline"]
        for name in (*COMPONENTS, "ADDONS", "SPIDER_MODULES")
    )
    for name in (*ARGUMENTS, "seeds", "crawl"):
        for spelling in (name,) if has_own_code else (name, name.upper()):
            if settings.getpriority(spelling) == SETTINGS_PRIORITIES["cmdline"]:
                raise UsageError(f"{spelling} is no setting. Give it as an argument: -a {name}=...")


def _has_failed(crawler: Crawler) -> bool:
    try:
        return Node.of(crawler).error is not None
    except CrawlError:  # There is no node yet.
        return False


def _hide_aftermath_of_a_false_start(crawler: Crawler) -> None:
    """Scrapy closes what it never opened, and logs tracebacks. `run` reports the cause."""

    started: list[bool] = []
    crawler.signals.connect(lambda: started.append(True), signals.engine_started, weak=False)

    def is_news(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR or crawler.crawling or bool(started)

    for name in ("scrapy.core.engine", "scrapy.utils.signal"):
        logging.getLogger(name).addFilter(is_news)
