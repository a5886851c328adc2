"""What operators do to a crawl: control it, report on it and launch its nodes.

The modules in `__all__` are imported on first use, so that `distcrawl --help` is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["control", "dedup", "hosts", "move", "recrawl", "refetch", "status", "target", "why"]

DEFAULT_CRAWL = "site"
REDIS_VARIABLE = "DISTCRAWL_REDIS_URL"

if TYPE_CHECKING:
    from distcrawl.ops import control, dedup, hosts, move, recrawl, refetch, status, target, why
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
