"""A fast, polite, crash-proof web crawler for one PC or many, built on Scrapy.

The public names are imported on first use, since most commands need no Scrapy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = ["Addon", "CrawlError", "Link", "Record", "Records", "SiteSpider", "crawl", "read"]

if TYPE_CHECKING:
    from distcrawl.api.crawling import crawl
    from distcrawl.api.reading import read
    from distcrawl.api.records import Record, Records
    from distcrawl.core.errors import CrawlError
    from distcrawl.node.addon import Addon
    from distcrawl.spiders.link import Link
    from distcrawl.spiders.site import SiteSpider
else:
    _MODULES = {
        "Addon": "node.addon",
        "CrawlError": "core.errors",
        "Link": "spiders.link",
        "Record": "api.records",
        "Records": "api.records",
        "SiteSpider": "spiders.site",
        "crawl": "api.crawling",
        "read": "api.reading",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
