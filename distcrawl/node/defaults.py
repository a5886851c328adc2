"""Settings for a user's spider: its project's values first, then ours, then Scrapy's."""

from typing import Any

from scrapy.settings import BaseSettings, Settings, default_settings
from scrapy.utils.project import get_project_settings
from scrapy.utils.python import global_object_name

from distcrawl import settings as ours

Table = dict[Any, Any]

# Of the settings that Scrapy has too, only these take our default.
TAKEN_OVER = (
    "DOWNLOAD_DELAY",
    "DOWNLOAD_DELAY_JITTER",
    "CONCURRENT_REQUESTS_PER_DOMAIN",
    "ROBOTSTXT_OBEY",
    "RETRY_HTTP_CODES",
)
# What is right only for a spider that follows every link.
SITE_ONLY = {
    "NEARDUP_ENABLED": False,
    "SITEMAPS_ENABLED": False,
    "TRAP_PATH_REPEATS": 0,
    "TRAP_QUERY_GROWTH": 0,
    "TRAP_REPEATED_PAGES": 0,
    "PROGRESS_INTERVAL": 0,
}
_COOKIES = "scrapy.downloadermiddlewares.cookies.CookiesMiddleware"
_STATE = "scrapy.extensions.spiderstate.SpiderState"
_FEEDS = "scrapy.extensions.feedexport.FeedExporter"
# These take the place of Scrapy's, unless the project has switched that off.
_STAND_INS = {
    "DOWNLOADER_MIDDLEWARES": {_COOKIES: "middlewares.cookies.CookiesMiddleware"},
    "EXTENSIONS": {
        _STATE: "distcrawl.node.plainspider.SpiderState",
        _FEEDS: "distcrawl.node.feeds.extension.Feeds",
    },
}
_ADDED: dict[str, Table] = {
    "DOWNLOADER_MIDDLEWARES": {"scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": None},
    "ITEM_PIPELINES": {"pipelines.journal.JournalPipeline": 10_000},
    "EXTENSIONS": {"scrapy.extensions.throttle.AutoThrottle": None},
}
_LEFT_OUT = (
    "middlewares.redirects.RedirectMiddleware",
    "middlewares.recrawl.RecrawlMiddleware",
    "middlewares.cookies.CookiesMiddleware",
)


def defaults() -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(ours).items()
        if name.isupper()
        and name != "DISTCRAWL_PROJECT"
        and (name in TAKEN_OVER or name not in vars(default_settings))
    } | SITE_ONLY


def launcher_settings() -> Settings:
    """The project's, for a launcher and its nodes. They read some of ours before the add-on has
    supplied them, and the launcher reads what our `crawl` command prints."""
    settings = get_project_settings()
    settings.setdict(defaults() | {"LOG_ENABLED": False}, "addon")  # Each has its log file.
    settings.set("COMMANDS_MODULE", ours.COMMANDS_MODULE, "cmdline")
    return settings


def components(name: str, own: Table, settings: BaseSettings) -> Table:
    """The table `name`, given the project's own entries."""
    table = {
        key: value
        for key, value in getattr(ours, name).items()
        if value is not None and key not in _LEFT_OUT
    }
    table |= _ADDED.get(name, {})
    table |= {key: value for key, value in own.items() if not _is_replaced(key, value)}
    for stock, stand_in in _STAND_INS.get(name, {}).items():
        keys = [key for key in table if _path(key) == stock]
        place = table.pop(keys[0]) if keys else settings[f"{name}_BASE"][stock]
        table |= {stock: None, stand_in: place}
    return table


def _is_replaced(key: Any, value: Any) -> bool:
    """Scrapy's robots.txt middleware, and a browser that would send requests past our gates."""
    is_browser = key in ("http", "https") and _path(value).startswith("scrapy_playwright.")
    return is_browser or _path(key).startswith("scrapy.downloadermiddlewares.robotstxt.")


def _path(component: Any) -> str:
    return global_object_name(component) if isinstance(component, type) else str(component)
