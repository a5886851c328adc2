"""The add-on, which keeps distcrawl's components in place beside a user's own."""

from scrapy.settings import BaseSettings

from distcrawl import settings as ours

COMPONENTS = (
    "DOWNLOADER_MIDDLEWARES",
    "SPIDER_MIDDLEWARES",
    "ITEM_PIPELINES",
    "EXTENSIONS",
    "DOWNLOAD_HANDLERS",
    "FEED_STORAGES",
)


class Addon:
    def update_settings(self, settings: BaseSettings) -> None:
        """In Scrapy, `-s ITEM_PIPELINES=...` replaces the whole table, journal and all."""
        for name in COMPONENTS:
            merged = getattr(ours, name) | settings.getdict(name)
            settings.set(name, merged, settings.getpriority(name) or "addon")
