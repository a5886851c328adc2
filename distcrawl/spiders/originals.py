"""Finding the URL that a page stands for: its canonical one, or its own less a session token.

Invariant: a URL is named only if it has just given the same page, and does not itself stand for
another by a canonical link. Removing a token shortens a URL. So pages never stand for each other
in a circle, and a wrong canonical link loses none.
"""

import re
from collections import Counter
from typing import NamedTuple

from cachetools import FIFOCache

from distcrawl.node.node import Node
from distcrawl.spiders.probes import Answer, Prober
from distcrawl.web.neardup.detector import Detector
from distcrawl.web.page import Page
from distcrawl.web.urls import origin_of
from distcrawl.web.variants import Token, tokens_in

REMEMBERED_PAGES = 100_000
REMEMBERED_SITES = 20_000
MOST_CANONICAL_HOPS = 3
MISSES_OF_CANONICAL = 10  # In a row. After so many, a site's guesses of one kind are only sampled.
MISSES_OF_TOKEN = 2
LONGEST_COMPARED = 500_000  # Characters.

_CANONICAL = "rel=canonical"
_DIGITS = re.compile(r"\d+")


class Original(NamedTuple):
    url: str
    reason: str
    is_fetched: bool = False


class Originals:
    """What it remembers only saves probes, so a restart or another node decides the same."""

    def __init__(self, node: Node, prober: Prober) -> None:
        self._node = node
        self._prober = prober
        self._kept = FIFOCache[int, int](REMEMBERED_PAGES)  # The hashes of a URL and of its page.
        self._misses = FIFOCache[tuple[str, str], int](REMEMBERED_SITES)
        self._sessions = FIFOCache[str, set[tuple[str, int]]](REMEMBERED_SITES)  # Name and length.

    def note_kept(self, url: str, page: Page) -> None:
        self._kept[hash(url)] = _digest(page)

    def without_sessions(self, url: str, links: list[str]) -> list[str]:
        """A page's links, less the tokens that its site is known to add."""
        if not (self._sessions and (known := self._sessions.get(origin := origin_of(url)))):
            return links

        def bare(link: str) -> str:
            tokens = tokens_in(link) if link.startswith(origin + "/") else ()
            return next((t.bare for t in tokens if (t.name, len(t.value)) in known), link)

        return list(dict.fromkeys(map(bare, links)))

    async def find(self, url: str, page: Page) -> Original | None:
        """Raises FetchDeferred."""
        canonical = page.metadata.canonical
        canonical = canonical and _less_sessions(canonical)
        if (
            canonical
            and canonical != url
            and (found := await self._by_canonical(url, page, canonical))
        ):
            return found
        for token in tokens_in(url) if canonical != url else ():
            if original := await self._by_token(url, page, token):
                return original
        return None

    async def _by_canonical(self, url: str, page: Page, target: str) -> Original | None:
        reason = "its canonical URL gives the same page"
        if (digest := self._kept.get(hash(target))) is not None:
            # If it is only similar, the near-duplicate index has it, and decides.
            return Original(target, reason, True) if digest == _digest(page) else None
        key = origin_of(url), _CANONICAL
        if not (self._node.crawl.admits(target) and self._is_due(key, MISSES_OF_CANONICAL)):
            return None
        for _ in range(MOST_CANONICAL_HOPS):
            answer = await self._prober.ask(target)
            if answer.url == url or not (other := _page_in(answer)):
                break
            if not self._is_same(url, page, answer.url, other):
                return None  # As for page 2 of a list: no sign that the site's links are broken.
            named = other.metadata.canonical
            if named and (target := _less_sessions(named)) != answer.url:
                continue
            if named or not tokens_in(answer.url):
                self._misses.pop(key, None)
                return Original(answer.url, reason)
        self._misses[key] = self._misses.get(key, 0) + 1
        return None

    async def _by_token(self, url: str, page: Page, token: Token) -> Original | None:
        name = token.name if token.name[0] != "/" else "a part of its path"
        reason, key = f"it is the same page without {name}", (origin_of(url), token.name)
        if self._kept.get(hash(token.bare)) == _digest(page):
            return Original(token.bare, reason, True)
        is_carried = _carriers(page, token)[token.value] > 1
        if token.name[0] == "/" and not (is_carried or token.is_named_session):
            return None
        if not self._is_due(key, MISSES_OF_TOKEN):
            return None
        answer = await self._prober.ask(token.bare)
        other = _page_in(answer)
        # A site may send a visitor with no token to a URL with a new one.
        is_renewed = answer.url != url or token.is_named_session
        is_there = answer.url == token.bare or (
            is_renewed and any(each.bare == token.bare for each in tokens_in(answer.url))
        )
        if not (other and is_there and self._is_same(url, page, answer.url, other, token)):
            self._misses[key] = self._misses.get(key, 0) + 1
            return None
        self._misses.pop(key, None)
        if await self._is_session(token, other):
            self._sessions.setdefault(key[0], set()).add((token.name, len(token.value)))
        return Original(token.bare, reason)

    async def _is_session(self, token: Token, bare: Page) -> bool:
        """Whether links may lose it unasked: each visit to one URL gives them another token.
        A revision's id passes the other tests too, where it is the newest."""
        if not (first := _carriers(bare, token)):
            return False
        again = (await self._prober.ask_again(token.bare)).page
        second = _carriers(again, token) if again else Counter()
        # A list of documents that are drawn by chance has a token for each, and a session one.
        return len(first) == len(second) == 1 and first != second and first.total() > 1

    def _is_due(self, key: tuple[str, str], patience: int) -> bool:
        """After `patience` misses, at every power of two."""
        misses = self._misses.get(key, 0)
        if misses < patience or (misses > 2 * patience and misses.bit_count() == 1):
            return True
        self._misses[key] = misses + 1
        return False

    def _is_same(
        self, url: str, page: Page, other_url: str, other: Page, token: Token | None = None
    ) -> bool:
        if page.title == other.title:
            if page.text == other.text:
                return True
            # Boards show the time, and count their visitors.
            if token and token.is_named_session and _is_same_but_for_numbers(page, other):
                return True
        if max(len(page.text), len(other.text)) > LONGEST_COMPARED:
            return False
        config = self._node.crawl.config
        choice = config.neardup_algorithm, config.neardup_threshold
        ours, theirs = Detector(*choice).sign(url, page), Detector(*choice).sign(other_url, other)
        if ours.skip_reason or theirs.skip_reason:
            return False
        return ours.compare(theirs.record).mismatch is None


def _less_sessions(url: str) -> str:
    while token := next((each for each in tokens_in(url) if each.is_named_session), None):
        url = token.bare
    return url


def _page_in(answer: Answer) -> Page | None:
    page = answer.page
    return page if page and answer.status == 200 and not page.noindex else None


def _carriers(page: Page, token: Token) -> Counter[str]:
    """The values that the page's links have in the token's place."""
    mark = token.name if token.name[0] == "/" else f"{token.name}="
    tokens = (each for link in page.links[:500] if mark in link for each in tokens_in(link))
    return Counter(each.value for each in tokens if each.name == token.name)


def _is_same_but_for_numbers(page: Page, other: Page) -> bool:
    """In a small part of it."""
    pairs = zip(page.blocks, other.blocks, strict=False)
    changed = sum([len(ours.text) for ours, theirs in pairs if ours.text != theirs.text])
    return 4 * changed < len(page.text) and _DIGITS.sub("", page.text) == _DIGITS.sub(
        "", other.text
    )


def _digest(page: Page) -> int:
    return hash((page.title, page.text))
