"""Items as a later run's feeds need them: of their own classes, with values of their own types."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any

import orjson
from scrapy.extensions.feedexport import ItemFilter

from distcrawl.frontier.packing import pack, unpack
from distcrawl.node import itemtools
from distcrawl.store.results.journal import Kind, Line

WITHDRAWALS = (Kind.NOW_SKIP, Kind.NOW_DUPLICATE)
_PLAIN = "dict"  # In place of a packed item: the record is the item.
_UNPACKABLE = (TypeError, ValueError, RecursionError)


class Fields(dict[str, Any]):
    """Stands in for an item that cannot be built again."""

    classes: Sequence[str] = ()  # Its class and that one's bases. A run with no feed records none.


def packed(item: Any, record: Mapping[str, Any]) -> str | None:
    with suppress(*_UNPACKABLE):
        if type(item) is dict and item == orjson.loads(orjson.dumps(record)):
            return _PLAIN
    with suppress(*_UNPACKABLE):
        return b64encode(pack(item)).decode()
    with suppress(Exception):  # A serializer's error is logged by the feeds.
        fields = itemtools.JsonLinesItemExporter(BytesIO()).get_serialized_fields(item)
        values = {name: _packable(value) for name, value in fields}
        return b64encode(pack([list(map(repr, type(item).__mro__)), values])).decode()
    return None


def _packable(value: Any) -> Any:
    with suppress(*_UNPACKABLE):
        pack(value)
        return value
    return orjson.loads(orjson.dumps(value, str))


def item_in(line: Line) -> Any:
    if line.item == _PLAIN:
        return line.record
    try:
        item = unpack(b64decode(line.item or ""))
    except _UNPACKABLE:  # There is none, or its class is gone.
        return Fields(line.record)
    if type(item) is list:
        classes, item = item[0], Fields(item[1])
        item.classes = classes
    return item


def withdrawn(lines: Callable[[], Iterable[Line]], start: int) -> list[Line]:
    """The pages from that offset on whose last word in the journal is that they are none."""
    keys = set()
    for line in lines():
        if line.kind in WITHDRAWALS:
            keys.add(line.key)
        elif line.kind == Kind.PAGE:
            keys.discard(line.key)
    return [x for x in lines() if x.kind == Kind.PAGE and x.key in keys and x.offset >= start]


def is_accepted(item: Any, wanted: ItemFilter) -> bool:
    if not (isinstance(item, Fields) and type(wanted) is ItemFilter and wanted.item_classes):
        return wanted.accepts(item)
    if item.classes:
        return any(repr(kind) in item.classes for kind in wanted.item_classes)
    return any(  # Only its keys can tell.
        kind is dict
        or item.keys() <= set(itemtools.ItemAdapter.get_field_names_from_class(kind) or ())
        for kind in wanted.item_classes
    )
