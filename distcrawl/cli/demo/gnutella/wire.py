"""What a simulated servent sends, in the dialect of its agent. No I/O."""

import zlib
from base64 import b32decode
from html import escape

from distcrawl.cli.demo.gnutella.network import BEARSHARE, GTK, LIMEWIRE, PHEX, Manner, Servent
from distcrawl.web.gnutella.browse import PACKETS
from distcrawl.web.gnutella.hits import (
    HEADER,
    HIT_START,
    QUERY_HIT,
    RESULT_START,
    SIZE_IS_ELSEWHERE,
    File,
)

RESULTS_PER_HIT = 10
CHUNK = 500


def head(first_line: str, headers: dict[str, str]) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def handshake(servent: Servent) -> bytes:
    agent, (peers, leaves) = servent.agent, servent.neighbours()
    headers = {"User-Agent": agent}
    if agent != GTK or servent.manner is Manner.BUSY:
        headers["X-Ultrapeer"] = str(servent.is_ultrapeer).lower()
    if servent.manner is Manner.BUSY:
        headers["X-Try-Ultrapeers"] = "".join(f"{other.address}," for other in servent.hints)
        return head("GNUTELLA/0.6 503 No free slots", headers)
    separator = {GTK: ", ", BEARSHARE: ",\r\n\t"}.get(agent, ",")
    if peers or agent != PHEX:
        headers["Peers"] = separator.join(peers)
    if leaves or agent == LIMEWIRE or (servent.is_ultrapeer and agent != PHEX):
        headers["Leaves"] = separator.join(leaves)
    return head(f"GNUTELLA/0.6 {'593 Hi' if agent == LIMEWIRE else '200 OK'}", headers)


def listing(servent: Servent) -> bytes:
    if servent.files is None:
        return head("HTTP/1.1 403 Browse Host Disabled", {})
    if servent.agent == BEARSHARE:
        headers, body = {"Content-Type": "text/html; charset=utf-8"}, _page(servent.files)
    else:
        headers, body = {"Content-Type": PACKETS}, query_hits(servent.files)
    if servent.agent == GTK:
        headers |= {"Content-Encoding": "deflate", "Transfer-Encoding": "chunked"}
        body = chunked(zlib.compress(body))
    return head("HTTP/1.1 200 OK", headers) + body


def chunked(body: bytes, size: int = CHUNK) -> bytes:
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])


def query_hits(files: list[File]) -> bytes:
    starts = range(0, len(files), RESULTS_PER_HIT)
    return b"".join(query_hit(list(map(_result, files[n : n + RESULTS_PER_HIT]))) for n in starts)


def query_hit(results: list[bytes]) -> bytes:
    payload = HIT_START.pack(len(results), 6346, b"\x7f\0\0\1", 0) + b"".join(results) + bytes(16)
    return HEADER.pack(bytes(16), QUERY_HIT, 1, 0, len(payload)) + payload


def _result(file: File) -> bytes:
    size, sha1, area = file["size"] or 0, file["sha1"], b""
    if size >= 2**31:
        area = b"\xc3" + _extension(b"H", b"\1" + b32decode(sha1), last=False) if sha1 else b"\xc3"
        area += _extension(b"LF", size.to_bytes(8, "little").rstrip(b"\0"), last=True)
        size = SIZE_IS_ELSEWHERE
    elif sha1:
        area = f"urn:sha1:{sha1}".encode()
    return RESULT_START.pack(0, size) + file["name"].encode() + b"\0" + area + b"\0"


def _extension(name: bytes, value: bytes, *, last: bool) -> bytes:
    """In COBS, for values shorter than 63 bytes."""
    coded = b"".join(bytes([len(run) + 1]) + run for run in value.split(b"\0"))
    return bytes([0x80 * last | 0x40 | len(name)]) + name + bytes([0x40 | len(coded)]) + coded


def _page(files: list[File]) -> bytes:
    rows = (
        f'<li><a href="/uri-res/N2R?urn:sha1:{file["sha1"]}">{escape(file["name"])}</a>'
        f" [{file['size']} bytes]"
        for file in files
    )
    return f"<!doctype html><title>Shared files</title><ul>{''.join(rows)}</ul>".encode()
