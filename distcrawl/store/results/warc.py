"""A node's WARC 1.1 files. Each record is a gzip member of its own.

Invariant: once `sync` has returned, all that was added before it is on the disk. And a file named
*.warc.gz holds only whole records whenever the process is killed, since it has another name for
as long as a write to it lasts. What a kill or a power cut tore is removed at the next start.
"""

import asyncio
import contextlib
import gzip
import os
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from http.client import responses as PHRASES
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NamedTuple, Self

import orjson
from scrapy import Request
from scrapy.http import Headers, Response
from scrapy.utils.httpobj import urlparse_cached
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from distcrawl.core.errors import CrawlError
from distcrawl.store.results.journal import cannot_write
from distcrawl.web.targets import rooted
from distcrawl.web.urls import origin_of, target_of

COMPRESSION = 4
_CREDENTIALS = ("Authorization", "Proxy-Authorization")
_FRAMING = ("Content-Length", "Transfer-Encoding")
_TRUNCATIONS = {"download_stopped": "length", "dataloss": "disconnect"}  # By Scrapy's flag.
_NOT_MODIFIED = "http://netpreserve.org/warc/1.1/revisit/server-not-modified"

SUFFIX = ".warc.gz"
OPEN_SUFFIX = ".open"
_BLOCK = 16 * 1024
_COPIED_AT_ONCE = 1024 * 1024
_MARK_BYTES = 512  # Always as many, so that the mark is written over in place.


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
        """`time` is when the request began."""
        url = (rooted(request.url) or request.url).partition("#")[0]
        url = origin_of(url) + target_of(url)  # Without a login.
        fields = {"WARC-Date": f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
        if response.ip_address:
            fields["WARC-IP-Address"] = str(response.ip_address)
        for flag in _TRUNCATIONS.keys() & response.flags:
            fields["WARC-Truncated"] = _TRUNCATIONS[flag]
        if response.status == 304:
            fields |= {"WARC-Profile": _NOT_MODIFIED, "WARC-Refers-To-Target-URI": url}
        return cls(
            url,
            _request_head(request, target_of(url)),
            request.body,
            _response_head(request, response),
            response.body,
            fields,
        )

    def pack(self) -> bytes:
        if "WARC-Profile" in self.fields:  # With the 304's head, pywb would replay that.
            response = self._record("revisit", None, b"", self.fields)
        else:
            response = self._record("response", self.response_head, self.response_body, self.fields)
        link = {
            "WARC-Date": self.fields["WARC-Date"],
            "WARC-Concurrent-To": response.rec_headers["WARC-Record-ID"],
        }
        request = self._record("request", self.request_head, self.request_body, link)
        return _pack(response) + _pack(
            request
        )  # pywb pairs them only if the second names the first.

    def _record(self, kind: str, head: _Head | None, body: bytes, fields: dict[str, str]) -> Any:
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


class Archive:
    def __init__(self, job: Path, *, node: str, info: dict[str, str], file_size: int) -> None:
        self._folder = job / "warc"
        self._mark = job / "warc-synced"  # How far the newest file is known to be whole.
        self._node = node
        self._info = info
        self._file_size = file_size
        self._waiting: deque[Exchange] = deque()
        self._writing = threading.Lock()
        self._error: CrawlError | None = None
        self._path = self._folder  # The file being filled, once `_size` is above 0.
        self._size = 0
        try:
            self._folder.mkdir(exist_ok=True)
            self._mark.touch()
            self._serial = self._repair_newest()
        except OSError as error:
            raise cannot_write(self._folder, error) from None

    def add(self, exchange: Exchange) -> None:
        self._waiting.append(exchange)

    async def sync(self) -> None:
        await asyncio.to_thread(self.flush)

    def flush(self) -> None:
        with self._writing:
            if self._error:  # Records were lost, so no later sync may claim success.
                raise self._error
            try:
                self._write_waiting()
            except OSError as error:
                with contextlib.suppress(OSError):
                    self._repair_newest()
                self._error = cannot_write(self._path, error)
                raise self._error from None

    def sizes(self) -> dict[str, int]:
        with self._writing:  # No file is half written, or has its other name.
            return {path.name: path.stat().st_size for path in self._folder.glob(f"*{SUFFIX}")}

    @contextlib.contextmanager
    def piece(self, file: str, start: int, end: int, name: str) -> Iterator[BinaryIO]:
        with self._writing:
            source = (self._folder / file).open("rb")
        with source, TemporaryFile(dir=self._folder) as piece:
            if source.seek(start):
                piece.write(pack_warcinfo(Path(name).name, self._info))
            while block := source.read(min(_COPIED_AT_ONCE, end - source.tell())):
                piece.write(block)
            piece.seek(0)
            yield piece

    def _write_waiting(self) -> None:
        data = bytearray()
        for left in reversed(range(len(self._waiting))):
            if not (self._size or data):
                data += self._begin_file()
            data += self._waiting.popleft().pack()
            is_full = self._size + len(data) >= self._file_size
            if is_full or not left:
                self._append(data)
                data = bytearray()
            if is_full:
                self._size = 0

    def _begin_file(self) -> bytes:
        self._serial += 1
        moment = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        self._path = self._folder / f"{self._serial:05}-{moment}-{self._node}{SUFFIX}"
        return pack_warcinfo(self._path.name, self._info)

    def _append(self, data: bytearray) -> None:
        open_path = self._path.with_name(self._path.name + OPEN_SUFFIX)
        if self._size:
            self._path.rename(open_path)
        with open_path.open("ab") as file:
            file.write(data)
        open_path.rename(self._path)
        with self._path.open("ab") as file:
            os.fsync(file.fileno())
        self._size += len(data)
        with self._mark.open("r+b") as file:  # Not synced: an old mark only costs more reading.
            file.write(orjson.dumps({self._path.name: self._size}).ljust(_MARK_BYTES))

    def _repair_newest(self) -> int:
        """Gives its serial number. Each older file was synced before the next was begun."""
        files = {
            int(serial): path
            for pattern in (f"*{SUFFIX}", f"*{SUFFIX}{OPEN_SUFFIX}")
            for path in self._folder.glob(pattern)
            if (serial := path.name.partition("-")[0]).isdecimal()
        }
        if not files:
            return 0
        path = files[max(files)]
        name, size = path.name.removesuffix(OPEN_SUFFIX), path.stat().st_size
        synced = self._synced(name)
        with path.open("rb") as file:
            whole = _end_of_whole_members(file, synced if synced <= size else 0)
        if whole < size:
            os.truncate(path, whole)
        if whole:
            path.rename(path.with_name(name))
        else:
            path.unlink()
        return max(files)

    def _synced(self, name: str) -> int:
        try:
            return int(orjson.loads(self._mark.read_bytes())[name])
        except (ValueError, KeyError, TypeError):
            return 0


def _end_of_whole_members(file: BinaryIO, start: int) -> int:
    end = file.seek(start)
    member = zlib.decompressobj(wbits=31)
    with contextlib.suppress(zlib.error):
        while block := file.read(_BLOCK):
            member.decompress(block)
            if member.eof:
                end = file.seek(-len(member.unused_data), os.SEEK_CUR)
                member = zlib.decompressobj(wbits=31)
    return end
