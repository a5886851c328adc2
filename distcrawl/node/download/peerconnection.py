"""One exchange with a peer over TCP, on Twisted's reactor.

Invariant: however the peer behaves, the exchange ends within its time and leaves no socket open,
and the reactor is never kept from other work for long.
"""

import asyncio
import errno
import os
import time
from typing import Any, cast

from twisted.internet import protocol
from twisted.python.failure import Failure

from distcrawl.web.gnutella import ProtocolError
from distcrawl.web.gnutella.browse import BrowseReader
from distcrawl.web.gnutella.visit import HandshakeReader

SLICE = 1024  # Fed at a time. Compressed, it can stand for a thousand times as much.
TIME_SLICE = 0.005  # CPU seconds, after which reading pauses.
PAUSE_PER_WORK = 3  # So a peer whose answer is costly gets a quarter of the node at most.
TICKS = 10  # The timeout runs in this many steps, so a stall of the node uses up only one.
_LOCAL_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)

Reader = HandshakeReader | BrowseReader


class Unreachable(Exception):
    """No connection could be made."""


class Exchange(protocol.Protocol, protocol.ClientFactory):
    """Sends a request, and feeds the answer to a reader until that has enough."""

    noisy = False
    transport: Any

    def __init__(self, request: bytes, reader: Reader) -> None:
        self._request = request
        self._reader = reader
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self, ip: str, port: int, seconds: float, source: tuple[str, int] | None) -> None:
        """Raises Unreachable, TimeoutError or ProtocolError. Call `close` in any case."""
        from twisted.internet import reactor  # Importing it earlier would install the wrong one.

        self._connector = cast(Any, reactor).connectTCP(ip, port, self, None, source)
        self._tick(seconds, TICKS)
        try:
            await self._done
        finally:
            self._timer.cancel()

    def close(self, last_message: bytes = b"") -> None:
        if self.connected and self.transport.connected:
            self._send(last_message)
            self.transport.connectionLost(protocol.connectionDone)  # Saves a round of the reactor.
        elif not self.connected:
            self._connector.disconnect()
        self._connector = self.transport = None  # Or cycles would keep the answer in memory.

    def buildProtocol(self, addr: object) -> protocol.Protocol:
        return self

    def clientConnectionFailed(self, connector: object, reason: Failure) -> None:
        number = getattr(reason.value, "osError", None)
        if number in _LOCAL_ERRORS:  # That says nothing of the peer.
            self._end(OSError(number, os.strerror(number)))
        else:
            cause = os.strerror(number) if isinstance(number, int) else "cannot connect"
            self._end(Unreachable(cause.lower()))

    def connectionMade(self) -> None:
        self._send(self._request)

    def dataReceived(self, data: bytes) -> None:
        began = time.thread_time()
        for start in range(0, len(data), SLICE):
            if self._done.done():
                return
            try:
                self._reader.feed(data[start : start + SLICE])
            except ProtocolError as error:
                self._end(error)
            if self._reader.is_complete:
                self._end(None)
            elif (work := time.thread_time() - began) > TIME_SLICE:
                self.transport.pauseProducing()
                pause, unread = work * PAUSE_PER_WORK, data[start + SLICE :]
                asyncio.get_running_loop().call_later(pause, self._resume, unread)
                return

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        if not self._done.done():
            try:
                self._reader.end_of_stream()
            except ProtocolError as error:
                self._end(error)
            self._end(None)

    def _tick(self, seconds: float, left: int) -> None:
        if left:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(seconds / TICKS, self._tick, seconds, left - 1)
        else:
            what = "no whole answer" if self.connected else "no connection"
            self._end(TimeoutError(f"{what} in {seconds:g} s"))

    def _send(self, data: bytes) -> None:
        """At once if the socket takes it, which saves a round of the reactor."""
        sent = self.transport.writeSomeData(data) if data else 0
        if isinstance(sent, int):  # Else the connection is lost, as reading will tell.
            self.transport.write(data[sent:])

    def _resume(self, data: bytes) -> None:
        if not self._done.done():
            self.transport.resumeProducing()
            self.dataReceived(data)

    def _end(self, error: Exception | None) -> None:
        if self._done.done():
            return
        if error:
            self._done.set_exception(error)
        else:
            self._done.set_result(None)
