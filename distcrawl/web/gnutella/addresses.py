"""A peer's address, and the URL under which the frontier queues it.

Invariant: a peer has one spelling, `a.b.c.d:port` or `[ipv6]:port`, so it is seen only once.
"""

import re
from ipaddress import IPv6Address, ip_address

from distcrawl.web.seeds import Notation, unwrapped
from distcrawl.web.urls import EXACT, host_of

SCHEME = "gnutella://"
DEFAULT_PORT = 6346

_ENTRY = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([0-9.]+))(?::([0-9]{1,5}))?").fullmatch
# Most entries, at a tenth of the cost: unicast IPv4 with no leading zero, and a port up to 64999.
_IS_CANONICAL = re.compile(
    r"(?:[1-9]\d?|1\d\d|2[01]\d)(?:\.(?:[1-9]?\d|1\d\d|2[0-4]\d|25[0-5])){3}"
    r":(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3})",
    re.ASCII,
).fullmatch
_TYPED = re.compile(r"(?:gnutella://)?(\[[^\]]+\]|[\w.-]+):([0-9]{1,5})[/,]?", re.I).fullmatch
_PORT_IN_A_COLUMN = re.compile(
    r"(\[[^\]]+\]|[\w-]+\.[\w.-]+)\s*[,;\s]\s*([0-9]{1,5})(?:\s*[,;].*)?"
).fullmatch
_HEADING = re.compile(
    r"\W*(?:(?:seed|peer)[ _-]?)?(?:address(?:es)?|peers?|seeds?|hosts?|ip|urls?)"
    r"(?:\W+port\b.*)?\W*",
    re.IGNORECASE,
).fullmatch


def _address(host: str, port: int) -> str | None:
    try:
        ip = ip_address(host)
    except ValueError:
        return None
    if isinstance(ip, IPv6Address):
        ip = ip.ipv4_mapped or ip
    if ip.is_unspecified or ip.is_multicast or not 0 < port < 65536:
        return None
    return f"[{ip}]:{port}" if ip.version == 6 else f"{ip}:{port}"


def read_address(entry: str) -> str | None:
    """The address in an entry of a peer's list, or None if nobody could listen there."""
    if _IS_CANONICAL(entry):
        return entry
    parts = _ENTRY(entry) if len(entry) < 64 else None
    return parts and _address(parts[1] or parts[2], int(parts[3] or DEFAULT_PORT))


def url_of(address: str) -> str:
    return f"{SCHEME}{address}/"


def address_in(url: str) -> str:
    return url[len(SCHEME) : -1]


def port_of(url: str) -> int:
    return int(url[url.rindex(":") + 1 : -1])


def is_named(url: str) -> bool:
    """Whether the peer is given by a host name. Only a seed can be."""
    return not _ENTRY(address_in(url))


def at_ip(url: str, ip: str) -> str | None:
    address = _address(ip, port_of(url))
    return address and url_of(address)


def typed_peer(text: str) -> str | None:
    """The URL for `host:port`. The port is required, or any word would pass for a peer."""
    text = unwrapped(text)
    if not (typed := _TYPED(text) or _PORT_IN_A_COLUMN(text)):
        return None
    host, port = typed[1], int(typed[2])
    if _ENTRY(host):
        address = read_address(f"{host}:{port}")
    else:
        site = EXACT.normalise(f"http://{host}/")
        name = host_of(site) if site else ""
        is_name = re.search("[a-z]", name) and ":" not in name and 0 < port < 65536
        address = f"{name}:{port}" if is_name else None
    return address and url_of(address)


PEERS = Notation(
    read=typed_peer,
    is_heading=_HEADING,
    keys=("address", "peer", "url"),
    noun="peer",
    description="a peer's host:port",
    example="192.0.2.1:6346",
)
