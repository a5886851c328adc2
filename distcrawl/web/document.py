"""What an extractor makes of a response. It is kept with the fetch, so items stay plain values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from distcrawl.web.page import Page


class Document(NamedTuple):
    url: str  # Normalised.
    page: Page
    is_markup: bool = (
        True  # Only markup has links, can be a trap, and is compared with other pages.
    )
    fields: Mapping[str, Any] = {}  # For its record, besides those of every page.
