"""A page's visible text as a flat list of blocks, and the elements that span them.

One pass, with a stack of its own, so that nothing recurses or looks back per level of nesting.
"""

from typing import NamedTuple

from selectolax.lexbor import LexborNode

from distcrawl.web.names import names
from distcrawl.web.roles import Attributes, Role, is_hidden, role_of

UNSEEN = names(
    "-comment annotation annotation-xml audio canvas datalist desc iframe noembed noframes rp rt"
    " script style template title video"
)
CONTROLS = names("button select svg textarea")
HEADINGS = names("h1 h2 h3 h4 h5 h6")
_PREFORMATTED = names("listing plaintext pre xmp")
_BLOCKS = (
    HEADINGS
    | _PREFORMATTED
    | names(
        "address article aside blockquote body caption center dd details dialog dir div dl dt"
        " fieldset figcaption figure footer form header hgroup hr legend li main menu nav noscript"
        " ol option p search section summary table tbody td tfoot th thead tr ul"
    )
)
_NOT_DATA = HEADINGS | _PREFORMATTED | {"table"}
_PERMALINK_MARKS = names("¶ # § 🔗 \uf0c1")  # The last is an icon font's chain.
_ZERO_WIDTH = "\u200b\u200c\u200d\ufeff"


class Block(NamedTuple):
    tag: str  # Of the nearest block element: h1 to h6, p, li, pre, tr (a whole row), div...
    text: str  # One line, except in pre.
    link_length: int  # How many of the text's characters are in links.


class Region(NamedTuple):
    """An element that holds `blocks[start:end]`."""

    start: int
    end: int
    first_inner: int  # The regions inside it run from this index to its own.
    tag: str
    classes: str
    role: Role


# The tag around an open block, then its region's start, first_inner, classes and role.
_OpenBlock = tuple[str, int, int, str, Role]


def split_blocks(root: LexborNode, skipped: frozenset[str]) -> tuple[list[Block], list[Region]]:
    """The blocks in document order, and the regions with each after those inside it."""
    splitter = _Splitter(skipped)
    splitter.walk(root)
    return splitter.blocks, splitter.regions


class _Splitter:
    def __init__(self, skipped: frozenset[str]) -> None:
        self.blocks: list[Block] = []
        self.regions: list[Region] = []
        self._skipped = skipped
        # The block being read.
        self._tag = "body"
        self._parts: list[str] = []
        self._link_length = 0
        self._link: LexborNode | None = None
        self._in_pre = False

    def walk(self, root: LexborNode) -> None:
        parts, skipped = self._parts, self._skipped
        stack: list[tuple[LexborNode, _OpenBlock | None]] = []
        node = root.first_child
        while node is not None or stack:
            if node is None:
                node, opened = stack.pop()
                if opened:
                    self._close_block(opened)
                elif node is self._link:
                    self._close_link(node)
            elif (tag := node.tag) == "-text":
                text = node.text_content or ""
                if parts or self._in_pre or not text.isspace():
                    parts.append(text)
                    if self._link is not None:
                        self._link_length += len(one_line(text))
            elif tag == "br":
                self._break_line()
            elif tag and tag not in skipped:
                attributes = node.attributes
                is_block = tag in _BLOCKS
                if not (attributes and is_hidden(attributes, is_block)) and (
                    tag != "a" or self._open_link(node, attributes)
                ):
                    stack.append((node, self._open_block(tag, attributes) if is_block else None))
                    node = node.first_child
                    continue
            node = node.next
        self._end_block()

    def _open_link(self, link: LexborNode, attributes: Attributes) -> bool:
        """False for a permalink's mark, which is left out."""
        href = attributes.get("href")
        if href and "#" in href and _is_mark(link):
            return False
        if href is not None and self._link is None:
            self._link = link
        return True

    def _close_link(self, link: LexborNode) -> None:
        self._link = None
        if (following := link.next) is not None and following.tag == "a" and not self._in_pre:
            self._parts.append(" ")  # Style sheets set adjacent links apart.

    def _open_block(self, tag: str, attributes: Attributes) -> _OpenBlock | None:
        if self._in_pre:  # Highlighters give each line of code a div.
            if self._parts and not self._parts[-1].endswith("\n"):
                self._parts.append("\n")
            return None
        if self._parts:
            self._end_block()
        classes, role = attributes.get("class") or "", role_of(tag, attributes)
        opened = self._tag, len(self.blocks), len(self.regions), classes, role
        self._tag, self._in_pre = tag, tag in _PREFORMATTED
        return opened

    def _close_block(self, opened: _OpenBlock) -> None:
        if self._parts:
            self._end_block()
        tag = self._tag
        self._tag, start, first_inner, classes, role = opened
        self._in_pre = False
        if tag == "tr":
            _join_cells(self.blocks, start, self.regions, first_inner)
        if len(self.blocks) > start:
            self.regions.append(Region(start, len(self.blocks), first_inner, tag, classes, role))

    def _break_line(self) -> None:
        if self._in_pre:
            self._parts.append("\n")
        elif self._tag in HEADINGS:
            self._parts.append(" ")
        else:
            self._end_block()

    def _end_block(self) -> None:
        text = "".join(self._parts)
        text = text.rstrip().lstrip("\n") if self._in_pre else one_line(text)
        if text.strip(_ZERO_WIDTH):
            self.blocks.append(Block(self._tag, text, min(self._link_length, len(text))))
        self._parts.clear()
        self._link_length = 0


def one_line(text: str) -> str:
    """The text with each run of white space as one space, and none at the ends."""
    if "  " in text or not text.isprintable():
        return " ".join(text.split())
    return text.strip()


def _is_mark(link: LexborNode) -> bool:
    child = link.first_child
    if child is None or child.next is not None:
        return False
    text = (child.first_child or child).text_content
    return text is not None and text.strip() in _PERMALINK_MARKS


def _join_cells(blocks: list[Block], start: int, regions: list[Region], first_inner: int) -> None:
    """Make one line of a row of data. A row that lays out a page has more in some cell."""
    if len(blocks) - start < 2:
        return
    for index in range(len(regions) - 1, first_inner - 1, -1):
        region = regions[index]
        if region.end - region.start > 1 or region.role or region.tag in _NOT_DATA:
            return
    cells = blocks[start:]
    text = " | ".join(cell.text for cell in cells)
    blocks[start:] = [Block("tr", text, sum(cell.link_length for cell in cells))]
    del regions[first_inner:]
