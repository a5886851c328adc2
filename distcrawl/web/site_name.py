"""A site's own name: as the page declares it, or else the part of the title that pages share."""

import html
import re
from collections import Counter
from dataclasses import dataclass, field

import orjson
from cachetools import LRUCache
from selectolax.lexbor import LexborHTMLParser

from distcrawl.web.blocks import one_line

MAX_HOSTS = 5_000  # About 3 kB each.
_TITLES_LEARNED = 12  # For each host.
_TITLES_GUESSED = 4  # If this many share nothing, the host's titles don't name it.
_LONGEST_NAME = 80
_LONGEST_TITLE = 1_000
_HEADLINE_BYTES = 40

_WIDE = r"\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"
# A bare hyphen or underscore separates only beside Chinese, Japanese or Korean.
_SEPARATOR = re.compile(
    r"\s(?:[-–—·•»«›~/_]+|::|>+)\s|[|｜丨]+|——"
    rf"|[-–—_－]+(?:(?=[{_WIDE}])|(?<=[{_WIDE}][-–—_－]))"
)
_PREFIX = re.compile(r"([^:：]{2,30})(?:: |：)").match  # A name only once most titles have it.
_CHINESE_SITE = ("网", "網", "网站", "網站", "社区", "论坛")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def declared_name(tree: LexborHTMLParser) -> str | None:
    """The name of the WebSite in the page's JSON-LD, or else that of a publisher."""
    publisher = None
    for script in tree.tags("script"):
        if script.attrs.sget("type").strip().lower() != "application/ld+json":
            continue
        try:
            pending = [orjson.loads(script.text())]
        except orjson.JSONDecodeError:
            continue
        things = []
        while pending:
            thing = pending.pop()
            if isinstance(thing, list):
                pending.extend(reversed(thing))
            elif isinstance(thing, dict):
                things.append(thing)
                pending.extend(thing.get(key) for key in ("@graph", "isPartOf"))
        by_id = {str(thing.get("@id")): thing for thing in things if "name" in thing}
        for thing in things:
            kinds = thing.get("@type")
            is_site = "WebSite" in kinds if isinstance(kinds, list) else kinds == "WebSite"
            if is_site and (name := _name_of(thing)):
                return name
            named = thing.get("publisher")
            named = named[0] if isinstance(named, list) and named else named
            if isinstance(named, dict) and "name" not in named and "@id" in named:
                named = by_id.get(str(named["@id"]))
            publisher = publisher or _name_of(named)
    return publisher


def _name_of(thing: object) -> str | None:
    name = thing.get("name") if isinstance(thing, dict) else thing
    if not isinstance(name, str) or "://" in name or len(name) > _LONGEST_NAME:
        return None
    return one_line(html.unescape(name)) or None


@dataclass(slots=True)
class _Titles:
    """A host's first distinct titles, and how many of them begin or end with each part."""

    seen: set[int] = field(default_factory=set)
    ends: Counter[str] = field(default_factory=Counter)
    name: str | None = None  # Once no further title could make it another.


class SiteNames:
    """Learns from the first titles of each host, and forgets the least recently seen."""

    def __init__(self) -> None:
        self._hosts: LRUCache[str, _Titles] = LRUCache(MAX_HOSTS)

    def from_title(self, host: str, title: str) -> str | None:
        """The name that the host's titles share so far, or else a guess from this one."""
        if (titles := self._hosts.get(host)) is None:
            titles = self._hosts[host] = _Titles()
        if titles.name:
            return titles.name
        parts = _parts_of(title[:_LONGEST_TITLE])
        ends = [p for p in dict.fromkeys(parts[-1:] + parts[:1]) if len(p) <= _LONGEST_NAME]
        if ends and len(titles.seen) < _TITLES_LEARNED and hash(title) not in titles.seen:
            titles.seen.add(hash(title))
            titles.ends.update(ends)
            if (prefix := _PREFIX(title)) and prefix[1] not in ends:
                titles.ends[prefix[1]] += 1
            if len(titles.seen) == _TITLES_LEARNED:
                (first, most), (_, next_most), *_ = [*titles.ends.most_common(2), ("", 0)]
                titles.name = first if most > max(next_most, _TITLES_LEARNED / 2) else None
        counts = titles.ends
        # Of equals, max takes the first: this title's end, its start, then the host's others.
        shared = max([*ends, *counts], key=counts.__getitem__, default="")
        if counts[shared] > 1 and counts[shared] * (4 if shared in ends else 2) > len(titles.seen):
            return shared
        for part in ends:
            if _spells_host(part, host):
                return part
        if len(parts) < 2 or not ends or len(titles.seen) > _TITLES_GUESSED:
            return None
        is_headline = len(ends[0].encode()) > _HEADLINE_BYTES
        return min(ends, key=len) if is_headline else ends[0]


def _parts_of(title: str) -> list[str]:
    parts = [part for part in map(str.strip, _SEPARATOR.split(title)) if part]
    if len(parts) > 2 and parts[-2].endswith(_CHINESE_SITE) and len(parts[-1]) < len(parts[-2]):
        parts.pop()  # Headline_Site_Section.
    return parts


def _spells_host(part: str, host: str) -> bool:
    letters = _NOT_ALPHANUMERIC.sub("", part.lower())
    labels = host.removeprefix("www.").replace("-", "").split(".")
    return not {letters, letters.removeprefix("the")}.isdisjoint([*labels[:-1], "".join(labels)])
