"""The download handler for http and https.

Politeness needs what Scrapy's own does not give: the instant at which a request really leaves, a
last check after connecting, a say in the address used, and no silent second attempt.

Invariant: a body that is known to be incomplete, by its framing or by its compression, is an error
that Scrapy retries. It becomes a response only with the flag `dataloss`.
"""

import asyncio
import ipaddress
import logging
import re
import time
import traceback
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from scrapy import Request, signals
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.exceptions import (
    DownloadCancelledError,
    DownloadFailedError,
    DownloadTimeoutError,
    IgnoreRequest,
    ResponseDataLossError,
    StopDownload,
)
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from distcrawl.core.openfiles import OTHER_FILES, open_file_limit
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.fetch import Fetch, FetchDeferred
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.node import internals
from distcrawl.node.download.bodies import LARGE, Bodies
from distcrawl.node.download.connector import Connector, timed_out
from distcrawl.node.download.pool import Connection, Endpoint, Pool, request_head, server_of
from distcrawl.node.download.proxy import LOGIN_REFUSED, Proxies
from distcrawl.node.node import Node
from distcrawl.node.reactor import Gatherer, LagMeter
from distcrawl.web.codings import Decoded, Fault, decode
from distcrawl.web.http import ResponseReader
from distcrawl.web.targets import rooted
from distcrawl.web.urls import origin_of

logger = logging.getLogger(__name__)

MOST_IDLE_CONNECTIONS = 2048
MOST_CONNECTS = 3  # A server may close a connection while it waits for its address's lock.
PROGRESS = 8192  # Bytes. A host that sends less at a time counts as stalled.
USUAL_RATIO = 10  # Few pages are compressed further, and only those may be decoded twice.
WAIT_FOR_REDIRECT_BODY = 0.25  # If it comes, the connection can be kept.

_ip_address = lru_cache(maxsize=4096)(ipaddress.ip_address)
_RANGE = re.compile(rb"bytes \d+-\d+/(\d{1,18})")


