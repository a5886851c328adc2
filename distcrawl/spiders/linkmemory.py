"""The links of the pages that this node fetched, kept while the crawl has a max_depth.

With them, a page found again at a smaller depth, or one at the edge when max_depth is raised, is
followed without a second fetch.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from distcrawl.core.errors import CrawlError
from distcrawl.web.networks import NETWORKS
from distcrawl.web.targets import spelt_network

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS pages (url TEXT UNIQUE, edge_depth INTEGER, links BLOB);
    CREATE INDEX IF NOT EXISTS edge ON pages (edge_depth) WHERE edge_depth IS NOT NULL;
"""


class LinkMemory:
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
