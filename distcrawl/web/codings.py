"""Undoes a body's Content-Encoding within a size limit, and tells whether the stream was whole."""

import sys
from collections.abc import Callable, Iterator
from enum import Enum, auto
from io import BytesIO
from typing import NamedTuple

import brotli
import deflate
import stringzilla
from zlib_ng import zlib_ng  # Twice as fast as zlib.

from distcrawl.web.http import GZIP_MAGIC, wbits_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STEP = 256 * 1024
LONGEST_PIECE = 2 * 1024 * 1024  # Inflated. Nearly every page is one, and needs no joining.
MOST_LAYERS = 3
MOST_MEMBERS = 2048  # Of gzip or zstd. Each costs time, even if it is empty.
_MEMBER_STARTS = (b"\x1f\x8b\x08", b"\xb5\x2f\xfd", b"\x2a\x4d\x18")


class Fault(Enum):
    CUT = auto()
    DAMAGED = auto()
    TOO_LARGE = auto()


class Decoded(NamedTuple):
    body: bytes  # As much as could be read.
    codings: list[bytes]  # Those left, from the first unknown one.
    fault: Fault | None = None


def decode(body: bytes, header: list[bytes], limit: int) -> Decoded:
    """`header` holds the values of Content-Encoding. A limit of 0 is none."""
    named = (coding.strip() for coding in b",".join(header).lower().split(b","))
    codings = [coding for coding in named if coding not in (b"", b"identity")]
    fault = None
    while codings and (reader := _READERS.get(codings[-1])):
        if len(codings) > MOST_LAYERS or _has_too_many_members(body):
            return Decoded(b"", [], Fault.DAMAGED)
        codings.pop()
        pieces, size = [], 0
        try:
            for piece in reader(body) if body else ():
                pieces.append(piece)
                if 0 < limit < (size := size + len(piece)):
                    return Decoded(b"", [], Fault.TOO_LARGE)
        except EOFError:
            fault = fault or Fault.CUT
        except (zlib_ng.error, brotli.error, zstd.ZstdError):  # type: ignore[misc,unused-ignore]
            fault = fault or Fault.DAMAGED
        body = b"".join(pieces)
    return Decoded(body, codings, fault)


def _has_too_many_members(data: bytes) -> bool:
    return len(data) > STEP and sum(map(data.count, _MEMBER_STARTS)) > MOST_MEMBERS


def _inflate(data: bytes) -> Iterator[bytes]:
    if whole := _gunzip_at_once(data):
        yield whole
        return
    stream, view, at = zlib_ng.decompressobj(wbits_of(data)), memoryview(data), 0
    while not stream.eof:
        given = view[at : at + STEP]  # In steps, since zlib copies the input that it leaves.
        yield (piece := stream.decompress(given, LONGEST_PIECE))
        if not (given or piece or stream.eof):
            raise EOFError
        at += len(given) - len(stream.unused_data if stream.eof else stream.unconsumed_tail)
        if stream.eof and data.startswith(GZIP_MAGIC, at):  # Browsers ignore any other rest.
            stream = zlib_ng.decompressobj(wbits_of(GZIP_MAGIC))


def _gunzip_at_once(data: bytes) -> bytes | None:
    """libdeflate is the quickest, but takes only one whole member, whose last bytes give its size.
    It does not tell a cut stream from a damaged one."""
    size = int.from_bytes(data[-4:], "little")
    if not (0 < size <= LONGEST_PIECE and data.startswith(GZIP_MAGIC)):
        return None
    if stringzilla.find(data, _MEMBER_STARTS[0], 1) >= 0:
        return None
    try:
        return bytes(deflate.gzip_decompress(data, size))
    except (deflate.DeflateError, ValueError):
        return None


def _unbrotli(data: bytes) -> Iterator[bytes]:
    stream = brotli.Decompressor()
    yield stream.process(data, output_buffer_limit=STEP)
    while not stream.is_finished():
        if not (piece := stream.process(b"", output_buffer_limit=STEP)):
            raise EOFError
        yield piece


def _unzstd(data: bytes) -> Iterator[bytes]:
    with zstd.ZstdFile(BytesIO(data)) as stream:
        while piece := stream.read1(STEP):
            yield piece


_READERS: dict[bytes, Callable[[bytes], Iterator[bytes]]] = {
    b"gzip": _inflate,
    b"x-gzip": _inflate,
    b"deflate": _inflate,
    b"br": _unbrotli,
    b"zstd": _unzstd,
}
