"""HTTP connections, and a bounded pool of the idle ones."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple, cast

from scrapy.exceptions import DownloadFailedError, ResponseDataLossError

from distcrawl.web.http import HttpError, IncompleteBody, ResponseReader

IDLE_LIFETIME = 60.0  # A router may have forgotten an older connection, and sends no reset.


class Endpoint(NamedTuple):
    tls: bool
    host: str
    port: int
    source: tuple[str, int] | None


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, endpoint: Endpoint, address: str, pool: "Pool") -> None:
        self.endpoint = endpoint
        self.address = address
        self.idle_since: float | None = None  # None until it has been in the pool.
        self._pool = pool
        self._exchange: tuple[ResponseReader, Callable[[], bool], asyncio.Future[None]] | None
        self._exchange = None

    def exchange(
        self, request: bytes, reader: ResponseReader, wants_more: Callable[[], bool]
    ) -> asyncio.Future[None]:
        """Done when the response is whole, or `wants_more` says no or raises."""
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._exchange = (reader, wants_more, done)
        self.transport.write(request)
        return done

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._exchange is None:
            self.transport.abort()
            return
        reader, wants_more, _ = self._exchange
        try:
            reader.feed(data)
            if not wants_more() or reader.is_complete:
                self._end(None)
        except Exception as error:
            self._end(error)

    def connection_lost(self, exc: Exception | None) -> None:
        self._pool.forget(self)
        if self._exchange:
            try:
                self._exchange[0].end_of_stream()
                self._end(None)
            except Exception as error:
                self._end(error)

    def _end(self, error: Exception | None) -> None:
        assert self._exchange
        done, self._exchange = self._exchange[2], None
        if done.done():
            return
        if isinstance(error, HttpError):  # Errbacks and the retry rules know Scrapy's errors.
            is_cut = isinstance(error, IncompleteBody)
            error = (ResponseDataLossError if is_cut else DownloadFailedError)(*error.args)
        if error:
            done.set_exception(error)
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
