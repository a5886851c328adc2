"""Serves a web over keep-alive HTTP/1.1, and records how it was crawled.

The control port answers in JSON: /stats (the record's summary), /reset (the same, once cleared),
/arrivals (every request) and /origins (where each host listens).
"""

import asyncio
import socket
import ssl
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any, cast

import orjson

from distcrawl.cli.demo.sites import Web

BACKLOG = 1024  # A dropped SYN would cost the crawler a second that is not its fault.


@dataclass(slots=True)
class Arrival:
    """One request. Times are `time.monotonic()`, which all processes of a machine share."""

    host: int
    path: str
    arrived: float
    answered: float | None = None  # Just before the answer was written; None while in flight.


@dataclass
class Record:
    """What the servers saw. A gap runs from one request's arrival to the next on that host."""

    arrivals: list[Arrival] = field(default_factory=list)
    fetches: Counter[tuple[int, int]] = field(default_factory=Counter)
    robots: Counter[int] = field(default_factory=Counter)
    in_flight: Counter[int] = field(default_factory=Counter)
    last_arrival: dict[int, float] = field(default_factory=dict)
    gaps: list[float] = field(default_factory=list)
    forbidden: int = 0
    not_found: int = 0
    connections: int = 0
    most_in_flight_per_host: int = 0
    most_in_flight: int = 0
    total_in_flight: int = 0

    def arrive(self, host: int, path: str, page: int | None) -> Arrival:
        now = time.monotonic()
        if page is not None:
            self.fetches[host, page] += 1
        elif path == "/robots.txt":
            self.robots[host] += 1
        elif path.startswith("/private/"):
            self.forbidden += 1
        else:
            self.not_found += 1
        if host in self.last_arrival:
            self.gaps.append(now - self.last_arrival[host])
        self.last_arrival[host] = now
        self.in_flight[host] += 1
        self.total_in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.total_in_flight)
        self.most_in_flight_per_host = max(self.most_in_flight_per_host, self.in_flight[host])
        self.arrivals.append(arrival := Arrival(host, path, now))
        return arrival

    def leave(self, arrival: Arrival) -> None:
        arrival.answered = time.monotonic()
        self.in_flight[arrival.host] -= 1
        self.total_in_flight -= 1

    def summary(self, web: Web) -> dict[str, Any]:
        gaps = sorted(self.gaps) or [0.0]
        seconds = self.arrivals[-1].arrived - self.arrivals[0].arrived if self.arrivals else 0.0
        return {
            "pages": web.hosts * web.pages,
            "fetched": len(self.fetches),
            "missing": web.hosts * web.pages - len(self.fetches),
            "refetched": self.fetches.total() - len(self.fetches),
            "distinct_articles_fetched": len({web.article_id(*page) for page in self.fetches}),
            "forbidden_fetched": self.forbidden,
            "not_found": self.not_found,
            "most_robots_fetches_per_host": max(self.robots.values(), default=0),
            "most_in_flight_per_host": self.most_in_flight_per_host,
            "most_in_flight": self.most_in_flight,
            "connections": self.connections,
            "gap_min": round(gaps[0], 4),
            "shortest_gaps": [round(gap, 4) for gap in gaps[:5]],
            "gap_median": round(gaps[len(gaps) // 2], 4),
            "seconds": round(seconds, 3),
        }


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
        web, status, content_type, coding = self.state.web, HTTPStatus.OK, "text/plain", ""
        if page is not None:
            content_type, coding = "text/html; charset=utf-8", web.content_encoding
            body = web.body(arrival.host, page)
        elif arrival.path == "/robots.txt":
            body = web.robots().encode()
        else:
            status, body = HTTPStatus.NOT_FOUND, b"no such page\n"
        record.leave(arrival)
        self.send(status, content_type, body, coding)

    def send(self, status: HTTPStatus, content_type: str, body: bytes, coding: str = "") -> None:
        coding = coding and f"Content-Encoding: {coding}\r\n"
        head = (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n{coding}"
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
) -> State:
    """Begin to serve each host on its listener, for as long as the running loop lasts."""
    loop, state = asyncio.get_running_loop(), State(web, latency)
    await loop.create_server(partial(Connection, state, None), sock=control)
    for host, listener in enumerate(listeners):
        accept = partial(Connection, state, host)
        await loop.create_server(accept, sock=listener, backlog=BACKLOG, ssl=tls)
    return state
