"""What our spiders share: checked arguments, and following links within the crawl's limits."""

import difflib
import sqlite3
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from scrapy import Request, Spider, signals
from scrapy.http import Response

from distcrawl.cluster.config import ARGUMENTS, parse_values
from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.core.errors import CrawlError
from distcrawl.frontier.codec import link_request
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.node.node import Node
from distcrawl.store.values import MAX_DEPTH
from distcrawl.web.networks import NETWORKS, PUBLIC
from distcrawl.web.targets import spelt_network

_LINKS_AT_ONCE = 2_000  # The reactor runs between requests, and a sitemap may give 200,000.
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS pages (url TEXT UNIQUE, edge_depth INTEGER, links BLOB);
    CREATE INDEX IF NOT EXISTS edge ON pages (edge_depth) WHERE edge_depth IS NOT NULL;
"""


class LinkMemory:
    """The links of the pages that this node fetched, kept while the crawl has a max_depth. With
    them, a page found again nearer a seed, or at the edge, is followed without a second fetch."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._database: sqlite3.Connection | None = None

    def keep(self, url: str, links: Sequence[str], network: str, edge_depth: int | None) -> None:
        """`edge_depth` is the page's depth if max_depth kept its links from being followed."""
        packed = zlib.compress("\n".join([network, *links]).encode(), 1)
        self._run("INSERT OR REPLACE INTO pages VALUES (?, ?, ?)", url, edge_depth, packed)

    def links_of(self, url: str) -> tuple[list[str], str] | None:
        """With the network that the page came from."""
        row = self._run("SELECT links FROM pages WHERE url = ?", url).fetchone()
        return _unpack(url, row[0]) if row else None

    def at_edge(self, shallower_than: int) -> Iterator[tuple[str, int, list[str], str]]:
        if self._path.exists():
            query = (
                "SELECT url, edge_depth, links FROM pages WHERE edge_depth < ? ORDER BY edge_depth"
            )
            for url, depth, links in self._run(query, shallower_than):
                yield url, depth, *_unpack(url, links)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _run(self, query: str, *values: object) -> sqlite3.Cursor:
        try:
            if self._database is None:
                self._database = sqlite3.connect(self._path, isolation_level=None)
                self._database.executescript(_SCHEMA)
            return self._database.execute(query, values)
        except sqlite3.Error as error:
            raise CrawlError(
                f"Cannot use {self._path}: {error}. Nothing is lost: "
                "make room or delete that file, then run the same command to resume."
            ) from None


def _unpack(url: str, packed: bytes) -> tuple[list[str], str]:
    links = zlib.decompress(packed).decode().split()
    has_network = links and links[0] in NETWORKS  # An earlier release kept none.
    return (links[1:], links[0]) if has_network else (links, spelt_network(url))


class LinkSpider(Spider):
    crawl_arguments: ClassVar[Mapping[str, object]] = ARGUMENTS  # Stored with the crawl.
    hooks: SpiderHooks

    def __init__(self, **arguments: Any):
        # scrapyd passes `_job`, and a subclass declares its own arguments as class attributes.
        known = ["seeds", "crawl", *self.crawl_arguments]
        for name in arguments:
            if name not in known and not name.startswith("_") and not hasattr(self, name):
                close = difflib.get_close_matches(name, known, n=1)
                remedy = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
                raise CrawlError(f"The spider {self.name} has no argument {name}. {remedy}")
        super().__init__(**arguments)
        self._values = parse_values(
            {name: getattr(self, name) for name in self.crawl_arguments if hasattr(self, name)}
        )

    def _hooks_for(self, spec: CrawlSpec, **own: Any) -> SpiderHooks:
        shared: dict[str, Any] = {
            "seed_request": lambda url: link_request(url, 0, None),
            "follow_again": self._follow_again,
            "dead_end": self._remember_dead_end,
            "reads_ahead": True,
        }
        return SpiderHooks(spec=spec, is_keyed_by_url=True, extracts=True, **shared | own)

    @cached_property
    def node(self) -> Node:
        return Node.of(self.crawler)

    @cached_property
    def _memory(self) -> LinkMemory:
        memory = LinkMemory(self.node.job.links)
        self.crawler.signals.connect(memory.close, signals.engine_stopped)
        return memory

    async def start(self) -> AsyncIterator[Request]:
        """The cluster queues the seeds. This goes on from where a smaller max_depth stopped."""
        limit = self.node.crawl.config.max_depth
        for page in self._memory.at_edge(MAX_DEPTH if limit is None else limit):
            for request in self._follow(*page):
                yield request

    def _network_of(self, response: Response) -> str:
        fetch = self.node.fetch_of(response.request)
        return fetch.network if fetch else PUBLIC

    def _provenance(self, response: Response) -> dict[str, Any]:
        frontier = self.node.frontier
        return {
            "depth": response.meta["depth"],
            "referer": response.meta["referer"],
            "fetched_at": datetime.fromtimestamp(frontier.clock.store_time(), UTC).isoformat(
                "T", "milliseconds"
            ),
            "node": frontier.node,
        }

    def _follow(
        self,
        referer: str,
        depth: int,
        links: Sequence[str],
        network: str,
        priorities: Mapping[str, int] | None = None,
    ) -> Iterator[Request]:
        frontier = self.node.frontier
        limit = frontier.crawl.config.max_depth
        if limit is not None and depth >= limit:
            return
        known_at = 0 if limit is None else depth + 1
        for start in range(0, len(links), _LINKS_AT_ONCE):
            some = links[start : start + _LINKS_AT_ONCE]
            for url in frontier.seen[network].fresh(some, known_at, frontier.crawl.admits):
                if self._is_followed(url, referer):
                    priority = priorities.get(url, 0) if priorities else 0
                    yield link_request(url, depth + 1, referer, priority, network=network)

    def _is_followed(self, url: str, referer: str) -> bool:
        """Asked of each new link within the crawl."""
        return True

    def _remember_dead_end(self, request: Request) -> None:
        self._remember(request.url, request.meta["depth"], [], PUBLIC, overwrite=False)

    def _remember(
        self, url: str, depth: int, links: Sequence[str], network: str, *, overwrite: bool = True
    ) -> None:
        if (limit := self.node.crawl.config.max_depth) is not None:
            try:
                if overwrite or self._memory.links_of(url) is None:
                    self._memory.keep(url, links, network, depth if depth >= limit else None)
            except CrawlError as error:
                self.node.fail(error)

    def _follow_again(self, request: Request) -> Iterable[Request] | None:
        kept = None if revisit_of(request) else self._memory.links_of(request.url)
        return kept and self._follow(request.url, request.meta["depth"], *kept)
