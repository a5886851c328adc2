"""A simulated Gnutella network on loopback, for the demo, the tests and the benchmark.

Each servent answers in the dialect of its agent, and records every connection that it gets.
"""

import asyncio
import contextlib
import hashlib
import random
import socket
import sys
import threading
import time
import zlib
from base64 import b32decode, b32encode
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from html import escape
from typing import NamedTuple, Self

from distcrawl.core.openfiles import raise_open_file_limit
from distcrawl.web.gnutella.browse import PACKETS
from distcrawl.web.gnutella.hits import (
    HEADER,
    HIT_START,
    QUERY_HIT,
    RESULT_START,
    SIZE_IS_ELSEWHERE,
    File,
)

GTK, LIMEWIRE, PHEX, BEARSHARE = (
    "gtk-gnutella/1.2.3",
    "LimeWire/5.6.2",
    "Phex 3.4.2",
    "BearShare 4.6",
)
PEERS_PER_ULTRAPEER = 10
PEERS_PER_ISOLATED = 100

_SUBJECTS = ("moon", "tides", "comets", "knots", "café", "星空", "Гавань", "rock & <roll>")
_KINDS = {"talk.ogg": 2**24, "notes.txt": 2**12, "atlas.pdf": 2**22, "survey.iso": 2**33}

RESULTS_PER_HIT = 10
CHUNK = 500

SLOW_PAUSE = 0.2


class Behaviour(Enum):
    PROMPT = "prompt"
    SLOW = "slow"  # Answers in two parts, with a pause before each.
    SILENT = "silent"
    DEAD = "dead"
    OLD = "0.4"
    BUSY = "busy"  # Refuses, and names others to try.
    WEB = "a web server"


_SHARES = {
    Behaviour.PROMPT: 78,
    Behaviour.DEAD: 10,
    Behaviour.SLOW: 3,
    Behaviour.OLD: 3,
    Behaviour.BUSY: 3,
    Behaviour.WEB: 2,
    Behaviour.SILENT: 1,
}


@dataclass(eq=False)
class Servent:
    is_ultrapeer: bool
    behaviour: Behaviour
    agent: str
    files: list[File] | None  # None if it lets nobody browse.
    address: str = ""  # Known once it listens.
    links: list["Servent"] = field(default_factory=list, repr=False)
    hints: list["Servent"] = field(default_factory=list, repr=False)

    @property
    def answers(self) -> bool:
        return self.behaviour in (Behaviour.PROMPT, Behaviour.SLOW)

    def neighbours(self) -> tuple[list[str], list[str]]:
        """Its peers and its leaves."""
        return (
            [other.address for other in self.links if other.is_ultrapeer],
            [other.address for other in self.links if not other.is_ultrapeer],
        )


