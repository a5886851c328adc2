"""Downloads as WARC 1.1 records, each a gzip member of its own. No I/O."""

import gzip
from datetime import UTC, datetime
from http.client import responses as PHRASES
from io import BytesIO
from typing import Any, NamedTuple, Self

from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.utils.httpobj import urlparse_cached
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from distcrawl.web.targets import rooted
from distcrawl.web.urls import origin_of, target_of

COMPRESSION = 4
_CREDENTIALS = ("Authorization", "Proxy-Authorization")
_FRAMING = ("Content-Length", "Transfer-Encoding")
_TRUNCATIONS = {"download_stopped": "length", "dataloss": "disconnect"}  # By Scrapy's flag.

Fields = list[tuple[str, str]]


class _Head(StatusAndHeaders):  # type: ignore[misc]
    def compute_headers_buffer(self, header_filter: object = None) -> None:
        """warcio would percent-encode the bytes that are not ASCII."""
        self.headers_buff = self.to_bytes(encoding="latin-1")


class Exchange(NamedTuple):
    """A request and its response, copied before any middleware changes them."""

    url: str
    request_head: _Head
    request_body: bytes
    response_head: _Head
    response_body: bytes
    fields: dict[str, str]  # For the response's record.

    @classmethod
    def of(cls, request: Request, response: Response, time: float) -> Self:
        url = (rooted(request.url) or request.url).partition("#")[0]
        fields = {"WARC-Date": f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
        if response.ip_address:
            fields["WARC-IP-Address"] = str(response.ip_address)
        for flag in _TRUNCATIONS.keys() & response.flags:
            fields["WARC-Truncated"] = _TRUNCATIONS[flag]
        return cls(
            origin_of(url) + target_of(url),  # Without a login.
            _request_head(request, target_of(url)),
            request.body,
            _response_head(request, response),
            response.body,
            fields,
        )

    def pack(self) -> bytes:
        response = self._record("response", self.response_head, self.response_body, self.fields)
        link = {
            "WARC-Date": self.fields["WARC-Date"],
            "WARC-Concurrent-To": response.rec_headers["WARC-Record-ID"],
        }
        request = self._record("request", self.request_head, self.request_body, link)
        return _pack(request) + _pack(response)

    def _record(self, kind: str, head: _Head, body: bytes, fields: dict[str, str]) -> Any:
        return _writer(BytesIO()).create_warc_record(
            self.url, kind, BytesIO(body), len(body), warc_headers_dict=fields, http_headers=head
        )


def pack_warcinfo(filename: str, info: dict[str, str]) -> bytes:
    info = info | {"format": "WARC File Format 1.1"}
    return _pack(_writer(BytesIO()).create_warcinfo_record(filename, info))


def _request_head(request: Request, target: str) -> _Head:
    fields = [each for each in _fields(request.headers) if each[0] not in _CREDENTIALS + _FRAMING]
    if b"Host" not in request.headers:
        fields.insert(0, ("Host", urlparse_cached(request).netloc.rpartition("@")[2]))
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        fields.append(("Content-Length", str(len(request.body))))
    return _Head(f"{target} HTTP/1.1", fields, protocol=request.method)


def _response_head(request: Request, response: Response) -> _Head:
    """The body is stored without its chunks' framing, and may be cut. The headers must say so."""
    fields, length = _fields(response.headers), str(len(response.body))
    framing = [each for each in fields if each[0] in _FRAMING]
    has_body = request.method != "HEAD" and response.status not in (204, 304)
    if has_body and framing not in ([], [("Content-Length", length)]):
        fields = [
            (f"X-Archive-Orig-{name}" if name in _FRAMING else name, value)
            for name, value in fields
        ]
        fields.append(("Content-Length", length))
    status = f"{response.status} {PHRASES.get(response.status, 'Unknown')}"
    return _Head(status, fields, protocol=response.protocol or "HTTP/1.1")


def _fields(headers: Headers) -> Fields:
    return [
        (name.decode("latin-1"), value.decode("latin-1"))
        for name, values in headers.items()
        for value in values
    ]


def _writer(file: BytesIO) -> WARCWriter:
    return WARCWriter(file, gzip=False, warc_version="1.1")  # Its own gzip is at the slowest level.


def _pack(record: Any) -> bytes:
    _writer(file := BytesIO()).write_record(record)
    return gzip.compress(file.getbuffer(), COMPRESSION, mtime=0)
