"""The download handler for gnutella:// URLs: one connection a request.

Invariant: whatever a peer does ends as a response that carries its record, never as an error.
"""

from contextlib import suppress

from scrapy import Request
from scrapy.core.downloader.handlers.base import BaseDownloadHandler
from scrapy.crawler import Crawler
from scrapy.http import Response

from distcrawl.node.download.peerconnection import Exchange, Reader, Unreachable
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
from distcrawl.web.urls import host_of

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
