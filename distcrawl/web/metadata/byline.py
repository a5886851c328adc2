"""The short lines around a headline and at the end of its article, where a page shows its author
and date. Comments, teasers of other pages, captions and the site's own frame are passed over."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from distcrawl.web.blocks import names, one_line

LONGEST_LINE = 160
_NODES_AFTER, _NODES_BEFORE = 300, 60
_PROSE = 600  # After so many characters in long lines, the article has begun.
_MOST_MARKED = 40
_MOST_ANCESTORS = 25

_SKIPPED = names(
    "-comment script style svg nav figcaption select button noscript template textarea"
)
_INLINE = names("a abbr b cite em font i small span strong time u")
_HEADINGS = names("h1 h2 h3 h4")
_ELSEWHERE = re.compile(
    r"comment(?!ary)|kommentar|related|recommend|teaser|sidebar|widget(?!-container|-wrap)|caption"
    r"|credit|copyright|breadcrumb|review|recent|popular|trending|testimonial|event"
).search
_MODIFIER = re.compile(r"\S*(?:\b(?:has|no|with|tag|category|is|and)[-_]|elementor-widget)\S*")
_MARKED = (
    "[itemprop~=author],[itemprop~=datePublished],[rel~=author],time,[class*=author i],[class*=autor i],"
    "[class*=byline i],[class*=date i],[class*=publish i],[class*=posted],[class*=meta]"
)


class Line(NamedTuple):
    text: str  # With a tab where an inline element begins or ends.
    marks: str


class Byline:
    """Looks at the page only when asked, since most pages declare what it would find."""

    def __init__(self, tree: LexborHTMLParser, headline: LexborNode | None) -> None:
        self._tree = tree
        self._headline = headline

    @cached_property
    def near(self) -> tuple[list[LexborNode], list[str]]:
        """The elements and the lines beside the headline: those after it, then those before."""
        elements: list[LexborNode] = []
        lines: list[str] = []
        if self._headline is not None:
            _read(_walk(self._headline, True), elements, lines, True)
            _read(_walk(self._headline, False), elements, lines, False)
        return elements, lines

    @cached_property
    def marked(self) -> list[LexborNode]:
        """The elements of the headline's article whose markup may tell of an author or a date."""
        scope = self._tree.body
        if self._headline is not None:
            scope = next((one for one in _ancestors(self._headline) if one.tag == "article"), scope)
        return [] if scope is None else scope.css(_MARKED)[:_MOST_MARKED]

    @cached_property
    def _around_headline(self) -> set[int]:
        return {one.mem_id for one in _ancestors(self._headline)} if self._headline else set()

    def is_own(self, element: LexborNode) -> bool:
        """Whether a marked element is about this page, and not part of a comment or a teaser."""
        for one in (element, *_ancestors(element)):
            if one.mem_id in self._around_headline or one.tag == "body":
                return True
            if one.tag in ("aside", "nav", "figure", "blockquote") or _is_elsewhere(one):
                return False
            if one.tag == "article" and self._headline is not None:
                heading = one.css_first("h1,h2,h3,h4")
                if heading is not None and _is_link(heading):
                    return False
        return True


def marks_of(element: LexborNode) -> str:
    get = element.attributes.get
    return f"{get('class') or ''} {get('id') or ''} {get('itemprop') or ''} {get('rel') or ''}"[
        :300
    ].lower()


def _is_elsewhere(element: LexborNode) -> bool:
    return _names_elsewhere(marks_of(element))


@lru_cache(maxsize=4096)
def _names_elsewhere(marks: str) -> bool:
    return bool(_ELSEWHERE(marks) and _ELSEWHERE(_MODIFIER.sub("", marks)))


def _is_link(heading: LexborNode) -> bool:
    link = (
        heading.parent if heading.parent and heading.parent.tag == "a" else heading.css_first("a")
    )
    return link is not None and not link.attrs.sget("href", "#").startswith("#")


def _ancestors(node: LexborNode) -> Iterator[LexborNode]:
    for _ in range(_MOST_ANCESTORS):
        if (parent := node.parent) is None:
            return
        yield (node := parent)


def _walk(start: LexborNode, forwards: bool) -> Iterator[LexborNode | str]:
    """Elements and texts from `start` on, with a tab or a line break for each tag passed."""
    node, descends = start, False
    for _ in range(_NODES_AFTER if forwards else _NODES_BEFORE):
        following = (node.first_child if forwards else node.last_child) if descends else None
        while following is None:
            if (tag := node.tag) != "-text":
                yield "\t" if tag in _INLINE else "\n"
            following = node.next if forwards else node.prev
            if following is None:
                parent = node.parent
                if (
                    parent is None
                    or parent.tag in ("body", "main")
                    or (parent.tag == "article" and not forwards)
                ):
                    return
                node = parent
        node, descends = following, False
        if (text := node.text_content) is not None:
            yield text.replace("\n", " ").replace("\t", " ")
        elif (tag := node.tag) in _HEADINGS and _is_link(node):
            return  # A teaser, or the site's name.
        elif tag not in _SKIPPED and not _is_elsewhere(node):
            yield "\t" if tag in _INLINE else "\n"
            yield node
            descends = True


def _read(
    walk: Iterator[LexborNode | str], elements: list[LexborNode], lines: list[str], forwards: bool
) -> None:
    parts: list[str] = []
    prose = 0
    for item in (*walk, "\n"):
        if not isinstance(item, str):
            elements.append(item)
        elif item != "\n":
            parts.append(item)
        elif parts:
            line = "".join(parts if forwards else reversed(parts)).strip()
            parts.clear()
            if len(line) > LONGEST_LINE and (length := len(one_line(line))) > LONGEST_LINE:
                prose += length
                if prose > _PROSE or not forwards:
                    return
            elif line:
                lines.append(line)
