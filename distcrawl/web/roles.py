"""What an element's tag and attributes say about it: content, furniture, or hidden."""

import re
from enum import IntEnum
from functools import lru_cache

from distcrawl.web.names import names


class Role(IntEnum):
    NONE = 0
    ARTICLE = 1
    HEADER = 2  # Furniture, unless it heads an article.
    FURNITURE = 3  # Menus, sidebars, footers and the like.


NONE, ARTICLE, HEADER, FURNITURE = Role  # Looking a member up in its class is slow.

Attributes = dict[str, str | None]

_BY_TAG = {
    "article": ARTICLE,
    "header": HEADER,
    **dict.fromkeys(names("aside dialog footer nav noscript search"), FURNITURE),
}
_FURNITURE_ROLES = names(
    "alertdialog banner complementary contentinfo dialog menu menubar navigation search toolbar"
)
_FURNITURE_WORD = re.compile(
    r"(?:main|top|sub|site|side|left|right|global|bottom)?(?:nav|navi|navbar|navigation|menus?)"
    r"|nav(?:header|links)|\w*(?:sidebar|footer|breadcrumbs?|crumbs?)|foot|topbar|toolbar|masthead"
    r"|ads?|advert\w*|sponsor\w*|promo|cookies?|consent|popup|modal|newsletter|subscribe|login"
    r"|share|sharing|sharedaddy|social|related\w*|recommend\w*|comments?|commentlist|disqus"
    r"|pagination|pager|copyright|skip|docnav"
).fullmatch
_HEADER_NAME = re.compile(r"(?:(?:site|page|global|main|top)[-_]?)?header", re.I).fullmatch
# A class such as `has-sidebar` or `tag-social` describes the content that it wraps.
_DESCRIBING = names("has no with without tag category is show hide enable enabled")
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
_TELLING = names("aria-hidden hidden id role style")  # The attributes that matter beside `class`.
_LONGEST_NAME = 300  # Bounds the caches.


def role_if_shown(tag: str, attributes: Attributes) -> Role | None:
    """The role of a block element; None if it is hidden."""
    if _TELLING.isdisjoint(attributes):
        return _role_by_class(tag, (attributes.get("class") or "")[:_LONGEST_NAME])
    return None if is_hidden(attributes, True) else _role_of(tag, attributes)


def is_hidden(attributes: Attributes, is_block: bool) -> bool:
    """Whether a reader never sees the element. Blocks that scripts may reveal are furniture."""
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
    if attributes.get("role") in _FURNITURE_ROLES or attributes.get("aria-hidden") == "true":
        return FURNITURE
    if (style := attributes.get("style")) and _INVISIBLE(style):
        return FURNITURE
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
def _means_furniture(word: str) -> bool:
    return bool(_FURNITURE_WORD(word))


@lru_cache(maxsize=16_384)
def _role_by_name(classes: str) -> Role:
    role = NONE
    for name in classes.split():
        words = [word.lower() for word in _WORD.findall(name)]
        if _DESCRIBING.isdisjoint(words) and any(map(_means_furniture, words)):
            return FURNITURE
        if _HEADER_NAME(name):
            role = HEADER
    return role
