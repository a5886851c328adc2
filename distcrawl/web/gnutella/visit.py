"""A visit to a peer: at most two connections, and the record that they add up to. No I/O.

The second is either the 0.4 greeting or Browse Host, never both: real servents ban a caller that
connects more than about twice a minute.
"""

from enum import StrEnum
from typing import TypedDict, cast

from distcrawl.web.gnutella.handshake import Answer
from distcrawl.web.gnutella.hits import File

STEP = "gnutella_step"  # In meta, after the first connection: the next one.
PEER = "gnutella_peer"  # In meta: the record so far.

LISTED = "listed"
_BUSY = (204, 503, 577)  # Refusals that are about connection slots, and not about us.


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
