"""Drops the regions that are no part of a page's own text: menus, sidebars, notices and the like.

A name can mislead, so what a region holds is weighed too. A wrapper named after its sidebar holds
the article, and a restaurant's `menu-item` has no links.
"""

import re

from distcrawl.web.blocks import HEADINGS, Region
from distcrawl.web.text.outline import Outline
from distcrawl.web.text.roles import (
    ARTICLE,
    BOILERPLATE,
    COMMENTS,
    CONTROLS,
    FRAME,
    HEADER,
    MENU,
    NOTICE,
    OVERLAY,
    WIDGET,
    flags_by_class,
    names_only_a_widget,
)

_PARAGRAPHS = 300
_LONGEST_TOPIC = 30
_LONG_TEXT = 1_000
_LONGEST_BOX = 2_000  # Of a notice or a form.
_SUSPECT = BOILERPLATE | FRAME | WIDGET | MENU | NOTICE | OVERLAY | CONTROLS | HEADER
_COOKIES = re.compile(r"cookie|çerez|ciastecz|куки|クッキー|쿠키|\bour partners\b").search
_CONSENT = re.compile(
    r"accept|consent|agree|we use|uses? cookies|privacy|browser|web ?si|this site|zustimm|akzept"
    r"|einverstanden|verwende|utili[sz]|acept|usamos|gebruik|używa|korzyst|использ|使用|同意|사용"
).search
_PERSONAL_DATA = re.compile(r"priva|daten|données|datos|dati\b|personal data|隐私|個人情報").search
_LEADS_ELSEWHERE = re.compile(
    r"(?:(?:related|similar|recommended|popular|recent|latest|trending|more)"
    r"(?: (?:articles?|posts?|products?|stories|news|items|content|discussions|threads))?"
    r"|more (?:from|like) .*|you (?:may|might) (?:also |be interested|like).*"
    r"|customers (?:also|who) .*|recently viewed.*|read (?:more|next|also)|most (?:read|popular)"
    r"|(?:customer )?reviews|about the author|share(?: this.*)?|newsletter"
    r"|mehr zum thema|ähnliche \w+|das könnte .*|auch interessant|lesen sie auch"
    r"|weitere (?:artikel|beiträge)|(?:à )?lire aussi|sur le même \w+|articles similaires"
    r"|te puede interesar|leia (?:também|mais)|leggi anche|(?:czytaj|zobacz) (?:też|także|również)"
    r"|читайте также|相关(?:文章|阅读|新闻|推荐)|関連記事)\W*",
    re.IGNORECASE,
).fullmatch


def comments_in(page: Outline, region: Region) -> list[Region]:
    found = []
    for child in region.children:
        if child.role & COMMENTS and not page.has_headline(child) and not _is_topic(page, child):
            found.append(child)
        elif child.children:
            found += comments_in(page, child)
    return found


def drop_boilerplate(page: Outline, parent: Region, in_article: bool) -> None:
    for region in parent.children:
        if (region.role & _SUSPECT and _is_boilerplate(page, region, in_article)) or (
            region.end - region.start > 1 and _leads_elsewhere(page, region)
        ):
            page.drop(region)
        elif region.children:
            drop_boilerplate(page, region, in_article=in_article or region.role & ARTICLE > 0)


def _is_boilerplate(page: Outline, region: Region, in_article: bool) -> bool:
    role, prose, has_headline = region.role, page.prose_in(region), page.has_headline(region)
    if (
        role & (NOTICE | OVERLAY | CONTROLS)
        and not has_headline
        and _asks_consent(page, region, in_article)
    ):
        return True
    is_aside = region.tag in ("aside", "footer") or (role & OVERLAY and role & BOILERPLATE)
    if prose * 2 > page.all_prose and (has_headline or (prose > _LONG_TEXT and not is_aside)):
        return False
    if role & BOILERPLATE:
        return not (in_article and region.tag == "aside" and _is_box_of_facts(page, region))
    if has_headline and (prose or in_article):
        return False
    if role & FRAME or (role & HEADER and not in_article):
        return True
    if role & WIDGET:
        return not (_reads_as_content(page, region, in_article) or _is_topic(page, region))
    if role & MENU:
        has_text = prose or in_article or _has_structure(page, region)
        return not has_text or page.linked_in(region) > 0.3 * page.length_of(region)
    is_form = region.tag == "form" and not has_headline
    return is_form and page.length_of(region) < _LONGEST_BOX and prose * 5 < page.all_prose


def _asks_consent(page: Outline, region: Region, in_article: bool) -> bool:
    role = region.role
    signs = bool(role & NOTICE) + bool(role & OVERLAY) + bool(role & CONTROLS)
    if page.length_of(region) > _LONGEST_BOX * signs**2:
        return False
    if not role & (NOTICE | OVERLAY) and region.end - region.start > 4:
        return False
    if not role & (OVERLAY | CONTROLS):  # A name alone may be that of a policy's own text.
        headline = page.blocks[page.headline].text.lower() if page.headline >= 0 else ""
        if _COOKIES(headline) or (in_article and page.prose_in(region) * 2 > page.all_prose):
            return False
    text = " ".join([block.text for block in page.blocks_in(region)]).lower()
    is_named = role & NOTICE and role & CONTROLS
    return bool((_COOKIES(text) and _CONSENT(text)) or (is_named and _PERSONAL_DATA(text)))


def _reads_as_content(page: Outline, region: Region, in_article: bool) -> bool:
    """Whether a region named like a widget is a section of the text, with nothing to click."""
    if region.role & CONTROLS or page.linked_in(region) * 10 > page.length_of(region):
        return False
    prose = page.prose_in(region)
    if not in_article and not 0 <= page.headline < region.start:
        return False
    if prose * 2 > page.all_prose:
        return True
    if not region.classes or names_only_a_widget(region.classes):
        return prose > _PARAGRAPHS and not page.linked_in(region)
    return (prose > 0 and not page.linked_in(region)) or _has_structure(page, region)


def _is_box_of_facts(page: Outline, region: Region) -> bool:
    facts = sum([block.tag in ("li", "dd", "tr") for block in page.blocks_in(region)])
    return facts > 1 and not page.linked_in(region) and not region.role & CONTROLS


def _is_topic(page: Outline, region: Region) -> bool:
    """Whether its class names what the page is about, as `sponsor` does under "Our sponsors"."""
    if not 0 <= page.headline < region.start:
        return False
    headline = page.blocks[page.headline].text
    return len(headline) < _LONGEST_TOPIC and any(
        flags_by_class("div", word) & (WIDGET | COMMENTS) and word.rstrip("s") in region.classes
        for word in headline.lower().split()
    )


def _has_structure(page: Outline, region: Region) -> bool:
    """A heading with something under it, or rows."""
    tags = [block.tag for block in page.blocks[region.start : min(region.end, region.start + 3)]]
    return len(tags) > 1 and (tags[0] in HEADINGS or "tr" in tags)


def _leads_elsewhere(page: Outline, region: Region) -> bool:
    """Whether it is a box of links under a title such as "You may also like"."""
    title = page.blocks[region.start].text
    return (
        len(title) < 50
        and region.start > page.headline
        and page.linked_in(region) > 0
        and page.prose_in(region) * 2 < page.all_prose
        and _LEADS_ELSEWHERE(title) is not None
    )
