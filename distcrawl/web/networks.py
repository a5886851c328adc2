"""Classifies IP addresses as public, loopback, link-local, private or reserved."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

LOOPBACK, LINK_LOCAL, PRIVATE, RESERVED = "loopback", "link-local", "private", "reserved"
PUBLIC = "public"
NETWORKS = (PUBLIC, LOOPBACK, LINK_LOCAL, PRIVATE, RESERVED)  # Stored by index, so only append.
NETWORK = "distcrawl_network"  # In meta: the network of the page which led to the request.

_PRIVATE = tuple(
    map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"))
)
_NAT64 = ip_network("64:ff9b::/96")


@lru_cache(maxsize=4096)
def kind_of_address(text: str | IPv4Address | IPv6Address) -> str | None:
    """None for a public address. Link-local is its own kind, since clouds serve secrets there."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):  # It may carry an IPv4 address inside.
        translated = IPv4Address(int(address) % 2**32) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if address.is_loopback:
        return LOOPBACK
    if address.is_link_local:
        return LINK_LOCAL
    if any(address in network for network in _PRIVATE) or getattr(address, "is_site_local", False):
        return PRIVATE
    is_public = address.is_global and not (address.is_multicast or address.is_reserved)
    return None if is_public else RESERVED


def kind_opened_by(seed_host: str) -> str | None:
    """The kind of network that a seed allows, by its spelling and never by DNS."""
    if f".{seed_host}".endswith((".localhost", ".localhost.")):
        return LOOPBACK
    if not (seed_host[-1].isdigit() or ":" in seed_host):
        return None
    try:
        return kind_of_address(seed_host)
    except ValueError:
        return None
