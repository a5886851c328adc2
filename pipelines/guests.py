"""The journal and near-duplicate dropping, for items of any shape and number."""

import asyncio
import secrets
from collections.abc import Mapping
from enum import Enum
from typing import Any

import orjson
from itemadapter import ItemAdapter, is_item
from scrapy.exceptions import DropItem
from scrapy.http import HtmlResponse
from scrapy.utils.request import RequestFingerprinter

from distcrawl.frontier.turn import Fetch
from distcrawl.node.origin import Origin, current_origin
from distcrawl.node.record import PageRecord
from distcrawl.store.results.journal import AFTER_ITEMS
from distcrawl.store.values import Outcome
from distcrawl.web.page import PageReader, PageRefused
from distcrawl.web.urls import Normaliser
from pipelines.journal import JournalPipeline
from pipelines.neardup import NearDuplicatePipeline


class GuestNearDuplicatePipeline(NearDuplicatePipeline):
    """Judges the response that an item came from, once, and treats all its items alike."""

    _normaliser = Normaliser(strip_parameters=())
    _reader = PageReader(_normaliser)

    async def process_item(self, item: Any) -> Any:
        origin = current_origin.get()
        if not (
            self._node.kit.crawl.config.neardup_enabled
            and origin
            and isinstance(origin.response, HtmlResponse)
        ):
            return item
        origin.judging = origin.judging or asyncio.create_task(self._judge(origin.response))
        adapter = ItemAdapter(item)
        declared = ItemAdapter.get_field_names_from_class(type(item))
        for field, mark in (await origin.judging).items():  # With NEARDUP_DROP off.
            if declared is None or field in declared:
                adapter[field] = mark
        return item

    async def _judge(self, response: HtmlResponse) -> Any:
        if (url := self._normaliser.normalise(response.url)) is None:
            return {}
        try:
            page = self._reader.read(url, response.text.encode(), "text/html; charset=utf-8")
        except PageRefused:
            return {}
        return await super().process_item(PageRecord({}, url, page, response.request))


class GuestJournalPipeline(JournalPipeline):
    def process_item(self, item: Any) -> Any:
        origin = current_origin.get()
        if origin and origin.turn and origin.turn.missed:
            raise DropItem("its page was cut short, and will be fetched again", log_level="DEBUG")
        if is_item(item):
            record = orjson.loads(orjson.dumps(_plain(item), str, orjson.OPT_NON_STR_KEYS))
            self._node.results.keep(item, record, self._key(origin))
        return item

    def _key(self, origin: Origin | None) -> str:
        if origin is None:
            return secrets.token_hex(8)
        turn = origin.turn
        has_failed = turn and turn.outcome in (Outcome.FAILED, Outcome.SKIPPED)
        if turn and has_failed and not turn.reason.startswith(AFTER_ITEMS):
            # An errback's item must hide neither its failure nor the items of a later try.
            return f"{origin.name_item(None)} failed"
        return origin.name_item(self._own_url(turn))

    def _own_url(self, turn: Fetch | None) -> str | None:
        """The page's URL, if no other request of the crawl can have it."""
        node = self._node
        if not (turn and turn.entry) or turn.request.method != "GET" or turn.request.body:
            return None
        is_stock = type(node.crawler.request_fingerprinter) is RequestFingerprinter
        was_filtered = turn.entry.fingerprint == node.kit.codec.fingerprint(turn.request)
        return turn.request.url if is_stock and was_filtered else None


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
    if isinstance(value, Mapping) or is_item(value):
        fields = value if isinstance(value, Mapping) else ItemAdapter(value)
        return {_plain_key(key): _plain(field) for key, field in fields.items()}
    return value


def _plain_key(key: Any) -> Any:
    return _plain(key if isinstance(key, str | bytes | int | Enum | None) else str(key))
