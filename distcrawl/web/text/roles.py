"""What an element's tag and attributes say about it: its role in the page, and how it is shown.

Style sheets are not read, so this rests on ARIA, inline styles and the usual class names. The
answer is a set of flags in an int, which is several times quicker than an enum.
"""

import re
from functools import lru_cache

from distcrawl.web.blocks import names
from distcrawl.web.nodes import Attributes

# Roles.
ARTICLE = 1 << 0
BODY = 1 << 1  # Named as the text of an article.
HEADER = 1 << 2  # Boilerplate, unless it heads an article.
MENU = 1 << 3  # Named as a menu, which a restaurant's is too.
DETAIL = 1 << 4  # About an article, but not of its text: bylines, captions, tags.
COMMENTS = 1 << 5
WIDGET = 1 << 6  # Named as sharing, advertising or the like, by a word that has other uses.
FRAME = 1 << 7  # Named as a sidebar, a footer or a pop-up.
BOILERPLATE = 1 << 8  # By its tag or ARIA role.
NOTICE = 1 << 9  # Named after cookies or consent.
OVERLAY = 1 << 10  # Named or placed as a bar or a dialog over the page.
CONTROLS = 1 << 11  # It holds a button or a field. The walk sets this and the next.
PICTURE = 1 << 12
ROLES = (1 << 13) - 1
# How it is shown.
HIDDEN = 1 << 13
OBSCURED = 1 << 14  # Invisible, or hidden from screen readers. Scripts often undo that.
PANEL = 1 << 15  # Of tabs or an accordion, so a reader can open it.
OPENER = 1 << 16  # It names the panel that it opens.
TABULAR = 1 << 17  # A table, row or cell by its ARIA role.
BLOCK = 1 << 18
ROW = 1 << 19  # Its children are set apart: flex or grid.
SPACED = 1 << 20
RAISED = 1 << 21
LOWERED = 1 << 22
GUTTER = 1 << 23  # Perhaps line numbers.
FORMULA = 1 << 24

TABLE_TAGS = {
    **dict.fromkeys(("table", "grid"), "table"),
    **dict.fromkeys(("columnheader", "rowheader"), "th"),
    **dict.fromkeys(("cell", "gridcell"), "td"),
    "row": "tr",
}

BY_TAG = {
    "article": ARTICLE,
    "header": HEADER,
    "figcaption": DETAIL,
    "dd": PANEL,
    "sup": RAISED,
    "sub": LOWERED,
    **dict.fromkeys(names("aside footer nav search"), BOILERPLATE),
    "dialog": BOILERPLATE | OVERLAY,
}
_BY_ARIA_ROLE = {
    "tabpanel": PANEL,
    **dict.fromkeys(TABLE_TAGS, TABULAR),
    **dict.fromkeys(names("alertdialog dialog tooltip"), BOILERPLATE | OVERLAY),
    **dict.fromkeys(
        names("banner complementary contentinfo listbox menu menubar navigation search toolbar"),
        BOILERPLATE,
    ),
}
_BY_ITEMPROP = {"articleBody": BODY, "comment": COMMENTS, "author": DETAIL}
_BY_CLASS = {
    **dict.fromkeys(
        names(
            "hidden hide d-none sr-only visually-hidden visuallyhidden screen-reader-text"
            " headerlink mw-editsection MathJax_Preview"
        ),
        HIDDEN,
    ),
    **dict.fromkeys(names("block d-block"), BLOCK),
    **dict.fromkeys(names("flex d-flex inline-flex d-inline-flex grid d-grid"), ROW),
    **dict.fromkeys(
        [
            "badge",
            "inline-block",
            "d-inline-block",
            *[f"m{side}-{n}" for side in "lrxse" for n in range(1, 6)],
        ],
        SPACED,
    ),
    **dict.fromkeys(names("ln lnt gl"), GUTTER),
}
_WORDS = {
    MENU: r"(?:main|top|sub|site|side|left|right|global|bottom|mega)?"
    r"(?:navi?|navbar|navigation|menus?)|nav(?:header|links)|docnav",
    FRAME: r"\w*(?:sidebar|footer|breadcrumbs?)|foot|topbar|toolbar|masthead|popup|drawer|noprint"
    r"|pagination|pager|paging|nocontent|sharedaddy|sociable|addthis|outbrain|taboola|paywall",
    WIDGET: r"ads?|advert\w*|werbung|anzeige|sponsor\w*|promo|modal|dialog|newsletter|subscribe"
    r"|subscription|signup|login|share|sharing|social|related\w*|recommend\w*|similar|recirc\w*"
    r"|trending|popular|upsells?|copyright|skip|filters|facets?|feedback|crumbs?",
    COMMENTS: r"comments?|commentlist|disqus|respond|reviews"
    r"|kommentare?|commentaires?|comentarios?",
    DETAIL: r"byline|\w*caption|credits?|legend|tags|taglist|(?:post)?meta(?:data)?|authors?|autor"
    r"|bio|date|dateline|timestamp|rating|gallery|slideshow|carousel|cta|contact|kontakt|disclaimer",
    NOTICE: r"cookie\w*|consent|gdpr|cmp|cc|privacy|onetrust",
    OVERLAY: r"banner|bar|notice|overlay|toast",
    PANEL: r"accordion|collapse|collapsible|tabs?|pane|tabpanel|tabcontent|faq|answer",
    GUTTER: r"linenos?|linenodiv|linenum|linenumber|gutter",
    FORMULA: r"math|tex|latex|equation|formula",
}
_BY_WORD = re.compile("|".join(f"({words})" for words in _WORDS.values())).fullmatch
_WORD_FLAGS = (0, *_WORDS)
_BY_NAME = re.compile(
    r"((?:(?:site|page|global|main|top)[-_]?)?header)"
    r"|((?:\w+[-_]+)?(?:article|entry|post|story|news|blog)[-_]*(?:body|content|text))"
    r"|(.*(?:line|ln|blob)[-_]?(?:num|number|numbers|no))"
).fullmatch
_NAME_FLAGS = (0, HEADER, BODY, GUTTER)
_NAME_ENDS = ("header", "body", "content", "text", "num", "number", "numbers", "no")
_PARTS = names(
    "area article articles block bottom box buttons card container content entry form icons inline"
    " inner item links list media module panel post posts section slot stories text this tools top"
    " unit widget wrap wrapper"
)
# A class such as `has-sidebar` or `tag-social` describes the content that it wraps.
_MODIFIERS = names("has no with without tag category is show hide enable enabled")
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
# A section's id is made from its heading, which may well be "Comments".
_SECTION = re.compile(r"sect|chapter|refentry|appendix|table|example|figure").search
_NOTE = re.compile(r"note|\btip|warning|caution|admonition|callout").search
_NAMED_BY_ID = names("div ul td table form")
_SHOWN_WHEN_WIDE = re.compile(r"\b(?:sm|md|lg|xl)[:-](?:block|flex|grid|inline|table)").search
_BY_STYLE = re.compile(
    r"(?<![\w-])(?:display\s*:\s*(?:(none)|(flex|grid)|(inline-(?:flex|grid))|(block|list-item|table))"
    r"|(visibility\s*:\s*hidden)|(position\s*:\s*(?:fixed|sticky))|(vertical-align\s*:\s*super)"
    r"|((?:margin|padding)-(?:left|right|inline)[\w-]*\s*:\s*(?:0?\.)?[1-9]|display\s*:\s*inline-b)"
    r"|(user-select\s*:\s*none))"
).finditer
_STYLE_FLAGS = (0, HIDDEN, BLOCK | ROW, ROW, BLOCK, OBSCURED, OVERLAY, RAISED, SPACED, GUTTER)
LONGEST_VALUE = 300  # Of a value that is read. It bounds the caches.