def make_network(size: int, seed: int = 0) -> list[Servent]:
    """All can be found from the first, some only by X-Try. From 20 up, all behaviours occur."""
    rng, catalogue = random.Random(seed), _catalogue()

    def servent(behaviour: Behaviour, *, is_ultrapeer: bool) -> Servent:
        agent = rng.choices((GTK, LIMEWIRE, PHEX, BEARSHARE), (4, 8, 2, 1))[0]
        places = {int(len(catalogue) * rng.random() ** 3) for _ in range(rng.randrange(25))}
        files = [catalogue[place] for place in sorted(places)] if rng.random() < 0.7 else None
        return Servent(is_ultrapeer, behaviour, agent, files)

    core, isolated = (
        [servent(Behaviour.PROMPT, is_ultrapeer=True) for _ in range(size // share + 1)]
        for share in (PEERS_PER_ULTRAPEER, PEERS_PER_ISOLATED)
    )
    for place, ultrapeer in enumerate(core):
        for other in (core[place - 1], rng.choice(core)):
            _link(ultrapeer, other)
    count = size - len(core) - len(isolated)
    behaviours = [*Behaviour, *rng.choices(list(_SHARES), list(_SHARES.values()), k=count)][:count]
    rest = [servent(behaviour, is_ultrapeer=rng.random() < 0.03) for behaviour in behaviours]
    for each in rest:
        for ultrapeer in rng.choices(core, k=rng.choice((1, 1, 1, 2, 3))):
            _link(each, ultrapeer)
    busy = [each for each in rest if each.behaviour is Behaviour.BUSY]
    for peer in isolated:
        rng.choice(busy).hints.append(peer)
    return core + isolated + rest


def _link(one: Servent, other: Servent) -> None:
    if one is not other and other not in one.links:
        one.links.append(other)
        other.links.append(one)


def _catalogue() -> list[File]:
    files = []
    for part in range(1, 9):
        for subject in _SUBJECTS:
            for kind, size in _KINDS.items():
                name = f"{subject} {part} {kind}"
                digest = hashlib.sha1(name.encode(), usedforsecurity=False).digest()
                size += int.from_bytes(digest[:4]) % size
                files.append(File(name=name, size=size, sha1=b32encode(digest).decode()))
    return files


def head(first_line: str, headers: dict[str, str]) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def handshake(servent: Servent) -> bytes:
    agent, (peers, leaves) = servent.agent, servent.neighbours()
    headers = {"User-Agent": agent}
    if agent != GTK or servent.behaviour is Behaviour.BUSY:
        headers["X-Ultrapeer"] = str(servent.is_ultrapeer).lower()
    if servent.behaviour is Behaviour.BUSY:
        headers["X-Try-Ultrapeers"] = "".join(f"{other.address}," for other in servent.hints)
        return head("GNUTELLA/0.6 503 No free slots", headers)
    separator = {GTK: ", ", BEARSHARE: ",\r\n\t"}.get(agent, ",")
    if peers or agent != PHEX:
        headers["Peers"] = separator.join(peers)
    if leaves or agent == LIMEWIRE or (servent.is_ultrapeer and agent != PHEX):
        headers["Leaves"] = separator.join(leaves)
    return head(f"GNUTELLA/0.6 {'593 Hi' if agent == LIMEWIRE else '200 OK'}", headers)


def listing(servent: Servent) -> bytes:
    if servent.files is None:
        return head("HTTP/1.1 403 Browse Host Disabled", {})
    if servent.agent == BEARSHARE:
        headers, body = {"Content-Type": "text/html; charset=utf-8"}, _html_listing(servent.files)
    else:
        headers, body = {"Content-Type": PACKETS}, query_hits(servent.files)
    if servent.agent == GTK:
        headers |= {"Content-Encoding": "deflate", "Transfer-Encoding": "chunked"}
        body = chunked(zlib.compress(body))
    return head("HTTP/1.1 200 OK", headers) + body


def chunked(body: bytes, size: int = CHUNK) -> bytes:
    chunks = [body[start : start + size] for start in range(0, len(body), size)]
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])


def query_hits(files: list[File]) -> bytes:
    starts = range(0, len(files), RESULTS_PER_HIT)
    return b"".join(query_hit(list(map(_result, files[n : n + RESULTS_PER_HIT]))) for n in starts)


def query_hit(results: list[bytes]) -> bytes:
    payload = HIT_START.pack(len(results), 6346, b"\x7f\0\0\1", 0) + b"".join(results) + bytes(16)
    return HEADER.pack(bytes(16), QUERY_HIT, 1, 0, len(payload)) + payload


def _result(file: File) -> bytes:
    size, sha1, area = file["size"] or 0, file["sha1"], b""
    if size >= 2**31:
        area = b"\xc3" + _extension(b"H", b"\1" + b32decode(sha1), last=False) if sha1 else b"\xc3"
        area += _extension(b"LF", size.to_bytes(8, "little").rstrip(b"\0"), last=True)
        size = SIZE_IS_ELSEWHERE
    elif sha1:
        area = f"urn:sha1:{sha1}".encode()
    return RESULT_START.pack(0, size) + file["name"].encode() + b"\0" + area + b"\0"


def _extension(name: bytes, value: bytes, *, last: bool) -> bytes:
    """In COBS, for values shorter than 63 bytes."""
    coded = b"".join(bytes([len(run) + 1]) + run for run in value.split(b"\0"))
    return bytes([0x80 * last | 0x40 | len(name)]) + name + bytes([0x40 | len(coded)]) + coded


def _html_listing(files: list[File]) -> bytes:
    rows = (
        f'<li><a href="/uri-res/N2R?urn:sha1:{file["sha1"]}">{escape(file["name"])}</a>'
        f" [{file['size']} bytes]"
        for file in files
    )
    return f"<!doctype html><title>Shared files</title><ul>{''.join(rows)}</ul>".encode()


Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

