"""A visit to a peer: the crawler handshake, a parser for the answer, and the peer's record.

A visit has at most two connections. The second is either the 0.4 greeting or Browse Host, never
both, since real servents ban a caller that connects more than about twice a minute.
"""

import re
from enum import StrEnum
from typing import NamedTuple, TypedDict, cast

from distcrawl.web.gnutella import ProtocolError, decode
from distcrawl.web.gnutella.addresses import read_address
from distcrawl.web.gnutella.hits import File

OLD_GREETING = b"GNUTELLA CONNECT/0.4\n\n"
THIRD_STEP = b"GNUTELLA/0.6 200 OK\r\n\r\n"
ULTRAPEER, LEAF = "ultrapeer", "leaf"

LONGEST_ANSWER = 256 * 1024  # About 10,000 neighbours.
LONGEST_TEXT = 300

_START = b"GNUTELLA"
_OLD_ANSWER = b"GNUTELLA OK"
_STATUS_LINE = re.compile(rb"GNUTELLA/(\d{1,3}\.\d{1,3})[ \t]+(\d{3})(?:\s(.*))?").fullmatch
_ROLES = {b"true": ULTRAPEER, b"false": LEAF}

STEP = "gnutella_step"  # In meta, after the first connection: the next one.
PEER = "gnutella_peer"  # In meta: the record so far.

LISTED = "listed"
_BUSY = (204, 503, 577)  # Refusals that are about connection slots, and not about us.


class Answer(NamedTuple):
    version: str
    code: int | None = None  # A 0.4 peer gives none.
    message: str = ""
    agent: str | None = None
    role: str | None = None
    peers: list[str] | None = None  # None if the header is absent.
    leaves: list[str] | None = None
    hints: list[str] = []  # noqa: RUF012 (X-Try: worth a visit, but no proof of a link)
    is_whole: bool = True


def greeting(agent: str) -> bytes:
    return (
        f"GNUTELLA CONNECT/0.6\r\nUser-Agent: {agent}\r\nX-Ultrapeer: False\r\n"
        "Query-Routing: 0.1\r\nX-Features: IP/6.0\r\nCrawler: 0.1\r\n\r\n"
    ).encode()


class HandshakeReader:
    """Reads a peer's answer up to the empty line. The peer may then wait, or send messages."""

    def __init__(self) -> None:
        self.answer: Answer | None = None
        self.received = 0
        self._line = bytearray()
        self._status: Answer | None = None
        self._headers: dict[bytes, list[bytes]] = {}
        self._last_values: list[bytes] = []

    @property
    def is_complete(self) -> bool:
        return self.answer is not None

    def feed(self, data: bytes) -> None:
        room = max(LONGEST_ANSWER - self.received, 0)
        self.received += len(data)
        *ends, rest = data[:room].split(b"\n")
        for end in ends:
            if self.answer:
                return
            line, self._line = bytes(self._line + end), bytearray()
            self._read_line(line.rstrip(b"\r"))
        self._line += rest
        if self.answer:
            return
        if not (self._status or _START.startswith(self._line[: len(_START)])):
            raise ProtocolError("the answer does not start with GNUTELLA")
        if self.received > LONGEST_ANSWER:
            raise ProtocolError(f"the answer is longer than {LONGEST_ANSWER:,} bytes")

    def end_of_stream(self) -> None:
        """Half a header does not count: it could end in half a port."""
        last = bytes(self._line).rstrip()
        if not (self.answer or self._status) and (last == _OLD_ANSWER or _STATUS_LINE(last)):
            self._read_status(last)
        if self.answer:
            return
        if self._status is None:
            how = "in its first line" if self.received else "without an answer"
            raise ProtocolError(f"closed the connection {how}")
        self.answer = self._with_headers(self._status._replace(is_whole=False))

    def _read_line(self, line: bytes) -> None:
        if self._status is None:
            self._read_status(line.rstrip())
        elif not line:
            self.answer = self._with_headers(self._status)
        elif line[0] in b" \t":
            self._last_values += (b" ", line.strip())
        else:
            name, colon, value = line.partition(b":")
            values = self._headers.setdefault(name.strip().lower(), []) if colon else []
            values += (b"," * bool(values), value.strip())
            self._last_values = values

    def _read_status(self, line: bytes) -> None:
        if line == _OLD_ANSWER:
            self.answer = Answer("0.4")
        elif status := _STATUS_LINE(line):
            self._status = Answer(status[1].decode(), int(status[2]), _text(status[3] or b""))
        elif line.startswith(_START):
            raise ProtocolError("the answer has no valid status line")
        else:
            raise ProtocolError("the answer does not start with GNUTELLA")

    def _with_headers(self, status: Answer) -> Answer:
        headers = {name: b"".join(values) for name, values in self._headers.items()}
        peers, leaves = (
            _addresses(headers[name]) if name in headers else None for name in (b"peers", b"leaves")
        )
        has_peers_alone = peers is not None and status.is_whole
        implied = ULTRAPEER if leaves is not None else LEAF if has_peers_alone else None
        hints = (headers.get(name, b"") for name in (b"x-try-ultrapeers", b"x-try"))
        return status._replace(
            agent=_text(headers.get(b"user-agent", b"")) or None,
            role=_ROLES.get(headers.get(b"x-ultrapeer", b"").strip().lower(), implied),
            peers=peers,
            leaves=leaves,
            hints=_addresses(b",".join(hints)),
        )


