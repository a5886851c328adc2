"""The files that a crawl keeps in its folders, which no export, report or feed may replace."""

import os
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from distcrawl.core.errors import CrawlError

_MARKERS = ("node.json", "journal.jsonl", "store.sqlite", "cluster.json")  # Of a crawl's folder.
_OWN = (
    *_MARKERS,
    *("store.sqlite-*", "links.sqlite*", "in-hand", "scope.cache", "feeds.json", "*.new"),
    *("warc", "warc-synced", "history.jsonl", "hostlinks.jsonl", "crawl.log*", "pid", "lock"),
    *("children.lock", "redis", "server-[0-9]", "node.log*", "last-status.json"),
    "uploaded.json",
)


def refuse_to_overwrite(output: Path, folders: Iterable[Path]) -> None:
    """Any crawl's folder is known by its files. Those of `folders` are known through links too."""
    spellings = (output.absolute(), Path(os.path.realpath(output)))
    linked = (file for folder in folders for name in _OWN for file in folder.glob(name))
    if any(_is_own(place) for path in spellings for place in (path, *path.parents)) or (
        output.exists() and any(file.exists() and file.samefile(output) for file in linked)
    ):
        raise CrawlError(
            f"{output} is a crawl's own journal, store or working file. Name another file."
        )


def _is_own(path: Path) -> bool:
    return any(fnmatch(path.name.lower(), name) for name in _OWN) and any(
        os.path.lexists(path.with_name(marker)) for marker in _MARKERS
    )
