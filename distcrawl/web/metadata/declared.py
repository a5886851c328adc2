"""What a page declares about itself, in meta elements and JSON-LD."""

import html
import re
from collections.abc import Iterator
from typing import Any

import orjson

from distcrawl.web.blocks import one_line
from distcrawl.web.nodes import Node, Tree
from distcrawl.web.scanning import alphanumerics

Thing = dict[str, Any]  # An object of JSON-LD.

LONGEST_VALUE = 2_000
MOST_SOURCES = 6  # That are asked for one field.
_MOST_VALUES = 50
_MOST_THINGS = 500
_WORK = re.compile(
    r"Article|Posting|Blog$|Report|Recipe|HowTo|Question|CreativeWork|Episode"
).search
_WRAPPING = re.compile(r"^\s*(?:/[/*]\s*)?<!(?:--|\[CDATA\[)(?:\s*\*/)?")
_CONTROLS = dict.fromkeys(range(32), " ")


class Declared:
    def __init__(self, tree: Tree) -> None:
        self.meta: dict[str, list[str]] = {}  # Contents, by name or property.
        self.refreshes: list[Node] = []
        for element in tree.tags("meta"):
            self._read_meta(element)
        self.things = _things_in(tree)
        self._by_id = {_text(one, "@id"): one for one in self.things if "name" in one}
        self._by_id.pop("", None)
        works = [one for one in self.things if _WORK(kinds_of(one))]
        if len({_text(one, "headline") or _text(one, "name") for one in works}) > 2:
            works = []  # A list of other pages.
        # Those that describe the page itself, the most specific first.
        self._own = (works + [one for one in self.things if "Page" in kinds_of(one)])[:MOST_SOURCES]

    def _read_meta(self, element: Node) -> None:
        attributes = element.attributes
        if not (content := attributes.get("content")):
            return
        name, other = attributes.get("name"), attributes.get("property")
        if not other and "itemprop" in attributes and _is_in_head(element):
            other = attributes["itemprop"]  # In the body it may be a comment's.
        for key in (name, other) if name != other else (name,):
            if key:
                self.meta.setdefault(key.strip().lower(), []).append(content)
        if (header := attributes.get("http-equiv")) and header.strip().lower() == "refresh":
            self.refreshes.append(element)

    def contents(self, *names: str) -> Iterator[str]:
        """Of the meta elements with these names, in this order."""
        for name in names:
            for content in self.meta.get(name, ())[:_MOST_VALUES]:
                if text := clean(content):
                    yield text

    def first(self, *names: str) -> str:
        return "" if self.meta.keys().isdisjoint(names) else next(self.contents(*names), "")

    def values(self, name: str) -> Iterator[list[str]]:
        """Each value that JSON-LD gives a property of the page, as its texts."""
        for thing in self._own:
            if name in thing and (texts := self.texts(thing[name])):
                yield texts

    def value(self, name: str) -> str:
        return next(self.values(name), [""])[0] if self._own else ""

    def texts(self, value: object) -> list[str]:
        """A value may be a text, a thing with a name, a reference to one, or a list of these."""
        texts = []
        for one in value[:_MOST_VALUES] if isinstance(value, list) else [value]:
            if isinstance(one, dict):
                named = one if "name" in one else self._by_id.get(_text(one, "@id"), one)
                one = named.get("name") or named.get("@value")
            if isinstance(one, str) and (text := clean(one)):
                texts.append(text)
        return texts


def clean(text: str) -> str:
    """One line. Templates escape twice, and JSON-LD is not unescaped by the parser."""
    text = text[:LONGEST_VALUE]
    return one_line(html.unescape(text) if "&" in text and ";" in text else text)


def letters(text: str) -> str:
    """The form in which two spellings of a title or a name are compared."""
    return alphanumerics(text).casefold()


def kinds_of(thing: Thing) -> str:
    kinds = thing.get("@type")
    listed = kinds[:_MOST_VALUES] if isinstance(kinds, list) else [kinds]
    return " ".join([kind for kind in listed if isinstance(kind, str)])


def _text(thing: Thing, name: str) -> str:
    return value if isinstance(value := thing.get(name), str) else ""


def _is_in_head(element: Node) -> bool:
    return element.parent is not None and element.parent.tag == "head"


def _things_in(tree: Tree) -> list[Thing]:
    things: list[Thing] = []
    for script in tree.css('script[type*="ld+json" i]'):
        pending = [_parsed(script.text())]
        while pending and len(things) < _MOST_THINGS:
            thing = pending.pop()
            if isinstance(thing, list):
                pending.extend(reversed(thing))
            elif isinstance(thing, dict):
                things.append(thing)
                pending += thing.get("isPartOf"), thing.get("mainEntity"), thing.get("@graph")
    return things


def _parsed(text: str) -> object:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    # Templates put line breaks in strings, and CDATA marks or a semicolon around the whole.
    text = _WRAPPING.sub("", text).translate(_CONTROLS).rstrip("]>-/*; ").lstrip()
    try:
        return orjson.loads(text + "]" * text.startswith("["))
    except orjson.JSONDecodeError:
        return None
