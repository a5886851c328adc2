"""Which of a page's blocks are its main content.

Start from the element that the page calls main, or else the body. Leave out the boilerplate.
Narrow down to the element that holds most of the prose. A step is skipped if it would leave
nothing, so a page that shows any text has some.
"""

from dataclasses import dataclass
from itertools import accumulate, compress
from operator import mul
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from distcrawl.web.blocks import (
    ARTICLE,
    CONTROLS,
    HEADER,
    HEADINGS,
    UNSEEN,
    Block,
    Region,
    is_hidden,
    linked_length,
    names,
    split_blocks,
)

# Lengths are in UTF-8 bytes, by which a Chinese sentence weighs about as much as an English one.
_SENTENCE = 50
_ARTICLE = 1_000
_MOST = 0.7

_MAIN = "main,[role=main]"
_SKIPPED = UNSEEN | CONTROLS
_CONTAINERS = names("article center div form main section table tbody td tr")
_NOT_MENUS = HEADINGS | {"dt", "pre"}


@dataclass(frozen=True, slots=True)
class TextOptions:
    """TEXT_FORMAT, CONTENT_SELECTOR and EXCLUDE_SELECTOR. An empty selector is none."""

    markdown: bool = False
    content_selector: str = ""
    exclude_selector: str = ""


class Text(NamedTuple):
    plain: str  # The blocks, one to a line.
    markdown: str | None  # Only where the options ask for it.
    blocks: list[Block]  # The main content.
    all_blocks: list[Block]  # Those that it was chosen from.


def is_selector(selector: str) -> bool:
    """Whether this is a CSS selector, or a list of them, that can choose elements."""
    try:
        LexborHTMLParser("").css_first(selector)
    except (SelectolaxError, UnicodeError):
        return False
    return True


def read_text(tree: LexborHTMLParser, options: TextOptions, url: str) -> Text:
    """The main text of the page at `url`. The tree is left as it is."""
    blocks, all_blocks = main_blocks(tree)
    plain = "\n".join([block.text for block in blocks])
    return Text(plain, plain if options.markdown else None, blocks, all_blocks)


def main_blocks(tree: LexborHTMLParser) -> tuple[list[Block], list[Block]]:
    """The blocks of the main content in order, and all those that they were chosen from."""
    body = tree.body
    if body is None:
        return [], []
    main = body.css_first(_MAIN)
    if main is not None and is_hidden(main.attributes, True):
        main = next((one for one in body.css(_MAIN) if not is_hidden(one.attributes, True)), None)
    if main is not None:
        blocks, regions = split_blocks(main, _SKIPPED)
        if content := _content(blocks, regions, is_main=True):
            return content, blocks
    blocks, regions = split_blocks(body, _SKIPPED)
    content = _content(blocks, regions, is_main=False) or blocks or split_blocks(body, UNSEEN)[0]
    return content, blocks


def _content(blocks: list[Block], regions: list[Region], *, is_main: bool) -> list[Block]:
    prose = _prose_lengths(blocks)
    kept = _outside_boilerplate(blocks, regions, prose, is_main)
    prose = list(map(mul, prose, kept))
    is_index = sum(prose) <= linked_length(compress(blocks, kept)) / 5  # Links are its content.
    start, end = (0, len(blocks)) if is_index else _narrow(blocks, regions, prose)
    content = list(compress(blocks[start:end], kept[start:end]))
    if not is_main and sum(prose) > linked_length(content):
        content = _without_outer_links(content)
    if start and not any(block.tag == "h1" for block in content):
        headlines = [blocks[i] for i in range(start) if kept[i] and blocks[i].tag in ("h1", "h2")]
        content[:0] = [block for block in headlines if block.tag == "h1"][-1:] or headlines[-1:]
    return content


def _prose_lengths(blocks: list[Block]) -> list[int]:
    lengths = []
    for tag, text, linked in blocks:
        length = 0
        if linked * 2 <= len(text) and tag not in HEADINGS:
            length = len(text) if text.isascii() else len(text.encode())
            if linked:
                length -= length * linked // len(text)
        lengths.append(length if length >= _SENTENCE else 0)
    return lengths


def _is_links(block: Block) -> bool:
    return block.link_length * 2 > len(block.text)


def _without_outer_links(blocks: list[Block]) -> list[Block]:
    """Drop the menus that no markup identifies: runs of links before and after the text."""
    start, end = 0, len(blocks)
    while start < end and _is_links(blocks[start]) and blocks[start].tag not in _NOT_MENUS:
        start += 1
    while start < end and _is_links(blocks[end - 1]) and blocks[end - 1].tag not in _NOT_MENUS:
        end -= 1
    is_section = start < end and blocks[end - 1].tag in HEADINGS  # Such as "See also".
    return blocks[start:] if is_section else blocks[start:end]


def _outside_boilerplate(
    blocks: list[Block], regions: list[Region], prose: list[int], is_main: bool
) -> list[bool]:
    kept = [True] * len(blocks)
    marked = [region for region in regions if region.role]
    if all(region.role is ARTICLE for region in marked):
        return kept
    prose_before = [0, *accumulate(prose)]
    headlines_before = [0, *accumulate([block.tag == "h1" for block in blocks])]
    dropped_from = article_from = len(blocks)
    for start, end, _, tag, _, role in reversed(marked):  # Outer before inner, last to first.
        if start >= dropped_from:
            continue
        if role is ARTICLE:
            article_from = min(article_from, start)
            continue
        if role is HEADER and (is_main or start >= article_from):
            continue
        # A wrapper named after its sidebar, or a menu left unclosed, holds the content too.
        length = prose_before[end] - prose_before[start]
        has_headline = headlines_before[end] > headlines_before[start]
        is_long = length > _ARTICLE and tag not in ("aside", "footer")
        if length * 2 > prose_before[-1] and (is_long or has_headline):
            continue
        kept[start:end] = [False] * (end - start)
        dropped_from = start
    return kept


def _narrow(blocks: list[Block], regions: list[Region], prose: list[int]) -> tuple[int, int]:
    """The range of the innermost container with most of the prose and no similar sibling."""
    before = [0, *accumulate(prose)]
    start, end = 0, len(prose)
    last = len(regions)
    while True:
        children = _children(regions, start, last)
        lengths = [before[regions[i].end] - before[regions[i].start] for i in children]
        if not children or (most := max(lengths)) < before[-1] * _MOST:
            return start, end
        last = children[lengths.index(most)]
        best = regions[last]
        if best.tag not in _CONTAINERS or before[end] - before[start] - sum(lengths) > 0:
            return start, end
        for index, length in zip(children, lengths, strict=True):
            if index != last and _belongs_with(best, regions[index], blocks, has_prose=length > 0):
                return start, end
        start, end = best.start, best.end


def _belongs_with(best: Region, other: Region, blocks: list[Block], *, has_prose: bool) -> bool:
    """Whether a region beside the best one is part of the same text."""
    if other.role >= HEADER:
        return False
    if other.classes == "toc" or any(b.tag == "pre" for b in blocks[other.start : other.end]):
        return True
    if (other.tag, other.classes) == (best.tag, best.classes):
        return has_prose or blocks[other.start].tag == blocks[best.start].tag in HEADINGS
    return has_prose and other.tag not in _CONTAINERS and other.tag != "figure"


def _children(regions: list[Region], start: int, parent: int) -> list[int]:
    """The indices of the regions directly inside `regions[parent]`, last first."""
    children = []
    index = parent - 1
    while index >= 0 and regions[index].start >= start:
        children.append(index)
        index = regions[index].first_inner - 1
    return children
