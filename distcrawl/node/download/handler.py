"""The download handler for http and https.

Politeness needs what Scrapy's own does not give: the instant at which a request really leaves, a
last check after connecting, a say in the address used, and no silent second attempt.
Requests through a proxy go to Scrapy's handler.
"""

import asyncio
import contextlib
import errno
import ipaddress
import os
import ssl
import time
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import certifi
from scrapy import Request, signals
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadCancelledError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
    ResponseDataLossError,
    StopDownload,
)
from scrapy.http import Headers, Response
from scrapy.utils.misc import build_from_crawler, load_object

from distcrawl.core.openfiles import OTHER_FILES, open_file_limit
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.fetch import Fetch, FetchDeferred
from distcrawl.frontier.guard import refusal
from distcrawl.node.download.pool import Connection, Endpoint, Pool
from distcrawl.node.internals import (
    check_stop_download,
    make_response,
    make_ssl_context,
    normalize_bind_address,
    set_max_size,
)
from distcrawl.node.node import Node
from distcrawl.web.http import ResponseReader
from distcrawl.web.targets import queue_of, rooted
from distcrawl.web.urls import origin_of, target_of

if TYPE_CHECKING:
    from distcrawl.node.download.proxy import ProxyHandler

MOST_IDLE_CONNECTIONS = 2048
TIME_PER_ADDRESS = 5.0  # Before the host's next address is tried.

_ip_address = lru_cache(maxsize=4096)(ipaddress.ip_address)


class HttpHandler(BaseDownloadHandler):
    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._node = Node.of(crawler)
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._fail_on_dataloss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._source = settings["DOWNLOAD_BIND_ADDRESS"]
        concurrency = self._node.config.concurrency
        spare_files = (open_file_limit() - concurrency - OTHER_FILES) // 2  # One pool a scheme.
        self._pool = Pool(min(max(MOST_IDLE_CONNECTIONS, concurrency), spare_files))
        self._proxy_handler: ProxyHandler | None = None

    async def download_request(self, request: Request) -> Response:
        fetch = self._node.fetch_of(request)
        if request.meta.get("proxy"):
            return await self._through_proxy(request, fetch)
        seconds = request.meta.get("download_timeout") or self._timeout
        reader = ResponseReader(has_body=request.method != "HEAD")
        try:
            async with asyncio.timeout(seconds):
                return await self._download(request, fetch, reader)
        except TimeoutError:
            reason = str(Reason(Code.TIMEOUT, f"after {seconds:g} s (DOWNLOAD_TIMEOUT)"))
            if reader.received:
                reason = str(Reason(Code.INCOMPLETE, reason))
            # A body that trickles without end says nothing against its host, and is not retried.
            is_trickling = len(reader.chunks) > 1
            raise (DownloadCancelledError if is_trickling else DownloadTimeoutError)(
                reason
            ) from None
        finally:
            reader.close()

    async def close(self) -> None:
        self._pool.close()
        if self._proxy_handler:
            await self._proxy_handler.close()

    async def _through_proxy(self, request: Request, fetch: Fetch | None) -> Response:
        with contextlib.suppress(CannotResolveHostError):  # Perhaps only the proxy can resolve it.
            host, guard = queue_of(request.url), self._node.frontier.guard
            allowed = await guard.addresses(host, guard.led_from(request))
            if len(allowed) < len(await self._node.resolver.addresses(host)):
                raise refusal("the proxy could choose a private address")
        if self._proxy_handler is None:  # Importing it takes a tenth of a second.
            handler = load_object("distcrawl.node.download.proxy.ProxyHandler")
            self._proxy_handler = build_from_crawler(handler, self.crawler)
        set_max_size(self._proxy_handler, self._node.crawl.config.max_size)
        if fetch:
            fetch.send()
        return await self._proxy_handler.download_request(request)

    async def _download(
        self, request: Request, fetch: Fetch | None, reader: ResponseReader
    ) -> Response:
        url = rooted(request.url) or request.url
        tls, host, port, authority = _server(origin_of(url))
        source = normalize_bind_address(request.meta.get("bindaddress") or self._source)
        endpoint = Endpoint(tls, host, port, source)
        head = _head(request, authority, target_of(url).partition("#")[0])
        connection = await self._connection(endpoint, self._node.frontier.guard.led_from(request))
        try:
            if fetch:
                fetch.send()
        except FetchDeferred:
            self._pool.put(connection)
            raise
        watcher = _Watcher(self.crawler, request, reader, self._node.crawl.config.max_size)
        flags = []
        try:
            await connection.exchange(head + request.body, reader, watcher.wants_more)
            if fetch and reader.is_complete:
                fetch.answered_at = time.monotonic()
        except ResponseDataLossError:
            if request.meta.get("download_fail_on_dataloss", self._fail_on_dataloss):
                raise
            flags.append("dataloss")
        except DownloadFailedError:
            # A server may close a kept connection at any time, which says nothing of this URL.
            if fetch and connection.idle_since and not reader.received and request.method == "GET":
                raise FetchDeferred from None
            raise
        finally:
            if reader.is_reusable:
                self._pool.put(connection)
            else:
                connection.transport.abort()
        return make_response(
            url=request.url.partition("#")[0],
            status=reader.status,
            headers=watcher.headers,
            body=b"".join(reader.chunks),
            flags=flags,
            ip_address=_ip_address(connection.address),
            protocol=reader.version,
            stop_download=watcher.stop,
        )

    async def _connection(self, endpoint: Endpoint, network: str) -> Connection:
        guard = self._node.frontier.guard
        if kept := self._pool.take(endpoint):
            if guard.allows(endpoint.host, kept.address, network):
                return kept
            self._pool.put(kept)
        *others, last = await guard.addresses(endpoint.host, network)
        for address in others:
            try:
                async with asyncio.timeout(TIME_PER_ADDRESS):
                    return await self._connect_to(endpoint, address)
            except (DownloadConnectionRefusedError, TimeoutError):
                continue
        return await self._connect_to(endpoint, last)

    async def _connect_to(self, endpoint: Endpoint, address: str) -> Connection:
        tls: dict[str, Any] = {}
        if endpoint.tls:
            tls = {"ssl": self._tls_context, "server_hostname": endpoint.host}
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                partial(Connection, endpoint, address, self._pool),
                address,
                endpoint.port,
                local_addr=endpoint.source,
                **tls,
            )
        except ssl.SSLCertVerificationError as error:
            raise DownloadFailedError(
                f"{Code.TLS.value}certificate not trusted: {error.verify_message} "
                "(DOWNLOAD_VERIFY_CERTIFICATES=False accepts it)"
            ) from None
        except ssl.SSLError as error:
            raise DownloadFailedError(f"TLS failed: {error.reason or error}") from None
        except OSError as error:
            problem = os.strerror(error.errno) if error.errno else type(error).__name__
            is_ours = error.errno in (errno.ENETUNREACH, errno.ENETDOWN, errno.EADDRNOTAVAIL)
            raise DownloadConnectionRefusedError(
                str(Reason(Code.NO_ROUTE if is_ours else Code.CONNECT, problem.lower()))
            ) from None
        return connection

    @cached_property
    def _tls_context(self) -> ssl.SSLContext:
        context = make_ssl_context(self.crawler.settings)
        context.load_verify_locations(certifi.where())  # macOS's Python has no roots of its own.
        return context


