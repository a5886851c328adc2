"""The made-up network, live: its servents answer, and note every connection that they get."""

import asyncio
import time
from collections import defaultdict
from functools import partial
from typing import NamedTuple, Self

from distcrawl.cli.demo.gnutella import wire
from distcrawl.cli.demo.gnutella.network import Manner, Servent, make_network
from distcrawl.cli.demo.gnutella.stage import Stage

SLOW_PAUSE = 0.2


class Contact(NamedTuple):
    time: float
    request: bytes  # Its first line.


class Simulation(Stage):
    """A servent that is greeted again within `crawl_gap` seconds refuses, as gtk-gnutella does."""

    def __init__(self, size: int, *, seed: int = 0, crawl_gap: float = 300.0) -> None:
        super().__init__(size)
        self.servents = make_network(size, seed)
        self.contacts: defaultdict[str, list[Contact]] = defaultdict(list)
        self.too_soon = 0
        self._crawl_gap = crawl_gap
        self._greeted_at: dict[Servent, float] = {}

    def __enter__(self) -> Self:
        super().__enter__()
        for servent in self.servents:
            servent.address = self.reserve()
        living = [servent for servent in self.servents if servent.manner is not Manner.DEAD]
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
        self.contacts[servent.address].append(Contact(time.monotonic(), request))
        while (await reader.readline()).strip():
            pass
        if servent.manner is Manner.SILENT:
            await reader.read()
        elif servent.manner is Manner.WEB:
            writer.write(wire.head("HTTP/1.1 400 Bad Request", {"Content-Length": "0"}))
        elif servent.manner is Manner.OLD:
            writer.write(b"GNUTELLA OK\n\n" * (request == b"GNUTELLA CONNECT/0.4"))
        elif request == b"GET / HTTP/1.1":
            writer.write(wire.listing(servent))
        elif request == b"GNUTELLA CONNECT/0.6":
            await self._shake_hands(servent, writer)
            await reader.read()

    async def _shake_hands(self, servent: Servent, writer: asyncio.StreamWriter) -> None:
        now, answer = time.monotonic(), wire.handshake(servent)
        if servent in self._greeted_at and now - self._greeted_at[servent] < self._crawl_gap:
            self.too_soon += 1
            answer = wire.head("GNUTELLA/0.6 403 Too frequent crawling", {})
        else:
            self._greeted_at[servent] = now
        if servent.manner is not Manner.SLOW:
            writer.write(answer)
            return
        for part in (answer[:-10], answer[-10:]):
            await asyncio.sleep(SLOW_PAUSE)
            writer.write(part)
