"""A fast, polite, crash-proof web crawler for one PC or many, built on Scrapy."""

__version__ = "0.1.0"


def __getattr__(name: str) -> type:
    """`distcrawl.Addon` is imported late, since most commands need no Scrapy."""
    if name != "Addon":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from distcrawl.addon import Addon

    return Addon
