"""The download handler for gnutella:// URLs: one TCP connection a request, on Twisted's reactor.

Invariant: whatever a peer does ends as a response that carries its record, never as an error. The
exchange ends within its time, leaves no socket open, and never keeps the reactor for long.
"""

import asyncio
import errno
import os
import time
from contextlib import suppress
from typing import Any, Self, cast

from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings
from twisted.internet import protocol
from twisted.python.failure import Failure

from distcrawl.cluster.config import checked, number
from distcrawl.core.notices import duration, notices
from distcrawl.node.internals import normalize_bind_address
from distcrawl.node.node import Node
from distcrawl.web.gnutella import ProtocolError
from distcrawl.web.gnutella.addresses import address_in, port_of
from distcrawl.web.gnutella.browse import LONGEST_BODY, BrowseReader, browse_request
from distcrawl.web.gnutella.visit import (
    LISTED,
    OLD_GREETING,
    PEER,
    STEP,
    THIRD_STEP,
    HandshakeReader,
    Peer,
    Status,
    Step,
    greeting,
    peer_from,
    peer_without_answer,
)
from distcrawl.web.networks import LOOPBACK, kind_opened_by
from distcrawl.web.urls import host_of

SLICE = 1024  # Fed at a time. Compressed, it can stand for a thousand times as much.
TIME_SLICE = 0.005  # CPU seconds, after which reading pauses.
PAUSE_PER_WORK = 3  # So a peer whose answer is costly gets a quarter of the node at most.
TICKS = 10  # The timeout runs in this many steps, so a stall of the node uses up only one.
_LOCAL_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


# gtk-gnutella, the strictest, serves a caller one crawl in 300 s and one Browse Host an hour.
CRAWL_DELAY = 300.0
CRAWL_DELAYS_PER_BROWSE = 12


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


_STATUS_OF = {
    Unreachable: Status.UNREACHABLE,
    TimeoutError: Status.TIMED_OUT,
    ProtocolError: Status.NOT_GNUTELLA,
}


class PeerResponse(Response):
    peer: Peer
    was_dropped: bool  # It closed on our greeting without a byte, as a 0.4 servent does.


class GnutellaHandler(BaseDownloadHandler):
    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        settings = crawler.settings
        self._node = Node.of(crawler)
        self._timeout = settings.getfloat("DOWNLOAD_TIMEOUT")
        self._source = normalize_bind_address(settings["DOWNLOAD_BIND_ADDRESS"])

    @property
    def _agent(self) -> str:
        return self._node.crawl.config.user_agent or "distcrawl"

    async def download_request(self, request: Request) -> Response:
        response = PeerResponse(request.url, protocol="GNUTELLA")
        response.was_dropped = False
        match request.meta.get(STEP):
            case Step.BROWSE:
                response.peer = await self._browse(request)
            case Step.GREET_AS_OLD:
                peer, _ = await self._greet(request, OLD_GREETING)
                response.peer = peer if peer["status"] == Status.OLD else request.meta[PEER]
            case _:
                response.peer, response.was_dropped = await self._greet(
                    request, greeting(self._agent)
                )
        return response

    async def _greet(self, request: Request, words: bytes) -> tuple[Peer, bool]:
        reader, address = HandshakeReader(), address_in(request.url)
        trouble = await self._exchange(request, words, reader)
        if isinstance(trouble, ProtocolError | Unreachable | TimeoutError):
            peer = peer_without_answer(address, _STATUS_OF[type(trouble)], str(trouble))
            return peer, isinstance(trouble, ProtocolError) and not reader.received
        assert reader.answer
        return peer_from(address, reader.answer), False

    async def _browse(self, request: Request) -> Peer:
        peer: Peer = request.meta[PEER].copy()
        reader = BrowseReader(self._node.crawl.config.max_size or LONGEST_BODY)
        words = browse_request(peer["address"], self._agent)
        trouble = await self._exchange(request, words, reader)
        with suppress(ProtocolError):  # Only after other trouble, which is the one to tell.
            reader.close()
        if trouble:
            peer["browse"] = f"{'incomplete' if reader.files else 'failed'}: {trouble}"
        else:
            peer["browse"] = LISTED if reader.code == 200 else f"refused {reader.code}"
        peer["files"] = reader.files if reader.files or peer["browse"] == LISTED else None
        return peer

    async def _exchange(self, request: Request, words: bytes, reader: Reader) -> Exception | None:
        """Gives what the peer did wrong, if anything."""
        node, guard = self._node, self._node.frontier.guard
        ip, *_ = await guard.addresses(host_of(request.url), guard.led_from(request))
        if fetch := node.fetch_of(request):
            fetch.send()  # Before connecting, since servents count connections.
        exchange = Exchange(words, reader)
        try:
            await exchange.run(ip, port_of(request.url), self._timeout, self._source)
        except (ProtocolError, Unreachable, TimeoutError) as trouble:
            return trouble.with_traceback(None)
        finally:
            answer = reader.answer if isinstance(reader, HandshakeReader) else None
            exchange.close(THIRD_STEP if answer and answer.code == 200 else b"")
        return None


class Revisits:
    """When a peer may be asked again after a crash, which leaves unknown whether it was asked.

    A lease that an earlier owner left is sent only after the time for which servents remember a
    caller. A peer on this PC is asked at once, and waited for only if it objects.
    """

    def __init__(self, delay: float | None) -> None:
        self._delay = delay
        self._in_doubt: set[str] = set()
        self._told: set[float] = set()

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        name = "GNUTELLA_REVISIT_DELAY"
        is_set = settings[name] not in (None, "", "none", "None")
        return cls(checked(name, settings[name], number(float, 0)) if is_set else None)

    def inherit(self, request: Request) -> float:
        """Seconds for which the peer must be left alone first."""
        if self._delay is None and kind_opened_by(host_of(request.url)) == LOOPBACK:
            self._in_doubt.add(request.url)
            return 0.0
        return self.delay_before(request)

    def take_doubt(self, request: Request) -> bool:
        """Whether it was sent with no delay, and may have been sent before. True only once."""
        was_in_doubt = request.url in self._in_doubt
        self._in_doubt.discard(request.url)
        return was_in_doubt

    def delay_before(self, request: Request) -> float:
        is_browse = request.meta.get(STEP) == Step.BROWSE
        seconds = CRAWL_DELAY if self._delay is None else self._delay
        seconds *= CRAWL_DELAYS_PER_BROWSE if is_browse else 1
        if seconds and seconds not in self._told:
            self._told.add(seconds)
            notices.info(
                f"Some peers may just have been {'browsed' if is_browse else 'greeted'} by a node "
                f"that stopped, so they wait {duration(seconds)} (GNUTELLA_REVISIT_DELAY)."
            )
        return seconds
