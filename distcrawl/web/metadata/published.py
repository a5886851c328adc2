"""The day on which a page was published. A date that it only mentions is not that."""

import re
from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborNode

from distcrawl.web.blocks import one_line
from distcrawl.web.metadata.byline import LONGEST_LINE, Byline, marks_of
from distcrawl.web.metadata.dates import dates_in, read_date
from distcrawl.web.metadata.declared import Declared

_META = re.compile(r"publish|pub_?date|publication|issued|created|release_?date").search
_VAGUE_META = ("date", "dc.date", "dcterms.date", "citation_date", "sailthru.date", "og:date")
_IN_URL = re.compile(r"/((?:19|20)\d\d)([-/]?)(\d\d)\2(\d\d)(?=[-/_]).{4}").search
_MARK = re.compile(r"(?<!up)(?<!vali)(?<!candi)date|datum|publish|posted|time|created|meta").search
_OTHER_MARK = re.compile(r"modif|update|start|(?<![a-z])end|enddate|expir|today|current").search
_PUBLISHED = re.compile(
    r"publi[sceék]|posted|written|veröffentlich|erstellt|geschrieben|verfasst|erschienen|gepostet"
    r"|pubblicat|geplaatst|mis en ligne|posté|dodan[oy]|опубликов|发布|發布|發佈|发表|公開|投稿|입력|mitteilung|release",
    re.IGNORECASE,
).search
_UPDATED = re.compile(
    r"updat|modif|edited|revis|aktuali|geändert|änderung|bearbeitet|stand\b|mis à jour|actualiz|atualiz"
    r"|aggiorn|обновл|更新|수정",
    re.IGNORECASE,
).search
_BY = re.compile(r"\b(?:by|von|par|por|door|di)\b", re.IGNORECASE).search
_SEPARATOR = re.compile(r"[|·•/,–—\t]| - ")
_WEEKDAY = re.compile(
    r"(?:\w+(?:day|tag|woch|di|dag)|on|am|vom|le|el|date|datum|时间|日期|data)?[\W\d]*", re.I
).fullmatch


def find_published(
    declared: Declared, byline: Byline, url: str, day_first: bool | None
) -> str | None:
    return next(filter(None, _candidates(declared, byline, url, day_first)), None)


def _candidates(
    declared: Declared, byline: Byline, url: str, day_first: bool | None
) -> Iterator[str | None]:
    yield read_date(declared.value("datePublished"), day_first)
    for value in declared.contents("article:published_time", *filter(_META, declared.meta)):
        yield read_date(value, day_first)
    own = [one for one in byline.marked if "datepublished" in marks_of(one) and byline.is_own(one)]
    yield _only([_date_of(one, day_first) for one in own])
    elements, lines = byline.near
    yield _only([_date_of(one, day_first) for one in elements if _is_marked(one)])
    yield _only([day for line in lines for day in _stated_in(line, day_first)])
    yield read_date(declared.value("dateCreated"), day_first)
    for value in declared.contents(*_VAGUE_META):
        yield read_date(value, day_first)
    if match := _IN_URL(url):
        yield read_date(match[1] + match[3] + match[4])
    yield _only(
        [
            _date_of(one, day_first)
            for one in byline.marked
            if _is_marked(one) and byline.is_own(one)
        ]
    )


def _only(days: Iterable[str | None]) -> str | None:
    """The first, unless there are so many that they must be those of a list."""
    distinct = list(dict.fromkeys(filter(None, days)))
    return distinct[0] if 0 < len(distinct) < 3 else None


def _is_marked(element: LexborNode) -> bool:
    marks = marks_of(element)
    return bool(element.tag == "time" or _MARK(marks)) and (
        "publish" in marks or not _OTHER_MARK(marks)
    )


def _date_of(element: LexborNode, day_first: bool | None) -> str | None:
    get = element.attributes.get
    if day := read_date(get("datetime") or get("content") or get("title") or "", day_first):
        return day
    text = one_line(element.text(separator=" "))
    if len(text) <= 2 * LONGEST_LINE:
        start = 0
        for found in dates_in(text, day_first):
            if not _UPDATED(text[start : found.start]):
                return found.day
            start = found.end
    return None


def _stated_in(line: str, day_first: bool | None) -> Iterator[str]:
    """The dates that stand alone, or follow a word for publishing or an author's name."""
    text, start = one_line(line.replace("\t", " ")), 0
    for found in dates_in(text, day_first):
        before, start = text[start : found.start], found.end
        if _UPDATED(before):
            continue
        if _PUBLISHED(before) or _BY(before) or _WEEKDAY(_SEPARATOR.split(before)[-1].strip()):
            yield found.day
