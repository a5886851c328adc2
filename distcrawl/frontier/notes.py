"""The notes that a host's owner leaves in the store, and grouping for the store's calls."""

from collections.abc import Iterable
from typing import TypeVar

ROBOTS, STATE = "robots", "state"

Item = TypeVar("Item")


def note_name(host: str, subject: str) -> str:
    return f"{subject} {host}"


def by_bucket(pairs: Iterable[tuple[int, Item]]) -> dict[int, list[Item]]:
    groups: dict[int, list[Item]] = {}
    for bucket, item in pairs:
        groups.setdefault(bucket, []).append(item)
    return groups
