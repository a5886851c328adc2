"""Gnutella messages, and the files that Query Hits list, with their GGEP 0.51 extensions."""

import re
import struct
import unicodedata
import zlib
from base64 import b32encode
from typing import TypedDict

from distcrawl.web.gnutella import ProtocolError, decode

HEADER = struct.Struct("<16sBBBI")  # Message id, kind, TTL, hops, payload length.
HIT_START = struct.Struct("<BH4sI")  # Results, port, IPv4 address, speed.
RESULT_START = struct.Struct("<II")  # Index, size.
QUERY_HIT = 0x81
GUID_LENGTH = 16
LONGEST_PAYLOAD = 1 << 20  # 255 results with long names and extensions fit several times.
LONGEST_NAME = 1024
SIZE_IS_ELSEWHERE = 0xFFFFFFFF
LARGEST_SIZE = 2**63 - 1
SEPARATOR = 0x1C
# Of one result's extensions. They keep the work in proportion to the bytes.
MOST_ITEMS, MOST_FALSE_BLOCKS = 64, 3

SHA1_URN = re.compile(r"urn:(?:sha1|bitprint):([a-z2-7]{32})(?![a-z0-9])", re.I | re.ASCII)

_GGEP_MAGIC = 0xC3
_WANTED = (b"H", b"LF")  # The extensions for a hash and for a large file's size.
_LONGEST_VALUE = 256  # A longer one is not inflated further.
_LAST, _COBS, _DEFLATED, _RESERVED, _ID_LENGTH = 0x80, 0x40, 0x20, 0x10, 0x0F
_MORE_LENGTH, _LAST_LENGTH, _LENGTH_BITS = 0x80, 0x40, 0x3F


class File(TypedDict):
    name: str
    size: int | None  # None if the peer gave no exact one.
    sha1: str | None  # In base32.


def file_name(text: str) -> str:
    return unicodedata.normalize("NFC", text[:LONGEST_NAME])


def take_message(buffer: bytearray) -> tuple[int, bytes] | None:
    """Removes one message, and gives its kind and payload. None means more bytes are needed."""
    if len(buffer) < HEADER.size:
        return None
    _, kind, _, _, length = HEADER.unpack_from(buffer)
    if length > LONGEST_PAYLOAD:  # Refused before any of it is buffered.
        raise ProtocolError(f"a message announces {length:,} bytes")
    if len(buffer) < (end := HEADER.size + length):
        return None
    payload = bytes(buffer[HEADER.size : end])
    del buffer[:end]
    return kind, payload


def read_hit(payload: bytes) -> list[File]:
    """The files of a Query Hit. The address that it claims is never contacted, so is not read."""
    if len(payload) < HIT_START.size + GUID_LENGTH:
        raise ProtocolError("a Query Hit is too short")
    count, *_ = HIT_START.unpack_from(payload)
    body, place, files = payload[:-GUID_LENGTH], HIT_START.size, []
    for _ in range(count):
        name_end = body.find(0, place + RESULT_START.size)
        if name_end < 0 or (end := body.find(0, name_end + 1)) < 0:
            raise ProtocolError("a Query Hit has fewer results than it announces")
        _, size = RESULT_START.unpack_from(body, place)
        name = body[place + RESULT_START.size : name_end]
        files.append(_file(name, size, body[name_end + 1 : end]))
        place = end + 1
    return files


def _file(name: bytes, size: int, area: bytes) -> File:
    sha1, values = _read_extensions(area)
    if sha1 is None and len(digest := values.get(b"H", b"")) > 20 and digest[0] in (1, 2):
        sha1 = b32encode(digest[1:21]).decode()
    true_size: int | None = None if size == SIZE_IS_ELSEWHERE else size
    if 0 < len(large := values.get(b"LF", b"")) <= 8:
        true_size = size if (size := int.from_bytes(large, "little")) <= LARGEST_SIZE else None
    return File(name=file_name(decode(name)), size=true_size, sha1=sha1)


def _read_extensions(area: bytes) -> tuple[str | None, dict[bytes, bytes]]:
    """Walks from the left, since GGEP data may hold the separator."""
    sha1, place, false_blocks = None, 0, 0
    values: dict[bytes, bytes] = {}
    for _ in range(MOST_ITEMS):
        if place >= len(area):
            break
        if area[place] == _GGEP_MAGIC and false_blocks < MOST_FALSE_BLOCKS:
            try:
                block, place = _read_ggep(area, place)
            except ProtocolError:  # So it is text, which starts with a UTF-8 letter.
                false_blocks += 1
            else:
                values |= block
                continue
        if (end := area.find(SEPARATOR, place)) < 0:
            end = len(area)
        if sha1 is None and (urn := SHA1_URN.match(area[place:end].decode("latin-1").strip())):
            sha1 = urn[1].upper()
        place = end + 1
    return sha1, values


def _read_ggep(data: bytes, start: int) -> tuple[dict[bytes, bytes], int]:
    """The wanted values of the GGEP block at `start`, and where the block ends."""
    values, place, flags = {}, start + 1, 0
    while not flags & _LAST:
        flags = data[place] if place < len(data) else 0
        if flags & _RESERVED or not flags & _ID_LENGTH:
            raise ProtocolError("a GGEP extension has bad flags")
        name = data[place + 1 : place + 1 + (flags & _ID_LENGTH)]
        length, place = _read_length(data, place + 1 + (flags & _ID_LENGTH))
        if place + length > len(data):
            raise ProtocolError("a GGEP extension is longer than its block")
        if name in _WANTED and (value := _decoded(data[place : place + length], flags)) is not None:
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
        if flags & _DEFLATED:
            value = zlib.decompressobj().decompress(value, _LONGEST_VALUE)
    except (ProtocolError, zlib.error):
        return None
    return value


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