class HttpHandler(BaseDownloadHandler):
    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._node = Node.of(crawler)
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._warn_size = settings.getint("DOWNLOAD_WARNSIZE")
        self._fail_on_dataloss = settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        self._source = settings["DOWNLOAD_BIND_ADDRESS"]
        # Our own spiders read no certificate and no slot, so they do not pay for them.
        self._is_users_spider = not isinstance(getattr(crawler.spider, "hooks", None), SpiderHooks)
        concurrency = self._node.config.concurrency
        spare_files = (open_file_limit() - concurrency - OTHER_FILES) // 2  # One pool a scheme.
        self._pool = Pool(min(max(MOST_IDLE_CONNECTIONS, concurrency), spare_files))
        self._connector = Connector(self._node, self._pool)
        self._proxies = Proxies(crawler)
        self._bodies = Bodies(self._node.job.folder, lambda: self._node.pages_being_read > 0)
        self._lag = LagMeter(lambda: self._node.in_flight.downloading)
        self._gatherer = Gatherer(concurrency, lambda: self._node.in_flight.downloading)
        self._decoded: tuple[bytes, Decoded] | None = None
        self._compression = crawler.get_downloader_middleware(HttpCompressionMiddleware)
        if self._compression:
            internals.offer_decoded(self._compression, self._take_decoded)

    async def download_request(self, request: Request) -> Response:
        reader = ResponseReader(has_body=request.method != "HEAD")
        try:
            return await self._download(request, reader)
        except Exception as error:
            # An error lives in cycles until a collection, and its frames would keep the body.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            reader.close()
            self._bodies.drop(reader)

    async def close(self) -> None:
        self._pool.close()

    async def _download(self, request: Request, reader: ResponseReader) -> Response:
        meta, fetch = request.meta, self._node.fetch_of(request)
        url = rooted(request.url) or request.url
        tls, host, port, _ = server_of(origin_of(url))
        source = internals.normalize_bind_address(meta.get("bindaddress") or self._source)
        endpoint = Endpoint(tls, host, port, source, self._proxies.of(request))
        head = request_head(request.method, url, request.headers, len(request.body), endpoint)
        if self._is_users_spider:
            meta.setdefault("download_slot", host)
        seconds = meta.get("download_timeout") or self._timeout
        connection, spent = await self._connect(request, fetch, endpoint, seconds)
        certificate = connection.certificate if tls and self._is_users_spider else None
        max_size = meta.get("download_maxsize", self._node.crawl.config.max_size)
        timeout = asyncio.timeout(seconds - spent)
        watcher = _Watcher(self.crawler, request, fetch, reader, max_size, timeout, self._bodies)
        self._lag.start()
        on_whole = partial(self._gather, fetch, watcher, self._lag.read())
        must_be_whole = meta.get("download_fail_on_dataloss", self._fail_on_dataloss)
        try:
            async with timeout:
                await connection.exchange(head + request.body, reader, watcher.wants_more, on_whole)
            if reader.is_complete:
                watcher.wants_more()  # The last piece, which has waited for the others of a batch.
        except TimeoutError:
            if not reader.location:
                raise watcher.timeout_error(seconds) from None
        except ResponseDataLossError:
            if must_be_whole and not reader.location:
                raise
        except DownloadFailedError:
            # A server may close a kept connection at any time, which says nothing of this URL.
            if fetch and connection.idle_since and not reader.received and request.method == "GET":
                raise FetchDeferred from None
            if not reader.location:
                raise
        finally:
            if reader.is_reusable:
                self._pool.put(connection)
            else:
                connection.transport.abort()
                if not (reader.received or connection.idle_since):
                    self._connector.rank(endpoint, connection.address, works=False)
        proxy = endpoint.proxy
        if reader.status == 407 and proxy and internals.has_proxy_from_environment(request):
            raise DownloadFailedError(proxy.failure(LOGIN_REFUSED))
        if reader.size > LARGE:
            await self._bodies.wait_for_room()
        body, flags = self._bodies.take(reader), ["partial"] if reader.is_unconfirmed else []
        if 0 < meta.get("download_warnsize", self._warn_size) < len(body):
            logger.warning("%s gave %d bytes, more than DOWNLOAD_WARNSIZE.", request, len(body))
        if not watcher.stop:
            loss = await self._check_body(request, reader.status, watcher.headers, body, max_size)
            if loss and must_be_whole:
                self._decoded = None
                raise ResponseDataLossError(str(Reason(Code.INCOMPLETE, loss)))
            if loss or not reader.is_complete:
                flags.append("dataloss")
        # By a URL such as a.html, Scrapy would take gzip for text, and search it for an encoding.
        is_encoded = self._decoded is not None and self._decoded[0] is body
        url, headers = request.url.partition("#")[0], watcher.headers
        make: Callable[..., Response]
        if watcher.stop:
            make = partial(internals.make_response, headers=headers, stop_download=watcher.stop)
        else:
            make = Response if is_encoded else responsetypes.from_args(headers, url, body=body)
        response = make(
            url=url,
            status=reader.status,
            body=body,
            flags=flags,
            certificate=certificate and _as_in_scrapy(certificate),
            ip_address=_ip_address(connection.address),
            protocol=reader.version,
        )
        response.headers = headers  # As an argument, each would be checked and copied.
        return response

    def _gather(
        self, fetch: Fetch | None, watcher: "_Watcher", lag: float, done: asyncio.Future[None]
    ) -> None:
        """For a response that has just become whole. Only a page may wait for others: a refusal
        must stop its host's next request, and pages wait for a robots.txt or a direct download."""
        latency = watcher.stop_clock(now := time.monotonic())
        if fetch:
            fetch.answered_at, fetch.lag = now, self._lag.read() - lag
        if fetch and fetch.entry and watcher.reader.status < 300:
            delay = self._node.crawl.config_for(fetch.host.name).delay
            self._gatherer.hold(done, latency, fetch.host.throttle.rest(delay))
        else:
            done.set_result(None)

    async def _connect(
        self, request: Request, fetch: Fetch | None, endpoint: Endpoint, seconds: float
    ) -> tuple[Connection, float]:
        """One on which the request must be written at once, and the seconds that it took to open.
        The wait for the address's lock comes after connecting, so a slow server cannot miss it."""
        network = self._node.frontier.guard.led_from(request)
        for _ in range(MOST_CONNECTS):
            started = time.monotonic()
            connection = await self._connector.connect(endpoint, network, seconds)
            spent = time.monotonic() - started
            if fetch is None or connection.transport.is_closing():
                break
            try:
                await fetch.ready_to_send()
                if not connection.transport.is_closing():
                    fetch.send()
                    break
            except BaseException:
                self._pool.put(connection)
                raise
        return connection, spent

    async def _check_body(
        self, request: Request, status: int, headers: Headers, body: bytes, max_size: int
    ) -> str | None:
        """What is missing. Scrapy's middleware would accept a stream that was cut short, and its
        errors are never retried. So the body is decoded here, and the middleware gets that."""
        problem = None
        if status == 206 and b"Range" not in request.headers:
            whole = _RANGE.match(headers.get(b"Content-Range") or b"")
            problem = "only a range was sent" if whole and len(body) < int(whole[1]) else None
        if self._compression and (codings := dict.get(headers, b"Content-Encoding")):
            if LARGE >= len(body) > LARGE // USUAL_RATIO:
                await self._bodies.wait_for_room()
            decoded = decode(body, codings, max_size)
            if len(decoded.body) > LARGE >= len(body) * USUAL_RATIO and self._bodies.may_be_full:
                del decoded  # It waits in its small form.
                await self._bodies.wait_for_room()
                decoded = decode(body, codings, max_size)
            if decoded.fault is Fault.TOO_LARGE and status < 300:
                raise IgnoreRequest(f"{_too_large(max_size)} once it is decompressed")
            self._decoded = body, decoded
            self._bodies.admit(len(decoded.body))
            if decoded.fault and status < 300 and b"Range" not in request.headers:
                how = "was cut short" if decoded.fault is Fault.CUT else "is damaged"
                problem = f"the {b', '.join(codings).decode('latin-1')} stream {how}"
        return problem

    def _take_decoded(self, body: bytes) -> tuple[bytes, list[bytes]] | None:
        if self._decoded is None or self._decoded[0] is not body:
            return None
        decoded, self._decoded = self._decoded[1], None
        return decoded.body, decoded.codings


