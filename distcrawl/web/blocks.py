"""A page's visible text as a flat list of blocks, and the elements that span them.

One pass, with a stack of its own, so that nothing recurses or looks back per level of nesting.
"""

from collections.abc import Iterable
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from distcrawl.web.names import names
from distcrawl.web.roles import Role, is_hidden, role_if_shown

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


# An open block: the tag around it, then its region's start, first_inner, classes and role.
_OpenBlock = tuple[str, int, int, str, Role]
_make = tuple.__new__  # A third of the time that a NamedTuple's own constructor takes.


def split_blocks(root: LexborNode, skipped: frozenset[str]) -> tuple[list[Block], list[Region]]:
    """The blocks in document order, and the regions with each after those inside it.

    This runs for every node of every page, so it keeps its state in local variables.
    """
    blocks: list[Block] = []
    regions: list[Region] = []
    stack: list[tuple[LexborNode, _OpenBlock | None]] = []
    # The block being read.
    parts: list[str] = []
    block_tag, link_length, in_pre = "body", 0, False
    link: LexborNode | None = None

    def end_block() -> None:
        nonlocal link_length
        text = "".join(parts)
        parts.clear()
        text = text.rstrip().lstrip("\n") if in_pre else one_line(text)
        if text and (text[0] not in _ZERO_WIDTH or text.strip(_ZERO_WIDTH)):
            linked = link_length if link_length < len(text) else len(text)
            blocks.append(_make(Block, (block_tag, text, linked)))
        link_length = 0

    node = root.first_child
    while node is not None or stack:
        if node is None:
            node, opened = stack.pop()
            if opened:
                if parts:
                    end_block()
                outer_tag, start, first_inner, classes, role = opened
                if block_tag == "tr":
                    _join_cells(blocks, start, regions, first_inner)
                if (end := len(blocks)) > start:
                    region = start, end, first_inner, block_tag, classes, role
                    regions.append(_make(Region, region))
                block_tag, in_pre = outer_tag, False
            elif node is link:
                link, node = None, node.next
                if node is not None and not in_pre and node.tag == "a":
                    parts.append(" ")  # Style sheets set adjacent links apart.
                continue
        elif (text := node.text_content) is not None:
            if parts or in_pre or not text.isspace():
                parts.append(text)
                if link is not None:
                    link_length += len(one_line(text))
        elif (tag := node.tag or "") in _BLOCKS:
            attributes = node.attributes
            if (own_role := role_if_shown(tag, attributes)) is not None:
                opened = None
                if not in_pre:
                    if parts:
                        end_block()
                    classes = attributes.get("class") or ""
                    opened = block_tag, len(blocks), len(regions), classes, own_role
                    block_tag, in_pre = tag, tag in _PREFORMATTED
                elif parts and not parts[-1].endswith("\n"):
                    parts.append("\n")  # Highlighters give each line of code a div.
                stack.append((node, opened))
                node = node.first_child
                continue
        elif tag == "br":
            if in_pre or block_tag in HEADINGS:
                parts.append("\n" if in_pre else " ")
            else:
                end_block()
        elif tag not in skipped:
            attributes = node.attributes
            href = attributes.pop("href", None) if tag == "a" else None
            is_mark = href and "#" in href and _is_mark(node)
            if not (is_mark or (attributes and is_hidden(attributes, False))):
                if href is not None and link is None:
                    link = node
                stack.append((node, None))
                node = node.first_child
                continue
        node = node.next
    end_block()
    return blocks, regions


def linked_length(blocks: Iterable[Block]) -> int:
    return sum([block.link_length for block in blocks])


def one_line(text: str) -> str:
    """The text with each run of white space as one space, and none at the ends."""
    text = text.strip()
    return text if "  " not in text and text.isprintable() else " ".join(text.split())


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
    blocks[start:] = [Block("tr", text, linked_length(cells))]
    del regions[first_inner:]
