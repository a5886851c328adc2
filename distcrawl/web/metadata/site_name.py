"""A site's own name: as the page declares it, or else the part of the title that pages share."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache

from cachetools import LRUCache

from distcrawl.web.metadata.declared import MOST_SOURCES, Declared, kinds_of, letters

MAX_HOSTS = 5_000  # About 3 kB each.
_TITLES_LEARNED = 12  # For each host.
_LONGEST_NAME = 80
_LONGEST_TITLE = 1_000

_WIDE = r"\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"
# A bare hyphen or underscore separates only beside Chinese, Japanese or Korean.
_SEPARATOR = re.compile(
    r"\s(?:[-–—·•»«›~/_]+|::|>+)\s|[|｜丨]+|——"
    rf"|[-–—_－]+(?:(?=[{_WIDE}])|(?<=[{_WIDE}][-–—_－]))"
)
_PREFIX = re.compile(r"([^:：]{2,30})(?:: |：)").match  # A name only once most titles have it.
_CHINESE_SITE = ("网", "網", "网站", "網站", "社区", "论坛")


def declared_name(declared: Declared) -> str | None:
    """The name that the page gives its site."""
    if name := declared.first("og:site_name"):
        return name
    sites = [thing for thing in declared.things if "WebSite" in kinds_of(thing)]
    publishers = [thing["publisher"] for thing in declared.things if "publisher" in thing]
    for value in (sites + publishers)[:MOST_SOURCES]:
        for name in declared.texts(value):
            if "://" not in name and len(name) <= _LONGEST_NAME:
                return name
    return None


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
        """The name that the host's titles share so far, or else one that spells the host."""
        if (titles := self._hosts.get(host)) is None:
            titles = self._hosts[host] = _Titles()
        if titles.name:
            return titles.name
        parts = title_parts(title)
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
        return name_in_title(title, host)


def name_in_title(title: str, host: str) -> str | None:
    """The end of the title that spells the host's name."""
    spellings = _spellings_of(host)
    if any(map(letters(title[:_LONGEST_TITLE]).__contains__, spellings)):
        parts = title_parts(title)
        for part in parts[-1:] + parts[:1]:
            if (name := letters(part)) in spellings or name.removeprefix("the") in spellings:
                return part
    return None


@lru_cache(maxsize=1024)
def _spellings_of(host: str) -> set[str]:
    labels = host.removeprefix("www.").replace("-", "").split(".")
    return {*labels[:-1], "".join(labels)}


def title_parts(title: str) -> list[str]:
    parts = [part for part in map(str.strip, _SEPARATOR.split(title[:_LONGEST_TITLE])) if part]
    if len(parts) > 2 and parts[-2].endswith(_CHINESE_SITE) and len(parts[-1]) < len(parts[-2]):
        parts.pop()  # Headline_Site_Section.
    return parts
