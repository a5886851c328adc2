"""The day on which a page was published. A date that it only mentions is not that."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from functools import lru_cache
from itertools import islice

from distcrawl.web.blocks import one_line
from distcrawl.web.metadata.byline import LONGEST_LINE, Byline, Marked, is_small
from distcrawl.web.metadata.dates import dates_in, read_date
from distcrawl.web.metadata.declared import MOST_SOURCES, Declared
from distcrawl.web.nodes import Node

_META = re.compile(r"pub(?:lish|_?date|lication)|issued|created|release_?date").search
_VAGUE_META = ("date", "dc.date", "dcterms.date", "citation_date", "sailthru.date", "og:date")
_IN_URL = re.compile(r"/((?:19|20)\d\d)([-/])(\d\d)\2(\d\d)[-/_](?!page/)[^?]{4}").search
_IN_UTC = re.compile(r"T(?:0[0-7]|1[6-9]|2\d):[\d:.]+(?:Z|[+-]00:?00)$").search  # Near midnight.
_MARKED = "time,[itemprop~=datePublished],[class*=date i],[class*=meta]"
_MARK = re.compile(
    r"(?<!vali)(?<!candi)date|datum|publish|posted|submitted|time(?![lt])|meta"
).search
_OTHER_MARK = re.compile(r"modif|update|start|(?<![a-z])end|expir|today|current|birth").search

# What may stand before a date.
SAYS_PUBLISHED = re.compile(
    r"\b(?:publi(?:sh|z|cad|cat|cer|é|k)|posted|written|veröffentlich|erstellt|geschrieben|verfasst"
    r"|erschienen|gepostet|pubblicat|ge(?:plaatst|publiceerd)|mis en ligne|posté|dodan[oy]|opubliko"
    r"|опубликов|press release|(?:presse|medien)mitteilung)|发布|發布|發佈|发表|公開|投稿|입력",
    re.IGNORECASE,
).search
_SAYS_OTHER = re.compile(
    r"updat|modif|edited|revis|aktuali|geändert|änderung|bearbeitet|\bstand\b|mis à jour|ac?tualiz"
    r"|aggiorn|обновл|更新|수정|\b(?:until|deadline|due|expires|starts|ends|when|born|bis)\b",
    re.IGNORECASE,
).search
_SAYS_BY = re.compile(r"^(?:by|von|par|por|door|di) \w", re.IGNORECASE).match
_SEPARATOR = re.compile(r"[|·•/,–—]| - ")
_FILLER = re.compile(
    r"(?:\w+(?:day|tag|woch|di|dag)|on|am|vom|le|el|date|datum|时间|日期|data)?[\W\d]*",
    re.IGNORECASE,
).fullmatch
# A press release begins with a place and a date, and then a stop.
_PLACE = re.compile(r"(?:[^\s,]+(?: [^\s,]+){0,2},(?: [^\s,]+,)? (?:den )?)?\(?").fullmatch
_STOP = re.compile(r"\)?\s*[-–—:./(]").match
_RUNS_ON = re.compile(r" [a-z]+ [a-z]+ [a-z]").match


def find_published(
    declared: Declared, byline: Byline, url: str, day_first: bool | None
) -> str | None:
    names = ("article:published_time", *islice(filter(_META, declared.meta), MOST_SOURCES))
    for value in (declared.value("datePublished"), *declared.contents(*names)):
        if value and (day := read_date(value, day_first)):
            # A time in UTC may fall on another day than the one that the publisher shows.
            shown = _IN_UTC(value) and (_in_url(url) or _near(byline, day_first))
            return shown if shown and abs(_ordinal(shown) - _ordinal(day)) == 1 else day
    return next(filter(None, _candidates(declared, byline, url, day_first)), None)


def _ordinal(day: str) -> int:
    return date.fromisoformat(day).toordinal()


def _in_url(url: str) -> str | None:
    match = _IN_URL(url)
    return read_date(match[1] + match[3] + match[4]) if match else None


def _near(byline: Byline, day_first: bool | None) -> str | None:
    elements, lines, _ = byline.near
    marked = sorted(filter(_is_marked, elements), key=lambda one: "publish" not in one.marks)
    day = _only([_date_of(one.element, day_first) for one in marked])
    return day or _only([day for line in lines for day in _stated_in(line, day_first)])


def _candidates(
    declared: Declared, byline: Byline, url: str, day_first: bool | None
) -> Iterator[str | None]:
    """The most trusted first."""
    yield _near(byline, day_first)
    if created := declared.value("dateCreated") or declared.first(*_VAGUE_META):
        yield read_date(created, day_first)
    yield _in_url(url)
    matches = filter(_is_marked, byline.marked(_MARKED))
    if own := [one for one in matches if byline.is_own(one.element)]:
        for marked in ([one for one in own if "publish" in one.marks], own):
            yield _only([_date_of(one.element, day_first) for one in marked])
    for line in byline.outer_lines:
        yield from _stated_in(line, day_first) if SAYS_PUBLISHED(line) else ()
    for line in byline.near.lead[:1]:
        found = next(dates_in(line, day_first), None)
        if found and found.start and _PLACE(line, 0, found.start) and _STOP(line, found.end):
            yield found.day


def _only(days: Iterable[str | None]) -> str | None:
    """The first, unless there are so many that they must be those of a list."""
    distinct = list(dict.fromkeys(filter(None, days)))
    return distinct[0] if 0 < len(distinct) < 3 else None


def _is_marked(marked: Marked) -> bool:
    return _marks_date(marked.marks, marked.element.tag == "time")


@lru_cache(maxsize=4096)
def _marks_date(marks: str, is_time: bool) -> bool:
    return "publish" in marks or bool((is_time or _MARK(marks)) and not _OTHER_MARK(marks))


def _date_of(element: Node, day_first: bool | None) -> str | None:
    if not is_small(element):
        return None
    before = element.prev
    label = one_line(before.text()[-200:])[-30:] if before else ""
    if (_SAYS_OTHER(label) and not any(map(str.isdigit, label))) or _is_in_sentence(element):
        return None
    text, get = one_line(element.text(separator=" ")), element.attributes.get
    stated = read_date(get("datetime") or get("content") or get("title") or "", day_first)
    start = 0
    for found in dates_in(text, day_first) if len(text) <= 2 * LONGEST_LINE else ():
        if not _SAYS_OTHER(text, start, found.start):
            is_other = stated and abs(_ordinal(stated) - _ordinal(found.day)) > 1
            return stated if is_other else found.day
        start = found.end
    return None if _SAYS_OTHER(text[:30]) else stated


def _is_in_sentence(element: Node) -> bool:
    """As in: the bridge opened on <time>3 May 1932</time>."""
    parent, before = element.parent, element.prev
    if parent is None or parent.tag not in ("p", "li") or before is None:
        return False
    text = one_line(before.text_content or "")
    return text.count(" ") > 2 and not (
        _marks_own(parent) or SAYS_PUBLISHED(text) or _SAYS_BY(text)
    )


def _marks_own(element: Node) -> bool:
    return bool(_MARK(element.attrs.sget("class")))


def _stated_in(line: str, day_first: bool | None) -> Iterator[str]:
    """The dates that stand alone, or follow a word for publishing or an author's name."""
    start = 0
    for found in dates_in(line, day_first):
        before, start = line[start : found.start], found.end
        if _SAYS_OTHER(before):
            continue
        is_alone = _FILLER(_SEPARATOR.split(before)[-1].strip()) and not _RUNS_ON(line, start)
        if is_alone or SAYS_PUBLISHED(before) or _SAYS_BY(before):
            yield found.day