class _Watcher:
    """Applies the size limit and Scrapy's signals while a response arrives."""

    def __init__(
        self,
        crawler: Crawler,
        request: Request,
        fetch: Fetch | None,
        reader: ResponseReader,
        max_size: int,
        timeout: asyncio.Timeout,
        bodies: Bodies,
    ) -> None:
        self.headers = Headers()
        self.stop: StopDownload | None = None
        self._crawler = crawler
        self._request = request
        self._fetch = fetch
        self.reader = reader
        self._size_at_progress = 0
        self._max_size = max_size
        self._timeout = timeout
        self._bodies = bodies
        self._started = self._head_at = self._data_at = time.monotonic()
        self._whole_at: float | None = None
        self._chunks_told: int | None = None

    def stop_clock(self, now: float) -> float:
        """Gives the seconds that the response took."""
        self._whole_at = now
        self._timeout.reschedule(None)
        return now - self._started

    def wants_more(self) -> bool:
        reader, request = self.reader, self._request
        if not reader.status:
            return True
        self._data_at = self._whole_at or time.monotonic()
        if reader.size > self._size_at_progress + PROGRESS and self._fetch:
            self._size_at_progress, self._fetch.progress_at = reader.size, self._data_at
        if self._chunks_told is None:
            self._chunks_told, self._head_at = 0, self._data_at
            request.meta["download_latency"] = self._head_at - self._started
            for name, value in reader.headers:  # Bytes already, which `update` would check.
                dict.setdefault(self.headers, name.title(), []).append(value)
            self.stop = internals.check_stop_download(
                signals.headers_received,
                self._crawler,
                request,
                headers=self.headers,
                body_length=reader.length,
            )
            if self.stop:
                reader.chunks.clear()
                return False
            if not reader.is_complete and reader.location and not self._timeout.expired():
                self._timeout.reschedule(asyncio.get_running_loop().time() + WAIT_FOR_REDIRECT_BODY)
        announced = reader.length if reader.length and request.method != "HEAD" else 0
        if 0 < self._max_size < max(reader.size, announced):
            if reader.location:
                return False
            raise DownloadCancelledError(_too_large(self._max_size))
        if data := b"".join(reader.chunks[self._chunks_told :]):
            if reader.size > LARGE:
                self._bodies.grew(reader)
            self._chunks_told = len(reader.chunks)
            self.stop = internals.check_stop_download(
                signals.bytes_received, self._crawler, request, data=data
            )
        return self.stop is None

    def timeout_error(self, seconds: float) -> Exception:
        """A body that has flowed for most of the time, and still does, would do so again."""
        if not self.reader.received:
            return DownloadTimeoutError(str(timed_out(seconds)))
        has_flowed = self._data_at - self._head_at > seconds / 2
        if has_flowed and time.monotonic() - self._data_at < seconds / 5:
            return DownloadCancelledError(f"still arriving after {seconds:g} s (DOWNLOAD_TIMEOUT)")
        detail = f"stalled after {self.reader.size:,} bytes, and {timed_out(seconds)}"
        return DownloadTimeoutError(str(Reason(Code.INCOMPLETE, detail)))


def _too_large(max_size: int) -> str:
    return f"larger than {max_size:,} bytes (DOWNLOAD_MAXSIZE)"


@lru_cache(maxsize=256)
def _as_in_scrapy(certificate: bytes) -> Any:
    from twisted.internet.ssl import Certificate  # It is slow to import.

    return Certificate.load(certificate)
