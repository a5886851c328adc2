"""Finding the URL that a page stands for: its canonical one, or its own less a session token.

Invariant: a URL is named only if it has just given the same page, and does not itself stand for
another by a canonical link. Removing a token shortens a URL. So pages never stand for each other
in a circle, and a wrong canonical link loses none.
"""

from collections import Counter
from typing import NamedTuple

from distcrawl.core.recent import Recent
from distcrawl.node.node import Node
from distcrawl.spiders.probes import Answer, Prober
from distcrawl.web.neardup.detector import Detector
from distcrawl.web.page import EMPTY_PAGE, Page
from distcrawl.web.urls import origin_of
from distcrawl.web.variants import Token, tokens_in

REMEMBERED_PAGES = 100_000
REMEMBERED_SITES = 20_000
MOST_CANONICAL_HOPS = 3
MISSES = 10  # In a row. After so many, a site's guesses of one kind are only sampled.
MISSES_OF_ANY_TOKEN = 2  # Most are documents' ids.
TELLING_TEXT = 40  # Characters.
LONGEST_COMPARED = 500_000  # Characters.

_CANONICAL = "rel=canonical"


class Original(NamedTuple):
    url: str
    reason: str
    is_fetched: bool = False


class Originals:
    """What it remembers only saves probes, so a restart or another node decides the same."""

    def __init__(self, node: Node, prober: Prober) -> None:
        self._node = node
        self._prober = prober
        self._kept = Recent[int, int](REMEMBERED_PAGES)  # The hashes of a URL and of its page.
        self._canonical = Recent[int, None](REMEMBERED_PAGES)  # Those that name themselves.
        self._misses = Recent[tuple[str, str], int](REMEMBERED_SITES)
        # Tokens that a page has done without, and whether two visits have been compared.
        self._tested = Recent[tuple[str, str], bool](REMEMBERED_SITES)
        # By site: the name and the length of each kind of session token.
        self._sessions = Recent[str, set[tuple[str, int]]](REMEMBERED_SITES)

    def note_kept(self, url: str, page: Page) -> None:
        self._kept[hash(url)] = _digest(page)
        if page.metadata.canonical == url:
            self._canonical[hash(url)] = None

    async def may_replace(self, url: str) -> bool:
        """Whether a kept page is known not to be its own canonical URL. Raises FetchDeferred."""
        if hash(url) in self._kept:
            return hash(url) not in self._canonical
        page = _page_in(await self._prober.ask(url))
        return page is not None and page.metadata.canonical != url

    def sessions_of(self, url: str) -> list[tuple[str, int]]:
        return list(self._sessions.get(origin_of(url), ()))

    def add_sessions(self, url: str, kinds: list[tuple[str, int]]) -> None:
        """What the site's owner has learned, for a node that reads some of its pages."""
        for name, length in kinds:
            self._sessions.setdefault(origin_of(url), set()).add((name, length))

    def without_sessions(self, url: str, links: list[str]) -> list[str]:
        """A page's links, less the tokens that its site is known to add."""
        if not (self._sessions and (known := self._sessions.get(origin := origin_of(url)))):
            return links

        def bare(link: str) -> str:
            for name, value, without in tokens_in(link) if link.startswith(origin + "/") else ():
                if (name, len(value)) in known:
                    return without
            return link

        return list(dict.fromkeys(map(bare, links)))

    async def find(self, url: str, page: Page) -> Original | None:
        """Raises FetchDeferred."""
        canonical = page.metadata.canonical and _less_sessions(page.metadata.canonical)
        if canonical == url:
            return None
        for token in tokens_in(url):
            if original := await self._by_token(url, page, token):
                return original
        return await self._by_canonical(url, page, canonical) if canonical else None

    async def _by_canonical(self, url: str, page: Page, target: str) -> Original | None:
        reason = "its canonical URL gives the same page"
        if (digest := self._kept.get(hash(target))) is not None:
            # If it is only similar, the near-duplicate index has it, and decides.
            return Original(target, reason, True) if digest == _digest(page) else None
        key = origin_of(url), _CANONICAL
        if not (self._node.crawl.admits(target) and self._is_due(key, MISSES)):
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
        is_kept = self._kept.get(hash(token.bare)) == _digest(page)
        if not is_kept:
            is_likely = token.is_named_session or key in self._tested
            if token.name[0] == "/" and not (is_likely or _carriers(page, token)[token.value] > 1):
                return None
            if not self._is_due(key, MISSES if is_likely else MISSES_OF_ANY_TOKEN):
                return None
            if not await self._is_same_without(url, page, token):
                self._misses[key] = self._misses.get(key, 0) + 1
                return None
            self._misses.pop(key, None)
        await self._learn(key, token, page)
        return Original(token.bare, reason, is_kept)

    async def _is_same_without(self, url: str, page: Page, token: Token) -> bool:
        answer = await self._prober.ask(token.bare)
        # A site may send a visitor with no token to a URL with a new one.
        is_renewed = answer.url != url or token.is_named_session
        is_there = answer.url == token.bare or (
            is_renewed and any(each.bare == token.bare for each in tokens_in(answer.url))
        )
        other = _page_in(answer)
        return bool(other and is_there and self._is_same(url, page, answer.url, other, token))

    async def _learn(self, key: tuple[str, str], token: Token, page: Page) -> None:
        """Links lose a token unasked if each visit to one URL gives them another. That a page is
        the same without it is not enough: so is the newest revision without its id."""
        origin, carried = key[0], _carriers(page, token)
        is_tested = self._tested.setdefault(key, False)
        # A list of documents has a token for each, and a session one for all.
        if len(carried) != 1 or carried.total() < 2:
            return
        if not is_tested:
            self._tested[key] = True
            visits = await self._prober.ask(token.bare), await self._prober.ask_again(token.bare)
            first, second = (_carriers(each.page or EMPTY_PAGE, token) for each in visits)
            if len(first) == len(second) == 1 and first.keys() != second.keys():
                self._sessions.setdefault(origin, set()).add((token.name, len(token.value)))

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
        is_same_text = token and page.text and page.text == other.text  # Its links have the token.
        if page.title == other.title and (is_same_text or _digest(page) == _digest(other)):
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


def _digest(page: Page) -> int:
    """With little text, a page may be there for its picture."""
    return hash((page.title, page.text)) if len(page.text) >= TELLING_TEXT else page.digest
