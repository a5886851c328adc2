"""What an algorithm must provide, and the choice among them."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any, Protocol, cast

from distcrawl.web.neardup.tree import TextTree

# A page is filed under the first few of its anchors, and looked for under all of them.
ANCHORS = 12
PLACES = 6
ANCHOR_BYTES = 6


class Signature(Protocol):
    """One tree as an algorithm sees it."""

    anchors: list[bytes]  # Index keys, some of which a near-duplicate is likely to share.

    def sketch(self) -> Any:
        """Small plain data for the store."""

    def compare(self, sketch: Any) -> dict[str, float]:
        """The similarity of each layer that both have. There is always one called `clauses`."""


class Algorithm(Protocol):
    threshold: float  # The default.
    weights: Mapping[str, float]  # By layer.
    places: int  # How many anchors a page is filed under.

    def sign(self, tree: TextTree) -> Signature:
        """For a tree that has clauses."""


def load_algorithm(name: str) -> Algorithm:
    """Imports only the one that is chosen, since datasketch takes a second."""
    return cast(Algorithm, getattr(import_module(f"{__package__}.{name}"), name.title())())


def as_anchors(hashes: Iterable[int]) -> list[bytes]:
    """The low bytes, since the smallest hashes all begin alike."""
    return [number.to_bytes(8)[-ANCHOR_BYTES:] for number in hashes]
