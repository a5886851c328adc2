"""Entries as the bytes that the scripts work on. Numbers are big-endian, so that they sort.

lane     host, NUL, MAX_PRIORITY less the priority (4 bytes)
mark     fingerprint (8), depth (2); also the lease id
record   mark, again (1), the payload's length (3), payload
entry    lane, record
pack     lane, its number in the lane (4), records
failure  entry, reason
"""

import struct
from collections.abc import Iterable, Iterator

from distcrawl.store.values import MAX_PAYLOAD, MAX_PRIORITY, Entry, Failure

FILLER = b"\xff"  # Keeps a key from being empty. No UTF-8 text and no lease id equals it.

_MARK = struct.Struct(">8sH")
_RECORD = struct.Struct(">8sHI")
_AFTER_HOST = struct.Struct(">xI8sHI")
_AGAIN = MAX_PAYLOAD + 1


def pack_entry(entry: Entry) -> bytes:
    host, fingerprint, depth, priority, payload, again = entry
    if len(payload) > MAX_PAYLOAD:  # Its length would spill over, and spoil the whole pack.
        raise ValueError(f"a payload has {len(payload)} bytes; the limit is {MAX_PAYLOAD}")
    size = again * _AGAIN + len(payload)
    header = _AFTER_HOST.pack(MAX_PRIORITY - priority, fingerprint, depth, size)
    return host.encode() + header + payload


def unpack_entry(packed: bytes) -> Entry:
    host_end = packed.index(0)
    rank, fingerprint, depth, size = _AFTER_HOST.unpack_from(packed, host_end)
    start = host_end + _AFTER_HOST.size
    payload = packed[start : start + size % _AGAIN]
    host = packed[:host_end].decode()
    return Entry(host, fingerprint, depth, MAX_PRIORITY - rank, payload, size >= _AGAIN)


def entries_in_pack(pack: bytes) -> Iterator[Entry]:
    lane = pack[: pack.index(0) + 5]
    start = len(lane) + 4
    while start < len(pack):
        end = start + _RECORD.size + _RECORD.unpack_from(pack, start)[2] % _AGAIN
        yield unpack_entry(lane + pack[start:end])
        start = end


def pack_failure(entry: Entry, reason: str) -> bytes:
    return pack_entry(entry) + reason.encode()


def unpack_failure(packed: bytes) -> Failure:
    entry = unpack_entry(packed)
    reason = packed[packed.index(0) + _AFTER_HOST.size + len(entry.payload) :]
    return Failure(entry, reason.decode())


def pack_marks(marks: Iterable[tuple[bytes, int]]) -> bytes:
    return b"".join(_MARK.pack(*mark) for mark in marks)


def unpack_marks(chunk: bytes) -> list[tuple[bytes, int]]:
    return list(_MARK.iter_unpack(chunk))
