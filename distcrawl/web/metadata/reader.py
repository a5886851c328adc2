"""A page's metadata, from the tree that its text came from. None means that it does not say."""

from collections.abc import Callable
from typing import NamedTuple

from distcrawl.web.blocks import Block
from distcrawl.web.metadata.author import find_author
from distcrawl.web.metadata.byline import Byline
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.metadata.headline import find_headline
from distcrawl.web.metadata.language import detect_language
from distcrawl.web.metadata.published import find_published
from distcrawl.web.nodes import Tree

_MONTH_FIRST = ("en-us", "en-ph")
_EITHER_ORDER = ("", "en", "en-ca")


class Metadata(NamedTuple):
    headline: str | None = None
    author: str | None = None
    published: str | None = None  # YYYY-MM-DD.
    language: str | None = None  # ISO 639-1.
    description: str | None = None
    canonical: str | None = None


def read_metadata(
    tree: Tree,
    declared: Declared,
    blocks: list[Block],
    url: str,
    title: str,
    site: str,
    resolve: Callable[[str], str | None],
) -> Metadata:
    """`site` is the site's name, if the page shows it. `resolve` makes a reference absolute."""
    locale = (tree.root and tree.root.attrs.sget("lang")) or declared.first("og:locale")
    locale = locale.strip().lower().replace("_", "-")
    prose = [block.text for block in blocks if block.tag != "pre"]
    language = detect_language(prose or [title], locale.partition("-")[0])
    if language and not locale.startswith(language):
        locale = language
    day_first = None if locale in _EITHER_ORDER else locale not in _MONTH_FIRST
    headline = find_headline(tree, declared, title, site, blocks)
    byline = Byline(tree, headline.element, blocks)
    description = declared.first("description", "og:description", "twitter:description")
    return Metadata(
        headline=headline.text or None,
        author=find_author(declared, byline, site),
        published=find_published(declared, byline, url, day_first),
        language=language,
        description=description or declared.value("description") or None,
        canonical=resolve(href) if (href := _canonical_href(tree)) else None,
    )


def _canonical_href(tree: Tree) -> str:
    link = tree.css_first("link[rel~=canonical i]")
    return "" if link is None else link.attrs.sget("href").strip()
