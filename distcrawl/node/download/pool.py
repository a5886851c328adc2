"""HTTP connections, the head of a request on one, and a bounded pool of the idle ones."""

import asyncio
import errno
import socket
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple, cast
from urllib.parse import urlsplit

from scrapy.exceptions import DownloadFailedError, ResponseDataLossError

from distcrawl.node.download.proxy import Proxy
from distcrawl.web.http import HttpError, IncompleteBody, ResponseReader
from distcrawl.web.targets import queue_of
from distcrawl.web.urls import origin_of, target_of

IDLE_LIFETIME = 60.0  # A router may have forgotten an older connection, and sends no reset.


class Endpoint(NamedTuple):
    tls: bool
    host: str
    port: int
    source: tuple[str, int] | None
    proxy: Proxy | None


@lru_cache(maxsize=4096)
def server_of(origin: str) -> tuple[bool, str, int, str]:
    """Whether it speaks TLS, its host and port, and the two as the Host header gives them."""
    url = urlsplit(origin)
    tls = url.scheme == "https"
    return tls, queue_of(origin), url.port or (443 if tls else 80), url.netloc


def request_head(
    method: str, url: str, headers: dict[bytes, list[bytes]], length: int, endpoint: Endpoint
) -> bytes:
    origin, target, proxy = origin_of(url), target_of(url).partition("#")[0], endpoint.proxy
    is_for_proxy = proxy and not (proxy.is_socks or endpoint.tls)  # Else the host itself reads it.
    lines = [f"{method} {origin if is_for_proxy else ''}{target} HTTP/1.1".encode()]
    if not dict.__contains__(headers, b"Host"):
        lines.append(b"Host: " + server_of(origin)[3].encode())
    lines += [
        name + b": " + value
        for name, values in dict.items(headers)
        if name not in (b"Content-Length", b"Proxy-Authorization")
        for value in values
    ]
    if proxy and proxy.login and is_for_proxy:
        lines.append(b"Proxy-Authorization: " + proxy.login)
    if length or method in ("POST", "PUT", "PATCH"):
        lines.append(b"Content-Length: %d" % length)
    head = b"\r\n".join(lines)
    if head.count(b"\n") >= len(lines) or head.count(b"\r") >= len(lines):
        raise ValueError("a header holds a line break")
    return head + b"\r\n\r\n"


class _Exchange(NamedTuple):
    reader: ResponseReader
    wants_more: Callable[[], bool]
    on_whole: Callable[[asyncio.Future[None]], None] | None
    done: asyncio.Future[None]


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, endpoint: Endpoint, address: str, pool: "Pool") -> None:
        self.endpoint = endpoint
        self.address = address
        self.idle_since: float | None = None  # None until it has been in the pool.
        self._pool = pool
        self._exchange: _Exchange | None = None

    @cached_property
    def certificate(self) -> bytes | None:
        """The server's, in DER."""
        tls = self.transport.get_extra_info("ssl_object") if self.endpoint.tls else None
        return tls.getpeercert(binary_form=True) if tls else None

    def exchange(
        self,
        request: bytes,
        reader: ResponseReader,
        wants_more: Callable[[], bool],
        on_whole: Callable[[asyncio.Future[None]], None] | None = None,
    ) -> asyncio.Future[None]:
        """Done when the response is whole, or `wants_more`, asked after each earlier piece, says no
        or raises. With `on_whole`, it is for that to set a whole response's future."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._exchange = _Exchange(reader, wants_more, on_whole, done)
        if self.transport.is_closing():
            self._finish(is_reset=False)
        else:
            self.transport.write(request)
        return done

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._exchange is None:
            self.transport.abort()
            return
        reader, wants_more, _, _ = self._exchange
        try:
            reader.feed(data)
            if reader.is_complete or not wants_more():
                self._end(None)
        except Exception as error:
            self._end(error)

    def eof_received(self) -> None:
        """libuv reports a reset that comes together with data as a plain end of the stream."""
        with suppress(OSError):
            if self._exchange and (sock := self.transport.get_extra_info("socket")):
                error = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                self._finish(is_reset=error == errno.ECONNRESET)

    def connection_lost(self, exc: Exception | None) -> None:
        self._pool.forget(self)
        self._finish(is_reset=exc is not None)

    def _finish(self, *, is_reset: bool) -> None:
        if self._exchange:
            try:
                self._exchange.reader.end_of_stream(is_reset=is_reset)
                self._end(None)
            except Exception as error:
                self._end(error)

    def _end(self, error: Exception | None) -> None:
        assert self._exchange
        (reader, _, on_whole, done), self._exchange = self._exchange, None
        if done.done():
            return
        if isinstance(error, HttpError):  # Errbacks and the retry rules know Scrapy's errors.
            is_cut = isinstance(error, IncompleteBody)
            error = (ResponseDataLossError if is_cut else DownloadFailedError)(*error.args)
        if error:
            done.set_exception(error)
        elif on_whole and reader.is_complete:
            on_whole(done)
        else:
            done.set_result(None)


class Pool:
    def __init__(self, size: int) -> None:
        self._size = size
        self._by_age: OrderedDict[Connection, None] = OrderedDict()
        self._by_endpoint: dict[Endpoint, list[Connection]] = {}

    def take(self, endpoint: Endpoint) -> Connection | None:
        while connections := self._by_endpoint.get(endpoint):
            connection = connections[-1]
            self.forget(connection)
            if not connection.transport.is_closing() and not _is_stale(connection):
                return connection
            connection.transport.abort()
        return None

    def put(self, connection: Connection) -> None:
        if connection.transport.is_closing():
            return
        connection.idle_since = time.monotonic()
        self._by_age[connection] = None
        self._by_endpoint.setdefault(connection.endpoint, []).append(connection)
        oldest = next(iter(self._by_age))
        if len(self._by_age) > self._size or _is_stale(oldest):
            self.forget(oldest)
            oldest.transport.abort()

    def forget(self, connection: Connection) -> None:
        if connection in self._by_age:
            del self._by_age[connection]
            siblings = self._by_endpoint[connection.endpoint]
            siblings.remove(connection)
            if not siblings:
                del self._by_endpoint[connection.endpoint]

    def close(self) -> None:
        for connection in list(self._by_age):
            connection.transport.abort()


def _is_stale(connection: Connection) -> bool:
    return time.monotonic() - (connection.idle_since or 0) > IDLE_LIFETIME
