"""Requests as store entries, and back. No pickle: a payload can name only a spider's own method
and a Request class that is already imported.

A link's text takes six bits a character. That is base64 read backwards, so C does the work.
"""

import binascii
import inspect
import re
import secrets
import string
from collections.abc import Callable
from typing import Any

import xxhash
from scrapy import Request, Spider

from distcrawl.frontier.packing import pack, unpack
from distcrawl.store.values import MAX_DEPTH, MAX_PAYLOAD, MAX_PRIORITY, Entry
from distcrawl.web.networks import NETWORK, NETWORKS
from distcrawl.web.targets import FILES, network_of_host, queue_of, spelt_network

# The bits of a payload's first byte. With no network, a request in full has no such byte.
_SCHEMES, _SQUEEZED = {0: "http://", 1: "https://", 4: "gnutella://"}, 2
_SCHEME_BITS = {scheme.removesuffix("://"): bits for bits, scheme in _SCHEMES.items()}
_IN_FULL = 5  # In place of a scheme: MessagePack follows.
_NETWORK_BITS = {network: place << 3 for place, network in enumerate((*NETWORKS, FILES), 1)} | {
    None: 0
}
_NETWORK_OF = {bits: network for network, bits in _NETWORK_BITS.items()}
_LOW_BITS, _FIRST_OF_MSGPACK = 7, 0x80
_LINK_META = ({"verbatim_url", "depth", "referer", NETWORK}, {"verbatim_url", "depth", "referer"})
# These describe one attempt. Proxy settings are the node's, and may hold a password.
_ATTEMPT_META = ("download_latency", "found_again", "playwright_page")
_HISTORY_META = ("retry_times", "refused_at", "redirect_urls", "redirect_times", "redirect_ttl")
_NODE_PROXY_META = ("proxy", "_scheme_proxy", "_auth_proxy")

_SHIFT = b"\1"  # Before a capital that has no digit of its own, and takes its small letter's.
_SHIFTED = string.ascii_uppercase[6:].encode()
# Stored payloads depend on this order. The first is the padding.
_ALPHABET = b"\0\1abcdefghijklmnopqrstuvwxyz0123456789ABCDEF\n/-._:?=&%+,~;@()*!'"
_DIGITS = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}+/".encode()

_FROM_DIGITS = bytes.maketrans(_DIGITS, _ALPHABET)
_TO_DIGITS = bytes.maketrans(
    _ALPHABET + _SHIFTED, _DIGITS + bytes(_DIGITS[_ALPHABET.index(c)] for c in _SHIFTED.lower())
)
_SPELLABLE = _ALPHABET[2:] + _SHIFTED
_BEFORE_SHIFTED = re.compile(rb"(?=[G-Z])")
_AFTER_SHIFT = re.compile(rb"\x01(.)")


class UnstorableRequest(ValueError):
    pass


def link_request(
    url: str, depth: int, referer: str | None, priority: int = 0, *, network: str | None = None
) -> Request:
    """For a normalised URL, which Scrapy must then leave as it is.

    `network` is that of the page that links to it. A seed stands for itself.
    """
    meta = {"verbatim_url": True, "depth": depth, "referer": referer}
    if network or not referer:
        meta[NETWORK] = network or spelt_network(url)
    return Request(url, meta=meta, priority=priority)


def crossing_fingerprint(fingerprint: bytes, network: str) -> bytes:
    """For a link to a host whose spelling is not of the link's network.

    Whether it may be fetched depends on who links to it. Under one fingerprint for all, a link
    that is refused would mark the URL as seen for one that is not.
    """
    return xxhash.xxh3_64_digest(fingerprint + network.encode())


class Fingerprinter:
    """Tells apart all that a server could, such as `%2B` and `+`, which Scrapy's own merges."""

    def fingerprint(self, request: Request) -> bytes:
        identity = request.url.partition("#")[0].encode()
        if request.method != "GET" or request.body:
            identity = b"%s %s\n%s" % (request.method.encode(), identity, request.body)
        return xxhash.xxh3_64_digest(identity)


