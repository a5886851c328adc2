"""A page's headline: the heading that a reader sees, confirmed by the titles that it declares."""

import re
from itertools import islice
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from distcrawl.web.blocks import Block, one_line
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.metadata.site_name import title_parts

_LONGEST = 300
_MOST_HEADINGS = 12  # Of each rank.
_MOST_BLOCKS = 30
_NOT_LETTERS = re.compile(r"[\W_]+")
_LOGO = re.compile(r"logo|brand|(?:site|blog)[-_]?(?:title|name)", re.IGNORECASE).search


class Headline(NamedTuple):
    text: str
    element: LexborNode | None = None


def letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()


def find_headline(
    tree: LexborHTMLParser, declared: Declared, title: str, site: str, blocks: list[Block]
) -> Headline:
    stated = [
        declared.value("headline"),
        declared.first("og:title"),
        declared.first("twitter:title"),
    ]
    titles = [one[:_LONGEST] for one in dict.fromkeys([*stated, title]) if one]
    keys, site_key = [letters(one) for one in titles], letters(site)
    shown = next((b.text for b in blocks if b.tag == "h1" and len(b.text) <= _LONGEST), "")
    shown_key = letters(shown)
    best, best_score = Headline(""), 0.0
    for tag in ("h1", "h2", "h3"):
        for element in islice(tree.tags(tag), _MOST_HEADINGS):
            text = element.text()
            if len(text) > 10 * _LONGEST:
                continue
            key = letters(text)
            is_shown = tag == "h1" and shown_key and shown_key in key
            if is_shown:
                text, key = shown, shown_key
            if not key or len(key) > _LONGEST or key == site_key or _is_logo(element):
                continue
            score = max((_agreement(key, one, site_key) for one in keys), default=0.0)
            if tag == "h1":
                score += 0.6 if is_shown else 0.3
            elif score < 0.4:
                continue
            if score > best_score:
                best, best_score = Headline(text, element), score
        if best_score > 1:
            break
    if best_score > 0.3:
        key = letters(best.text)
        text = next(
            (b.text for b in blocks[:5] if len(b.text) <= _LONGEST and letters(b.text) == key), None
        )
        return Headline(text or _text_of(best), best.element)
    if best.element is not None:
        return Headline(_text_of(best), best.element)
    for one in stated:
        if one and letters(one) != site_key:
            return Headline(_without_site(one, site_key))
    return Headline(_without_site(title, site_key))


def _text_of(headline: Headline) -> str:
    return one_line(headline.text)


def _agreement(key: str, title: str, site: str) -> float:
    """From 0 to 1: how much of the longer of a heading and a title the other is."""
    if site and title != site:
        title = title.removesuffix(site).removeprefix(site)
    if key in title:
        return len(key) / len(title)
    return len(title) / len(key) if title in key else 0.0


def _is_logo(heading: LexborNode) -> bool:
    link = heading.css_first("a")
    if link is not None and (link.attrs.sget("href") == "/" or link.attrs.sget("rel") == "home"):
        return True
    return bool(_LOGO(heading.attrs.sget("class") + heading.attrs.sget("id")))


def _without_site(title: str, site: str) -> str:
    parts = title_parts(title)
    if len(parts) > 1 and letters(parts[-1]) == site:
        return title[: title.rindex(parts[-2]) + len(parts[-2])]
    if len(parts) > 1 and letters(parts[0]) == site:
        return title[title.index(parts[1], len(parts[0])) :]
    return title
