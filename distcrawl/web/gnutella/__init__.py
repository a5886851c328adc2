"""Gnutella's parsers. They take bytes; distcrawl.node.download makes the connections."""

import re

PROTOCOL = "gnutella"

_NOT_FOR_DISPLAY = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


class ProtocolError(Exception):
    """A peer sent something that is not the protocol, or went past a limit."""


def decode(data: bytes) -> str:
    """Peers do not label their text. Today's servents send UTF-8, and older ones Latin-1."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def displayable(text: str) -> str:
    """With nothing that XML forbids, that drives a terminal, or that reorders its neighbours."""
    return _NOT_FOR_DISPLAY.sub("\ufffd", text)
