"""Which store a node's settings name."""

from pathlib import Path
from typing import Any

from scrapy.settings import BaseSettings
from scrapy_redis.connection import SETTINGS_PARAMS_MAP

from distcrawl.store.base import Store
from distcrawl.store.redis import fetchlog
from distcrawl.store.sqlite import SqliteStore


def uses_redis(settings: BaseSettings) -> bool:
    return any(
        settings.get(name) for name in ("REDIS_URL", "REDIS_HOST", "REDIS_PORT", "REDIS_PARAMS")
    )


def choose_store(settings: BaseSettings, embedded: Path, crawl: str) -> Store:
    if not uses_redis(settings):
        return SqliteStore(embedded, crawl)
    params: dict[str, Any] = settings.getdict("REDIS_PARAMS")
    params |= {key: settings[name] for name, key in SETTINGS_PARAMS_MAP.items() if settings[name]}
    store = fetchlog.FetchLogStore(params.pop("url", None), crawl, params)
    store.is_logging = settings.getbool(fetchlog.SETTING, True) and not settings["RESULTS_URL"]
    return store
