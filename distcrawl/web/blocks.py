"""Splits a page's visible text into blocks, and finds the role of the elements that span them.

An element's tag and attributes tell whether it is content, boilerplate or hidden. The split is one
pass with its own stack, so nothing recurses or looks back for each level of nesting.
"""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborNode


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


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


class Role(IntEnum):
    NONE = 0
    ARTICLE = 1
    HEADER = 2  # Boilerplate, unless it heads an article.
    BOILERPLATE = 3  # Menus, sidebars, footers and the like.


NONE, ARTICLE, HEADER, BOILERPLATE = Role  # Looking a member up in its class is slow.

Attributes = dict[str, str | None]

_BY_TAG = {
    "article": ARTICLE,
    "header": HEADER,
    **dict.fromkeys(names("aside dialog footer nav noscript search"), BOILERPLATE),
}
_BOILERPLATE_ROLES = names(
    "alertdialog banner complementary contentinfo dialog menu menubar navigation search toolbar"
)
_BOILERPLATE_WORD = re.compile(
    r"(?:main|top|sub|site|side|left|right|global|bottom)?(?:nav|navi|navbar|navigation|menus?)"
    r"|nav(?:header|links)|\w*(?:sidebar|footer|breadcrumbs?|crumbs?)|foot|topbar|toolbar|masthead"
    r"|ads?|advert\w*|sponsor\w*|promo|cookies?|consent|popup|modal|newsletter|subscribe|login"
    r"|share|sharing|sharedaddy|social|related\w*|recommend\w*|comments?|commentlist|disqus"
    r"|pagination|pager|copyright|skip|docnav"
).fullmatch
_HEADER_NAME = re.compile(r"(?:(?:site|page|global|main|top)[-_]?)?header", re.I).fullmatch
# A class such as `has-sidebar` or `tag-social` describes the content that it wraps.
_MODIFIERS = names("has no with without tag category is show hide enable enabled")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A section's id is made from its heading, which may well be "Comments".
_SECTION = re.compile(r"sect|chapter|refentry|appendix|table|example|figure").search
_HIDING_CLASSES = names(
    "hidden hide d-none sr-only visually-hidden visuallyhidden screen-reader-text headerlink"
    " mw-editsection"
)
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:sm|md|lg|xl)[:-](?:block|flex|grid|inline|table)").search
_DISPLAY_NONE = re.compile(r"display\s*:\s*none", re.IGNORECASE).search
_INVISIBLE = re.compile(r"visibility\s*:\s*hidden", re.IGNORECASE).search
_ROLE_ATTRIBUTES = names("aria-hidden hidden id role style")  # And `class`.
_LONGEST_NAME = 300  # Bounds the caches.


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
            if (own_role := _role_if_shown(tag, attributes)) is not None:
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
            is_permalink = href and "#" in href and _is_permalink(node)
            if not (is_permalink or (attributes and is_hidden(attributes, False))):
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


def _is_permalink(link: LexborNode) -> bool:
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


def _role_if_shown(tag: str, attributes: Attributes) -> Role | None:
    """The role of a block element; None if it is hidden."""
    if _ROLE_ATTRIBUTES.isdisjoint(attributes):
        return _role_by_class(tag, (attributes.get("class") or "")[:_LONGEST_NAME])
    return None if is_hidden(attributes, True) else _role_of(tag, attributes)


def is_hidden(attributes: Attributes, is_block: bool) -> bool:
    """Whether a reader never sees the element. A block that scripts may show is boilerplate."""
    if "hidden" in attributes:
        return attributes["hidden"] != "until-found"
    style = attributes.get("style")
    if style and (_DISPLAY_NONE(style) or (not is_block and _INVISIBLE(style))):
        return True
    if not is_block and attributes.get("aria-hidden") == "true":
        return True
    classes = attributes.get("class")
    return _hides(classes[:_LONGEST_NAME]) if classes else False


@lru_cache(maxsize=16_384)
def _role_by_class(tag: str, classes: str) -> Role | None:
    return None if _hides(classes) else _role_of(tag, {"class": classes})


def _role_of(tag: str, attributes: Attributes) -> Role:
    role = _BY_TAG.get(tag, NONE)
    if role is ARTICLE:
        return role
    classes = attributes.get("class") or ""
    if tag == "aside" and ("footnote" in classes or attributes.get("role") == "note"):
        return NONE
    if attributes.get("role") in _BOILERPLATE_ROLES or attributes.get("aria-hidden") == "true":
        return BOILERPLATE
    if (style := attributes.get("style")) and _INVISIBLE(style):
        return BOILERPLATE
    if classes and (named := _role_by_name(classes[:_LONGEST_NAME])) > role:
        role = named
    name = attributes.get("id")
    if name and tag in ("div", "ul", "td", "table", "form") and not _SECTION(classes):
        role = max(role, _role_by_name(name[:_LONGEST_NAME]))
    return role


@lru_cache(maxsize=16_384)
def _hides(classes: str) -> bool:
    return not _HIDING_CLASSES.isdisjoint(classes.split()) and not _SHOWN_WHEN_WIDE(classes)


@lru_cache(maxsize=4096)
def _is_boilerplate_word(word: str) -> bool:
    return bool(_BOILERPLATE_WORD(word))


@lru_cache(maxsize=16_384)
def _role_by_name(classes: str) -> Role:
    role = NONE
    for name in classes.split():
        words = [word.lower() for word in _WORD.findall(name)]
        if _MODIFIERS.isdisjoint(words) and any(map(_is_boilerplate_word, words)):
            return BOILERPLATE
        if _HEADER_NAME(name):
            role = HEADER
    return role
