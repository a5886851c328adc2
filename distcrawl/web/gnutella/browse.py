"""Browse Host: what we send, and a peer's list of files out of a connection's bytes. No I/O.

Invariant: what was listed before an error stays in `files`, and no buffer outgrows its limit.
"""

import zlib

from scrapy.exceptions import DownloadFailedError, ResponseDataLossError

from distcrawl.web.gnutella import ProtocolError
from distcrawl.web.gnutella.hits import QUERY_HIT, File, read_hit, take_message
from distcrawl.web.gnutella.htmllist import files_in_html
from distcrawl.web.http import LONGEST_HEAD, ResponseReader

PACKETS = "application/x-gnutella-packets"
MOST_FILES = 100_000
MOST_EMPTY_MESSAGES = 10_000
LONGEST_BODY = 32 * 1024 * 1024
LONGEST_PAGE = 8 * 1024 * 1024  # HTML is parsed in one go.

_ZLIB_OR_GZIP, _BARE_DEFLATE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS


def browse_request(address: str, agent: str) -> bytes:
    """One Accept for all servents, since a 406 uses up the hour's one request too."""
    return (
        f"GET / HTTP/1.1\r\nHost: {address}\r\nUser-Agent: {agent}\r\n"
        f"Accept: {PACKETS}, text/html\r\nAccept-Encoding: deflate\r\nConnection: close\r\n\r\n"
    ).encode()


class BrowseReader:
    """Undoes the chunks, then the compression, and then splits the messages."""

    def __init__(self, longest_body: int = LONGEST_BODY) -> None:
        self.files: list[File] = []
        self.content_type = ""
        self.is_complete = False
        self._room = self._longest_body = longest_body
        self._http = ResponseReader()
        self._chunks_read: int | None = None  # None until the head has been judged.
        self._inflater: _Inflater | None = None
        self._is_html = False
        self._buffer = bytearray()
        self._empty_messages = 0
        self._flaw: ProtocolError | None = None  # In one message; the later ones are still read.

    @property
    def code(self) -> int | None:
        return self._http.status or None

    def feed(self, data: bytes) -> None:
        if self.is_complete:
            return
        try:
            self._http.feed(data)
        except (DownloadFailedError, ValueError) as error:
            self._read_body()
            if not self.is_complete:
                raise ProtocolError(str(error)) from None
        self._read_body()
        if self._http.is_complete:
            self.end_of_stream()

    def end_of_stream(self) -> None:
        if self.is_complete:
            return
        try:
            self._http.end_of_stream()
        except (DownloadFailedError, ResponseDataLossError) as error:
            raise ProtocolError(str(error)) from None
        self.close()
        if self._buffer or (self._inflater and self._inflater.is_midway):
            raise ProtocolError("the list was cut short")
        if self._flaw:
            raise self._flaw
        self.is_complete = True

    def close(self) -> None:
        """Reads what there is of an HTML page. Call it however the connection ended."""
        self._http.close()
        if self._is_html and self._buffer:
            page, self._buffer = bytes(self._buffer[:LONGEST_PAGE]), bytearray()
            self._add(files_in_html(page, self.content_type))

    def _read_body(self) -> None:
        if self.code != 200:  # The status comes first: a refusal's framing may be wrong.
            self.is_complete = self.code is not None
            return
        if self._chunks_read is None:
            self._read_head()
        chunks = self._http.chunks
        unread = slice(self._chunks_read, len(chunks))
        data = b"".join(chunks[unread])
        chunks[unread] = [b""] * (unread.stop - unread.start)  # The reader counts them.
        self._chunks_read = len(chunks)
        if self._inflater:
            data = self._inflater.inflate(data, self._room + 1)
        self._buffer += data[: self._room]
        self._room -= len(data)
        if not self._is_html:
            self._read_messages()
        # Bytes that inflate to nothing count too, and so does the chunks' framing.
        if self._room < 0 or self._http.received > self._longest_body + LONGEST_HEAD:
            raise ProtocolError(f"the list is longer than {self._longest_body:,} bytes")

    def _read_head(self) -> None:
        self._chunks_read = 0
        headers = {
            name.lower(): value.decode("latin-1").strip() for name, value in self._http.headers
        }
        self.content_type = headers.get(b"content-type", PACKETS)
        kind = self.content_type.partition(";")[0].strip().lower()
        self._is_html = kind in ("text/html", "application/xhtml+xml")
        if self._is_html:
            self._room = self._longest_body = min(self._room, LONGEST_PAGE)
        elif kind != PACKETS:
            raise ProtocolError("the answer is neither Query Hits nor HTML")
        coding = headers.get(b"content-encoding", "").lower()
        if coding in ("deflate", "gzip", "x-gzip"):
            self._inflater = _Inflater()
        elif coding not in ("", "identity"):
            raise ProtocolError("the answer has an unknown Content-Encoding")

    def _read_messages(self) -> None:
        while message := take_message(self._buffer):
            try:
                files = read_hit(message.payload).files if message.kind == QUERY_HIT else []
            except ProtocolError as flaw:
                self._flaw, files = flaw, []
            self._add(files)
            self._empty_messages += not files
            if self._empty_messages > MOST_EMPTY_MESSAGES:
                raise ProtocolError(f"more than {MOST_EMPTY_MESSAGES:,} messages list no file")

    def _add(self, files: list[File]) -> None:
        self.files += files
        if len(self.files) > MOST_FILES:
            del self.files[MOST_FILES:]
            raise ProtocolError(f"the list has more than {MOST_FILES:,} files")


class _Inflater:
    """Tells zlib, gzip and bare deflate apart by their first bytes, as browsers do."""

    def __init__(self) -> None:
        self._start = b""
        self._stream: zlib._Decompress | None = None

    @property
    def is_midway(self) -> bool:
        return not self._stream.eof if self._stream else bool(self._start)

    def inflate(self, data: bytes, most: int) -> bytes:
        if self._stream is None:
            self._start = data = self._start + data
            if len(data) < 2:
                return b""
            is_zlib = data[0] & 0x0F == zlib.DEFLATED and not int.from_bytes(data[:2]) % 31
            has_header = is_zlib or data.startswith(b"\x1f\x8b")
            self._stream = zlib.decompressobj(_ZLIB_OR_GZIP if has_header else _BARE_DEFLATE)
        try:
            # zlib would keep all that follows the end.
            return b"" if self._stream.eof else self._stream.decompress(data, most)
        except zlib.error:
            raise ProtocolError("the compressed list is damaged") from None
