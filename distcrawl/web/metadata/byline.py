"""The short lines around a headline, and the marked elements of its article: where a page shows
its author and date. Comments, teasers of other pages, captions and menus are passed over."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from distcrawl.core.lazy import lazy
from distcrawl.web.blocks import Block, make, names, one_line
from distcrawl.web.dom import body_of
from distcrawl.web.nodes import Node, Tree

LONGEST_LINE = 160
_NODES_AFTER, _NODES_BEFORE = 160, 40
_PROSE = 350  # After so many characters in long lines, the article has begun.
_LONGEST_TEASER = 600
_LAST_BLOCKS = 4
_MOST_INSIDE = 60
_MOST_MARKED = 40
_MOST_ANCESTORS = 25

_SKIPPED = names("-comment button figcaption nav script select style svg template textarea")
_INLINE = names("a abbr b cite em font i small span strong time u")
_BOUNDS = names("article body main")
_HEADINGS = names("h1 h2 h3 h4")
_TITLES = ",".join(sorted(_HEADINGS))
_ELSEWHERE = re.compile(
    r"comment(?!ary)|kommentar|related|recommend|sidebar|widget(?!-container|-wrap)|caption|credit"
    r"|copyright|breadcrumb|(?<!p)review|recent|popular|trending|testimonial|(?<!pr)event"
).search
_PROFILE = re.compile(r"/(?:authors?|autor(?:en|es|in)?|auteurs?)/[^/]").search
# Classes that describe what they wrap, such as has-comments.
_MODIFIER = re.compile(r"(?<!\S)(?:\S*?[-_])?(?:has|no|with|tag|category|and|elementor)[-_]\S*")


class Marked(NamedTuple):
    element: Node
    marks: str  # Its class, id, itemprop and rel, in lower case.


class Near(NamedTuple):
    elements: list[Marked]
    lines: list[str]
    lead: list[str]  # The start of each long line.


class Byline:
    """Looks at the page only when asked, since many pages declare what it would find."""

    def __init__(self, tree: Tree, headline: Node | None, blocks: list[Block]) -> None:
        self._tree = tree
        self._headline = headline
        self._blocks = blocks

    @lazy
    def near(self) -> Near:
        """What follows the headline, and then what precedes it."""
        near = Near([], [], [])
        if self._headline is not None:
            _Reader(near, self._around, forwards=True).read(self._headline)
            _Reader(near, self._around, forwards=False).read(self._headline)
        return near

    @lazy
    def outer_lines(self) -> list[str]:
        """The short lines with which the text begins and ends."""
        blocks = self._blocks[:2] + self._blocks[-_LAST_BLOCKS:]
        return [b.text for b in blocks if len(b.text) <= LONGEST_LINE and b.tag in ("p", "div")]

    def marked(self, selector: str) -> list[Marked]:
        """Within the headline's article, or else anywhere."""
        articles = (one for one in self._around.values() if one.tag == "article")
        scope = next(articles, body_of(self._tree))
        found = [] if scope is None else scope.css(selector)[:_MOST_MARKED]
        return [Marked(one, _marks_of(one)) for one in found if one.mem_id not in self._around]

    def is_own(self, element: Node) -> bool:
        """Whether a marked element is about this page."""
        chain = [element, *_ancestors(element)]
        for one in chain:
            if one.mem_id in self._around or (tag := one.tag) == "body":
                break
            if tag in ("aside", "nav", "figure", "blockquote") or _is_elsewhere(_marks_of(one)):
                return False
            if (tag in ("article", "li") or one is chain[1]) and (
                heading := one.css_first(_TITLES)
            ):
                is_teaser = tag == "article" or _is_short(one)
                if is_teaser and _is_link(heading):
                    return False
        return True

    @lazy
    def _around(self) -> dict[int, Node]:
        """The headline's ancestors."""
        return {one.mem_id: one for one in _ancestors(self._headline)} if self._headline else {}


