"""A host's bucket, the names of its notes there, and grouping by bucket for the store's calls."""

from collections.abc import Iterable
from typing import TypeVar

from xxhash import xxh64_intdigest

ROBOTS, STATE = "robots", "state"


Item = TypeVar("Item")


def note_name(host: str, subject: str) -> str:
    return f"{subject} {host}"


def by_bucket(pairs: Iterable[tuple[int, Item]]) -> dict[int, list[Item]]:
    groups: dict[int, list[Item]] = {}
    for bucket, item in pairs:
        groups.setdefault(bucket, []).append(item)
    return groups


def bucket_of(host: str, buckets: int) -> int:
    """The bucket of a normalised host name."""
    return xxh64_intdigest(host.encode()) % buckets
