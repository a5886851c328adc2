"""Parses one HTTP/1 response, as forgivingly as a browser does, and inflates bodies. No I/O."""

import re
import zlib
from collections.abc import Iterator

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from distcrawl.core.reasons import Code, Reason

LONGEST_HEAD = 256 * 1024
_CHUNK_FRAMING = 16

GZIP_MAGIC = b"\x1f\x8b"
_GZIP, _ZLIB, _BARE_DEFLATE = 16 + zlib.MAX_WBITS, zlib.MAX_WBITS, -zlib.MAX_WBITS

REDIRECTS = (301, 302, 303, 307, 308)

_END_OF_HEAD = re.compile(rb"\n\r*\n")
_NAME = rb"[\w!#$%&'*+.^`|~-]+"
_PLAIN_FIELDS = rb"(?:(?!content-length|transfer-encoding)%s:[^\r\n\0]*+\r\n)*+" % _NAME
_is_plain_head = re.compile(
    rb"(?-i:HTTP)/1\.[01] [2-9]\d\d [^\r\n]*+\r\n%s"
    rb"(?:(?:content-length: \d{1,18}|transfer-encoding: chunked)\r\n%s)?\r\n"
    % (_PLAIN_FIELDS, _PLAIN_FIELDS),
    re.IGNORECASE,
).match
_STATUS = re.compile(rb".{0,4}?HTTP(?:/(\d(?:\.\d)?))?[ \t]+(\d{3})(?!\d)", re.IGNORECASE)
_FIELD = re.compile(rb"\n(%s)[ \t]*:([^\n]*)" % _NAME)
_FOLD = re.compile(rb"\n[ \t]+")


class HttpError(Exception):
    """The bytes are not a whole HTTP response."""


class IncompleteBody(HttpError):
    """The connection was reset, or closed before the announced end of the body."""


class ResponseReader:
    """The caller feeds it bytes until `is_complete`. httptools calls the `on_` methods."""

    def __init__(self, *, has_body: bool = True) -> None:
        self.status = 0  # Set once the final head is whole.
        self.headers: list[tuple[bytes, bytes]] = []
        self.version = ""
        self.length: int | None = None  # As announced.
        self.chunks: list[bytes] = []
        self.size = 0
        self.is_complete = False
        self.is_unconfirmed = False  # Only the end of the connection has ended the body.
        self.is_reusable = False
        self.received = 0
        self._chunk_count = 0  # The caller may take the chunks out.
        self._has_body = has_body
        self._is_chunked = False
        self._head: bytes | None = b""
        self._parser: HttpResponseParser | None = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_lf_after_cr=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    @property
    def location(self) -> bytes | None:
        """Of a redirect."""
        if self.status not in REDIRECTS:
            return None
        return next((value for name, value in self.headers if name.lower() == b"location"), None)

    def feed(self, data: bytes) -> None:
        self.received += len(data)
        while self._head is not None:
            data = self._head + data if self._head else data.lstrip(b"\r\n")
            if _is_plain_head(data):
                self._head = None
            elif (end := _END_OF_HEAD.search(data)) is None:
                self._head = data
                self._check_overhead()
                return
            else:
                head = _tidy(data[: end.end()])
                self._head, data = None if head else b"", head + data[end.end() :]
        assert self._parser
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            if not self.is_complete:
                raise HttpError(f"not valid HTTP: {error}") from None
            self.is_reusable = False  # More bytes came than were announced.
        if not self.is_complete:
            self._check_overhead()

    def _check_overhead(self) -> None:
        """Counts all that is not body: early hints, trailers and chunk extensions too."""
        if self.received - self.size > LONGEST_HEAD + _CHUNK_FRAMING * self._chunk_count:
            raise HttpError(f"headers longer than {LONGEST_HEAD:,} bytes")

    def end_of_stream(self, *, is_reset: bool = False) -> None:
        if self.is_complete:
            return
        if not self.received:
            how = "reset" if is_reset else "closed"
            raise HttpError(str(Reason(Code.DROPPED, f"the server {how} it without an answer")))
        if not self.status:
            raise HttpError(str(Reason(Code.INCOMPLETE, "the headers were cut short")))
        if is_reset or self._is_chunked or self.length is not None:
            raise IncompleteBody(
                str(Reason(Code.INCOMPLETE, f"cut short after {self.size:,} bytes"))
            )
        self.is_complete = self.is_unconfirmed = True

    def close(self) -> None:
        """Breaks the cycle with the parser, so that the body is freed without a collection."""
        self._parser = None

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise ValueError("a second response")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Else it is a trailer.
            self.headers.append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        assert self._parser
        self.status = self._parser.get_status_code()
        self.version = f"HTTP/{self._parser.get_http_version()}"
        for name, value in self.headers:
            if (name := name.lower()) == b"content-length":
                self.length = int(value)
            elif name == b"transfer-encoding":
                self._is_chunked = True
        if not self._has_body:
            self.on_message_complete()

    def on_body(self, data: bytes) -> None:
        if self.is_complete:
            raise ValueError("a body after HEAD")
        self.chunks.append(data)
        self.size += len(data)
        self._chunk_count += 1

    def on_message_complete(self) -> None:
        assert self._parser
        self.is_complete = True
        self.is_reusable = self._parser.should_keep_alive()


