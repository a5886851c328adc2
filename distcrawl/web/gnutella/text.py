"""Peers' text, which carries no label of its encoding."""

import re

_NOT_FOR_DISPLAY = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def decode(data: bytes) -> str:
    """Today's servents send UTF-8, and older ones Latin-1."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def displayable(text: str) -> str:
    """With nothing that XML forbids, that drives a terminal, or that reorders its neighbours."""
    return _NOT_FOR_DISPLAY.sub("\ufffd", text)
