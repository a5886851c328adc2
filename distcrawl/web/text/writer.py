"""Gathers pieces of text into blocks, with the spaces and the inline marks that belong between."""

from distcrawl.web.blocks import Block, make, one_line, without_break_hints
from distcrawl.web.nodes import Node
from distcrawl.web.text.formulas import raised
from distcrawl.web.text.markdown import END, Container, Mark, Source
from distcrawl.web.text.roles import BLOCK, LOWERED, RAISED, SPACED


class BlockWriter:
    """The walk's base class. It fills `blocks`, and for Markdown, one of `sources` a block."""

    def __init__(self, *, markdown: bool) -> None:
        self.blocks: list[Block] = []
        self.sources: list[Source] = []
        self._markdown = markdown
        # The block being read.
        self._parts: list[str] = []
        self._tag = "body"
        self._linked = 0
        self._in_link = self._in_code = self._in_pre = False
        self._marks: list[Mark] = []
        self._carried: list[Mark] = []  # Those that were open when the block began.
        self._container: Container | None = None

    def _end_block(self) -> None:
        parts = self._parts
        text = "".join(parts)
        text = without_break_hints(text).rstrip().lstrip("\n") if self._in_pre else one_line(text)
        if text:
            linked = self._linked if self._linked < len(text) else len(text)
            self.blocks.append(make(Block, (self._tag, text, linked)))
            if self._markdown:
                self.sources.append(Source([*self._carried, *parts], self._container))
        if self._markdown:
            self._carried = self._marks.copy()
        parts.clear()
        self._linked = 0

    def _add_line(self, text: str) -> None:
        self._end_block()
        self._parts.append(text)
        self._end_block()

    def _end_line(self) -> None:
        if self._parts and not self._parts[-1].endswith("\n"):
            self._parts.append("\n")

    def _open(self, mark: Mark | None) -> Mark | None:
        if mark is None or any(other.kind == mark.kind for other in self._marks):
            return None
        self._marks.append(mark)
        # Only text may start `_parts`, so that Markdown changes nothing in the plain text.
        (self._parts or self._carried).append(mark)
        return mark

    def _close(self) -> None:
        self._marks.pop()
        if self._parts:
            self._parts.append(END)
        else:
            self._carried = self._marks.copy()

    def _around(self, start: int) -> tuple[str, str]:
        """The last text before `_parts[start]`, and the first from there on."""
        parts = self._parts
        before = next(filter(None, reversed(parts[max(start - 40, 0) : start])), "")
        return before, next(filter(None, parts[start : start + 40]), "")

    def _set_apart(self, start: int, tag: str, are_apart: bool) -> None:
        """Put a space before an element, if it seems that a style sheet sets it apart."""
        parts = self._parts
        if self._in_pre or self._in_code or not parts:
            return
        if 0 < start < len(parts) and (are_apart or tag == "a" or _are_two(*self._around(start))):
            parts.insert(start, " ")
        if are_apart:
            parts.append(" ")

    def _enclose(self, start: int, node: Node, flags: int, is_link: bool) -> None:
        """Keep the text from `_parts[start]` on from joining the text around it."""
        parts = self._parts
        # A single letter is a drop capital, or one of a word that is animated.
        is_apart = flags & (SPACED | BLOCK) and len(self._around(start)[1]) > 1
        opening = closing = " " if is_apart and not self._in_code else ""
        if flags & (RAISED | LOWERED):
            before, text = self._around(start)[0][-1:], "".join(parts[start:]).strip()
            if flags & RAISED:
                tail = "".join(parts[max(start - 4, 0) : start])[-20:]
                opening, closing = raised(tail, text, is_link=is_link)
                closing = closing or " " * (text[-1:].isdigit() and _starts_with_digit(node.next))
            elif before.isdigit() and text[:1].isdigit():
                opening = "_"
        if opening and start:
            parts.insert(start, opening)
        if closing:
            parts.append(closing)

    def _formula(self, text: str) -> None:
        if (text := one_line(text)) and text not in self._parts[-2:]:  # Once, of two forms.
            mark = self._open(Mark("math")) if self._markdown and not self._in_pre else None
            self._parts.append(text)
            if mark is not None:
                self._close()


def _are_two(before: str, after: str) -> bool:
    """Whether two elements' texts read as two phrases, and not as parts of one word or number."""
    if len(before) < 2 or len(after) < 2:
        return False
    last, first = before[-1], after[0]
    if first.isdigit():
        return last.islower() or (last.isdigit() and " " in before + after)
    return (first.isupper() or first in "$£€") and (last.islower() or last in "0123456789.:!?)%")


def _starts_with_digit(node: Node | None) -> bool:
    return node is not None and (node.text_content or "")[:1].isdigit()
