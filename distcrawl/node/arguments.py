"""The arguments that a guest spider was started with, which are part of its crawl."""

import dataclasses
import inspect
import re
from collections.abc import Mapping, Set

from scrapy.crawler import Crawler

DEEPEST = 8
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def arguments_of(crawler: Crawler) -> str:
    """One text, the same in every process, and empty for none. Call it as the engine is made.

    Scrapy hands them to the spider and keeps no copy. A spider may store them in any form, so they
    are read from the call of `Crawler.crawl`, which is under way.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_qualname not in ("Crawler.crawl", "Crawler.crawl_async"):
        frame = frame.f_back
    assert frame and frame.f_locals["self"] is crawler
    given = dict(enumerate(frame.f_locals["args"])) | frame.f_locals["kwargs"]
    # Launchers add names like scrapyd's `_job`.
    own = {n: value for n, value in given.items() if n != "crawl" and not str(n).startswith("_")}
    return _spell(own, DEEPEST) if own else ""


def _spell(value: object, depth: int) -> str:
    """A number is spelt as on the command line, and nothing depends on order or on an address."""
    if isinstance(value, str | int | float):
        return repr(str(value))
    if not depth:
        return type(value).__qualname__
    if isinstance(value, Mapping):
        return _spell({_spell(pair, depth) for pair in value.items()}, depth)
    if isinstance(value, Set | list | tuple):
        parts = [_spell(each, depth - 1) for each in value]
        return f"[{','.join(sorted(parts) if isinstance(value, Set) else parts)}]"
    is_plain = type(value).__repr__ is object.__repr__ or dataclasses.is_dataclass(value)
    if is_plain and hasattr(value, "__dict__") and not isinstance(value, type):
        return type(value).__qualname__ + _spell(vars(value), depth - 1)
    return repr(_ADDRESS.sub("", str(value)))
