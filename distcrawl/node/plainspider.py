"""A spider that was written for plain Scrapy: its hooks, its arguments and its `state`."""

import dataclasses
import re
from collections.abc import Mapping, Set

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.extensions import spiderstate

from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.node.internals import spider_arguments

# A crawl is made with seeds. This one stands for `start()`, and is never fetched.
START = "http://start.invalid/"
DEEPEST = 8
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def hooks_of(crawler: Crawler) -> SpiderHooks:
    spider = crawler.spider or crawler.spidercls
    if isinstance(hooks := getattr(spider, "hooks", None), SpiderHooks):
        return hooks
    name = getattr(spider, "crawl", None)
    spec = CrawlSpec(
        name=name if isinstance(name, str) else spider.name,
        values={"scope": "any"},
        seeds=lambda config: [START],
        arguments=_as_text(spider_arguments(crawler)),
    )
    return SpiderHooks(spec=spec)


def _as_text(given: Mapping[int | str, object]) -> str:
    """The same in every process, and empty for none."""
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


class SpiderState(spiderstate.SpiderState):
    """Scrapy's would empty the file when a node fails to start, as when Redis is away."""

    _is_loaded = False

    def spider_opened(self, spider: Spider) -> None:
        super().spider_opened(spider)
        self._is_loaded = True

    def spider_closed(self, spider: Spider) -> None:
        if self._is_loaded:
            super().spider_closed(spider)
