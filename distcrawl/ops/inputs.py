"""Pages that a user already has, as `dedup` and `extract` take them: JSON Lines, a WARC or HTML."""

import io
import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from html import escape
from typing import BinaryIO, NamedTuple

from w3lib.encoding import read_bom
from warcio.archiveiterator import WARCIterator
from xopen import xopen

from distcrawl import settings
from distcrawl.core.errors import CrawlError
from distcrawl.web.page import is_html

_FORMS = 'Give HTML, a WARC, or JSON Lines with one {"url": ..., "html": ...} on each line.'
NO_ADDRESS = "http://unknown.invalid/"  # A base for the links of a page that has only a name.

Accepts = Callable[[str, bytes], bool]  # By a body's type and its start.


class Document(NamedTuple):
    url: str  # As given. It need not be a URL.
    body: bytes
    content_type: str
    status: int = 200
    is_only_text: bool = False  # Its body was made from a record's text.


def documents_in(file: BinaryIO, name: str, accepts: Accepts = is_html) -> Iterator[Document]:
    """The content tells the form and the compression, whatever the name says."""
    try:
        stream = io.BufferedReader(xopen(file, "rb", threads=0))  # type: ignore[type-var]
        if stream.peek().startswith(b"WARC/"):
            yield from _warc_documents(stream, accepts)
        elif stream.peek().removeprefix(BOM_UTF8).lstrip().startswith(b"<"):
            yield Document(name, stream.read(settings.DOWNLOAD_MAXSIZE), "text/html")
        else:
            encoding, _ = read_bom(stream.peek())
            yield from _json_documents(io.TextIOWrapper(stream, encoding or "utf-8"), name)
    except UnicodeError:
        raise CrawlError(f"{name} is not text in UTF-8. {_FORMS}") from None
    except CrawlError:
        raise
    except Exception as error:  # Each decompressor has error classes of its own.
        raise CrawlError(f"{name} is damaged or cut short ({error}). Copy it again.") from None


def _json_documents(lines: io.TextIOWrapper, name: str) -> Iterator[Document]:
    for number, line in enumerate(lines, 1):
        if not (line := line.lstrip("\ufeff \t\r\n")):
            continue
        try:
            row = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            raise CrawlError(
                f"Line {number} of {name} is not one whole JSON record. {_FORMS}"
            ) from None
        is_only_text = False
        if isinstance(row, dict) and row.get("html") is None:
            if is_only_text := isinstance(row.get("text"), str):
                row["html"] = _as_html(str(row.get("title") or ""), row["text"])
            elif "html" in row:  # As scrapers write for a fetch that failed.
                row["html"] = ""
        for field in ("url", "html"):
            if not (isinstance(row, dict) and isinstance(row.get(field), str)):
                raise CrawlError(f'Line {number} of {name} has no text called "{field}". {_FORMS}')
        url, html = row["url"].encode(errors="replace"), row["html"].encode(errors="replace")
        yield Document(url.decode(), html, "text/html; charset=utf-8", is_only_text=is_only_text)


def _as_html(title: str, text: str) -> str:
    """For a record of `distcrawl export`, which has a block on each line."""
    return f"<title>{escape(title)}</title><main><p>" + escape(text).replace("\n", "<p>")


def _warc_documents(stream: BinaryIO, accepts: Accepts) -> Iterator[Document]:
    for record in WARCIterator(stream):
        headers = record.http_headers or record.rec_headers
        status = headers.get_statuscode() if record.http_headers else "200"
        is_page = record.rec_type in ("response", "resource") and status.startswith("2")
        body = record.content_stream().read(settings.DOWNLOAD_MAXSIZE) if is_page else b""
        while record.raw_stream.read(1 << 20):
            pass
        if getattr(record.raw_stream, "limit", True):
            raise EOFError("its last record is not whole")
        content_type = headers.get_header("Content-Type", "")
        if is_page and accepts(content_type, body[:1024]):
            url = record.rec_headers.get_header("WARC-Target-URI", "")
            yield Document(url, body, content_type, int(status) if status.isdecimal() else 200)
    stream.read(1)  # warcio takes the decompressor's EOFError for the end, so ask for it again.
