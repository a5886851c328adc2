"""Gnutella messages, and the files that Query Hits list. No I/O."""

import re
import struct
from base64 import b32encode
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple, TypedDict

from distcrawl.web.gnutella import ProtocolError, ggep
from distcrawl.web.gnutella.text import decode, file_name

HEADER = struct.Struct("<16sBBBI")  # Message id, kind, TTL, hops, payload length.
HIT_START = struct.Struct("<BH4sI")  # Results, port, IPv4 address, speed.
RESULT_START = struct.Struct("<II")  # Index, size.
QUERY_HIT = 0x81
GUID_LENGTH = 16
LONGEST_PAYLOAD = 1 << 20  # 255 results with long names and extensions fit several times.
SIZE_IS_ELSEWHERE = 0xFFFFFFFF
LARGEST_SIZE = 2**63 - 1
SEPARATOR = 0x1C
# Of one result's extensions. They keep the work in proportion to the bytes.
MOST_ITEMS, MOST_FALSE_BLOCKS = 64, 3

SHA1_URN = re.compile(r"urn:(?:sha1|bitprint):([a-z2-7]{32})(?![a-z0-9])", re.I | re.ASCII)


class File(TypedDict):
    name: str
    size: int | None  # None if the peer gave no exact one.
    sha1: str | None  # In base32.


class Message(NamedTuple):
    kind: int
    payload: bytes


class QueryHit(NamedTuple):
    files: list[File]
    port: int
    ipv4: str  # Both addresses are the peer's own word, and are never contacted.
    ipv6: str | None
    vendor: str | None
    guid: str


def take_message(buffer: bytearray) -> Message | None:
    """Removes one message from the buffer. None means that more bytes are needed."""
    if len(buffer) < HEADER.size:
        return None
    _, kind, _, _, length = HEADER.unpack_from(buffer)
    if length > LONGEST_PAYLOAD:  # Refused before any of it is buffered.
        raise ProtocolError(f"a message announces {length:,} bytes")
    if len(buffer) < (end := HEADER.size + length):
        return None
    payload = bytes(buffer[HEADER.size : end])
    del buffer[:end]
    return Message(kind, payload)


def read_hit(payload: bytes) -> QueryHit:
    if len(payload) < HIT_START.size + GUID_LENGTH:
        raise ProtocolError("a Query Hit is too short")
    count, port, ipv4, _ = HIT_START.unpack_from(payload)
    body, place, files = payload[:-GUID_LENGTH], HIT_START.size, []
    for _ in range(count):
        name_end = body.find(0, place + RESULT_START.size)
        if name_end < 0 or (end := body.find(0, name_end + 1)) < 0:
            raise ProtocolError("a Query Hit has fewer results than it announces")
        _, size = RESULT_START.unpack_from(body, place)
        name = body[place + RESULT_START.size : name_end]
        files.append(_file(name, size, body[name_end + 1 : end]))
        place = end + 1
    trailer = body[place:]
    vendor = trailer[:4].decode("latin-1").upper() if len(trailer) > 4 else None
    guid = payload[-GUID_LENGTH:].hex()
    return QueryHit(files, port, str(IPv4Address(ipv4)), _ipv6_in(trailer), vendor, guid)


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
        if area[place] == ggep.MAGIC and false_blocks < MOST_FALSE_BLOCKS:
            try:
                block, place = ggep.read_block(area, place, (b"H", b"LF"))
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


def _ipv6_in(trailer: bytes) -> str | None:
    if len(trailer) > 4 and (start := trailer.find(ggep.MAGIC, 5 + trailer[4])) >= 0:
        with suppress(ProtocolError):  # A vendor's private data may only resemble GGEP.
            address = ggep.read_block(trailer, start, (b"6",))[0].get(b"6", b"")
            return str(IPv6Address(address)) if len(address) == 16 else None
    return None
