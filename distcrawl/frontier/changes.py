"""What a recrawl can find of a page."""

from collections.abc import Mapping
from enum import StrEnum


class Change(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    GONE = "gone"
    UNCHECKED = "unchecked"  # A failure that may pass. The page keeps its last version.


def show_changes(counts: Mapping[Change, int]) -> str:
    shown = [change for change in Change if change != Change.UNCHECKED or counts.get(change)]
    return ", ".join(f"{counts.get(change, 0):,} {change}" for change in shown)
