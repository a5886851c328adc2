"""What `fleet start` was asked for, checked here so that a mistake is not made on every PC."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader

from distcrawl.cli.scrapy_commands.crawl import warn_of_misspelt_settings
from distcrawl.cli.summary import without_secrets
from distcrawl.errors import CrawlError
from distcrawl.fleet.egg import project_settings
from distcrawl.fleet.hosting import FLEET_ARGUMENT
from distcrawl.notices import notices
from distcrawl.options import Options
from distcrawl.plan import Plan
from distcrawl.policy import ARGUMENTS, SETTINGS
from distcrawl.store.choose import uses_redis


@dataclass(frozen=True)
class Order:
    spider: str
    plan: Plan
    options: Options
    settings: Settings
    # Seeds, scope, limits and politeness reach the nodes through the store, so these lack them.
    node_arguments: Mapping[str, str]
    node_settings: Mapping[str, str]

    @classmethod
    def parse(cls, spider: str, arguments: Mapping[str, str], typed: Mapping[str, str]) -> Self:
        settings = project_settings()
        known = list(settings)
        settings.setdict(dict(typed), "cmdline")
        warn_of_misspelt_settings(settings, known)
        loader = get_spider_loader(settings)
        if spider not in loader.list():
            raise CrawlError(
                f"There is no spider {without_secrets([spider])}. "
                f"Choose from: {', '.join(loader.list())}."
            )
        crawler = Crawler(loader.load(spider), settings)
        plan = getattr(crawler.spidercls.from_crawler(crawler, **arguments), "plan", None)
        if not isinstance(plan, Plan):
            raise CrawlError(f"The spider {spider} is not distcrawl's. Subclass SiteSpider.")
        if not uses_redis(crawler.settings):
            raise CrawlError(
                "A fleet shares its crawl through Redis. Give --redis URL, or set "
                "DISTCRAWL_REDIS_URL here and in each scrapyd's environment."
            )
        if "FEEDS" in typed:
            raise CrawlError(
                "Several nodes cannot share one feed. Leave FEEDS out, and use `distcrawl export`."
            )
        _warn_of_secrets(typed)
        own = {name: arguments[name] for name in arguments if name not in ("seeds", *ARGUMENTS)}
        return cls(
            spider=spider,
            plan=plan,
            options=Options.from_settings(crawler.settings),
            settings=crawler.settings,
            node_arguments=own | {FLEET_ARGUMENT: "1"},
            node_settings={name: typed[name] for name in typed if name not in SETTINGS},
        )


def _warn_of_secrets(settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        if "***" in without_secrets([f"{name}={value}"]):
            notices.warning(
                f"scrapyd shows {name}, with any password in it, in its own log and job list. "
                "To avoid that, set DISTCRAWL_REDIS_URL here and in scrapyd's environment instead."
            )
