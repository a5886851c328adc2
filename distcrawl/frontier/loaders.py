"""An ItemLoader as a table of plain rows, with the page that its selector reads.

A row names earlier rows by their places. So what a loader shares with its context and its parents,
such as the item or the page, is stored once and is one object again afterwards. A selector's tree
is parsed again from the loader's response, unless there is none or the spider has changed the tree.
"""

import re
import sys
import zlib
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache, partial
from types import FunctionType
from typing import Any

import parsel
from itemloaders import ItemLoader
from itemloaders.processors import Compose, Identity, Join, MapCompose, SelectJmes, TakeFirst
from lxml import etree
from scrapy import Item, Spider
from scrapy.http import TextResponse

_PROCESSORS = (Compose, Identity, Join, MapCompose, SelectJmes, TakeFirst)
_BUILT_IN = {
    function.__qualname__: function
    for function in (str, int, float, bool, Decimal, *vars(str).values())
    if callable(function) and "__" not in getattr(function, "__qualname__", "__")
}
# libxml2 percent-encodes these as it writes HTML, so their values are stored beside it.
_LINKS = "//@*[name() = 'href' or name() = 'src' or name() = 'action' or name() = 'name']"
_is_escaped = re.compile(r"[^!-~]").search
_markup: Callable[..., bytes] = partial(etree.tostring, encoding="utf-8")
_compress = lru_cache(maxsize=4)(partial(zlib.compress, level=1))  # A page gives many loaders.


def rows_of(loader: ItemLoader, name_of: Callable[[type], str]) -> list[list[Any]]:
    rows: list[list[Any]] = []
    places: dict[int, tuple[int, Any]] = {}  # The value is held so that its id is not used again.
    response = loader.context.get("response")

    def place(value: Any) -> int:
        if id(value) not in places:
            rows.append(row(value))
            places[id(value)] = len(rows) - 1, value
        return places[id(value)][0]

    def row(value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, ItemLoader):  # Its `stats` are the node's.
            return ["object", name_of(kind), place(vars(value) | {"stats": None})]
        if kind in _PROCESSORS:
            own = {name: each for name, each in vars(value).items() if name != "compiled_path"}
            return ["object", name_of(kind), place(own)]
        if kind is dict:
            return ["dict", {key: place(each) for key, each in value.items()}]
        if kind is tuple or isinstance(value, parsel.SelectorList):
            return ["sequence", name_of(kind), list(map(place, value))]
        if isinstance(value, TextResponse):
            fields = {name: getattr(value, name) for name in ("url", "status", "encoding")}
            fields["headers"] = dict(value.headers)
            return ["response", name_of(kind), fields, _compress(value.body)]
        if isinstance(value, parsel.Selector):
            root, at = value.root, None
            if etree.iselement(root):  # Else text or JSON. An XPath may lead out of an element.
                top = root.getroottree().getroot()
                root, at = top, [root.tag, list(top.iter(root.tag)).index(root)]
            return ["selector", name_of(kind), value.type, value.namespaces, place(root), at]
        if etree.iselement(value):
            syntax = "html" if isinstance(value.getroottree().parser, etree.HTMLParser) else "xml"
            markup = _markup(value, method=syntax)
            if isinstance(response, TextResponse) and markup == _as_parsed(response.text, syntax):
                return ["page", syntax, place(response)]
            links = enumerate(map(str, value.xpath(_LINKS)))
            altered = {index: link for index, link in links if _is_escaped(link)}
            return ["document", syntax, _compress(markup), altered]
        name = getattr(value, "__module__", ""), getattr(value, "__qualname__", "")
        return ["function", *name] if name[1] and _function(*name) is value else ["value", value]

    place(loader)
    return rows


def loader_from(rows: list[list[Any]], class_named: Callable[[str], Any]) -> Any:
    built: list[Any] = []

    def subclass(name: str, *bases: type) -> Any:
        if not issubclass(kind := class_named(name), bases):
            raise TypeError(f"{name} is no part of a loader")
        return kind

    def build(row: list[Any]) -> Any:
        match row:
            case ["object", name, state]:
                value = object.__new__(subclass(name, ItemLoader, *_PROCESSORS))
                vars(value).update(built[state])
                if isinstance(value, SelectJmes):
                    return SelectJmes(value.json_path)
                return value
            case ["dict", members]:
                return {key: built[place] for key, place in members.items()}
            case ["sequence", name, members]:
                return subclass(name, tuple, parsel.SelectorList)(built[each] for each in members)
            case ["response", name, fields, body]:
                return subclass(name, TextResponse)(body=zlib.decompress(body), **fields)
            case ["page", syntax, response]:
                return parsel.Selector(built[response].text, syntax).root
            case ["document", syntax, markup, altered]:
                top = parsel.Selector(zlib.decompress(markup).decode(), syntax).root
                for index, link in enumerate(top.xpath(_LINKS) if altered else ()):
                    if index in altered:
                        link.getparent().set(link.attrname, altered[index])
                return top
            case ["selector", name, syntax, namespaces, top, at]:
                root = list(built[top].iter(at[0]))[at[1]] if at else built[top]
                kind = subclass(name, parsel.Selector)
                return kind(root=root, type=syntax, namespaces=namespaces)
            case ["function", module, name] if function := _function(module, name):
                return function
            case ["value", value]:
                return value
        raise TypeError(f"a loader cannot have the {' '.join(map(str, row))}")

    for row in rows:
        built.append(build(row))
    return built[-1]


@lru_cache(maxsize=4)
def _as_parsed(text: str, syntax: Any) -> bytes:
    return _markup(parsel.Selector(text, syntax).root, method=syntax)


def _function(module_name: str, name: str) -> Any:
    """A processor calls it, so a stored name must not reach the likes of `os.system`."""
    if module_name in ("", "builtins", "decimal"):
        return _BUILT_IN.get(name)
    members = getattr(sys.modules.get(module_name), "__dict__", {})
    own = [each for each in members.values() if getattr(each, "__module__", "") == module_name]
    is_trusted = module_name == "w3lib.html" or any(
        isinstance(each, type) and issubclass(each, Spider | Item | ItemLoader) for each in own
    )
    function = members.get(name)
    return function if is_trusted and type(function) is FunctionType and function in own else None
