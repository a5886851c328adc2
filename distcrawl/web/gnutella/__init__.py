"""Gnutella. Only `connection` and `handler` touch the network; the parsers take bytes."""

PROTOCOL = "gnutella"


class ProtocolError(Exception):
    """A peer sent something that is not the protocol, or went past a limit."""
