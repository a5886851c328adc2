"""The notes that nodes leave in the store, and grouping for the store's calls."""

from collections.abc import Iterable
from typing import Any, TypeVar

import orjson
from xxhash import xxh64_intdigest

from distcrawl.store.base import Store

ROBOTS, STATE = "robots", "state"


Item = TypeVar("Item")


def note_name(host: str, subject: str) -> str:
    return f"{subject} {host}"


async def announced(store: Store, kind: str, after: int = 0) -> list[Any]:
    """The contents of the log's messages of one kind."""
    contents = []
    while texts := await store.messages(after):
        after += len(texts)
        contents += [content for each, content, _ in map(orjson.loads, texts) if each == kind]
    return contents


def by_bucket(pairs: Iterable[tuple[int, Item]]) -> dict[int, list[Item]]:
    groups: dict[int, list[Item]] = {}
    for bucket, item in pairs:
        groups.setdefault(bucket, []).append(item)
    return groups


def bucket_of(host: str, buckets: int) -> int:
    """The bucket of a normalised host name."""
    return xxh64_intdigest(host.encode()) % buckets
