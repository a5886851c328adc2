"""Writes blocks as Markdown: CommonMark, with GitHub's tables.

Invariant: all markup comes from a Mark or a Container. The page's own text is always escaped or
inside code, so it never becomes markup.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple, cast
from urllib.parse import quote

from distcrawl.web.blocks import HEADINGS, Block, one_line, without_break_hints
from distcrawl.web.nodes import Node
from distcrawl.web.text.roles import number_in

_DEEPEST = 12  # Of lists and quotes, each of which indents every line inside it.
_SPECIAL = re.compile(r"[\\`*\[\]<|~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"[#>]|[-+](?= |$)|[-=:][-=: ]*$|\d{1,9}(?=[.)](?: |$))").match
_BACKTICKS = re.compile(r"`+")
_UNSAFE_IN_URL = re.compile(r"[\s<>\\|`\"()]|&(?=#?\w+;)")
_EMPHASIS = {"em": "*", "strong": "**", "del": "~~"}
_LANGUAGE = re.compile(r"(?:^|\s)(?:language|lang|highlight(?:-source)?)-([\w+#-]{1,30})").search

Resolver = Callable[[str], str | None]  # From an href to its URL, if it is fit for a link.


class Mark(str):
    """Where inline markup starts or ends. As a string it is empty, so plain text ignores it."""

    __slots__ = ("href", "kind")
    href: str
    kind: str  # a, code, math, em, strong or del; for the end of the last one, empty.

    def __new__(cls, kind: str, href: str = "") -> "Mark":
        mark = super().__new__(cls)
        mark.kind, mark.href = kind, href
        return mark


END = Mark("")


@dataclass(slots=True, eq=False)
class Container:
    """A quote, a list item, a list or a table."""

    outer: "Container | None"
    tag: str
    number: int | None = None  # Of an ordered list's item, or of its next one.
    step: int = 1
    item: "Container | None" = None  # A list's latest.


class Source(NamedTuple):
    """What Markdown needs to know of a block besides its tag and text."""

    parts: list[str]  # Text and Marks. For code, the classes that may name its language.
    container: Container | None
    cells: list[list[str]] | None = None  # The parts of each, in a row.


class _Span(NamedTuple):
    mark: Mark
    inside: "list[str | _Span]"


def markdown_of(blocks: Iterable[tuple[Block, Source]], resolve: Resolver) -> str:
    lines: list[str] = []
    started: set[Container] = set()
    before: list[Container] = []
    for block, source in blocks:
        path = _path_to(source.container)
        if source.cells is not None:
            cells = [_inline(cell, resolve, in_table=True) for cell in source.cells]
            own = [f"| {' | '.join(cells)} |"]
            if before[-1:] != path[-1:]:
                own.append("|" + " --- |" * len(cells))
        else:
            own = _lines_of(block, source, resolve)
        if lines and not _follows_closely(before, path, started, is_row=source.cells is not None):
            shared = [one for one, other in zip(path, before, strict=False) if one is other]
            lines.append(_prefix(shared, started).rstrip())
        lines.append(_prefix(path, started) + own[0])
        started.update(path)
        if len(own) > 1:
            prefix = _prefix(path, started)
            lines += [prefix + line if line else prefix.rstrip() for line in own[1:]]
        before = path
    return "\n".join(lines)


def _path_to(container: Container | None) -> list[Container]:
    path = []
    while container is not None:
        path.append(container)
        container = container.outer
    path.reverse()
    return path if len(path) <= 2 * _DEEPEST else path[: 2 * _DEEPEST - 2] + path[-2:]


def _follows_closely(
    before: list[Container], path: list[Container], started: set[Container], *, is_row: bool
) -> bool:
    """Whether no empty line is needed: between a table's rows, or before a list's next item."""
    if is_row:
        return before[-1:] == path[-1:]
    if len(path) < 2 or path[-1].tag != "li" or path[-1] in started:
        return False
    is_sublist = before[-1:] == path[-3:-2] != [] and before[-1].tag == "li"
    return path[-2] in before or (is_sublist and path[-1].number in (None, 1))


def _prefix(path: list[Container], started: set[Container]) -> str:
    prefix = ""
    for container in path:
        if container.tag == "blockquote":
            prefix += "> "
        elif container.tag == "li":
            marker = "- " if container.number is None else f"{container.number}. "
            prefix += " " * len(marker) if container in started else marker
    return prefix


def _lines_of(block: Block, source: Source, resolve: Resolver) -> list[str]:
    if block.tag == "pre":
        fence = _longer_backticks(block.text).ljust(3, "`")
        language = _LANGUAGE(" ".join(source.parts))
        code = block.text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        return [fence + (language[1] if language else ""), *code, fence]
    text = _inline(source.parts, resolve)
    if block.tag in HEADINGS:
        text = text[:-1] + "\\#" if text.endswith("#") else text
        return [f"{'#' * int(block.tag[1])} {text}"]
    if start := _BLOCK_START(text):
        at = start.end() if text[0].isdigit() else 0
        text = f"{text[:at]}\\{text[at:]}"
    return [text]


def _inline(parts: list[str], resolve: Resolver, *, in_table: bool = False) -> str:
    """The parts as one line."""
    root = _Span(END, [])
    stack = [root]
    for part in parts:
        inside = stack[-1].inside
        if not isinstance(part, Mark):
            inside.append(part)
        elif part is END:
            del stack[max(len(stack) - 1, 1) :]
        elif (
            inside and isinstance(last := inside[-1], _Span) and last.mark.kind == part.kind != "a"
        ):
            stack.append(last)  # Side by side, their delimiters would run together.
        else:
            stack.append(_Span(part, []))
            inside.append(stack[-1])
    return one_line(_written(root, resolve, in_table))


def _written(span: _Span, resolve: Resolver, in_table: bool) -> str:
    """What is inside a span, with the spans in it marked up."""
    pieces: list[tuple[str, str]] = []  # Each with the delimiter of its emphasis, if any.
    for is_text, run in groupby(span.inside, lambda one: isinstance(one, str)):
        if is_text:
            text = without_break_hints("".join(cast(Iterable[str], run)))
            pieces.append((_SPECIAL.sub(r"\\\g<0>", text), ""))
            continue
        for inner in cast(Iterable[_Span], run):
            kind = inner.mark.kind
            is_code = kind in ("code", "math")
            text = _text_of(inner) if is_code else _written(inner, resolve, in_table)
            core = one_line(text)
            if core and is_code:
                core = _code(core.replace("|", "\\|") if in_table else core)
                core = f"${core}$" if kind == "math" else core
            elif core and kind == "a" and (url := resolve(inner.mark.href)):
                core = f"[{core}]({_UNSAFE_IN_URL.sub(_escaped_in_url, url)})"
            before, after = " " * text[:1].isspace(), " " * text[-1:].isspace()
            pieces += [(before, ""), (core, _EMPHASIS.get(kind, "")), (after, "")]
    pieces = [piece for piece in pieces if piece[0]]
    written = [" "]
    for (text, delimiter), (following, _) in pairwise([*pieces, (" ", "")]):
        last = written[-1][-1]
        if last == "!" and text[0] == "[":  # Else the link would be an image.
            written[-1] = written[-1][:-1] + "\\!"
        elif last == text[0] == "`":
            written.append(" ")
        if delimiter and _can_delimit(last, text[0]) and _can_delimit(following[0], text[-1]):
            text = delimiter + text + delimiter
        written.append(text)
    return "".join(written[1:])


def _text_of(span: _Span) -> str:
    return "".join([one if isinstance(one, str) else _text_of(one) for one in span.inside])


def _can_delimit(outside: str, inside: str) -> bool:
    """Whether CommonMark is sure to read stars between these characters as emphasis."""
    if outside in "*~" or inside in "*~":
        return False
    return outside.isspace() or inside.isalnum() or outside in ".,:;!?()"


def _code(text: str) -> str:
    ticks = _longer_backticks(text)
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 else f"`{text}`"


def _longer_backticks(text: str) -> str:
    return max(_BACKTICKS.findall(text), key=len, default="") + "`"


def _escaped_in_url(found: re.Match[str]) -> str:
    return "\\" + found[0] if found[0] in "()&" else quote(found[0])


def container_of(node: Node, tag: str, outer: Container | None) -> Container:
    attributes = node.attributes
    if tag != "li":
        if outer is not None and outer.item is not None:
            outer = outer.item  # A list put directly in another belongs to the item before it.
        if tag != "ol":
            return Container(outer, tag)
        if "reversed" not in attributes:
            return Container(outer, tag, number_in(attributes.get("start")))
        count = sum([child.tag == "li" for child in node.iter()])
        return Container(outer, tag, number_in(attributes.get("start") or str(count)), step=-1)
    item = Container(outer, tag)
    if outer is not None and outer.tag in ("ol", "ul"):
        outer.item = item
        if outer.number is not None:
            item.number = number_in(attributes["value"]) if "value" in attributes else outer.number
            outer.number = max(item.number + outer.step, 0)
    return item


def classes_around(pre: Node) -> list[str]:
    """Those of the elements on which highlighters name the language."""
    parent = pre.parent
    nodes = [pre.first_child, pre, parent, parent and parent.parent]
    return [node.attrs.sget("class") for node in nodes if node and node.is_element_node]
