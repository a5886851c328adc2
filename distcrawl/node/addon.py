"""The add-on, which puts distcrawl's components in place beside a project's own."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import scrapy_redis.defaults
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, default_settings
from scrapy_redis.spiders import RedisMixin

from distcrawl import settings as ours
from distcrawl.cluster.config import NodeConfig
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.node import defaults
from distcrawl.node.internals import is_trial_command
from distcrawl.node.log import OUR_COMMAND, exit_with, hide_aftermath
from distcrawl.node.node import Node
from distcrawl.node.plainspider import hooks_of
from distcrawl.node.quicksignals import QuickSignals
from distcrawl.node.scrapyredis import Client
from distcrawl.store.choose import uses_redis

COMPONENTS = (
    "DOWNLOADER_MIDDLEWARES",
    "SPIDER_MIDDLEWARES",
    "ITEM_PIPELINES",
    "EXTENSIONS",
    "DOWNLOAD_HANDLERS",
)
CORE = ("SCHEDULER", "DOWNLOADER")
# Scrapy has read these before it loads an add-on, or they are a project's own affair.
NOT_SUPPLIED = (
    "ADDONS",
    "SPIDER_MODULES",
    "COMMANDS_MODULE",
    "ASYNCIO_EVENT_LOOP",
    "LOG_",
    "BOT_",
    "DISTCRAWL_",
)


class Addon:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @cached_property
    def node(self) -> Node:
        """Made when the first component asks, since later add-ons may still change settings."""
        return Node(self._crawler, hooks_of(self._crawler))

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        if is_trial_command() and not _is_our_project(crawler.settings):
            raise NotConfigured  # `scrapy shell` and the like must not join a crawl.
        return cls(crawler)

    @classmethod
    def update_pre_crawler_settings(cls, settings: BaseSettings) -> None:
        """Mistakes are told here, where a CrawlerProcess cannot swallow them."""
        scrapy_redis.defaults.REDIS_CLS = Client
        if _is_our_project(settings) or is_trial_command():
            return
        trial = settings.copy()
        _supply(trial, defaults.defaults())
        try:
            _check(trial)
        except CrawlError as error:
            raise SystemExit(f"Error: {error}") from None

    def update_settings(self, settings: BaseSettings) -> None:
        spider, is_at_home = self._crawler.spider, _is_our_project(settings)
        if spider is None or isinstance(getattr(spider, "hooks", None), SpiderHooks):
            _equip_ours(settings)
        else:
            _equip_user_spider(settings, is_at_home=is_at_home)
            if not uses_redis(settings) and isinstance(spider, RedisMixin):
                _use_local_redis(settings)
        _forget_switched_off(settings)
        _read_allowed_codes(settings)
        self._crawler.signals = QuickSignals(self._crawler)
        if not settings.getbool(OUR_COMMAND):
            try:
                _check(settings)
            except CrawlError as error:
                hide_aftermath(error, self._crawler)
                notices.error(str(error))  # A CrawlerProcess does not even start its reactor now.
                exit_with(error, self._crawler)
                raise


def _is_our_project(settings: BaseSettings) -> bool:
    return settings.getbool("DISTCRAWL_PROJECT")


def _supply(settings: BaseSettings, values: dict[str, Any]) -> None:
    settings.setdict(values, "addon")
    if settings["CONCURRENT_REQUESTS"] in (0, "0"):  # To Scrapy that is no limit.
        _insist(settings, "CONCURRENT_REQUESTS", ours.CONCURRENT_REQUESTS)


def _insist(settings: BaseSettings, name: str, value: Any) -> None:
    settings.set(name, value, max(settings.getpriority(name) or 0, SETTINGS_PRIORITIES["addon"]))


def _equip_ours(settings: BaseSettings) -> None:
    """In Scrapy, `-s ITEM_PIPELINES=...` replaces the whole table, journal and all."""
    if not _is_our_project(settings):
        names = [name for name in vars(ours) if name.isupper() and name not in COMPONENTS]
        _supply(settings, {n: getattr(ours, n) for n in names if not n.startswith(NOT_SUPPLIED)})
        for name in CORE:
            _insist(settings, name, getattr(ours, name))
    for name in COMPONENTS:
        _insist(settings, name, getattr(ours, name) | settings.getdict(name))
    # Importing Scrapy's TunnelError is slow, and our handler makes it a DownloadFailedError too.
    retried = [one for one in default_settings.RETRY_EXCEPTIONS if "TunnelError" not in str(one)]
    settings.set("RETRY_EXCEPTIONS", retried, "addon")


def _equip_user_spider(settings: BaseSettings, *, is_at_home: bool) -> None:
    if is_at_home:  # Our settings file is written for our spiders.
        for name, value in defaults.SITE_ONLY.items():
            settings.set(name, value, "project")
    _supply(settings, defaults.defaults())
    if str(settings["SCHEDULER"]).startswith("scrapy_redis.") and not uses_redis(settings):
        _use_local_redis(settings)
    for warning in _unused(settings):
        notices.warning(warning)
    for name in CORE:
        _insist(settings, name, getattr(ours, name))
    for name in COMPONENTS:
        site = getattr(ours, name).items() if is_at_home else ()
        own = {
            key: value for key, value in settings.getdict(name).items() if (key, value) not in site
        }
        _insist(settings, name, defaults.components(name, own, settings))


def _forget_switched_off(settings: BaseSettings) -> None:
    """Scrapy imports even a component that is off, and one of them brings in a web server."""
    table, stock = settings.getdict("EXTENSIONS"), settings.getdict("EXTENSIONS_BASE")
    for path in [path for path in stock if path in table and table[path] is None]:
        del table[path], stock[path]
    _insist(settings, "EXTENSIONS", table)
    _insist(settings, "EXTENSIONS_BASE", stock)


def _read_allowed_codes(settings: BaseSettings) -> None:
    """A crawl file and -s give them as text, which Scrapy would compare with numbers."""
    if isinstance(text := settings[name := "HTTPERROR_ALLOWED_CODES"], str):
        _insist(settings, name, [int(code) for code in re.findall(r"\d+", text)])


def _use_local_redis(settings: BaseSettings) -> None:
    """As scrapy-redis does when no server is named."""
    _insist(settings, "REDIS_HOST", "localhost")


def _unused(settings: BaseSettings) -> Iterator[str]:
    for name, instead in (
        ("SCHEDULER", "distcrawl's scheduler"),
        ("DOWNLOADER", "distcrawl's downloader"),
        ("DUPEFILTER_CLASS", "the store, by REQUEST_FINGERPRINTER_CLASS and dont_filter,"),
    ):
        value = settings[name]
        is_expected = str(value).startswith(("scrapy_redis.", "distcrawl."))
        if not is_expected and value != getattr(default_settings, name):
            yield f"{name}={value} is not used: {instead} does its work."
    for name, is_set in (
        ("AUTOTHROTTLE_ENABLED", settings.getbool("AUTOTHROTTLE_ENABLED")),
        ("DOWNLOAD_SLOTS", bool(settings.getdict("DOWNLOAD_SLOTS"))),
    ):
        if is_set:
            yield f"{name} has no effect: DOWNLOAD_DELAY, Crawl-delay and Retry-After set the pace."


def _check(settings: BaseSettings) -> None:
    NodeConfig.from_settings(settings)
    reactor = settings["TWISTED_REACTOR"]
    if settings.getbool("TWISTED_REACTOR_ENABLED") and reactor != default_settings.TWISTED_REACTOR:
        raise CrawlError(f"distcrawl needs asyncio. Remove the setting TWISTED_REACTOR={reactor}.")
    home = Path(__file__).parents[2]
    for package in ("middlewares", "pipelines"):
        spec = find_spec(package)
        if spec and spec.origin and not Path(spec.origin).is_relative_to(home / package):
            raise CrawlError(
                f"{os.path.relpath(spec.origin)} hides distcrawl's package `{package}`. "
                "Rename it, or move it into your project's package."
            )