class Inflater:
    """For a stream that comes in pieces."""

    def __init__(self, *, multi_member: bool = False) -> None:
        self._multi_member = multi_member  # Else all that follows the first stream is ignored.
        self._start = b""
        self._stream: zlib._Decompress | None = None

    @property
    def is_midway(self) -> bool:
        return not self._stream.eof if self._stream else bool(self._start)

    def inflate(self, data: bytes, limit: int) -> Iterator[bytes]:
        """At most `limit` bytes in all. Raises zlib.error."""
        if self._stream is None:
            self._start = data = self._start + data
            if len(data) < 2:
                return
            self._stream = zlib.decompressobj(wbits_of(data))
        while data and limit > 0 and (self._multi_member or not self._stream.eof):
            if self._stream.eof:
                self._stream = zlib.decompressobj(_GZIP)
            yield (plain := self._stream.decompress(data, limit))
            data, limit = self._stream.unused_data, limit - len(plain)


def wbits_of(data: bytes) -> int:
    """Tells zlib, gzip and bare deflate apart by their first bytes, as browsers do."""
    is_zlib = data[0] & 0x0F == zlib.DEFLATED and not int.from_bytes(data[:2]) % 31
    return _GZIP if data.startswith(GZIP_MAGIC) else _ZLIB if is_zlib else _BARE_DEFLATE


def _tidy(head: bytes) -> bytes:
    """The head as a browser understands it, in the form that llhttp takes. Empty for a 1xx."""
    if (start := _STATUS.match(head)) is None:
        raise HttpError(f"not valid HTTP: it starts with {head[:20]!r}")
    if int(start[2]) < 200:
        return b""
    lines = [b"HTTP/%s %s " % (b"1.1" if (start[1] or b"") >= b"1.1" else b"1.0", start[2])]
    head = b"\n".join(line.strip(b"\r") for line in head.split(b"\n"))
    framing: dict[bytes, list[bytes]] = {b"content-length": [], b"transfer-encoding": []}
    for name, value in _FIELD.findall(_FOLD.sub(b" ", head)):
        if name.lower() in framing:
            framing[name.lower()] += map(bytes.strip, value.lower().split(b","))
        else:
            lines.append(name + b":" + value.replace(b"\r", b" ").replace(b"\0", b" "))
    lengths = {
        int(each) for each in framing[b"content-length"] if each.isdigit() and len(each) < 19
    }
    if b"chunked" in framing[b"transfer-encoding"]:
        lines.append(b"Transfer-Encoding: chunked")
    elif len(lengths) > 1:
        raise HttpError("not valid HTTP: it announces different lengths")
    elif lengths:
        lines.append(b"Content-Length: %d" % lengths.pop())
    return b"\r\n".join([*lines, b"", b""])
