"""Opening a connection: the race between a host's addresses (RFC 8305), a proxy's tunnel, and TLS.

Invariant: only addresses that the guard has passed take part, also in the fetch of a certificate.
"""

import asyncio
import errno
import os
import re
import socket
import ssl
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urljoin

from aiohappyeyeballs import AddrInfoType, start_connection
from cachetools import LRUCache
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
)

from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.guard import Refused
from distcrawl.node.download import tls
from distcrawl.node.download.pool import Connection, Endpoint, Pool, request_head, server_of
from distcrawl.node.download.proxy import Proxy
from distcrawl.node.node import Node
from distcrawl.web.http import ResponseReader
from distcrawl.web.urls import EXACT, origin_of

if TYPE_CHECKING:
    from distcrawl.node.download.issuers import Issuers

CONNECT_DELAY = 0.25  # Before the next address is tried as well.
HANDSHAKE_DELAY = 2.0  # The same, for one that has accepted the connection.
REMEMBERED_ADDRESSES = 20_000
ISSUER_TIMEOUT, ISSUER_SIZE, ISSUER_REDIRECTS = 10.0, 100_000, 3
NEVER = 1e9  # In place of asyncio's own limit on a handshake.

_FAILURES = (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    ResponseDataLossError,
)
_NO_ROUTE = {errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT}

Step = TypeVar("Step")


def timed_out(seconds: float) -> Reason:
    return Reason(Code.TIMEOUT, f"after {seconds:g} s (DOWNLOAD_TIMEOUT)")