class Codec:
    def __init__(
        self,
        spider: Spider,
        fingerprint: Callable[[Request], bytes],
        is_open: Callable[[str], bool] = lambda host: False,
    ) -> None:
        self._spider = spider
        self._is_open = is_open
        self._fingerprint = fingerprint
        self._method_names: dict[object, str] = {}

    def fingerprint(self, request: Request) -> bytes:
        fingerprint = self._fingerprint(request)
        return fingerprint if len(fingerprint) == 8 else xxhash.xxh3_64_digest(fingerprint)

    def encode(self, request: Request) -> Entry:
        host = queue_of(request.url)
        payload = self._as_link(request, host) or self._in_full(request)
        if len(payload) > MAX_PAYLOAD:
            raise UnstorableRequest(f"{request} is larger than {MAX_PAYLOAD:,} bytes")
        if not isinstance(depth := request.meta.get("depth", 0), int) or depth < 0:
            raise UnstorableRequest(f"{request} cannot be stored: its depth is {depth!r}")
        fingerprint = secrets.token_bytes(8) if request.dont_filter else self.fingerprint(request)
        network = request.meta.get(NETWORK)
        if network and network != network_of_host(host) and not self._is_open(host):
            fingerprint = crossing_fingerprint(fingerprint, network)
        return Entry(
            host,
            fingerprint,
            min(depth, MAX_DEPTH),
            max(-MAX_PRIORITY, min(request.priority, MAX_PRIORITY)),
            payload,
        )

    def decode(self, entry: Entry) -> Request:
        payload = entry.payload
        form, network = payload[0] & _LOW_BITS, _NETWORK_OF.get(payload[0] & ~_LOW_BITS)
        if (is_bare := payload[0] >= _FIRST_OF_MSGPACK) or form == _IN_FULL:
            request = self._from_fields(payload if is_bare else payload[1:])
            request.meta.setdefault("depth", entry.depth)
            if network:
                request.meta[NETWORK] = network
        else:
            text = unsqueeze(payload[2:]) if form & _SQUEEZED else payload[2:]
            rest, _, referer_rest = text.decode().partition("\n")
            url = _SCHEMES[form & ~_SQUEEZED] + entry.host + rest
            referer = url[: payload[1]] + referer_rest
            request = link_request(url, entry.depth, referer or None, network=network)
            request.priority = 0 if entry.again else entry.priority
        if entry.again:
            request.meta["found_again"] = True
        return request

    def crosses(self, entry: Entry, request: Request) -> bool:
        """Whether it is queued under a `crossing_fingerprint`."""
        network = request.meta.get(NETWORK)
        if network is None or network == network_of_host(entry.host):
            return False
        return entry.fingerprint == crossing_fingerprint(self.fingerprint(request), network)

    def afresh(self, entry: Entry) -> Entry:
        """As it should be queued by a later `distcrawl retry`."""
        try:
            request = self.decode(entry)
        except UnstorableRequest:
            return entry
        if not [request.meta.pop(key) for key in _HISTORY_META if key in request.meta]:
            return entry
        request.priority = max(request.priority, 0)
        return self.in_place_of(entry, request)

    def in_place_of(self, entry: Entry, request: Request) -> Entry:
        new = self.encode(request)
        return entry._replace(priority=new.priority, payload=new.payload)

    def _as_link(self, request: Request, host: str) -> bytes | None:
        """Most of a frontier is plain links, so they leave out the host, and what the referer
        shares with the URL."""
        if (
            request.meta.keys() not in _LINK_META
            or type(request) is not Request
            or request.method != "GET"
            or request.callback
            or request.errback
            or request.dont_filter
            or request.body
            or request.headers
            or request.cookies
            or request.cb_kwargs
            or request.flags
        ):
            return None
        url, referer = request.url, request.meta["referer"] or ""
        scheme = _SCHEME_BITS.get(url.partition(":")[0], 0)
        if not url.startswith(start := _SCHEMES[scheme] + host):
            return None
        shared = _shared_start(url, referer, len(start))
        text = f"{url[len(start) :]}\n{referer[shared:]}".encode()
        scheme |= _NETWORK_BITS[request.meta.get(NETWORK)]
        if squeezed := squeeze(text):
            return bytes((scheme | _SQUEEZED, shared)) + squeezed
        return bytes((scheme, shared)) + text

    def _in_full(self, request: Request) -> bytes:
        fields = {name: getattr(request, name) for name in request.attributes}
        fields["headers"] = dict(request.headers)
        left_out: tuple[str, ...] = (*_ATTEMPT_META, NETWORK)
        if "_scheme_proxy" in request.meta:
            left_out += _NODE_PROXY_META
            fields["headers"].pop(b"Proxy-Authorization", None)
        fields["meta"] = {k: v for k, v in request.meta.items() if k not in left_out}
        if (kind := type(request)) is Request:  # A subclass may have other defaults.
            fields = {name: value for name, value in fields.items() if value}
        else:
            fields["_class"] = f"{kind.__module__}.{kind.__name__}"
            fields["_own"] = {k: v for k, v in _own_attributes(request).items() if k not in fields}
        try:
            for role in ("callback", "errback"):
                if fields.get(role):
                    fields[role] = self._name_of(fields[role], role)
            payload = pack(fields)
            if kind is not Request:
                self._from_fields(payload)  # Better told now, and here, than on another node.
        except (TypeError, ValueError, RecursionError) as error:
            raise UnstorableRequest(
                f"{request} cannot be stored: {error}. Callbacks must be methods of the spider, "
                "and meta and cb_kwargs must hold data, items or dataclasses"
            ) from None
        bits = _NETWORK_BITS[request.meta.get(NETWORK)]
        return bytes([_IN_FULL | bits]) + payload if bits else payload

    def _name_of(self, method: Any, role: str) -> str:
        """Scrapy's own way looks through all of the spider, and runs its properties, each time."""
        if getattr(method, "__self__", None) in (self._spider, type(self._spider)):
            if method not in self._method_names:
                for name, member in inspect.getmembers_static(self._spider):
                    is_function = inspect.isroutine(member) and not name.startswith("__")
                    if is_function and getattr(self._spider, name, None) == method:
                        self._method_names[method] = name
            if name := self._method_names.get(method, ""):
                return name
        raise TypeError(f"its {role} is {getattr(method, '__qualname__', method)}")

    def _from_fields(self, payload: bytes) -> Request:
        try:
            fields = unpack(payload, self._spider)
            for role in ("callback", "errback"):
                if name := fields.get(role):
                    fields[role] = getattr(self._spider, name, None)
                    if name.startswith("__") or not hasattr(fields[role], "__func__"):
                        raise UnstorableRequest(f"the spider has no method {name}")
            request_class, own = _request_class(fields.pop("_class", None)), fields.pop("_own", {})
            request = request_class(**fields)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise UnstorableRequest(str(error)) from None
        _own_attributes(request).update(own)
        return request


