"""The pieces that a page's text is made of: blocks, and the elements that span them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from distcrawl.web.scanning import collapsed


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


HEADINGS = names("h1 h2 h3 h4 h5 h6")

# Hints for breaking lines. In Thai, Lao, Burmese and Khmer a zero-width space parts words.
_HINTS = "\xad\u200b\u2060\ufeff"
_BREAK_HINTS = re.compile(f"[{_HINTS}](?<![\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]\u200b)")

make = tuple.__new__  # A third of the time that a NamedTuple's own constructor takes.


class Block(NamedTuple):
    tag: str  # Of the nearest block element: h1 to h6, p, li, pre, tr (a whole row), div...
    text: str  # One line, except in pre.
    link_length: int  # How many of the text's characters are in links.


class Region:
    """An element that holds `blocks[start:end]`."""

    def __init__(
        self, start: int, end: int, tag: str, classes: str, role: int, children: list["Region"]
    ) -> None:
        self.start, self.end = start, end
        self.tag, self.classes, self.role = tag, classes, role
        self.children = children


def linked_length(blocks: Iterable[Block]) -> int:
    return sum([block.link_length for block in blocks])


def one_line(text: str) -> str:
    """The text with each run of white space as one space, none at the ends, and no soft hyphens."""
    text = collapsed(text)
    if text.isascii():
        return text
    for hint in _HINTS:
        if hint in text:
            text = collapsed(without_break_hints(text))
            break
    return text if text.strip("\u200c\u200d ") else ""  # Editors leave joiners in empty paragraphs.


def without_break_hints(text: str) -> str:
    return text if text.isascii() else _BREAK_HINTS.sub("", text)
