"""Detects crawler traps: the parts of a site that make URLs without end.

A URL's shape alone cannot tell `/cal?m=N` from `/item?id=N`. What can is whether the pages say
anything new. So only two rules look at URLs, and the third looks at text.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from xxhash import xxh3_64_digest

from distcrawl.core.recent import Recent
from distcrawl.web.facets import Facets
from distcrawl.web.urls import host_of, target_of

REMEMBERED_URLS = 100_000
REMEMBERED_HOSTS = 20_000

_WORD = re.compile(r"[\u3040-\u9fff]|\b[^\W\d\u3040-\u9fff]++\b")  # Words with digits are ids.
_DIGITS = b"0123456789"
_PAGES_IN_FLIGHT = 20_000
_MOST_TEXT = 8_000
_SHORT_TEXT = 200
_LONG_TEXT = 1_000
_SAMPLE = 32  # While a host's long pages are new, only one in so many is looked at.
_FILTER_BITS = 1 << 14
_MOST_NEW_PHRASES = 16  # What four changed words make.
_NEW_PAGE_CREDIT = 20  # A host is in a trap while under one page in so many is new.
_SHORT_PAGE_WEIGHT = 0.2  # Short pages are alike more easily, so it takes more of them.
_CHAIN_SHARE = 5  # A calendar is a chain: it is cut at this fraction of the limit.


class TrapLimits(NamedTuple):
    """0 turns a rule off."""

    path_repeats: int
    query_growth: int
    repeated_pages: int
    filter_views: int = 0


@dataclass(slots=True)
class _HostText:
    phrases: bytearray | None = None  # A filter of the phrases of the host's last new pages.
    bits_set: int = 0
    to_skip: int = 3  # Most hosts have only a few pages, and need no filter.
    repeats: float = 0  # Pages with nothing new, less a credit for each new one.
    weight: float = 0

    def is_new(self, text: str) -> bool:
        if self.to_skip:
            self.to_skip -= 1
            return True
        words = _words_in(text[:_MOST_TEXT]) + [""] * 3
        phrases = zip(words, words[1:], words[2:], words[3:], strict=False)
        bits = {hash(phrase) % _FILTER_BITS for phrase in phrases}
        known = self.phrases or bytearray(_FILTER_BITS // 8)
        new = [bit for bit in bits if not known[bit >> 3] & (1 << (bit & 7))]
        if len(new) <= min(len(bits) // 10, _MOST_NEW_PHRASES):
            return False
        if self.bits_set + len(new) > _FILTER_BITS // 4:
            known, new, self.bits_set = bytearray(len(known)), list(bits), 0
        for bit in new:
            known[bit >> 3] |= 1 << (bit & 7)
        self.phrases = known
        self.bits_set += len(new)
        if len(text) > _LONG_TEXT and not self.repeats:
            self.to_skip = _SAMPLE
        return True


class Traps:
    """A host's owner sees all its pages, so this state is local. A restart only prolongs a trap."""

    def __init__(self) -> None:
        self.facets = Facets()
        self._hosts = Recent[str, _HostText](REMEMBERED_HOSTS)
        self._seen = Recent[int, None](REMEMBERED_URLS)  # Titles and texts, without numbers.
        # By URL: the credit that it gave, hops on which its query grew, hops with nothing new.
        self._credits = Recent[int, tuple[float, float]](_PAGES_IN_FLIGHT)
        self._growth = Recent[int, int](REMEMBERED_URLS)
        self._chains = Recent[int, int](REMEMBERED_URLS)

    def saw_page(self, url: str, referer: str | None, title: str, text: str) -> None:
        name = host_of(url)
        host = self._hosts[name] = self._hosts.get(name) or _HostText()
        # A catalogue's pages may differ only in their titles. A calendar soon runs out of those.
        has_new_title = self._is_first(name, *_words_in(title[:_MOST_TEXT]))
        digest = xxh3_64_digest(text.encode(errors="replace").translate(None, _DIGITS))
        has_new_text = self._is_first(name, digest)
        if (has_new_text and host.is_new(text)) or has_new_title:
            credit = min(host.repeats, _NEW_PAGE_CREDIT), min(host.weight, _NEW_PAGE_CREDIT)
            host.repeats -= credit[0]
            host.weight -= credit[1]
            self._credits[hash(url)] = credit
        else:
            self._repeat(host, url, referer, 1 if len(text) > _SHORT_TEXT else _SHORT_PAGE_WEIGHT)

    def saw_duplicate(self, url: str, referer: str | None, original: str) -> None:
        """The near-duplicate index remembers more than a host's filter. A mirror is no trap."""
        host, credit = self._hosts.get(host_of(url)), self._credits.pop(hash(url), None)
        if host and credit and host_of(original) == host_of(url):
            host.repeats += credit[0]
            host.weight += credit[1]
            self._repeat(host, url, referer, 1)

    def _repeat(self, host: _HostText, url: str, referer: str | None, weight: float) -> None:
        host.repeats += 1
        host.weight += weight
        self._chains[hash(url)] = self._chains.get(hash(referer), 0) + 1

    def _is_first(self, *parts: str | bytes) -> bool:
        is_first = (key := hash(parts)) not in self._seen
        self._seen[key] = None
        return is_first

    def check(self, url: str, referer: str, limits: TrapLimits) -> str | None:
        """Why the link is not followed, with the setting that allows it; or None."""
        if limits.path_repeats and _repeats(url, limits.path_repeats):
            return "a path that repeats itself (TRAP_PATH_REPEATS)"
        if 0 < limits.query_growth < self._growth_of(url, referer):
            return "a query that keeps growing (TRAP_QUERY_GROWTH)"
        if limits.filter_views and self.facets.is_exhausted(url, limits.filter_views):
            return "combinations of filters that show nothing new (TRAP_FILTER_VIEWS)"
        if (limit := limits.repeated_pages) and (chain := self._chains.get(hash(referer))):
            host = self._hosts.get(host_of(url)) or _HostText()
            # A narrow chain, such as a calendar's months; not a long list of short items.
            is_chain = (
                limit / _CHAIN_SHARE <= min(chain, host.repeats) and host.repeats <= 6 * chain
            )
            if is_chain or host.weight >= limit:
                return "endless pages with nothing new (TRAP_REPEATED_PAGES)"
        return None

    def _growth_of(self, url: str, referer: str) -> int:
        path, mark, _ = url.partition("?")
        if not (mark and len(url) > len(referer) and path == referer.partition("?")[0]):
            return 0
        hops = self._growth[hash(url)] = self._growth.get(hash(referer), 0) + 1
        return hops


def _words_in(text: str) -> list[str]:
    words = []
    for token in text.split():
        if token.isalpha() and token.isascii():
            words.append(token)
        else:
            words += _WORD.findall(token)
    return words


def _repeats(url: str, limit: int) -> bool:
    """Numbers and single letters get more room: they repeat in ordinary paths, as in /1/0/0/0/."""
    if url.count("/") <= limit + 2:
        return False
    segments = target_of(url).partition("?")[0].split("/")[1:]
    return len(segments) - len(set(segments)) >= limit and any(
        count > limit * (3 if segment.isdigit() else 2 if len(segment) < 2 else 1)
        for segment, count in Counter(segments).items()
    )