class Connector:
    """Gives the handler a connection, kept or new. Its errors are Scrapy's, with our reasons."""

    def __init__(self, node: Node, pool: Pool) -> None:
        self._node = node
        self._pool = pool
        # When an address last worked, or minus when it last failed. The highest is tried first.
        self._ranks: LRUCache[tuple[str, int, str], float] = LRUCache(REMEMBERED_ADDRESSES)

    async def connect(self, endpoint: Endpoint, network: str, seconds: float) -> Connection:
        """For a request to which a page on `network` has led."""
        guard = self._node.frontier.guard
        if endpoint.proxy:
            guard.check_spelling(endpoint.host, network)
        if kept := self._pool.take(endpoint):
            if endpoint.proxy or guard.allows(endpoint.host, kept.address, network):
                return kept
            self._pool.put(kept)
        deadline = asyncio.get_running_loop().time() + seconds
        try:
            try:
                return await self._open(endpoint, network, deadline, self._context(endpoint))
            except tls.NoIssuer:
                if not await self._find_issuers(endpoint, network, deadline):
                    raise
            return await self._open(endpoint, network, deadline, self._context(endpoint))
        except TimeoutError:
            raise DownloadTimeoutError(str(timed_out(seconds))) from None

    def rank(self, endpoint: Endpoint, address: str, *, works: bool) -> None:
        key, now = (endpoint.host, endpoint.port, address), time.monotonic()
        self._ranks[key] = now if works else -now

    async def _open(
        self, endpoint: Endpoint, network: str, deadline: float, context: ssl.SSLContext | None
    ) -> Connection:
        if endpoint.proxy:
            return await self._open_by_proxy(endpoint, endpoint.proxy, deadline, context)
        addresses = await self._node.frontier.guard.addresses(endpoint.host, network)
        async with asyncio.timeout_at(deadline):
            return await self._race(endpoint, addresses, context)

    async def _race(
        self, endpoint: Endpoint, addresses: Sequence[str], context: ssl.SSLContext | None
    ) -> Connection:
        """If the first to accept is slow with its handshake or fails it, the others race on."""
        connection = await self._dial(endpoint, addresses)
        others = [address for address in addresses if address != connection.address]
        if not (context and others):
            return await self._secure(connection, context)
        first = asyncio.create_task(self._secure(connection, context))
        racers, winner = [first], None
        try:
            await asyncio.wait(racers, timeout=HANDSHAKE_DELAY)
            if not first.done() or first.exception():
                racers.append(asyncio.create_task(self._race(endpoint, others, context)))
            pending = set(racers)
            while pending and not winner:
                done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                winner = next((racer for racer in done if not racer.exception()), None)
                if first.done() and isinstance(first.exception(), tls.Untrusted):
                    break  # A dead address must not hide this reason. A retry starts elsewhere.
            connection = (winner or first).result()
            self.rank(endpoint, connection.address, works=True)
            return connection
        finally:
            for racer in racers:
                if racer is not winner and not racer.cancel() and not racer.exception():
                    racer.result().transport.abort()

    async def _dial(self, endpoint: Endpoint, addresses: Sequence[str]) -> Connection:
        loop, source = asyncio.get_running_loop(), endpoint.source
        host, port = endpoint.proxy[1:3] if endpoint.proxy else (endpoint.host, endpoint.port)
        tried: dict[socket.socket, str] = {}  # A socket that was reset no longer tells its peer.

        def open_socket(info: AddrInfoType) -> socket.socket:
            tried[sock := socket.socket(*info[:3])] = info[4][0]
            return sock

        try:
            if len(addresses) == 1:
                make = partial(Connection, endpoint, addresses[0], self._pool)
                made = await loop.create_connection(make, addresses[0], port, local_addr=source)
                return made[1]
            ranked = sorted(addresses, key=lambda each: -self._ranks.get((host, port, each), 0))
            local = await loop.getaddrinfo(*source, type=socket.SOCK_STREAM) if source else None
            sock = await start_connection(
                [_address_info(address, port) for address in ranked],
                local_addr_infos=local,
                happy_eyeballs_delay=CONNECT_DELAY,
                socket_factory=open_socket,
            )
            self._ranks[host, port, tried[sock]] = time.monotonic()
            return await self._adopt(endpoint, tried[sock], sock)
        except OSError as error:
            raise DownloadConnectionRefusedError(str(_reason_for(error))) from None

    async def _adopt(self, endpoint: Endpoint, address: str, sock: socket.socket) -> Connection:
        make = partial(Connection, endpoint, address, self._pool)
        return (await asyncio.get_running_loop().create_connection(make, sock=sock))[1]

    async def _secure(
        self, connection: Connection, context: ssl.SSLContext | None, name: str | None = None
    ) -> Connection:
        if context is None:
            return connection
        plain, name = connection.transport, name or connection.endpoint.host
        try:
            secure = None
            if not plain.is_closing():
                secure = await asyncio.get_running_loop().start_tls(
                    plain,
                    connection,
                    context,
                    server_hostname=name.rstrip("."),
                    ssl_handshake_timeout=NEVER,
                )
            if secure is None:
                raise ConnectionResetError
        except BaseException as error:
            plain.abort()
            self.rank(connection.endpoint, connection.address, works=False)
            if isinstance(error, OSError):
                raise tls.failure_of(error, context) from None
            raise
        connection.transport = secure
        return connection

    async def _open_by_proxy(
        self, endpoint: Endpoint, proxy: Proxy, deadline: float, context: ssl.SSLContext | None
    ) -> Connection:
        self._node.resolver.expects_proxy = True
        addresses = await _blame(proxy, deadline, self._node.resolver.addresses(proxy.host))
        if not proxy.is_socks:
            connection = await _blame(proxy, deadline, self._dial(endpoint, addresses))
        if proxy.scheme == "https":
            await _blame(proxy, deadline, self._secure(connection, self._tls, proxy.host))
        async with asyncio.timeout_at(deadline):
            if proxy.is_socks:
                target = endpoint.host, endpoint.port
                sock = await proxy.open_socks(addresses[0], *target, endpoint.source)
                connection = await self._adopt(endpoint, addresses[0], sock)
            elif context:
                await _open_tunnel(connection, proxy)
            return await self._secure(connection, context)

    async def _find_issuers(self, endpoint: Endpoint, network: str, deadline: float) -> bool:
        """A failed handshake does not show the certificate, so another is made only to read it."""
        with suppress(TimeoutError, *_FAILURES):
            connection = await self._open(endpoint, network, deadline, self._unverified)
            leaf = connection.certificate
            connection.transport.abort()
            address = None if endpoint.proxy else connection.address
            network = self._node.frontier.guard.network_of(endpoint.host, address)
            fetch = partial(self._fetch_issuer, endpoint, network)
            async with asyncio.timeout_at(deadline):
                return await self._issuers.complete(leaf or b"", network, fetch)
        return False

    async def _fetch_issuer(self, origin: Endpoint, network: str, location: str) -> bytes:
        """Empty if it cannot be had. Only by http, since https could need an issuer in turn."""
        agent = self._node.crawl.config.user_agent or ""
        with suppress(TimeoutError, ValueError, Refused, DownloadTimeoutError, *_FAILURES):
            async with asyncio.timeout(ISSUER_TIMEOUT):
                for _ in range(ISSUER_REDIRECTS + 1):
                    if not (url := EXACT.normalise(location) or "").startswith("http:"):
                        break
                    endpoint = Endpoint(*server_of(origin_of(url))[:3], origin.source, origin.proxy)
                    headers = {b"User-Agent": [agent.encode()]}
                    head = request_head("GET", url, headers, 0, endpoint)
                    connection = await self.connect(endpoint, network, ISSUER_TIMEOUT)
                    reader = ResponseReader()
                    try:
                        await connection.exchange(head, reader, partial(_is_small, reader))
                    finally:
                        connection.transport.abort()
                    if not (moved := reader.location):
                        return b"".join(reader.chunks)
                    location = urljoin(url, moved.decode("latin-1"))
                    address = None if endpoint.proxy else connection.address
                    network = self._node.frontier.guard.network_of(endpoint.host, address)
        return b""

    def _context(self, endpoint: Endpoint) -> ssl.SSLContext | None:
        return self._tls if endpoint.tls else None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls.context_for(self._node.crawler.settings)

    @cached_property
    def _unverified(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols(["http/1.1"])
        context.set_ciphers("DEFAULT")
        return context

    @cached_property
    def _issuers(self) -> "Issuers":
        from distcrawl.node.download.issuers import Issuers  # Its imports are slow.

        return Issuers(self._tls)


async def _blame(proxy: Proxy, deadline: float, step: Awaitable[Step]) -> Step:
    """For a step toward the proxy itself, whose failure says nothing of the host."""
    try:
        async with asyncio.timeout_at(deadline):
            return await step
    except TimeoutError:
        raise DownloadTimeoutError(proxy.failure("timed out (DOWNLOAD_TIMEOUT)")) from None
    except _FAILURES as error:
        kind = DownloadFailedError if isinstance(error, tls.Untrusted) else type(error)
        raise kind(proxy.failure(error)) from None


async def _open_tunnel(connection: Connection, proxy: Proxy) -> None:
    reader, endpoint = ResponseReader(has_body=False), connection.endpoint
    try:
        request = proxy.tunnel_request(endpoint.host, endpoint.port)
        await connection.exchange(request, reader, lambda: True)
        if reader.status >= 300:
            raise proxy.tunnel_refusal(reader.status)
    except BaseException:
        connection.transport.abort()
        raise
    finally:
        reader.close()


def _is_small(reader: ResponseReader) -> bool:
    return reader.size <= ISSUER_SIZE and not reader.location


def _address_info(address: str, port: int) -> AddrInfoType:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port)


def _reason_for(error: OSError) -> Reason:
    """aiohappyeyeballs tells the errors of several addresses only in its text."""
    numbers = dict.fromkeys(map(int, re.findall(r"\[Errno (\d+)\]", str(error))))
    problems = ", ".join(map(os.strerror, numbers)).lower() or str(error) or type(error).__name__
    return Reason(
        Code.NO_ROUTE if numbers and set(numbers) <= _NO_ROUTE else Code.CONNECT, problems
    )
