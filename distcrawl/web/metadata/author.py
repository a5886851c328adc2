"""Who wrote a page, by its own word. Several names are joined by semicolons."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from distcrawl.web.blocks import names, one_line
from distcrawl.web.metadata.byline import LONGEST_LINE, Byline, Marked, is_small
from distcrawl.web.metadata.dates import dates_in
from distcrawl.web.metadata.declared import Declared, letters
from distcrawl.web.metadata.published import SAYS_PUBLISHED
from distcrawl.web.nodes import Node

_META = (
    *("citation_author", "author", "article:author", "dc.creator", "dcterms.creator"),
    *("parsely-author", "sailthru.author", "byl"),
)
_MOST_AUTHORS = 50
_MOST_WORDS = 6
_MARK = re.compile(r"author(?!i[tz])|autor(?!e[sp]|u|o|iz)|auteur|byline|(?<!type)writer").search
_OTHER_MARK = re.compile(r"bio|desc|avatar|image|img|photo|role|job|title|label|social").search
_MARKED = "[class*=author i],[class*=byline],[rel~=author i],[itemprop~=author]"
_NAMED = "[itemprop~=name],[rel~=author i],[class*=name i],[class~=fn i]"

_VERB = (
    r"written|posted|published|story|words|text|geschrieben|verfasst|erstellt|veröffentlicht"
    r"|gepostet|(?:ein )?(?:gast)?(?:beitrag|artikel|kommentar)|escrito|publicado|écrit|publié"
)
_NOUN = (
    r"authors?|autor(?:in|en|a|ka|e)?|auteure?|te(?:x|ks)t(?: (?:&|und|and) \w+)?|interview|автор"
    r"|作者|记者|記者|撰文|著者"
)
_BY = rf"(?:(?:(?:{_VERB}) )?(?:by|von|par|por|door)(?: ?:| )|(?:{_NOUN}) ?[:：]|文 ?[/／])\s*"
_LEADING = re.compile(
    rf"^\W*(?:{_BY}|(?:about|über)(?: the author| den autor)?\b:?|aut(?:hor|or|orin)\b)\s*", re.I
)
_IN_LINE = re.compile(
    rf"(?:^|[|·•–—/\d]\s?|\d, |\b(?:Uhr|[ap]m) |(?<=[\u4e00-\u9fff]) ){_BY}(.+)", re.IGNORECASE
).search
_BARE = re.compile(r"(?:by|von|par|por|door) \D*$", re.IGNORECASE).match  # With no verb or date.
_MEANS = re.compile(
    r"\b(?:air|appointment|bicycle|bike|boat|bus|car|category|coach|date|e-?mail|ferry|foot|mail"
    r"|phone|plane|rail|region|road|sea|taxi|topic|train|tram|transit|transport\w*|type|year)$",
    re.IGNORECASE,
).search
_END = re.compile(
    r"[|·•(]|(?<!\w)[@\d]|\s[-–—/]\s|\s\S+[:：]"
    r"|\s(?:on|am|in|at|le|el|for|für|from|under|(?i:published|posted|updated))\b"
)
_AND = re.compile(r"\s*(?:[,;、]|\s(?:and|und|et|y|&)\s)\s*")
_PARTICLES = names("von van de der den da di du del della dos la le al el bin ten ter zu of the")
_NOBODY = names("unknown anonymous null none undefined author autor by von user publisher")


def find_author(declared: Declared, byline: Byline, site: str) -> str | None:
    """A site that names itself is the author only if the page names nobody else."""
    of_site = None
    for found in filter(None, _candidates(declared, byline)):
        if people := [name for name in found if letters(name) != letters(site)]:
            return joined(people)
        of_site = of_site or joined(found)
    return of_site


def joined(authors: Iterable[str]) -> str | None:
    return "; ".join(list(dict.fromkeys(authors))[:_MOST_AUTHORS]) or None


def stated_names(texts: Iterable[str]) -> list[str]:
    """Of values that are meant to be names. Templates put addresses and defaults there too."""
    found = (
        _LEADING.sub("", text).partition(" | ")[0] for text in texts if len(text) <= LONGEST_LINE
    )
    return [name for name in found if _may_be_name(name)]


def _candidates(declared: Declared, byline: Byline) -> Iterator[list[str]]:
    """The most trusted first."""
    for texts in declared.values("author"):
        yield stated_names(texts)
    if _META[0] in declared.meta:
        yield stated_names(declared.contents(_META[0]))
    elements, lines, _ = byline.near
    if marked := [one.element for one in elements if _is_marked(one)]:
        yield _marked_names(marked)
    yield from _in_lines(lines)
    for name in _META[1:]:
        if name in declared.meta:
            yield stated_names(declared.contents(name))
    if marked := [one.element for one in byline.marked(_MARKED) if _is_marked(one)]:
        yield _marked_names(list(filter(byline.is_own, marked)))
    yield from _in_lines(byline.outer_lines)


def _may_be_name(name: str) -> bool:
    is_address = "://" in name or "@" in name or "www." in name or name.startswith(("/", "{"))
    is_text = len(name) <= LONGEST_LINE and any(map(str.isalpha, name))
    return is_text and not is_address and name.lower() not in _NOBODY


def _is_marked(marked: Marked) -> bool:
    return _marks_author(marked.marks)


@lru_cache(maxsize=4096)
def _marks_author(marks: str) -> bool:
    return any(_MARK(mark) and not _OTHER_MARK(mark) for mark in marks.split())


@lru_cache(maxsize=4096)  # A site repeats the labels around its headlines, and its authors.
def _byline_in(line: str) -> re.Match[str] | None:
    return _IN_LINE(line)


def _in_lines(lines: list[str]) -> Iterator[list[str]]:
    """With no markup to go by, neither "By Monday the rain had stopped" nor "By Car" must pass
    for a byline."""
    matches = list(filter(None, map(_byline_in, lines)))
    is_list = len({match[1] for match in matches if _BARE(match.string)}) > 1
    for match in matches:
        line, found = match.string, _shown_names(match[1])
        if not found or (_BARE(line) and (is_list or _MEANS(found[0]) or " " not in match[1])):
            continue
        is_sentence = line.endswith((".", "。", "!", "?")) and ":" not in line[: match.start(1)]
        if not (is_sentence and len(match[1]) > len(" and ".join(found)) + 1):
            yield found


def _marked_names(elements: list[Node]) -> list[str]:
    """Those of the first element that has any, with its like beside it. Three or more different
    names in places apart are those of a list."""
    groups: dict[int, list[str]] = {}
    covered: set[int] = set()
    for element in elements[:20]:
        if element.mem_id not in covered and is_small(element) and (found := _names_in(element)):
            covered.update(one.mem_id for one in element.traverse())
            parent = element.parent
            if parent and parent.tag == "li":
                parent = (
                    parent.parent if len(parent.text(strip=True)) < 2 * len(found[0]) else parent
                )
            groups.setdefault(parent.mem_id if parent else 0, []).extend(found)
    return next(iter(groups.values())) if 0 < len({one[0] for one in groups.values()}) < 3 else []


def _names_in(element: Node) -> list[str]:
    for parts in (element.css(_NAMED), element.css("a"), [element]):
        if found := [name for one in parts[:10] for name in _shown_names(_text_of(one))]:
            return found
    return []


def _text_of(element: Node) -> str:
    text = one_line(element.attrs.sget("content") or element.text(separator=" "))
    if len(text) > LONGEST_LINE:
        return ""
    if match := _byline_in(text):
        return match[1]
    return "" if SAYS_PUBLISHED(text[:14]) else _LEADING.sub("", text)


def _shown_names(text: str) -> list[str]:
    """The names with which a text begins."""
    if date := next(dates_in(text, True), None):
        text = text[: date.start]
    found: list[str] = []
    for part in _AND.split(_END.split(text, 1)[0]):
        words = part.strip(" :-–—/›»").split()
        if not (0 < len(words) <= _MOST_WORDS and _may_be_name(name := " ".join(words))):
            break
        if len(words) > 1 and any(word[0].islower() and word not in _PARTICLES for word in words):
            break
        if found and len(words) == 1 and name.isascii():  # A place, or a post.
            break
        found.append(name)
    return found
