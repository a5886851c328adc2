"""A page's headline: the heading that a reader sees, confirmed by the titles that it declares."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from distcrawl.web.blocks import Block, names, one_line
from distcrawl.web.metadata.declared import Declared, letters
from distcrawl.web.metadata.site_name import title_parts
from distcrawl.web.nodes import Node, Tree

_LONGEST = 300
_MOST_HEADINGS = 12  # Of each rank.
_MOST_NODES = 100  # In a heading.
_FIRST_BLOCKS = 5

# A heading's score is its agreement with a title, from 0 to 1, plus one of these for an h1.
_IN_TEXT, _ELSEWHERE = 0.6, 0.3
_LEAST_AGREEMENT = 0.4  # Of a lower heading.

_UNSEEN = names("button noscript script style svg template")
_HIDING = re.compile(r"hidden|sr-only|screen-?reader|invisible|headerlink|editsection").search
_LOGO = re.compile(r"logo|brand|(?:site|blog)[-_]?(?:title|name)", re.IGNORECASE).search
_HOME = re.compile(r"(?:https?://[^/]+/?|/)(?:index\.\w+)?").fullmatch


class Headline(NamedTuple):
    text: str
    element: Node | None = None


def find_headline(
    tree: Tree, declared: Declared, title: str, site: str, blocks: list[Block]
) -> Headline:
    if plain := _plain_case(tree, title, blocks):
        return plain
    site = letters(site)
    stated = [declared.value("headline"), *declared.contents("og:title", "twitter:title")][:3]
    stated = [one for one in stated if letters(one) not in ("", site)]
    bare = {one: _without_site(one, site) for one in dict.fromkeys([*stated, title])}
    titles = [one[:_LONGEST] for one in dict.fromkeys(bare.values())]
    keys = [letters(one) for one in titles]
    # A heading reads as it does in the text, which knows more of what is hidden.
    shown = [*blocks[:_FIRST_BLOCKS], *islice((b for b in blocks if b.tag == "h1"), 1)]
    in_text = {letters(block.text): block for block in shown if len(block.text) <= _LONGEST}
    best, best_score = Headline(""), 0.0
    for tag in ("h1", "h2", "h3"):
        for element in tree.tags(tag)[:_MOST_HEADINGS]:
            pieces = list(_pieces(element))
            key = letters(text := "".join(pieces))
            if not 0 < len(key) <= _LONGEST or (key == site and key not in in_text):
                continue
            score = max([_agreement(key, one) for one in keys])
            if tag == "h1":
                score += _IN_TEXT if key in in_text else _ELSEWHERE
            elif score < _LEAST_AGREEMENT:
                is_first = blocks and key in in_text and in_text[key] is blocks[0]
                score = _LEAST_AGREEMENT if is_first else 0
            if score > best_score and not _is_logo(element):
                text = in_text[key].text if key in in_text else one_line(text)
                best, best_score = Headline(_less_kicker(text, pieces, keys), element), score
                if score >= 1 + _IN_TEXT * (tag == "h1"):  # No other can do better.
                    break
        if best_score > _IN_TEXT + _LEAST_AGREEMENT / 2:
            break
    if best_score > _LEAST_AGREEMENT:
        return best
    for element in tree.tags("h4")[:_MOST_HEADINGS]:
        if (key := letters(text := "".join(_pieces(element)))) and key in keys:
            return Headline(one_line(text), element)
    # Old layouts set the headline in a cell or a paragraph.
    parts = {*keys, *(letters(max(title_parts(one), key=len, default="")) for one in titles)}
    text = next((block.text for key, block in in_text.items() if key and key in parts), "")
    if not text and best.element is None:
        text = bare[stated[0]] if stated else ""
    return Headline(text, best.element) if text else best


def _plain_case(tree: Tree, title: str, blocks: list[Block]) -> Headline | None:
    """Most often the text begins with the page's first h1, and that is most of the title."""
    if blocks and blocks[0].tag == "h1" and (text := blocks[0].text) in title:
        element = tree.css_first("h1") if len(title) < 2 * len(text) <= 2 * _LONGEST else None
        if element is not None and element.text().strip() == text:
            return Headline(text, element)
    return None


def _pieces(heading: Node) -> Iterator[str]:
    pending = [heading]
    for _ in range(_MOST_NODES):
        if not pending:
            return
        node = pending.pop()
        if node is not heading and (following := node.next) is not None:
            pending.append(following)
        if (text := node.text_content) is not None:
            yield text
        elif node is heading or (node.is_element_node and not _is_unseen(node)):
            if node.tag in ("br", "div", "p", "small"):
                yield " "
            if (child := node.first_child) is not None:
                pending.append(child)


def _is_unseen(element: Node) -> bool:
    return element.tag in _UNSEEN or bool(_HIDING(element.attrs.sget("class")))


def _less_kicker(text: str, pieces: list[str], keys: list[str]) -> str:
    """A heading may hold a section's name or a subtitle in an element of its own."""
    if len(pieces) > 1 and letters(text) not in keys:
        longest = max(pieces, key=lambda piece: len(piece.strip()))
        if letters(longest) in keys and (pieces[0].strip() or len(pieces) > 2):
            return one_line(longest)
    return text


def _agreement(key: str, title: str) -> float:
    """How much of the longer of a heading and a title the other is."""
    if key in title:
        return len(key) / len(title)
    return len(title) / len(key) if title in key else 0.0


def _is_logo(heading: Node) -> bool:
    link = (
        heading.parent if heading.parent and heading.parent.tag == "a" else heading.css_first("a")
    )
    if link is not None and (_HOME(link.attrs.sget("href")) or link.attrs.sget("rel") == "home"):
        return True
    return bool(_LOGO(heading.attrs.sget("class") + heading.attrs.sget("id")))


def _without_site(title: str, site: str) -> str:
    parts = title_parts(title) if site and site in letters(title) else []
    if len(parts) > 1 and letters(parts[-1]) == site:
        return title[: title.rindex(parts[-2], 0, title.rindex(parts[-1])) + len(parts[-2])]
    if len(parts) > 1 and letters(parts[0]) == site:
        return title[title.index(parts[1], len(parts[0])) :]
    return title
