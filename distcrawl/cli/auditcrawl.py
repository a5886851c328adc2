"""An audit's crawl, run in this process as `distcrawl crawl audit` would run it."""

import argparse
import signal
from collections.abc import Mapping

from scrapy.crawler import AsyncCrawlerProcess
from scrapy.settings import Settings

from distcrawl.cli.scrapy_commands.crawl import Command
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.node.node import Node
from distcrawl.node.progress import NEVER_BEGAN, verdict
from distcrawl.store.choose import uses_redis

SPIDER = "audit"


class AuditCrawl(Command):
    settings: Settings

    def __init__(self, arguments: Mapping[str, str], settings: Mapping[str, str]) -> None:
        super().__init__()
        self.settings = Settings()
        self.settings.setmodule("distcrawl.settings", "project")
        self.settings.setdict(self.default_settings, "command")
        parser = argparse.ArgumentParser(conflict_handler="resolve")
        self.add_options(parser)
        words = [f"-a{name}={value}" for name, value in arguments.items()]
        words += [f"--set={name}={value}" for name, value in settings.items()]
        self._options = parser.parse_args(words)
        self.process_options([SPIDER], self._options)

    @property
    def needs_folder(self) -> bool:
        """A crawl on a Redis outlasts this process, so its folder must too."""
        return not (self.settings["JOBDIR"] or uses_redis(self.settings))

    def use_folder(self, folder: str) -> None:
        self.settings.set("JOBDIR", folder, "cmdline")

    def run_node(self) -> Node:
        """Raises CrawlError if the node could not do its job."""
        self.crawler_process = AsyncCrawlerProcess(self.settings)
        crawler = self._create_crawler(SPIDER)
        self._crawl(crawler, self._options.spargs)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        node = Node.of(crawler)
        if error := verdict(node):
            raise error
        if node.sessions is None:
            raise CrawlError(NEVER_BEGAN)
        if node.is_finished and not node.frontier.stats.outcomes:
            notices.warning(
                "Nothing was left to fetch, so the findings are those of the earlier run. "
                "To audit afresh, add -s SCHEDULER_FLUSH_ON_START=True."
            )
        return node
