"""GGEP 0.51, the blocks of extensions inside messages. No I/O."""

import zlib
from collections.abc import Container

from distcrawl.web.gnutella import ProtocolError

MAGIC = 0xC3
LONGEST_VALUE = 256  # Of those that we read; a longer one is not inflated further.

_LAST, _COBS, _DEFLATED, _RESERVED, _ID_LENGTH = 0x80, 0x40, 0x20, 0x10, 0x0F
_MORE_LENGTH, _LAST_LENGTH, _LENGTH_BITS = 0x80, 0x40, 0x3F


def read_block(data: bytes, start: int, wanted: Container[bytes]) -> tuple[dict[bytes, bytes], int]:
    """The wanted values of the block whose magic byte is at `start`, and where the block ends."""
    values, place, flags = {}, start + 1, 0
    while not flags & _LAST:
        flags = data[place] if place < len(data) else 0
        if flags & _RESERVED or not flags & _ID_LENGTH:
            raise ProtocolError("a GGEP extension has bad flags")
        name = data[place + 1 : place + 1 + (flags & _ID_LENGTH)]
        length, place = _read_length(data, place + 1 + (flags & _ID_LENGTH))
        if place + length > len(data):
            raise ProtocolError("a GGEP extension is longer than its block")
        if name in wanted and (value := _decoded(data[place : place + length], flags)) is not None:
            values[name] = value
        place += length
    return values, place


def _read_length(data: bytes, start: int) -> tuple[int, int]:
    length = 0
    for place, byte in enumerate(data[start : start + 3], start + 1):
        length = length << 6 | byte & _LENGTH_BITS
        if byte & _LAST_LENGTH:
            return length, place
        if not byte & _MORE_LENGTH:
            break
    raise ProtocolError("a GGEP extension has a bad length")


def _decoded(value: bytes, flags: int) -> bytes | None:
    """None if it is damaged, which leaves the block's other extensions whole."""
    try:
        if flags & _COBS:
            value = undo_cobs(value)
        return zlib.decompressobj().decompress(value, LONGEST_VALUE) if flags & _DEFLATED else value
    except (ProtocolError, zlib.error):
        return None


def undo_cobs(data: bytes) -> bytes:
    plain, place = bytearray(), 0
    while place < len(data):
        code = data[place]
        if code == 0 or place + code > len(data):
            raise ProtocolError("bad COBS coding")
        plain += data[place + 1 : place + code]
        place += code
        if code < 0xFF and place < len(data):
            plain.append(0)
    return bytes(plain)