HAS_MANY_ADDRESSES = sys.platform == "linux"  # Elsewhere loopback is 127.0.0.1 alone.
SPARE_FILES = 900  # For connections.


class LoopbackServers:
    """Listeners on loopback, served by a thread of this process."""

    def __init__(self, places: int = 0) -> None:
        raise_open_file_limit(places + SPARE_FILES)
        self._sockets: dict[str, socket.socket] = {}
        self._servers: list[asyncio.Server] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def reserve(self, ip: str | None = None) -> str:
        """An address that is ours, and refuses connections until it is served."""
        high, low = divmod(len(self._sockets), 250)
        ip = ip or (f"127.2.{high}.{low + 1}" if HAS_MANY_ADDRESSES else "127.0.0.1")
        listener = socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET)
        listener.bind((ip, 0))
        address = f"{f'[{ip}]' if ':' in ip else ip}:{listener.getsockname()[1]}"
        self._sockets[address] = listener
        return address

    def serve(self, handlers: dict[str, Handler]) -> None:
        async def start() -> None:
            for address, handler in handlers.items():
                listener = self._sockets[address]
                server = await asyncio.start_server(partial(_handle, handler), sock=listener)
                self._servers.append(server)

        asyncio.run_coroutine_threadsafe(start(), self._loop).result()

    async def _close(self) -> None:
        for server in self._servers:
            server.close()
        for listener in self._sockets.values():
            listener.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _handle(
    handler: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with (
        contextlib.closing(writer),
        contextlib.suppress(OSError, EOFError, asyncio.CancelledError),
    ):
        await handler(reader, writer)


class Request(NamedTuple):
    time: float
    request: bytes  # Its first line.


class Simulation(LoopbackServers):
    """A servent that is greeted again within `crawl_gap` seconds refuses, as gtk-gnutella does."""

    def __init__(self, size: int, *, seed: int = 0, crawl_gap: float = 300.0) -> None:
        super().__init__(size)
        self.servents = make_network(size, seed)
        self.contacts: defaultdict[str, list[Request]] = defaultdict(list)
        self.too_soon = 0
        self._crawl_gap = crawl_gap
        self._greeted_at: dict[Servent, float] = {}

    def __enter__(self) -> Self:
        super().__enter__()
        for servent in self.servents:
            servent.address = self.reserve()
        living = [servent for servent in self.servents if servent.behaviour is not Behaviour.DEAD]
        self.serve({servent.address: partial(self._answer, servent) for servent in living})
        return self

    @property
    def seed(self) -> str:
        return self.servents[0].address

    @property
    def links(self) -> set[frozenset[str]]:
        return {frozenset((a.address, b.address)) for a in self.servents for b in a.links}

    async def _answer(
        self, servent: Servent, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        request = (await reader.readline()).strip()
        self.contacts[servent.address].append(Request(time.monotonic(), request))
        while (await reader.readline()).strip():
            pass
        if servent.behaviour is Behaviour.SILENT:
            await reader.read()
        elif servent.behaviour is Behaviour.WEB:
            writer.write(head("HTTP/1.1 400 Bad Request", {"Content-Length": "0"}))
        elif servent.behaviour is Behaviour.OLD:
            writer.write(b"GNUTELLA OK\n\n" * (request == b"GNUTELLA CONNECT/0.4"))
        elif request == b"GET / HTTP/1.1":
            writer.write(listing(servent))
        elif request == b"GNUTELLA CONNECT/0.6":
            await self._shake_hands(servent, writer)
            await reader.read()

    async def _shake_hands(self, servent: Servent, writer: asyncio.StreamWriter) -> None:
        now, answer = time.monotonic(), handshake(servent)
        if servent in self._greeted_at and now - self._greeted_at[servent] < self._crawl_gap:
            self.too_soon += 1
            answer = head("GNUTELLA/0.6 403 Too frequent crawling", {})
        else:
            self._greeted_at[servent] = now
        if servent.behaviour is not Behaviour.SLOW:
            writer.write(answer)
            return
        for part in (answer[:-10], answer[-10:]):
            await asyncio.sleep(SLOW_PAUSE)
            writer.write(part)
