"""Gnutella's parsers. They take bytes; distcrawl.node.download makes the connections."""

PROTOCOL = "gnutella"


class ProtocolError(Exception):
    """A peer sent something that is not the protocol, or went past a limit."""