class _Watcher:
    """Applies the size limit and Scrapy's signals while a response arrives."""

    def __init__(self, crawler: Crawler, request: Request, reader: ResponseReader, maxsize: int):
        self.headers = Headers()
        self.stop: StopDownload | None = None
        self._crawler = crawler
        self._request = request
        self._reader = reader
        self._maxsize = request.meta.get("download_maxsize", maxsize)
        self._started = time.monotonic()
        self._chunks_told: int | None = None

    def wants_more(self) -> bool:
        reader, request = self._reader, self._request
        if not reader.status:
            return True
        if self._chunks_told is None:
            self._chunks_told = 0
            request.meta["download_latency"] = time.monotonic() - self._started
            for name, value in reader.headers:  # Bytes already, which `update` would check.
                dict.setdefault(self.headers, name.title(), []).append(value)
            self.stop = check_stop_download(
                signals.headers_received,
                self._crawler,
                request,
                headers=self.headers,
                body_length=reader.length,
            )
            if self.stop:
                reader.chunks.clear()
                return False
        announced = reader.length if reader.length and request.method != "HEAD" else 0
        if 0 < self._maxsize < max(reader.size, announced):
            raise DownloadCancelledError(f"larger than {self._maxsize:,} bytes (DOWNLOAD_MAXSIZE)")
        if data := b"".join(reader.chunks[self._chunks_told :]):
            self._chunks_told = len(reader.chunks)
            self.stop = check_stop_download(
                signals.bytes_received, self._crawler, request, data=data
            )
        return self.stop is None


@lru_cache(maxsize=4096)
def _server(origin: str) -> tuple[bool, str, int, str]:
    """Whether it speaks TLS, its host and port, and the two as the Host header gives them."""
    url = urlsplit(origin)
    tls = url.scheme == "https"
    return tls, queue_of(origin), url.port or (443 if tls else 80), url.netloc


def _head(request: Request, host: str, target: str) -> bytes:
    lines = [f"{request.method} {target} HTTP/1.1".encode()]
    if b"Host" not in request.headers:
        lines.append(b"Host: " + host.encode())
    lines += [
        name + b": " + value
        for name, values in dict.items(request.headers)
        if name != b"Content-Length"
        for value in values
    ]
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        lines.append(b"Content-Length: %d" % len(request.body))
    head = b"\r\n".join(lines)
    if head.count(b"\n") >= len(lines) or head.count(b"\r") >= len(lines):
        raise ValueError("a header holds a line break")
    return head + b"\r\n\r\n"
