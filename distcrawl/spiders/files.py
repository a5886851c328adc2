"""Records of PDFs and other files, for the types that FILE_TYPES names."""

import hashlib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

from scrapy.http import Response, TextResponse

from distcrawl.web.page import Page


def is_wanted(content_type: str, patterns: Iterable[str]) -> bool:
    media_type = content_type.partition(";")[0].strip().lower()
    return any(fnmatchcase(media_type, pattern.strip().lower()) for pattern in patterns)


def read_file(response: Response) -> Page:
    """Its title is its name, and only a text file has text."""
    is_text = (response.headers.get(b"Content-Type") or b"").lower().startswith(b"text/")
    return Page(
        title=unquote(response.url.partition("?")[0].rpartition("/")[2]),
        text=response.text if is_text and isinstance(response, TextResponse) else "",
        blocks=[],
        all_blocks=[],
        site_name=None,
        links=[],
        refresh=None,
        bad_links=0,
        noindex=False,
        nofollow=False,
    )


def file_fields(response: Response) -> dict[str, object]:
    return {"size": len(response.body), "sha256": hashlib.sha256(response.body).hexdigest()}
