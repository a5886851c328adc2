"""The text-structure tree: a page's title, headings, paragraphs and clauses, less its template."""

import re
from dataclasses import dataclass
from itertools import chain, compress

from distcrawl.web.blocks import HEADINGS, Block, linked_length
from distcrawl.web.neardup.clauses import level, split_clauses
from distcrawl.web.neardup.template import Templates
from distcrawl.web.page import Page

# Lengths are in UTF-8 bytes, by which a Chinese sentence weighs about as much as an English one.
SHORTEST_PARAGRAPH = 30
SHORTEST_TEXT = 250
FEWEST_CLAUSES = 5
MOST_LINKED = 0.3  # Of a paragraph's characters.

_SITE = re.compile(r"\w+://(?:www\.)?([^/?#]+)").match


Paragraph = tuple[str, list[bytes]]  # Its tag and its clauses.


@dataclass(frozen=True, slots=True)
class TextTree:
    title: bytes
    headings: list[bytes]
    paragraphs: list[Paragraph]
    clauses: list[bytes]  # Of all paragraphs, each once.
    text: bytes  # Those clauses, one to a line.
    is_listing: bool

    @property
    def is_short(self) -> bool:
        return len(self.text) < SHORTEST_TEXT or len(self.clauses) < FEWEST_CLAUSES


def site_of(url: str) -> str:
    """A URL's host and port, without `www.`. Any other name is a site of its own."""
    return found[1].lower() if (found := _SITE(url)) else url


def build_tree(url: str, page: Page, templates: Templates) -> TextTree:
    """`templates` learns from the page."""
    site, title = site_of(url), b"".join(level([page.title]))
    is_known = templates.knows(site)
    main = _prose(page.blocks)
    around = main if len(page.all_blocks) == len(page.blocks) else _prose(page.all_blocks)
    template = templates.learn(site, title, main, () if around is main else around)
    own = {text: tag for text, tag in main.items() if text not in template} if template else main
    if is_known and len("".join(own).encode()) < SHORTEST_TEXT:
        # What passed for main content was template or next to nothing, so the text is beside it.
        own = {text: tag for text, tag in around.items() if text not in template}
    by_paragraph = split_clauses(own)
    paragraphs = list(compress(zip(own.values(), by_paragraph, strict=False), by_paragraph))
    clauses = list(dict.fromkeys(chain.from_iterable(by_paragraph)))
    return TextTree(
        title=title,
        headings=level([block.text for block in page.blocks if block.tag in HEADINGS]),
        paragraphs=paragraphs,
        clauses=clauses,
        text=b"\n".join(clauses),
        is_listing=2 * linked_length(page.blocks) > len(page.text),
    )


def _prose(blocks: list[Block]) -> dict[str, str]:
    """Each paragraph's text, with its tag."""
    return {
        text: tag
        for tag, text, link_length in blocks
        if (not link_length or link_length <= MOST_LINKED * len(text))
        and (len(text) >= SHORTEST_PARAGRAPH or len(text.encode()) >= SHORTEST_PARAGRAPH)
        and tag not in HEADINGS
    }
