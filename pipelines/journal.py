"""The last pipeline: what reaches it is kept."""

import secrets
from collections.abc import Mapping
from enum import Enum
from typing import Any, Self

import orjson
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from scrapy.utils.request import RequestFingerprinter

from distcrawl.core.reasons import AFTER_ITEMS
from distcrawl.frontier.fetch import Fetch, State
from distcrawl.node import itemtools
from distcrawl.node.node import Node
from distcrawl.node.origin import Origin, current_origin


class JournalPipeline:
    def __init__(self, node: Node) -> None:
        self._node = node

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Node.of(crawler))

    def process_item(self, item: Any) -> Any:
        node, origin = self._node, current_origin.get()
        if origin and origin.fetch and origin.fetch.state is State.ABANDONED:
            raise DropItem("its page was cut short, and will be fetched again", log_level="DEBUG")
        if node.hooks.is_keyed_by_url:
            node.results.keep(
                item, item if type(item) is dict else itemtools.ItemAdapter(item).asdict(), None
            )
        elif itemtools.is_item(item):
            record = orjson.loads(orjson.dumps(_plain(item), str, orjson.OPT_NON_STR_KEYS))
            node.results.keep(item, record, self._key(origin))
        if origin:
            origin.has_kept_item = True
        return item

    def _key(self, origin: Origin | None) -> str:
        if origin is None:
            return secrets.token_hex(8)
        fetch = origin.fetch
        has_failed = fetch and fetch.state in (State.FAILED, State.SKIPPED)
        if fetch and has_failed and fetch.reason.code not in AFTER_ITEMS:
            # An errback's item must hide neither its failure nor the items of a later try.
            return f"{origin.name_item(None)} failed"
        return origin.name_item(self._own_url(fetch))

    def _own_url(self, fetch: Fetch | None) -> str | None:
        """The page's URL, if no other request of the crawl can have it."""
        node = self._node
        if not (fetch and fetch.entry) or fetch.request.method != "GET" or fetch.request.body:
            return None
        is_stock = type(node.crawler.request_fingerprinter) is RequestFingerprinter
        was_filtered = fetch.entry.fingerprint == node.frontier.codec.fingerprint(fetch.request)
        return fetch.request.url if is_stock and was_filtered else None


def _plain(value: Any) -> Any:
    """An item may hold what JSON cannot, such as headers with their keys of bytes."""
    if isinstance(value, str):
        return str.encode(value, errors="replace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else str(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(member) for member in value]
    if isinstance(value, Mapping) or itemtools.is_item(value):
        fields = value if isinstance(value, Mapping) else itemtools.ItemAdapter(value)
        return {_plain_key(key): _plain(field) for key, field in fields.items()}
    return value


def _plain_key(key: Any) -> Any:
    return _plain(key if isinstance(key, str | bytes | int | Enum | None) else str(key))