def flags_of(tag: str, attributes: Attributes) -> int:
    classes = attributes.get("class") or ""
    flags = flags_by_class(tag, classes[:LONGEST_VALUE])
    if (name := attributes.get("id")) and tag in _NAMED_BY_ID and not _SECTION(classes):
        flags |= _by_name(name[:LONGEST_VALUE]) & (ROLES | PANEL)
    if style := attributes.get("style"):
        flags |= _by_style(style[:LONGEST_VALUE])
    if role := attributes.get("role"):
        flags |= _BY_ARIA_ROLE.get(role, 0)
        if role == "note":
            flags &= ~BOILERPLATE
    if itemprop := attributes.get("itemprop"):
        flags |= _BY_ITEMPROP.get(itemprop, 0)
    if "hidden" in attributes and attributes["hidden"] != "until-found":
        flags |= HIDDEN
    if "aria-controls" in attributes:
        flags |= OPENER
    if attributes.get("aria-hidden") == "true":
        flags |= OBSCURED
    return flags


@lru_cache(maxsize=16_384)
def flags_by_class(tag: str, classes: str) -> int:
    flags = BY_TAG.get(tag, 0)
    for name in classes.split():
        flags |= _by_name(name)
    if flags & HIDDEN and _SHOWN_WHEN_WIDE(classes):
        flags ^= HIDDEN
    if flags & ARTICLE:  # Its classes list its tags and categories.
        flags &= ~(FRAME | WIDGET | MENU | DETAIL | NOTICE | OVERLAY)
    elif tag == "aside" and _NOTE(classes):
        flags &= ~BOILERPLATE
    return flags


@lru_cache(maxsize=32_768)
def _by_name(name: str) -> int:
    flags = _BY_CLASS.get(name, 0)
    lower = name.lower()
    if lower.endswith(_NAME_ENDS) and (found := _BY_NAME(lower)):
        flags |= _NAME_FLAGS[found.lastindex or 0]
    words = name.replace("_", "-").split("-") if name == lower else _WORD.findall(name)
    if _MODIFIERS.isdisjoint(words):
        for word in words:
            flags |= _by_word(word)
    return flags


@lru_cache(maxsize=16_384)
def _by_word(word: str) -> int:
    found = _BY_WORD(word.lower().rstrip("0123456789"))
    return _WORD_FLAGS[found.lastindex or 0] if found else 0


@lru_cache(maxsize=4096)
def _by_style(style: str) -> int:
    flags = 0
    for found in _BY_STYLE(style.lower()):
        flags |= _STYLE_FLAGS[found.lastindex or 0]
    return flags


def names_only_a_widget(classes: str) -> bool:
    """True of `share` and `share-box`, but not of `share-price`."""
    return any(
        _by_name(name) & WIDGET
        and all(word.lower() in _PARTS or _by_word(word) for word in _WORD.findall(name))
        for name in classes[:LONGEST_VALUE].split()
    )


def number_in(value: str | None) -> int:
    """Of an attribute such as colspan or start, whose default is 1."""
    return int(value[:6]) if value and (value := value.strip()).isdecimal() else 1
