"""What a user should know, at the start, about the feeds that they asked for."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scrapy.settings import BaseSettings

from distcrawl.errors import CrawlError

JSON_LINES = ("jsonl", "jsonlines", "jl")


def is_appendable(feed: Mapping[str, Any]) -> bool:
    return feed.get("format") in JSON_LINES and not feed.get("postprocessing")


def feed_warnings(settings: BaseSettings, folder: Path, *, resuming: bool) -> Iterator[str]:
    complete = f"`distcrawl export {folder}` always gives every page."
    for key, feed in settings.getdict("FEEDS").items():
        uri = str(key)
        if uri.startswith("stdout:"):
            continue
        is_local = "://" not in uri or uri.startswith("file:")
        if "://" not in uri and not _is_writable(Path(uri)):
            raise CrawlError(f"Cannot write the feed {uri}. Name a file in a folder of your own.")
        if not (is_local and is_appendable(feed)):
            yield (
                f"{uri if is_local else 'A remote feed'} cannot be appended to, so it is whole "
                f"only if the crawl is never interrupted. Use a local .jsonl; {complete}"
            )
        elif resuming and feed.get("overwrite"):
            yield f"{uri} is overwritten, so it will hold only this run's pages; {complete}"


def _is_writable(path: Path) -> bool:
    """Scrapy opens a feed at its first item, and then only logs a failure."""
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    return nearest.is_dir() == (nearest != path) and os.access(nearest, os.W_OK)
