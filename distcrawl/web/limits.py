"""How much of a page is read, and the check that keeps the HTML parser's work linear.

The HTML standard's tree building looks through the open elements at many tags, compares each
attribute with those before it, and reopens unclosed formatting in every later paragraph. Lexbor
can't be interrupted, so that work is estimated from the tags before the page is parsed.
"""

import re
from collections import defaultdict

MAX_TAGS = 1_000_000
MAX_DEPTH = 10_000
MAX_TOTAL_DEPTH = 200_000_000  # The depths of all tags, added up.
MAX_ATTRIBUTES = 1_000  # Of one element.
MAX_REOPENED = 300_000  # Copies that the parser makes of unclosed formatting elements.
MAX_LINKS = 50_000  # Distinct, fragments aside.
MAX_LINK_CHARACTERS = 32_000_000  # Of all resolved links, which repeat the base URL.

# At its worst, a page within both of these parses in well under a second.
_SMALL_PAGE_CHARACTERS = 100_000
_SMALL_PAGE_TAGS = 6_000


class PageRefused(Exception):
    """A page or sitemap is past a stated limit. The message says which."""


def names(text: str) -> frozenset[str]:
    """A set, written as words."""
    return frozenset(text.split())


_FORMATTING = names("b big code em font i nobr s small strike strong tt u")
_VOID = names("area base br col embed frame head hr img input link meta param source track wbr")
_CLOSED_BY_SIBLING = names("a button dd dt li optgroup option p rp rt tbody td th tr")
_CELLS = names("applet caption marquee object table tbody td template th tr")
# An element is not closed from inside a later one of these.
_SCOPES = {"li": ("table", "ul", "ol"), "dd": ("table", "dl"), "dt": ("table", "dl"), "table": ()}
_SCOPE = ("table", "object")

_FORMATTING_WITH_ATTRIBUTES = re.compile(rf"<(?:{'|'.join(sorted(_FORMATTING))})[\s/]", re.I)
_TAG = re.compile(
    r"<(?:(script|style|textarea|title)[\s>].*?(?:</\1|\Z)"
    r"""|(/?)([a-z][^\s/>]*)([^>=]*(?:=\s*(?:"[^"]*"|'[^']*'|)[^>=]*){0,2000})"""
    r"|!--.*?(?:-->|\Z))",
    re.IGNORECASE | re.DOTALL | re.ASCII,
)
_ATTRIBUTE = re.compile(r"""[^\s/=]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|\S*))?""")


def check_markup(html: str) -> None:
    """Raise PageRefused if parsing this would take time or memory out of all proportion."""
    tags = html.count("<")
    if tags > MAX_TAGS:
        raise PageRefused(f"more than {MAX_TAGS:,} tags")
    if len(html) <= _SMALL_PAGE_CHARACTERS and tags <= _SMALL_PAGE_TAGS:
        most_reopened = tags * tags // 4
        if most_reopened > MAX_REOPENED:
            most_reopened = tags * len(_FORMATTING_WITH_ATTRIBUTES.findall(html))
        if most_reopened <= MAX_REOPENED:
            return
    _Nesting().follow(html)


class _Nesting:
    """The parser's stack of open elements, roughly."""

    def __init__(self) -> None:
        self._open: list[tuple[str, str]] = []  # Name and attributes.
        self._depths: defaultdict[str, list[int]] = defaultdict(list)
        # The parser keeps only a few of identical elements, so a set will do.
        self._unclosed_formatting: defaultdict[str, set[str]] = defaultdict(set)
        self._reopened = 0

    def follow(self, html: str) -> None:
        stack, depths, unclosed = self._open, self._depths, self._unclosed_formatting
        total_depth = 0
        root_attributes = ""  # Each further <html> or <body> adds its own to the first.
        for _, is_end, name, attributes in _TAG.findall(html):
            name = name.lower()
            total_depth += len(stack)
            if name == "body" or name == "html":
                root_attributes += attributes
                _check_attributes(root_attributes if attributes else "")
                continue
            if len(attributes) > 2 * MAX_ATTRIBUTES:
                _check_attributes(attributes)
            if is_end:
                if stack and stack[-1][0] == name and not unclosed:
                    depths[stack.pop()[0]].pop()
                else:
                    self._close(name)
            elif name and name not in _VOID:
                if attributes[-1:] == "/" and (depths["svg"] or depths["math"]):
                    continue
                if name in _CLOSED_BY_SIBLING and depths[name]:
                    self._close(name)
                depths[name].append(len(stack))
                stack.append((name, attributes))
                if len(stack) > MAX_DEPTH:
                    raise PageRefused(f"elements nested more than {MAX_DEPTH:,} deep")
        if total_depth > MAX_TOTAL_DEPTH:
            raise PageRefused(f"the depths of the tags add up to more than {MAX_TOTAL_DEPTH:,}")

    def _close(self, name: str) -> None:
        depths, unclosed = self._depths, self._unclosed_formatting
        if not depths[name]:
            if unclosed.get(name):
                unclosed[name].pop()
            return
        depth = depths[name][-1]
        if any(depths[scope] and depths[scope][-1] > depth for scope in _SCOPES.get(name, _SCOPE)):
            return
        if name in _FORMATTING or name == "a":  # These leave the blocks inside them open.
            if depth == len(self._open) - 1:
                self._open.pop()
            else:
                self._open[depth] = ("", "")
            depths[name].pop()
            return
        while len(self._open) > depth:
            inner, attributes = self._open.pop()
            if inner:
                depths[inner].pop()
            if inner in _FORMATTING and name not in _CELLS:
                unclosed[inner].add(attributes)
        if name in _CELLS:
            unclosed.clear()
        self._reopened += sum(map(len, unclosed.values()))
        if self._reopened > MAX_REOPENED:
            raise PageRefused(f"unclosed formatting is reopened more than {MAX_REOPENED:,} times")


def _check_attributes(attributes: str) -> None:
    if _ATTRIBUTE.subn("", attributes, MAX_ATTRIBUTES + 1)[1] > MAX_ATTRIBUTES:
        raise PageRefused(f"an element with more than {MAX_ATTRIBUTES:,} attributes")
