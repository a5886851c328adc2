"""A page's visible text as a flat list of blocks, and the elements that span them.

One pass, with a stack of its own, so that nothing recurses or looks back per level of nesting.
"""

from typing import NamedTuple

from selectolax.lexbor import LexborNode

from distcrawl.web.limits import names
from distcrawl.web.roles import Role, is_hidden, role_of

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
_PERMALINKS = frozenset({"¶", "#", "§", "🔗", "", "\uf0c1", "\u200b"})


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


def split_blocks(root: LexborNode, skipped: frozenset[str]) -> tuple[list[Block], list[Region]]:
    """The blocks in document order, and the regions with each after those inside it."""
    blocks: list[Block] = []
    regions: list[Region] = []
    parts: list[str] = []  # Of the block being read.
    link_length = 0
    block_tag = "body"
    in_link = in_pre = False
    # For each open element: the node, and for a link or block what to do at its end.
    stack: list[tuple[LexborNode, str | None, tuple[str, int, int, str, Role] | None]] = []

    def end_block() -> None:
        nonlocal link_length
        text = "".join(parts)
        parts.clear()
        text = text.rstrip().lstrip("\n") if in_pre else one_line(text)
        if text:
            blocks.append(Block(block_tag, text, min(link_length, len(text))))
        link_length = 0

    node = root.first_child
    while True:
        if node is None:
            if not stack:
                break
            node, tag, opened = stack.pop()
            if opened:
                if parts:
                    end_block()
                block_tag, start, first_region, classes, role = opened
                in_pre = False
                if tag == "tr":
                    _join_cells(blocks, start, regions, first_region)
                if len(blocks) > start:
                    regions.append(
                        Region(start, len(blocks), first_region, tag or "", classes, role)
                    )
            elif tag == "a":
                in_link = False
                if (following := node.next) is not None and following.tag == "a":
                    parts.append(" ")  # Style sheets set adjacent links apart.
            node = node.next
            continue
        tag = node.tag
        if tag == "-text":
            text = node.text_content or ""
            if parts or in_pre or not text.isspace():
                parts.append(text)
                if in_link:
                    link_length += len(one_line(text))
        elif tag == "br":
            if in_pre:
                parts.append("\n")
            elif block_tag in HEADINGS:
                parts.append(" ")
            elif parts:
                end_block()
        elif tag is not None and tag not in skipped:
            attributes = node.attributes
            if attributes and is_hidden(attributes, tag in _BLOCKS):
                pass
            elif tag in _BLOCKS and not in_pre:
                if parts:
                    end_block()
                classes = attributes.get("class") or ""
                opened = block_tag, len(blocks), len(regions), classes, role_of(tag, attributes)
                stack.append((node, tag, opened))
                block_tag, in_pre = tag, tag in _PREFORMATTED
                node = node.first_child
                continue
            elif (child := node.first_child) is not None:
                if tag == "a" and not in_link and "href" in attributes:
                    if _is_permalink(attributes["href"], child):
                        node = node.next
                        continue
                    in_link = True
                    stack.append((node, tag, None))
                else:
                    if tag in _BLOCKS and parts and not parts[-1].endswith("\n"):
                        parts.append("\n")  # Highlighters give each line of code a div.
                    stack.append((node, None, None))
                node = child
                continue
        node = node.next
    end_block()
    return blocks, regions


def one_line(text: str) -> str:
    """The text with each run of white space as one space, and none at the ends."""
    if "  " in text or not text.isprintable():
        return " ".join(text.split())
    return text.strip()


def _is_permalink(href: str | None, child: LexborNode) -> bool:
    if not href or "#" not in href or child.next is not None:
        return False
    text = (child.first_child or child).text_content
    return text is not None and text.strip() in _PERMALINKS


def _join_cells(blocks: list[Block], start: int, regions: list[Region], first_region: int) -> None:
    """Make one line of a row of data. A row that lays out a page has more in some cell."""
    if len(blocks) - start < 2:
        return
    for index in range(len(regions) - 1, first_region - 1, -1):
        region = regions[index]
        if region.end - region.start > 1 or region.role or region.tag in _NOT_DATA:
            return
    cells = blocks[start:]
    text = " | ".join(cell.text for cell in cells)
    blocks[start:] = [Block("tr", text, sum(cell.link_length for cell in cells))]
    del regions[first_region:]
