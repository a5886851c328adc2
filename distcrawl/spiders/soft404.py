"""Finding soft 404s: pages that are what their site gives for a URL that cannot exist.

Words and repeats only give cause to ask for such a URL. The site's answer decides.
"""

import secrets
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from distcrawl.core.recent import Recent
from distcrawl.node.node import Node
from distcrawl.spiders.probes import Answer, Prober
from distcrawl.web.blocks import HEADINGS
from distcrawl.web.falsepages import (
    heading_of,
    says_missing,
    without_echo,
    without_stamps,
)
from distcrawl.web.page import Page
from distcrawl.web.phrases import MISSING, says
from distcrawl.web.urls import origin_of, target_of
from distcrawl.web.variants import ends_in_token, stem_of

REMEMBERED_PAGES = 20_000
FEWEST_BYTES = 40  # With less text than this, real pages are alike too.
LONGEST_COMPARED = 20_000


class Suspicion(NamedTuple):
    is_worded: bool
    earlier: str | None  # A URL that gave the same page, and was kept.
    key: int


class Soft404s:
    def __init__(self, node: Node, prober: Prober) -> None:
        self._node = node
        self._prober = prober
        # By site and text: the first URL to give it, and whether that may be set aside after all.
        self._first = Recent[int, tuple[str, bool]](REMEMBERED_PAGES)
        self._confirmed = Recent[int, bool](REMEMBERED_PAGES)  # By URL. One may come again.
        self._name = secrets.token_hex(6)

    def suspect(self, url: str, page: Page, *, is_seed: bool) -> Suspicion | None:
        """Each page must be shown here, and few give cause for a probe."""
        is_home = "?" not in url and not stem_of(url)
        is_worded = not is_home and says_missing(page)
        if not self._node.crawl.config.neardup_enabled:  # The user wants repeated pages.
            return Suspicion(is_worded, None, 0) if is_worded else None
        is_short, is_real = "shown" in page.signs, is_seed or is_home
        text = _plain(_own_text(page), url) if is_short else page.text
        key = hash((origin_of(url), page.title, text))
        # Of the long pages, only the home page is given for every URL that a site does not have.
        if (is_real or is_short) and _says_enough(text):
            self._first.setdefault(key, (url, not (is_real or is_worded)))
        first, may_go = self._first.get(key, (url, False))
        is_repeat = first != url and not is_real and stem_of(url) != stem_of(first)
        is_known = hash(url) in self._confirmed
        if (
            is_worded
            or is_repeat
            or is_known
            or (is_short and not is_real and _names_itself(url, page))
        ):
            return Suspicion(
                is_worded,
                first if may_go and is_repeat and not _is_above(first, url) else None,
                key,
            )
        return None

    def suspect_copy(self, url: str, page: Page, original: str) -> Suspicion | None:
        """For a duplicate that the index has found. It remembers across restarts and nodes."""
        is_short, stem = "shown" in page.signs, stem_of(url)
        if origin_of(url) != origin_of(original) or stem in ("", stem_of(original)):
            return None
        if (stem_of(original) and not is_short) or not _says_enough(_own_text(page)):
            return None
        return Suspicion(False, None if _is_above(original, url) else original, 0)

    async def confirm(
        self, url: str, page: Page, suspicion: Suspicion, *, was_redirected: bool
    ) -> bool:
        """Whether a made-up URL gives the same page. Raises FetchDeferred."""
        # A site that leads to /consent/TOKEN gives that page for any token. Only the top can tell.
        is_route = not suspicion.is_worded and (was_redirected or ends_in_token(url))
        for made_up in self._made_up(url, page, suspicion.is_worded, is_route):
            answer = await self._prober.ask(made_up)
            if not suspicion.is_worded and (answer.url != made_up or answer.status != 200):
                continue  # A site may send all that it lacks to a real page.
            if _is_same(url, page, answer, suspicion.is_worded):
                self.remember(url)
                return True
        return False

    def remember(self, url: str) -> None:
        self._confirmed[hash(url)] = True

    def take_earlier(self, suspicion: Suspicion) -> str | None:
        """For a confirmed one. Each URL is given once."""
        if suspicion.earlier and self._first.get(suspicion.key) == (suspicion.earlier, True):
            self._first[suspicion.key] = suspicion.earlier, False
            return suspicion.earlier
        return None

    def _made_up(self, url: str, page: Page, is_worded: bool, is_route: bool) -> Iterator[str]:
        """Many sites ignore what follows an id, as in /item/7/name. So no id is kept."""
        origin, admits = origin_of(url), self._node.crawl.admits
        path, _, query = target_of(url).partition("?")
        *folders, last = path.rstrip("/").split("/")
        _, dot, extension = last.rpartition(".")
        name = self._name + (dot + extension if dot and extension.isalpha() else "")
        name += "/" * (len(path) > 1 and path.endswith("/"))
        places = [origin + "/"]
        for folder in folders[1:]:
            if any(map(str.isdigit, folder)) and admits(places[-1] + name):
                break
            places.append(f"{places[-1]}{folder}/")
        admitted = [place + name for place in places if admits(place + name)]
        yield from admitted[:1] if is_route else (admitted[1:2] or admitted)
        if is_worded:
            yield from admitted[:1] + admitted[2:][-1:] if len(admitted) > 1 else ()
            if (
                query
                and "shown" in page.signs
                and not says(MISSING, unquote(path).replace("-", " "))
            ):
                names = (each.partition("=") for each in query.split("&"))
                number = str(int(self._name, 16))[:9]
                values = (f"{n}={number if v.isdigit() else self._name}" for n, _, v in names)
                yield f"{origin}{path}?{'&'.join(values)}"


