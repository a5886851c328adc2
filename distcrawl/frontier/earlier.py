"""Judging a page against the record that an earlier release made of it.

That release read pages in another way, so the digests differ whether or not the page has changed.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scrapy.http import Response
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from distcrawl.core.jobdir import JobDir
from distcrawl.store.results.journal import record_in
from distcrawl.web.page import markup_of
from distcrawl.web.text.earlier_text import squeezed, still_reads_as

LARGEST_COMPARED = 1 << 20  # Bytes of a page that is parsed again, which holds up the node.

_READ_ANEW = ("title", "text", "site_name")


def record_at(journal: str, offset: int, url: str) -> dict[str, Any] | None:
    """None if this machine does not have it."""
    path = Path(journal)
    if path != JobDir(path.parent).journal or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            file.seek(offset)
            record = record_in(file.readline())
        # After a crash, today's record may stand in the journal with no visit after it.
        return record if record["url"] == url and "canonical" not in record else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def has_changed(
    earlier: Mapping[str, Any], content: Mapping[str, Any], response: Response
) -> bool | None:
    """`content` is the new record, less what tells of the fetch. None if it cannot be known."""
    if any(
        earlier[name] != content[name]
        for name in earlier.keys() & content.keys()
        if name not in _READ_ANEW
    ):
        return True
    if "sha256" in earlier:
        return False
    title, text = earlier.get("title"), earlier.get("text")
    if not (isinstance(title, str) and isinstance(text, str)):
        return None
    is_same_title = squeezed(title) == squeezed(str(content.get("title")))
    if is_same_title and text == content.get("text"):
        return False
    if len(response.body) > LARGEST_COMPARED:
        return None if is_same_title else True
    content_type = (response.headers.get(b"Content-Type") or b"").decode("latin-1")
    _, html = markup_of(response.url, response.body, content_type)
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    if (
        not is_same_title
        and tree.head
        and (own := tree.head.css_first("title"))
        and own.text(strip=True)
    ):
        return True  # Else the title is a heading, which depends on the reader.
    return tree.body is None or not still_reads_as(tree.body, text)
