"""Sitemaps as sites really serve them: XML, index, text, RSS and Atom, perhaps in gzip.

The bytes decide, not the name or the type. Many are not well-formed, so they are scanned for
tags and never given to an XML parser: no entity is defined, expanded or fetched.
"""

import html
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from w3lib.encoding import html_to_unicode

from distcrawl.web.http import GZIP_MAGIC, Inflater
from distcrawl.web.limits import PageRefused
from distcrawl.web.urls import Normaliser

MAX_BYTES = 50 * 1024 * 1024  # After decompression, as in the sitemap protocol.
MAX_URLS = 200_000  # The protocol allows 50,000, and sites exceed it.
_START_BYTES = 4_096

_ROOT = re.compile(
    r"<!--.*?(?:-->|\Z)"
    r"|<(?:[\w.-]{1,40}:)?(urlset|sitemapindex|rss|feed|rdf|html|head|body|!doctype\shtml)[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_ELEMENT = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:\]\]>|\Z)"
    r"|(?:([\w.-]{1,40}):)?(loc|url|sitemap|link|guid|item|entry)((?:\s[^<>]*)?)>"
    r"(?:\s*<!\[CDATA\[([^<>]*)\]\]>|([^<]*)(?=<))?)",
    re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""\s(href|rel)\s*=\s*(?:"([^"]*)"|'([^']*)')""")
# Only with its semicolon: in `?a=1&copy=2` the ampersand was left unescaped.
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_URL_LINE = re.compile(r"^[ \t]*(https?://\S+)[ \t]*$", re.IGNORECASE | re.MULTILINE)
_IS_LINK = re.compile(r"https?://|/", re.IGNORECASE).match
_MEDIA_PREFIXES = frozenset({"image", "video", "news", "media"})


@dataclass(frozen=True, slots=True)
class Sitemap:
    pages: list[str]
    sitemaps: list[str]  # Those that an index names.


def read_sitemap(url: str, body: bytes, normaliser: Normaliser) -> Sitemap:
    """The distinct normalised URLs; none if this is no sitemap. Raises PageRefused past a limit."""
    body = _unpacked(body, MAX_BYTES + 1)
    if len(body) > MAX_BYTES:
        raise PageRefused(f"a sitemap of more than {MAX_BYTES // 2**20} MiB")
    text = html_to_unicode(None, body)[1]
    kind = _kind_of(text)
    if kind is None:
        return Sitemap([], [])
    urls: dict[str | None, None] = {}
    for count, reference in enumerate(_references(text, kind), 1):
        if count > MAX_URLS:
            raise PageRefused(f"a sitemap of more than {MAX_URLS:,} URLs")
        urls[normaliser.normalise(reference, url)] = None
    found = [url for url in urls if url]
    return Sitemap([], found) if kind == "sitemapindex" else Sitemap(found, [])


def looks_like_sitemap(body_start: bytes) -> bool:
    """Whether a body that starts so is a sitemap. The first kilobyte is usually enough."""
    start = _unpacked(body_start[:_START_BYTES], _START_BYTES)
    return _kind_of(html_to_unicode(None, start)[1]) is not None


def _unpacked(body: bytes, limit: int) -> bytes:
    """At most `limit` bytes of what can be read. A server may gzip a .gz file again."""
    for _ in range(2):
        if not body.startswith(GZIP_MAGIC):
            break
        inflater, plain = Inflater(multi_member=True), bytearray()
        with suppress(zlib.error):
            for start in range(0, len(body), 1_024):  # In steps, to keep what precedes damage.
                for piece in inflater.inflate(body[start : start + 1_024], limit - len(plain)):
                    plain += piece
        body = bytes(plain)
        if len(body) >= limit:
            break
    return body


def _kind_of(text: str) -> str | None:
    for tag in _ROOT.finditer(text):
        if tag[1]:
            root = tag[1].lower()
            return root if root in ("urlset", "sitemapindex", "rss", "feed", "rdf") else None
    lines = map(str.strip, text[:_START_BYTES].splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "")
    return "text" if _URL_LINE.match(first) else None


def _references(text: str, kind: str) -> Iterator[str]:
    if kind == "text":
        yield from (line[1] for line in _URL_LINE.finditer(text.replace("\r", "\n")))
        return
    is_feed = kind in ("rss", "feed", "rdf")
    holders = ("link", "guid") if is_feed else ("loc", "url", "sitemap")
    has_entry = not is_feed  # Before its first entry, a feed links to itself and its logo.
    for element in _ELEMENT.finditer(text):
        prefix, name, attributes, verbatim, content = element.groups("")
        name = name.lower()
        has_entry = has_entry or name in ("item", "entry")
        if not has_entry or prefix in _MEDIA_PREFIXES:
            continue
        if name == "link" and "href" in attributes:
            values = {
                key: double or single for key, double, single in _ATTRIBUTE.findall(attributes)
            }
            if values.get("rel", "alternate") == "alternate" and values.get("href"):
                yield _unescaped(values["href"])
        elif name in holders and not (name == "guid" and "false" in attributes):
            reference = verbatim.strip() or _unescaped(content.strip())
            if _IS_LINK(reference):
                yield reference


def _unescaped(text: str) -> str:
    return _REFERENCE.sub(lambda reference: html.unescape(reference[0]), text)