def _is_same(url: str, page: Page, answer: Answer, is_worded: bool) -> bool:
    if (other := answer.page) is None:
        return False

    def is_equal(ours: str, theirs: str) -> bool:
        return _plain(ours, url) == _plain(theirs, answer.url) or (
            is_worded and _less_names(ours, url) == _less_names(theirs, answer.url)
        )

    if not is_equal(heading_of(page), heading_of(other)):
        return False
    if is_equal(page.text, other.text):
        return True
    # Below its apology, such a page may suggest others by chance.
    return says(MISSING, heading_of(page)) and is_equal(_first_words(page), _first_words(other))


def _plain(text: str, url: str) -> str:
    return without_stamps(without_echo(text[:LONGEST_COMPARED], url))


def _less_names(text: str, url: str) -> str:
    """Also less what the URL names, as in "No article is called 'tides'"."""
    path, _, query = unquote(target_of(url)).lower().partition("?")
    names = [path.rstrip("/").rpartition("/")[2], *(p.partition("=")[2] for p in query.split("&"))]
    text = without_echo(text[:LONGEST_COMPARED], url).lower()
    for name in filter(None, names[:10]):
        for spelling in (name, name.replace("-", " ").replace("_", " ")):
            text = text.replace(spelling, "")
    return without_stamps(text)


def _first_words(page: Page) -> str:
    return next((block.text for block in page.blocks if block.tag not in HEADINGS), "")


def _is_above(folder: str, url: str) -> bool:
    """A site may give a folder's own page for all that it lacks in that folder."""
    return stem_of(url).startswith(stem_of(folder) + "/")


def _names_itself(url: str, page: Page) -> bool:
    path, text = target_of(url).partition("?")[0], _own_text(page)
    return (
        len(path) > 1
        and (path in text or unquote(path) in text)
        and _says_enough(_plain(text, url))
    )


def _says_enough(text: str) -> bool:
    return len(text[:FEWEST_BYTES].encode(errors="replace")) >= FEWEST_BYTES


def _own_text(page: Page) -> str:
    return "\n".join([b.text for b in page.blocks if 2 * b.link_length < len(b.text)])
