"""What the supervisor must know of the crawl's arguments. The nodes judge the rest."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

from scrapy.commands import crawl
from scrapy.settings import Settings
from scrapy.utils.conf import arglist_to_dict
from scrapy.utils.project import get_project_settings

from distcrawl.core.errors import CrawlError
from distcrawl.node.summary import without_secrets

DEFAULT_SPIDER = "site"
EXAMPLE = "distcrawl up --nodes 4 -a seeds=seeds.txt -s JOBDIR=job"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CrawlError(f"{message}. For example: {self.epilog}")


@dataclass(frozen=True)
class Arguments:
    words: list[str]  # For `scrapy crawl`, the spider included.
    settings: Settings
    crawl: str
    lacks_seeds: bool

    @classmethod
    def parse(
        cls, words: Sequence[str], *, example: str = EXAMPLE, has_one_node: bool = False
    ) -> Self:
        os.environ.setdefault("SCRAPY_SETTINGS_MODULE", "distcrawl.settings")
        command, parser = crawl.Command(), _Parser(add_help=False, epilog=example)
        settings = command.settings = get_project_settings()
        command.add_options(parser)
        options, rest = parser.parse_known_args(words)
        if len(rest) > 1 or any(word.startswith("-") or "://" in word for word in rest):
            parser.error(f"Name one spider or none, not {without_secrets(rest)}")
        try:
            settings.setdict(arglist_to_dict(options.set), priority="cmdline")
            values = arglist_to_dict(options.spargs)
        except ValueError:
            parser.error("-a and -s take NAME=VALUE")
        if not has_one_node and (options.output or options.overwrite_output or settings["FEEDS"]):
            raise CrawlError(
                "Several nodes cannot share one feed, so -o, -O and FEEDS are refused. "
                "Leave them out, and then run: distcrawl export JOBDIR > pages.jsonl"
            )
        spider = rest[0] if rest else DEFAULT_SPIDER
        return cls(
            words=list(words) if rest else [spider, *words],
            settings=settings,
            crawl=values.get("crawl") or spider,
            # Another spider may have seeds of its own.
            lacks_seeds=spider == DEFAULT_SPIDER and not values.get("seeds"),
        )
