"""Where Redis is and how to log in, from REDIS_URL and REDIS_PARAMS.

Invariant: no message quotes the URL, since a malformed one may have its password anywhere.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio.connection import (
    AbstractConnection,
    Connection,
    SSLConnection,
    UnixDomainSocketConnection,
    parse_url,
)
from redis.exceptions import RedisError

from distcrawl.core.errors import CrawlError

Address = tuple[str, int]

TIMEOUT = 4.0
PORT = 6379
SENTINEL_PORT = 26379

_IGNORED = re.compile(
    "redis_cls|encoding.*|decode_responses|retry.*|health_check_interval|max_connections|protocol"
)
_LOGIN = ("username", "password", "credential_provider", "db")
_TCP_ONLY = ("host", "port", "socket_keepalive", "socket_keepalive_options")


@dataclass(frozen=True)
class Endpoint:
    location: str
    timeout: float
    connect_timeout: float
    connection_class: type[AbstractConnection]
    options: Mapping[str, Any] = field(repr=False)
    service: str = ""  # The name by which the sentinels know the primary.
    sentinels: tuple["Endpoint", ...] = ()
    addresses: tuple[Address, ...] = ()  # Of a cluster's servers, if the URL names several.
    in_cluster: bool = False  # One server, used as a part of its cluster.

    @property
    def host(self) -> str:
        return str(self.options.get("host", "localhost"))

    def at(self, address: Address) -> "Endpoint":
        """Return another server of the same cluster, with the same login."""
        is_secure = self.connection_class is SSLConnection
        options = {name: value for name, value in self.options.items() if name != "path"}
        server = _from_options(options | {"host": address[0], "port": address[1], "ssl": is_secure})
        return replace(
            server, timeout=self.timeout, connect_timeout=self.connect_timeout, in_cluster=True
        )

    def startup_servers(self) -> list["Endpoint"]:
        """Return the cluster's servers that the user has named."""
        return list(map(self.at, self.addresses)) or [replace(self, in_cluster=True)]

    def connection(self) -> AbstractConnection:
        """Return a connection that never retries, and leaves time-outs to its caller."""
        return self.connection_class(
            **self.options,
            protocol=2,
            driver_info=None,
            socket_timeout=None,
            socket_connect_timeout=None,
        )


def parse_endpoint(url: str | None, params: Mapping[str, Any]) -> Endpoint:
    """What the URL says wins over `params`, as in redis-py."""
    options = {name: value for name, value in params.items() if value is not None}
    url = url or options.get("url")
    options.pop("url", None)
    if path := options.pop("unix_socket_path", None):
        options |= {"connection_class": UnixDomainSocketConnection, "path": path}
    # Suppressed rather than chained: the libraries' messages may quote the password.
    with suppress(ValueError, TypeError, RedisError):
        endpoint = _from_url(url, options) if url else _from_options(options)
        endpoint.connection()  # Refuses unknown options.
        return endpoint
    raise CrawlError(
        "REDIS_URL is malformed, or it or REDIS_PARAMS has an option that redis-py does not take. "
        "Use redis://[user:password@]host:port[,host:port][/db], rediss://..., unix:///path or "
        "redis+sentinel://host:port,host:port/service, with the password percent-encoded."
    )


def _from_url(url: str, options: dict[str, Any]) -> Endpoint:
    parts = urlsplit(url)
    # Each check also catches a password that an unescaped character has cut in two.
    if "#" in url or "@" in parts.query:
        raise ValueError
    if parts.scheme in ("redis+sentinel", "rediss+sentinel"):
        return _from_sentinel_url(url, options)
    if parts.scheme == "unix":
        is_sound = bool(parts.path) and not parts.netloc.rpartition("@")[2]
    else:
        is_sound = re.fullmatch(r"(/\d*)?/?", parts.path) is not None
    if not is_sound:
        raise ValueError
    login, at, addresses = parts.netloc.rpartition("@")
    if "," not in addresses:
        return _from_options(options | parse_url(url))
    first = parts._replace(netloc=login + at + addresses.partition(",")[0]).geturl()
    return replace(
        _from_options(options | parse_url(first)),
        location=f"{parts.scheme}://{addresses}",
        addresses=tuple(_addresses_in(addresses, PORT)),
    )


def _addresses_in(text: str, default_port: int) -> list[Address]:
    places = [urlsplit(f"//{address.strip()}") for address in text.split(",")]
    if not all(place.hostname for place in places):
        raise ValueError
    return [(str(place.hostname), place.port or default_port) for place in places]


def _from_sentinel_url(url: str, options: dict[str, Any]) -> Endpoint:
    parts = urlsplit(url)
    login, _, addresses = parts.netloc.rpartition("@")
    path = re.fullmatch(r"/([^/@]+)(/\d*)?", parts.path)
    if path is None:
        raise ValueError
    scheme = parts.scheme.removesuffix("+sentinel")
    options = options | parse_url(f"{scheme}://{login}@{path[2] or ''}?{parts.query}")
    own_login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    shared = {name: value for name, value in options.items() if name not in _LOGIN}
    sentinels = [
        _from_options(shared | own_login | {"host": host, "port": port})
        for host, port in _addresses_in(addresses, SENTINEL_PORT)
    ]
    return replace(
        _from_options(options),
        location=f"{parts.scheme}://{addresses}{parts.path}",
        service=path[1],
        sentinels=tuple(sentinels),
    )


def _from_options(given: dict[str, Any]) -> Endpoint:
    options = {name: value for name, value in given.items() if not _IGNORED.fullmatch(name)}
    timeout = float(options.pop("socket_timeout", 0)) or TIMEOUT
    connect_timeout = float(options.pop("socket_connect_timeout", 0)) or timeout
    default_class = SSLConnection if options.pop("ssl", False) else Connection
    connection_class = options.pop("connection_class", default_class)
    db = options["db"] = int(options.get("db", 0))
    if connection_class is not SSLConnection:
        options = {name: value for name, value in options.items() if not name.startswith("ssl_")}
    if connection_class is UnixDomainSocketConnection:
        options = {name: value for name, value in options.items() if name not in _TCP_ONLY}
        location = f"unix://{options['path']}" + (f"?db={db}" if db else "")
    else:
        host, port = options.setdefault("host", "localhost"), options.setdefault("port", PORT)
        if "@" in host:  # A URL given as the host.
            raise ValueError
        scheme = "rediss" if connection_class is SSLConnection else "redis"
        location = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/{db}"
    return Endpoint(location, timeout, connect_timeout, connection_class, options)
