"""What `fleet start` was asked for. It is checked once here, and not by every machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader

from distcrawl.cluster.config import ARGUMENTS, SETTINGS, NodeConfig
from distcrawl.core.errors import CrawlError
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.node.scrapyd import FLEET_ARGUMENT
from distcrawl.node.settingscheck import warn_of_misspelt_settings
from distcrawl.node.summary import without_secrets
from distcrawl.ops.launch.fleet.egg import project_settings
from distcrawl.store.choose import uses_redis

# In NAME=VALUE: a URL with a password, or a value whose name or JSON key says that it is secret.
_SECRET = re.compile(
    r"://[^/:@]*:.+@"
    r"|(?:(?<![a-z])pass|pass(?:word|wd|phrase)|secret\w*|token|api.?key|authorization|cookie)"
    r"""["']?\s*[=:]\s*["']?(?!null\b)[^\s"']""",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class LaunchSpec:
    spider: str
    plan: SpiderHooks
    options: NodeConfig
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
        if not isinstance(plan, SpiderHooks):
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
        own = {name: arguments[name] for name in arguments if name not in ("seeds", *ARGUMENTS)}
        node_settings = {name: typed[name] for name in typed if name not in SETTINGS}
        _refuse_secrets({**own, **node_settings})
        return cls(
            spider=spider,
            plan=plan,
            options=NodeConfig.from_settings(crawler.settings),
            settings=crawler.settings,
            node_arguments=own | {FLEET_ARGUMENT: "1"},
            node_settings=node_settings,
        )


def _refuse_secrets(sent: Mapping[str, str]) -> None:
    for name, value in sent.items():
        if _SECRET.search(f"{name}={value}"):
            remedy = (
                "set DISTCRAWL_REDIS_URL here and in each scrapyd's environment"
                if name.startswith("REDIS_")
                else "let your settings or spider read it from each scrapyd's environment"
            )
            raise CrawlError(
                f"{name} holds a password or token, which scrapyd would show in its log and on "
                f"each job's command line. Leave it out, and {remedy}."
            )
