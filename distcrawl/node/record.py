"""How a page's parse travels from the spider to the pipeline."""

from collections.abc import Mapping
from typing import Any

from scrapy import Request

from distcrawl.web.page import Page


class PageRecord(dict[str, Any]):
    """A record that also carries its parse. A copy is a plain dict, which is never dropped."""

    __slots__ = ("page", "request", "url", "was_offered")

    def __init__(
        self, fields: Mapping[str, Any], url: str, page: Page, request: Request | None
    ) -> None:
        super().__init__(fields)
        self.url = url
        self.page = page
        self.request = request
        self.was_offered = False  # To the index, which now takes it for a kept page.

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
