"""Items as a later run's feeds need them: of their own classes, with values of their own types."""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import orjson
from itemadapter import ItemAdapter
from scrapy.exporters import JsonLinesItemExporter
from scrapy.extensions.feedexport import ItemFilter

from distcrawl.frontier.packing import pack, unpack
from distcrawl.store.results.journal import Kind, Line, scan

_UNPACKABLE = (TypeError, ValueError, RecursionError)


class Fields(dict[str, Any]):
    """Stands in for an item whose class the journal does not have."""


def packed(item: Any, record: Mapping[str, Any]) -> str | None:
    """None if the record, as JSON, is the item. Of one that cannot be packed, its serialized
    fields are."""
    with suppress(TypeError, ValueError):
        if type(item) is dict and item == orjson.loads(orjson.dumps(record)):
            return None
    with suppress(*_UNPACKABLE):
        return b64encode(pack(item)).decode()
    with suppress(Exception):  # A serializer's error is logged by the feeds.
        fields = JsonLinesItemExporter(BytesIO()).get_serialized_fields(item)
        return b64encode(pack({name: _packable(value) for name, value in fields})).decode()
    return None


def _packable(value: Any) -> Any:
    with suppress(*_UNPACKABLE):
        pack(value)
        return value
    return orjson.loads(orjson.dumps(value, str))


def item_in(line: Line) -> Any:
    item = line.record
    if line.item:
        with suppress(TypeError, ValueError):  # Its class may be gone.
            item = unpack(b64decode(line.item))
    return Fields(item) if type(item) is dict else item


def is_accepted(item: Any, wanted: ItemFilter) -> bool:
    if isinstance(item, Fields) and type(wanted) is ItemFilter:
        for kind in wanted.item_classes:
            if item.keys() <= set(ItemAdapter.get_field_names_from_class(kind) or ()):
                return True
    return wanted.accepts(item)


def recrawl_starts(journal: Path, recrawl: int) -> dict[int, int]:
    """The offset at which each recrawl's lines begin, up to the one that is under way."""
    starts, after_visit = {0: 0}, 0
    for line in lines_of(journal) if recrawl else ():
        if line.kind == Kind.VISIT:
            starts.setdefault(line.record.get("round", 0), after_visit)
            after_visit = line.offset + 1
    return {recrawl: after_visit} | starts


def lines_of(journal: Path) -> Iterator[Line]:
    return scan(journal, damaged=lambda number: None)  # `export` names those.
