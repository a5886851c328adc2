"""Python values as bytes, and back as the same types.

Invariant: unpacking imports and calls no stored name. It builds the types listed here, and
records (items, loaders, models, dataclasses, named tuples, enums) whose classes the process has
already imported. A spider is stored as no more than a mark, for the reader's own.
"""

import dataclasses
import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgpack
from scrapy import Item, Spider

_RECORD, _SPIDER = 0, 127
_FACTORIES = (None, list, dict, set, int, float, str)
_PAGE_METHOD = "scrapy_playwright.page:PageMethod"
# Pydantic is the project's own dependency, so its classes are known by name.
_MODELS = ("pydantic.main:BaseModel", "pydantic.v1.main:BaseModel")
_URLS = ("pydantic.networks:AnyUrl", "pydantic_core:Url")
_LOADERS = ("itemloaders:ItemLoader",)  # Likewise, since few crawls need their slow import.


def _datetime(parts: list[Any]) -> datetime:
    value = datetime.fromisoformat(parts[0])
    return value.astimezone(ZoneInfo(parts[1])) if parts[1] else value


def _defaultdict_parts(value: defaultdict[Any, Any]) -> list[Any]:
    if value.default_factory not in _FACTORIES:
        raise TypeError(f"holds a defaultdict of {value.default_factory!r}")
    return [_FACTORIES.index(value.default_factory), dict(value)]


# Each type with its way to plain data and back. Its place is its stored code, so only append.
_TYPES: list[tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    (tuple, list, tuple),
    (set, list, set),
    (frozenset, list, frozenset),
    (int, hex, lambda digits: int(digits, 16)),  # Only those beyond 64 bits.
    (Decimal, str, Decimal),
    (datetime, lambda at: [at.isoformat(), getattr(at.tzinfo, "key", None)], _datetime),
    (date, date.isoformat, date.fromisoformat),
    (time, time.isoformat, time.fromisoformat),
    (timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda p: timedelta(*p)),
    (UUID, str, UUID),
    (type(Path()), str, Path),
    (OrderedDict, lambda value: dict(value.items()), OrderedDict),
    (Counter, dict, Counter),
    (defaultdict, _defaultdict_parts, lambda parts: defaultdict(_FACTORIES[parts[0]], parts[1])),
]
_CODES = {kind: code for code, (kind, _, _) in enumerate(_TYPES, start=1)}


def pack(value: Any) -> bytes:
    """Raises TypeError, with the place and the kind of a value that could not be built again."""
    try:
        return _pack(value)
    except TypeError as error:
        first, *keys = _keys_to_fault(value) or ["it"]
        raise TypeError(f"{first}{''.join(f'[{key!r}]' for key in keys)} {error}") from None


def _keys_to_fault(value: Any) -> list[Any]:
    for key, member in value.items() if isinstance(value, dict | Item) else ():
        try:
            _pack(member)
        except TypeError:
            return [key, *_keys_to_fault(member)]
    return []


def _pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(
        value, default=_extension, strict_types=True, unicode_errors="surrogatepass"
    )
    return packed


def unpack(packed: bytes, spider: Spider | None = None) -> Any:
    """Raises TypeError or ValueError for what this process cannot build."""
    hook = partial(_value, spider)
    return msgpack.unpackb(
        packed, ext_hook=hook, strict_map_key=False, unicode_errors="surrogatepass"
    )


def _extension(value: Any) -> Any:
    kind = type(value)
    if code := _CODES.get(kind):
        return msgpack.ExtType(code, _pack(_TYPES[code - 1][1](value)))
    if (parts := _parts_of(value)) is not None:
        return msgpack.ExtType(_RECORD, _pack([_name_of(kind), parts]))
    if isinstance(value, Spider):
        return msgpack.ExtType(_SPIDER, b"")
    if isinstance(value, str):  # Such as the results of lxml's XPath.
        return "".join(value)
    raise TypeError(f"holds a {kind.__name__} {getattr(value, '__qualname__', '')}".rstrip())


def _value(spider: Spider | None, code: int, packed: bytes) -> Any:
    if code == _SPIDER and spider:
        return spider
    if not 0 <= code <= len(_TYPES):
        raise TypeError(f"no type has the code {code}")
    parts = unpack(packed, spider)
    return _record(*parts) if code == _RECORD else _TYPES[code - 1][2](parts)


def _parts_of(record: Any) -> Any:
    if _base_among(_LOADERS, type(record)):
        from distcrawl.frontier.loaders import rows_of

        return rows_of(record, _name_of)
    if model := _base_among(_MODELS, type(record)):
        return model.__getstate__(record)
    if _base_among(_URLS, type(record)):
        return str(record)
    if isinstance(record, Enum):
        return [record.value]
    if isinstance(record, Item):
        return dict(record)
    if _is_named_tuple(type(record)):
        return list(record)
    if fields := _fields_of(type(record)):
        present = [*fields, *getattr(record, "__dict__", ())]
        return {field: getattr(record, field) for field in present if hasattr(record, field)}
    is_page_method = type(record) is _imported_class(_PAGE_METHOD)
    return [record.method, record.args, record.kwargs] if is_page_method else None


def _record(name: str, parts: Any) -> Any:
    if name == _PAGE_METHOD and find_spec("scrapy_playwright"):
        from scrapy_playwright.page import PageMethod  # A spider may import it only in `start()`.

        return PageMethod(parts[0], *parts[1], **parts[2])
    kind = _class_named(name)
    if _base_among(_LOADERS, kind):
        from distcrawl.frontier.loaders import loader_from

        return loader_from(parts, _class_named)
    if base := _base_among(_MODELS, kind):
        model: object = object.__new__(kind)  # Its validators have already run.
        base.__setstate__(model, parts)
        return model
    if _base_among(_URLS, kind):
        return kind(parts)
    if issubclass(kind, Enum):
        return kind(parts[0])
    if issubclass(kind, Item):
        item = kind.__new__(kind)
        Item.__init__(item, parts)
        return item
    if _is_named_tuple(kind):
        return tuple.__new__(kind, parts)
    if not _fields_of(kind) or any(field.startswith("__") for field in parts):
        raise TypeError(f"{name} is no record")
    record: object = object.__new__(kind)  # Its converters and __post_init__ have already run.
    for field, value in parts.items():
        object.__setattr__(record, field, value)
    return record


def _fields_of(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(attrs.fields_dict(kind)) if attrs.has(kind) else []


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _base_among(names: tuple[str, ...], kind: type) -> Any:
    return next((base for base in map(_imported_class, names) if base in kind.__mro__), None)


def _name_of(kind: type) -> str:
    if _imported_class(name := f"{kind.__module__}:{kind.__qualname__}") is not kind:
        raise TypeError(f"holds a {name}, which is not defined at the top of its module")
    return name


def _class_named(name: str) -> Any:
    if (kind := _imported_class(name)) is None:
        raise TypeError(f"no class {name} is imported")
    return kind


def _imported_class(name: str) -> Any:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for step in path.split("."):  # Not by getattr, with which a lazy module would import.
        found = getattr(found, "__dict__", {}).get(step)
    return found if isinstance(found, type) else None
