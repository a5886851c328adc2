"""Browse Host: the request, and a parser for a peer's list of files, as Query Hits or HTML.

Invariant: what was listed before an error stays in `files`, and no buffer outgrows its limit.
"""

import re
import zlib
from urllib.parse import parse_qs, unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_to_unicode

from distcrawl.web.gnutella import ProtocolError
from distcrawl.web.gnutella.hits import QUERY_HIT, SHA1_URN, File, file_name, read_hit, take_message
from distcrawl.web.http import LONGEST_HEAD, HttpError, Inflater, ResponseReader
from distcrawl.web.limits import PageRefused, check_markup

PACKETS = "application/x-gnutella-packets"
MOST_FILES = 100_000
MOST_EMPTY_MESSAGES = 10_000
LONGEST_BODY = 32 * 1024 * 1024
LONGEST_PAGE = 8 * 1024 * 1024  # HTML is parsed in one go.

_BY_INDEX = re.compile(r"(?:https?://[^/]*)?/?get/\d+/([^?#]+)").match
_BY_URN = re.compile(r"(?:https?://[^/]*)?/?uri-res/N2R\?", re.IGNORECASE).match
_EXACT_SIZE = re.compile(r"\s*[\[(]\s*([0-9]{1,18})\s*bytes?\s*[\])]", re.IGNORECASE).match
_DIGITS = re.compile(r"[0-9]{1,18}").fullmatch


def browse_request(address: str, agent: str) -> bytes:
    """One Accept for all servents, since a 406 uses up the hour's one request too."""
    return (
        f"GET / HTTP/1.1\r\nHost: {address}\r\nUser-Agent: {agent}\r\n"
        f"Accept: {PACKETS}, text/html\r\nAccept-Encoding: deflate\r\nConnection: close\r\n\r\n"
    ).encode()


class BrowseReader:
    """Reads a Browse Host response: removes the chunking and compression, and lists the files."""

    def __init__(self, longest_body: int = LONGEST_BODY) -> None:
        self.files: list[File] = []
        self.content_type = ""
        self.is_complete = False
        self._room = self._longest_body = longest_body
        self._http = ResponseReader()
        self._chunks_read: int | None = None  # None until the head has been checked.
        self._inflater: Inflater | None = None
        self._is_html = False
        self._buffer = bytearray()
        self._empty_messages = 0
        self._bad_message: ProtocolError | None = None  # Raised after the later ones are read.

    @property
    def code(self) -> int | None:
        return self._http.status or None

    def feed(self, data: bytes) -> None:
        if self.is_complete:
            return
        try:
            self._http.feed(data)
        except (HttpError, ValueError) as error:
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
        except HttpError as error:
            raise ProtocolError(str(error)) from None
        self.close()
        if self._buffer or (self._inflater and self._inflater.is_midway):
            raise ProtocolError("the list was cut short")
        if self._bad_message:
            raise self._bad_message
        self.is_complete = True

    def close(self) -> None:
        """Reads what there is of an HTML page. Call it however the connection ended."""
        self._http.close()
        if self._is_html and self._buffer:
            page, self._buffer = bytes(self._buffer[:LONGEST_PAGE]), bytearray()
            self._add(_files_in_html(page, self.content_type))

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
            try:
                data = b"".join(self._inflater.inflate(data, self._room + 1))
            except zlib.error:
                raise ProtocolError("the compressed list is damaged") from None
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
            self._inflater = Inflater()
        elif coding not in ("", "identity"):
            raise ProtocolError("the answer has an unknown Content-Encoding")

    def _read_messages(self) -> None:
        while message := take_message(self._buffer):
            kind, payload = message
            try:
                files = read_hit(payload) if kind == QUERY_HIT else []
            except ProtocolError as error:
                self._bad_message, files = error, []
            self._add(files)
            self._empty_messages += not files
            if self._empty_messages > MOST_EMPTY_MESSAGES:
                raise ProtocolError(f"more than {MOST_EMPTY_MESSAGES:,} messages list no file")

    def _add(self, files: list[File]) -> None:
        self.files += files
        if len(self.files) > MOST_FILES:
            del self.files[MOST_FILES:]
            raise ProtocolError(f"the list has more than {MOST_FILES:,} files")


def _files_in_html(body: bytes, content_type: str) -> list[File]:
    """The files that a servent's page links to. No standard defines the page."""
    _, html = html_to_unicode(content_type, body)
    try:
        check_markup(html.encode())
    except PageRefused as refusal:
        raise ProtocolError(str(refusal)) from None
    files: dict[tuple[str, str | None], File] = {}
    room = 2 * len(html)
    for link in LexborHTMLParser(html).tags("a"):
        if (room := room - len(text := link.text())) < 0:  # Each would read all the text again.
            raise ProtocolError("the page has links inside links")
        if file := _file_of(link, text.strip()):
            # A file may have a magnet link too, and two folders may hold the same name.
            key = file["name"], file["sha1"] or link.attributes["href"]
            if key not in files or file["size"] is not None:
                files[key] = file
    return list(files.values())


def _file_of(link: LexborNode, name: str) -> File | None:
    target = (link.attributes.get("href") or "").strip()
    after = link.next
    size = _EXACT_SIZE(after.text_content or "") if after else None
    digits = size[1] if size else ""
    if by_index := _BY_INDEX(target):
        name = name or unquote(by_index[1])
    elif target.startswith("magnet:?"):
        fields = parse_qs(target.partition("?")[2])
        name, digits = fields.get("dn", [name])[0], fields.get("xl", [digits])[0]
    elif not _BY_URN(target):
        return None
    urn = None if by_index else SHA1_URN.search(unquote(target))
    return File(
        name=file_name(name),
        size=int(digits) if _DIGITS(digits) else None,
        sha1=urn[1].upper() if urn else None,
    )