def _text(value: bytes) -> str:
    return decode(value).strip()[:LONGEST_TEXT]


def _addresses(value: bytes) -> list[str]:
    """A bad entry is skipped, and so is a date after an address, which some servents add."""
    entries = value.decode("latin-1").replace(",", " ").split()
    return list(dict.fromkeys(filter(None, map(read_address, entries))))


class Step(StrEnum):
    GREET = "greet"
    GREET_AS_OLD = "greet as 0.4"
    BROWSE = "browse"


class Status(StrEnum):
    ANSWERED = "answered"
    REFUSED = "refused"
    TIMED_OUT = "timed out"
    UNREACHABLE = "unreachable"
    OLD = "0.4 only"
    NOT_GNUTELLA = "not Gnutella"


class Peer(TypedDict):
    address: str
    status: str
    code: int | None
    detail: str | None
    role: str | None
    agent: str | None
    hostname: str | None
    peers: list[str] | None
    leaves: list[str] | None
    hints: list[str]
    browse: str | None
    files: list[File] | None


def peer_without_answer(address: str, status: Status, detail: str | None) -> Peer:
    known = {"address": address, "status": status.value, "detail": detail, "hints": list[str]()}
    return cast(Peer, dict.fromkeys(Peer.__annotations__) | known)


def peer_from(address: str, answer: Answer) -> Peer:
    """LimeWire gives its lists under the code 593, so they count under any."""
    if answer.code is None:
        return peer_without_answer(address, Status.OLD, None)
    has_lists = answer.peers is not None or answer.leaves is not None
    status = Status.ANSWERED if has_lists or answer.code == 200 else Status.REFUSED
    detail = answer.message if status is Status.REFUSED else None
    if status is Status.ANSWERED and not answer.is_whole:
        detail = "the answer was cut short"
    peer = peer_without_answer(address, status, detail)
    peer["code"], peer["role"], peer["agent"] = answer.code, answer.role, answer.agent
    peer["peers"], peer["leaves"], peer["hints"] = answer.peers, answer.leaves, answer.hints
    return peer


def may_browse(peer: Peer) -> bool:
    return peer["status"] == Status.ANSWERED or peer["code"] in _BUSY


def was_too_soon(step: Step, peer: Peer) -> bool:
    """Whether the peer refused this step because it had been asked shortly before."""
    if step == Step.BROWSE:
        return peer["browse"] == "refused 429"
    is_too_frequent = peer["code"] == 403 and "frequent" in (peer["detail"] or "").lower()
    return peer["status"] == Status.REFUSED and (is_too_frequent or peer["code"] == 429)
