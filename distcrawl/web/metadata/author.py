"""Who wrote a page, by its own word. Several names are joined by semicolons."""

import re
from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborNode

from distcrawl.web.blocks import names, one_line
from distcrawl.web.metadata.byline import LONGEST_LINE, Byline, marks_of
from distcrawl.web.metadata.dates import dates_in
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.metadata.headline import letters

_META = (
    "citation_author",
    "author",
    "article:author",
    "dc.creator",
    "dcterms.creator",
    "parsely-author",
    "sailthru.author",
    "byl",
)
_MOST_AUTHORS = 50
_MOST_WORDS = 6
_MARK = re.compile(r"author(?!i[tz])|autor(?![eu])|auteur|byline|writer").search
_OTHER_MARK = re.compile(
    r"bio|desc|avatar|image|img|photo|role|job|title|label|social|follow|twitter|date"
).search
_BY = (
    r"(?:(?:(?:written|posted|published|story|words|text|geschrieben|verfasst|erstellt|veröffentlicht|gepostet|ein \w+|beitrag|escrito|publicado|écrit|publié|posté) )?"
    r"(?:by|von|par|por|door)\b:?|(?:authors?|autor(?:in|en|a|ka)?|auteure?|autore|text|tekst|автор|作者|记者|記者|撰文|著者) ?[:：]|文 ?[/／])"
)
_LEADING = re.compile(
    rf"^\W*(?:{_BY}|(?:about|über)(?: the author| den autor)?\b:?|author\b|autor(?:in)?\b)\s*",
    re.IGNORECASE,
)
_IN_LINE = re.compile(
    rf"(?:^|[|·•–—/,\d]|\bUhr|\b[ap]m|[\u4e00-\u9fff]\s)\s*{_BY}\s*(.+)", re.IGNORECASE
).search
_END = re.compile(
    r"[|·•(@\d]|\s[-–—/]\s|\s(?:on|am|in|at|le|el|for|für|published|posted|updated)\b|\s\S+[:：]"
)
_AND = re.compile(r"\s*(?:[,;、]|\s(?:and|und|et|y|&)\s)\s*")
_PARTICLES = names(
    "von van de der den da di du del della dos la le al el bin ben ten ter zu of the"
)
_NOBODY = names(
    "unknown anonymous null none undefined author autor admin administrator user webmaster"
)


def find_author(declared: Declared, byline: Byline, site: str) -> str | None:
    of_site = None
    for found in _candidates(declared, byline):
        if people := [name for name in found if letters(name) != letters(site)]:
            return joined(people)
        of_site = of_site or joined(found)
    return of_site


def joined(authors: Iterable[str]) -> str | None:
    return "; ".join(list(dict.fromkeys(authors))[:_MOST_AUTHORS]) or None


def _candidates(declared: Declared, byline: Byline) -> Iterator[list[str]]:
    for texts in declared.values("author"):
        yield stated_names(texts)
    elements, lines = byline.near
    yield _marked_names([one for one in elements if _is_marked(one)])
    for line in lines:
        if match := _IN_LINE(one_line(line)):
            yield _shown_names(match[1], True)
    for name in _META:
        yield stated_names(declared.contents(name))
    yield _marked_names([one for one in byline.marked if _is_marked(one) and byline.is_own(one)])


def stated_names(texts: Iterable[str]) -> list[str]:
    """Of values that are meant to be names. Templates put addresses and defaults there too."""
    found = (_LEADING.sub("", text).partition(" | ")[0] for text in texts)
    return [name for name in found if _may_be_name(name)]


def _may_be_name(name: str) -> bool:
    is_address = "://" in name or "@" in name or name.startswith(("/", "www.", "{"))
    return (
        len(name) <= LONGEST_LINE
        and any(map(str.isalpha, name))
        and not is_address
        and name.lower() not in _NOBODY
    )


def _is_marked(element: LexborNode) -> bool:
    return any(
        _MARK(mark) and not _OTHER_MARK(mark) for mark in marks_of(element).split()
    ) and element.tag not in ("article", "body")


def _marked_names(elements: list[LexborNode]) -> list[str]:
    for element in elements:
        inner = element.css("[itemprop~=name],[rel~=author],[class*=name i],.fn")
        for parts in (inner[:10], element.css("a")[:10], [element]):
            found = [name for one in parts for name in _shown_names(_text_of(one), False)]
            if found:
                return found
    return []


def _text_of(element: LexborNode) -> str:
    text = element.attrs.sget("content") or one_line(element.text(separator=" "))
    if len(text) > LONGEST_LINE:
        return ""
    match = _IN_LINE(text)
    return match[1] if match else _LEADING.sub("", text)


def _shown_names(text: str, strict: bool) -> list[str]:
    """The names with which a text begins."""
    if date := next(dates_in(text, True), None):
        text = text[: date.start]
    found = []
    for part in _AND.split(_END.split(text, 1)[0]):
        words = part.strip(" :-–—/›»").split()
        if not (0 < len(words) <= _MOST_WORDS and _may_be_name(name := " ".join(words))):
            break
        if len(words) > 1 and any(word[0].islower() and word not in _PARTICLES for word in words):
            break
        if found and len(words) == 1 and name.isascii():
            break
        found.append(name)
    return found