def _shared_start(url: str, referer: str, likely: int) -> int:
    """Its length, up to 255."""
    most = min(len(url), len(referer), 255)
    shared = likely if likely <= most and referer.startswith(url[:likely]) else 0
    while shared < most and url[shared] == referer[shared]:
        shared += 1
    return shared


def _own_attributes(request: Request) -> dict[str, Any]:
    return getattr(request, "__dict__", {})


def _request_class(name: str | None) -> type[Request]:
    if name is None:
        return Request
    classes = Request.__subclasses__()
    for candidate in classes:
        if name == f"{candidate.__module__}.{candidate.__name__}":
            return candidate
        classes += candidate.__subclasses__()
    raise UnstorableRequest(f"no Request class {name} is imported")


def squeeze(text: bytes) -> bytes | None:
    """None if the text has a rare character, or would be no shorter."""
    if text.translate(None, _SPELLABLE):
        return None
    spelt = text if text.islower() else _BEFORE_SHIFTED.sub(_SHIFT, text)
    digits = (spelt + bytes(-len(spelt) % 4)).translate(_TO_DIGITS)
    squeezed = binascii.a2b_base64(digits).rstrip(b"\0")
    return squeezed if len(squeezed) < len(text) else None


def unsqueeze(squeezed: bytes) -> bytes:
    digits = binascii.b2a_base64(squeezed + bytes(-len(squeezed) % 3), newline=False)
    spelt = digits.translate(_FROM_DIGITS).rstrip(b"\0")
    return _AFTER_SHIFT.sub(lambda shifted: shifted[1].upper(), spelt) if _SHIFT in spelt else spelt