class _Reader:
    """Reads from a headline on, in one direction."""

    def __init__(self, near: Near, around: dict[int, Node], *, forwards: bool) -> None:
        self._elements, self._lines, self._lead = near
        self._around, self._forwards = around, forwards
        self._parts: list[str] = []
        self._prose = 0

    def read(self, node: Node) -> None:
        elements, lines, parts, forwards = self._elements, self._lines, self._parts, self._forwards
        entered: list[tuple[Node, int, int]] = []  # With the lengths of the two lists then.
        descends = False
        for _ in range(_NODES_AFTER if forwards else _NODES_BEFORE):
            following = (node.first_child if forwards else node.last_child) if descends else None
            while following is None:
                if parts and node.tag != "-text":
                    self._pass_tag(node.tag)
                if (following := node.next if forwards else node.prev) is None:
                    parent = node.parent
                    if parent is None or (parent.tag in _BOUNDS and parent.mem_id in self._around):
                        self._end_line()
                        return
                    node = parent
            if self._prose >= _PROSE:
                return
            node, descends = following, False
            if (text := node.text_content) is not None:
                if parts or not text.isspace():
                    parts.append(text)
            elif (tag := node.tag) in _HEADINGS and _is_link(node):
                # Another page's teaser, and what was read of it, or else the site's name.
                teaser = self._teaser_of(node)
                for one, element_count, line_count in entered:
                    if one.mem_id == teaser.mem_id:
                        del elements[element_count:], lines[line_count:]
                        return
                break
            elif tag not in _SKIPPED and not _is_elsewhere(marks := _marks_of(node)):
                if parts:
                    self._pass_tag(tag)
                entered.append((node, len(elements), len(lines)))
                if tag == "a" and _PROFILE(node.attrs.sget("href")):
                    marks += " author"
                if marks or tag == "time":
                    elements.append(make(Marked, (node, marks)))
                descends = True
        self._end_line()

    def _pass_tag(self, tag: str | None) -> None:
        if tag in _INLINE:
            self._parts.append(" ")
        else:
            self._end_line()

    def _end_line(self) -> None:
        parts, lines, forwards = self._parts, self._lines, self._forwards
        line = one_line("".join(parts if forwards else parts[::-1]))
        parts.clear()
        if len(line) > LONGEST_LINE:
            self._prose += len(line) if forwards else _PROSE
            self._lead.extend([line[:LONGEST_LINE]] * forwards)
        elif line:
            # A label may stand in an element of its own.
            is_labelled = (
                forwards and lines and lines[-1].endswith((":", "：")) and len(lines[-1]) < 30
            )
            lines.append(f"{lines.pop()} {line}" if is_labelled else line)

    def _teaser_of(self, heading: Node) -> Node:
        for one in _ancestors(heading):
            if one.mem_id in self._around or not _is_short(one):
                break
            heading = one
        return heading


def is_small(element: Node) -> bool:
    """A large one wraps a part of the page, whatever its class says."""
    return next(islice(element.traverse(), _MOST_INSIDE, None), None) is None


def _is_short(element: Node) -> bool:
    return is_small(element) and len(one_line(element.text())) <= _LONGEST_TEASER


def _marks_of(element: Node) -> str:
    if not (attributes := element.attributes):
        return ""
    marks = [mark for name in ("class", "id", "itemprop", "rel") if (mark := attributes.get(name))]
    return " ".join(marks)[:300].lower()


@lru_cache(maxsize=4096)
def _is_elsewhere(marks: str) -> bool:
    return bool(_ELSEWHERE(marks) and _ELSEWHERE(_MODIFIER.sub("", marks)))


def _is_link(heading: Node) -> bool:
    parent = heading.parent
    link = parent if parent and parent.tag == "a" else heading.css_first("a")
    return link is not None and not link.attrs.sget("href", "#").startswith("#")


def _ancestors(node: Node) -> Iterator[Node]:
    for _ in range(_MOST_ANCESTORS):
        if (parent := node.parent) is None:
            return
        yield (node := parent)
