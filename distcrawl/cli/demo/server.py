"""Serves a web over keep-alive HTTP/1.1, and its record on a control port.

The control port answers in JSON: /stats (the record's summary), /reset (the same, once cleared),
/arrivals (every request) and /origins (where each host listens).
"""

import asyncio
import socket
import ssl
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import cast

import orjson

from distcrawl.cli.demo.record import Arrival, Record
from distcrawl.cli.demo.web import Web

BACKLOG = 1024  # A dropped SYN would cost the crawler a second that is not its fault.


@dataclass
class State:
    web: Web
    latency: float
    record: Record = field(default_factory=Record)


class Connection(asyncio.Protocol):
    """One connection to a host, or to the control port (host None)."""

    def __init__(self, state: State, host: int | None) -> None:
        self.state, self.host, self.buffer = state, host, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.state.record.connections += self.host is not None

    def data_received(self, data: bytes) -> None:
        *heads, self.buffer = (self.buffer + data).split(b"\r\n\r\n")
        for head in heads:
            path = head.decode("latin-1").partition(" ")[2].partition(" ")[0]
            if self.host is None:
                self.control(path)
            else:
                self.serve(self.host, path)

    def control(self, path: str) -> None:
        state = self.state
        if path == "/reset":
            state.record = Record()
        if path == "/arrivals":
            body = orjson.dumps(state.record.arrivals)
        elif path == "/origins":
            body = orjson.dumps(state.web.origins)
        else:
            body = orjson.dumps(state.record.summary(state.web))
        self.send(HTTPStatus.OK, "application/json", body)

    def serve(self, host: int, path: str) -> None:
        record = self.state.record  # A request belongs to this record, even if a reset follows.
        page = self.state.web.page_at(host, path)
        arrival = record.arrive(host, path, page)
        loop = asyncio.get_running_loop()
        loop.call_later(self.state.latency, self.answer, record, arrival, page)

    def answer(self, record: Record, arrival: Arrival, page: int | None) -> None:
        web, status, content_type = self.state.web, HTTPStatus.OK, "text/plain"
        if page is not None:
            content_type, text = "text/html; charset=utf-8", web.html(arrival.host, page)
        elif arrival.path == "/robots.txt":
            text = web.robots()
        else:
            status, text = HTTPStatus.NOT_FOUND, "no such page\n"
        record.leave(arrival)
        self.send(status, content_type, text.encode())

    def send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        if not self.transport.is_closing():
            self.transport.write(head.encode() + body)


async def start(
    web: Web,
    latency: float,
    listeners: list[socket.socket],
    control: socket.socket,
    tls: ssl.SSLContext | None = None,
) -> None:
    """Begin to serve each host on its listener, for as long as the running loop lasts."""
    loop, state = asyncio.get_running_loop(), State(web, latency)
    await loop.create_server(partial(Connection, state, None), sock=control)
    for host, listener in enumerate(listeners):
        accept = partial(Connection, state, host)
        await loop.create_server(accept, sock=listener, backlog=BACKLOG, ssl=tls)
