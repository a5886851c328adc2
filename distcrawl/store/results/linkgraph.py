"""The link graph: a line in the journal for each page that was read, and the readers of those.

A page's newest line stands, unless the page has since gone, moved or proved to be a soft 404.
"""

import base64
import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Any

import orjson

from distcrawl.core.reasons import Code, Reason
from distcrawl.store.results.journal import Journal, Kind, Line, scan_all

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LARGEST_PLAIN = 2048  # Bytes. Compressing less would cost more time than it saves room.

_OPTION = zstd.CompressionParameter
# A small table packs links as well, and stays in the CPU's cache.
_compressor = zstd.ZstdCompressor(options={_OPTION.compression_level: 1, _OPTION.hash_log: 11})

_KEEP_NEWEST = """
    INSERT INTO pages VALUES (?, ?, ?) ON CONFLICT (url) DO UPDATE
    SET (time, links) = (excluded.time, excluded.links) WHERE excluded.time >= time
"""


class Role(StrEnum):
    """What was found at a URL. A page's line has it only in an audit."""

    PAGE = "page"
    SITEMAP = "sitemap"
    CHECKED = "checked"  # A file, or an outside page. It answered, and its links are not read.


def record_links(
    journal: Journal, url: str, references: Mapping[str, Any], role: Role | None = None
) -> None:
    links: Any = references
    if len(content := orjson.dumps(references)) > LARGEST_PLAIN:
        links = base64.b64encode(_compressor.compress(content, _compressor.FLUSH_FRAME)).decode()
    record = {"url": url, "links": links}
    journal.record(Kind.LINKS, record | {"role": role} if role else record)


def unpacked(links: str | dict[str, Any]) -> dict[str, Any]:
    """The `links` of a journal's record."""
    if isinstance(links, dict):
        return links
    references: dict[str, Any] = orjson.loads(zstd.decompress(base64.b64decode(links)))
    return references


def ends_page(line: Line) -> bool:
    """Whether the links that were read at this URL before no longer count."""
    if line.kind == Kind.SKIP:
        return Reason.parse(line.record.get("reason", "")).code is Code.SOFT_404
    return line.kind in (Kind.GONE, Kind.NOW_SKIP, Kind.REDIRECT)


class LinkGraph:
    """Gives `source`, `target`, `text` and `rel`, the same each time. It is kept on disk."""

    def __init__(self, journals: Sequence[Path], warn: Callable[[str], None]) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE pages (url UNIQUE, time, links)")
        self._database.executemany(_KEEP_NEWEST, _rows(scan_all(journals, warn)))

    def __bool__(self) -> bool:
        return next(self.pages(), None) is not None

    def pages(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for url, links in self._database.execute(
            "SELECT url, links FROM pages WHERE links NOTNULL"
        ):
            yield url, unpacked(orjson.loads(links))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for source, references in self.pages():
            targets = references.get("targets", [])
            texts = (" ".join(text.split()) for text in references.get("texts", ()))
            rels = (" ".join(rel.lower().split()) for rel in _column(references, "rels"))
            columns = (
                targets,
                texts,
                rels,
                _column(references, "tags"),
                _column(references, "hrefs"),
            )
            links = dict.fromkeys(
                (target, text, rel, tag)
                for target, text, rel, tag, href in zip(*columns, strict=True)
                if "/" in target and not href.startswith("#")
            )
            for target, text, rel, tag in links:
                link = {"source": source, "target": target, "text": text, "rel": rel or None}
                yield link | {"tag": tag} if tag else link

    def close(self) -> None:
        self._database.close()


def page_links(
    journals: Sequence[Path], warn: Callable[[str], None]
) -> Iterator[tuple[str, list[str]]]:
    """Each page once, with its distinct targets, those outside the crawl too."""
    with closing(LinkGraph(journals, warn)) as graph:
        for url, references in graph.pages():
            yield (
                url,
                [each for each in dict.fromkeys(references.get("targets", ())) if "/" in each],
            )


def _column(references: dict[str, Any], name: str) -> list[str]:
    return references.get(name) or [""] * len(references.get("targets", ()))


def _rows(lines: Iterator[tuple[int, Line]]) -> Iterator[tuple[str | None, float, bytes | None]]:
    for _, line in lines:
        if line.kind == Kind.LINKS and line.record.get("role", Role.PAGE) == Role.PAGE:
            yield line.key, line.time, orjson.dumps(line.record["links"])
        elif line.kind == Kind.LINKS or ends_page(line):
            yield line.key, line.time, None
