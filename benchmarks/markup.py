"""A web in which each host serves one page's markup again and again, in gzip.

On each page the prose is in another order, and the links lead to this web's pages. Every other
address in the markup is replaced, so that nothing leads off loopback.
"""

import asyncio
import gzip
import random
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from xopen import xopen

from benchmarks.meter import BenchmarkError
from distcrawl.cli.demo import server
from distcrawl.cli.demo.sites import CHILDREN, Web
from distcrawl.cli.demo.testweb import LOOPBACK, address_of, listen

MENU_SHARE = 0.7  # Of a page's links, those that all pages of its host have.
ABSOLUTE_SHARE, OFF_HOST_SHARE = 0.6, 0.1

_NOWHERE = f"http://{LOOPBACK}:1"
_ADDRESS = re.compile(r"(?:https?:)?\\?/\\?/(?:[\w-]+\.)+[\w-]+(?::\d+)?", re.IGNORECASE)
# These would hide a page, change its encoding, or name a page that this web does not have.
_DROPPED = re.compile(
    r"<(?:/?i?frame|area|base|link(?=[^>]*(?:alternate|amphtml|canonical|next|prev))"
    r"|meta(?=[^>]*(?:charset|refresh|robots)))\b[^>]*>",
    re.IGNORECASE,
)
_PIECE = re.compile(
    r"<(script|style)\b.*?</\1>|<!--.*?-->|>(?P<prose>[^<>]{60,})(?=<)"
    r"""|<a\s(?:[^>]*?\s)?href\s*=\s*(?P<href>"[^"]*"|'[^']*'|[^\s>]+)""",
    re.IGNORECASE | re.DOTALL,
)

Template = list[tuple[str, list[str] | None]]  # Markup, and then the words of prose, or a link.


def read_markups(path: Path, count: int) -> list[str]:
    """The first whole pages of a file of JSON Lines with `html`, which may be compressed."""
    try:
        with xopen(path, "rb", threads=0) as lines:
            pages = (orjson.loads(line)["html"] for line in lines if line.strip())
            found = list(islice((page for page in pages if "</body>" in page), count))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise BenchmarkError(f"{path} must be JSON Lines with `html`: {error!r}") from None
    if not found:
        raise BenchmarkError(f"{path} has no page with a </body>.")
    return found


def template_of(markup: str) -> tuple[Template, str]:
    """With the markup from the end of the body on."""
    markup, end, rest = _ADDRESS.sub(_NOWHERE, _DROPPED.sub("", markup)).rpartition("</body>")
    template: Template = []
    at = 0
    for piece in _PIECE.finditer(markup):
        if (name := piece.lastgroup) is not None:
            words = piece[name].split() if name == "prose" else None
            template.append((markup[at : piece.start(name)], words))
            at = piece.end()
    return [*template, (markup[at:], [])], end + rest


@dataclass(frozen=True, kw_only=True)
class MarkupWeb(Web):
    templates: list[tuple[Template, str]]
    content_encoding: str = "gzip"
    _bodies: dict[tuple[int, int], bytes] = field(default_factory=dict)

    def path(self, host: int, page: int) -> str:
        return f"/news/2024/a-story-with-a-long-name-{page * 7919 % 10_007}/{page}"

    def page_at(self, host: int, path: str) -> int | None:
        number = path.rpartition("/")[2]
        is_page = number.isdecimal() and int(number) < self.pages
        return int(number) if is_page and path == self.path(host, int(number)) else None

    def article_id(self, host: int, page: int) -> tuple[int, int]:
        return host, page

    def html(self, host: int, page: int) -> str:
        template, end = self.templates[host % len(self.templates)]
        of_host, of_page = random.Random(host), random.Random(f"{host} {page}")
        parts = []
        for markup, words in template:
            if words is None:
                href = self._href(host, of_host if of_host.random() < MENU_SHARE else of_page)
                parts.append(f'{markup}"{href}"')
            else:
                parts.append(f"{markup} {' '.join(of_page.sample(words, len(words)))} ")
        below = range(page * CHILDREN + 1, min((page + 1) * CHILDREN + 1, self.pages))
        more = "".join(f'<a href="{self.path(host, child)}">More</a>' for child in below)
        return f"{''.join(parts)}<nav>{more}</nav>{end}"

    def body(self, host: int, page: int) -> bytes:
        """Kept, so that the server takes next to nothing from the crawler's cores."""
        if (host, page) not in self._bodies:
            markup = self.html(host, page).encode(errors="replace")
            self._bodies[host, page] = gzip.compress(markup, 4)
        return self._bodies[host, page]

    def _href(self, host: int, choices: random.Random) -> str:
        page, form = choices.randrange(self.pages), choices.random()
        if form < OFF_HOST_SHARE:
            host = choices.randrange(self.hosts)
        return self.url(host, page) if form < ABSOLUTE_SHARE else self.path(host, page)


class Served:
    """The web's seeds, and its record of what was fetched."""

    def __init__(self, state: server.State) -> None:
        self._state = state
        self.seeds = [state.web.url(host, 0) for host in range(state.web.hosts)]

    def reset(self) -> None:
        self._state.record = server.Record()

    def stats(self) -> dict[str, Any]:
        return self._state.record.summary(self._state.web)


@contextmanager
def serving(markups: list[str], hosts: int, pages: int) -> Iterator[Served]:
    """From a thread of this process, whose time no contestant is charged."""
    listeners: list[socket.socket] = [listen(address_of(host), 0) for host in range(hosts)]
    origins = ["http://{}:{}".format(*listener.getsockname()) for listener in listeners]
    web = MarkupWeb(origins=origins, pages=pages, templates=list(map(template_of, markups)))
    for host in range(hosts):
        for page in range(pages):
            web.body(host, page)
    loop = asyncio.new_event_loop()
    state = loop.run_until_complete(server.start(web, 0, listeners, listen(LOOPBACK, 0)))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield Served(state)
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
