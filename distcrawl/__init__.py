"""A fast, polite, crash-proof web crawler for one PC or many, built on Scrapy."""

from importlib import import_module

__version__ = "0.1.0"


def __getattr__(name: str) -> type:
    """`distcrawl.Addon` is imported late, since most commands need no Scrapy."""
    if name != "Addon":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    addon: type = import_module(f"{__name__}.node.addon").Addon
    return addon
