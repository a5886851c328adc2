"""What a host's owner knows of its robots.txt, by RFC 9309.

Each hop of a redirect is kept by its own URL, so a hop on another host can be fetched by that
host's owner, at that host's pace, and only once.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import msgpack
from cachetools import LRUCache

from distcrawl.web.robots import MAX_BYTES, Rules
from distcrawl.web.targets import spelt_network

LIFETIME = 86_400.0
UNREACHABLE_LIFETIME = 600.0
MOST_REDIRECTS = 5
REFUSED = "refused:"  # Starts the reason that the guard on private addresses gives.
PARSED_BYTES_KEPT = 4 << 20  # Of the files. Parsed, they take some ten times as much.


class Reply(IntEnum):
    RULES = 1  # The content is the file; empty if the host has none.
    REDIRECT = 2  # The content is the target.
    UNREACHABLE = 3  # The content is the reason.


class Hop(NamedTuple):
    reply: int
    content: bytes
    expires: float  # By the store's clock.
    network: str = ""  # That it came from, or was refused to. An earlier release stored none.

    @property
    def is_refusal(self) -> bool:
        return self.reply == Reply.UNREACHABLE and self.content.startswith(REFUSED.encode())


class Unknown(NamedTuple):
    url: str
    network: str  # Of what leads to it.


class Unreachable(NamedTuple):
    reason: str


@dataclass(slots=True)
class Errand:
    """A hop that is yet to be fetched."""

    network: str  # Of what leads to it.
    askers: set[str] = field(default_factory=set)  # Other hosts whose robots.txt leads here.
    attempts: int = 0
    under_way: bool = False


_parsed: LRUCache[tuple[bytes, str], tuple[Rules, int]] = LRUCache(
    PARSED_BYTES_KEPT, getsizeof=lambda parsed: parsed[1]
)


def _rules(body: bytes, agent: str) -> Rules:
    if (parsed := _parsed.get((body, agent))) is None:
        size = min(len(body), MAX_BYTES) + 500  # Even an empty file's rules take room.
        parsed = _parsed[body, agent] = Rules.parse(body, agent), size
    return parsed[0]


class RobotsFiles:
    __slots__ = ("awaited", "errands", "hops", "mapped")

    def __init__(self) -> None:
        self.hops: dict[str, Hop] = {}
        self.errands: dict[str, Errand] = {}
        self.mapped: tuple[str, ...] = ()  # Origins whose sitemaps have been queued.
        self.awaited: str | None = None  # The hop without which the host's queue cannot go on.

    def fresh_hop(self, url: str, now: float, network: str) -> Hop | None:
        hop = self.hops.get(url)
        if hop is None or now >= hop.expires or (hop.network != network and hop.is_refusal):
            return None
        return hop

    def network_of(self, url: str) -> str:
        """Of the last hop, for a robots.txt whose rules are known."""
        while (hop := self.hops[url]).reply == Reply.REDIRECT:
            url = hop.content.decode()
        return hop.network or spelt_network(url)

    def look_up(
        self, origin: str, agent: str, now: float, network: str = ""
    ) -> Rules | Unknown | Unreachable:
        url = f"{origin}/robots.txt"
        for _ in range(MOST_REDIRECTS + 1):
            if (hop := self.fresh_hop(url, now, network)) is None:
                return Unknown(url, network)
            if hop.reply == Reply.RULES:
                return _rules(hop.content, agent)
            if hop.reply == Reply.UNREACHABLE:
                return Unreachable(hop.content.decode())
            url, network = hop.content.decode(), hop.network or spelt_network(url)
        return _rules(b"", agent)

    def learn(self, url: str, hop: Hop) -> Hop:
        """An old copy stands in for a file that has become unreachable."""
        if hop.reply == Reply.UNREACHABLE and (old := self.hops.get(url)):
            hop = old._replace(expires=hop.expires)
        self.hops[url] = hop
        self.mapped = ()
        if self.awaited == url:
            self.awaited = None
        return hop

    def next_errand(self) -> str | None:
        return next((url for url, errand in self.errands.items() if not errand.under_way), None)

    def forget_unreachable(self) -> None:
        if self.hops:
            self.hops = self._reached()

    def forget_reached(self) -> None:
        """All that `pack` keeps."""
        self.hops = {url: hop for url, hop in self.hops.items() if hop.reply == Reply.UNREACHABLE}

    def _reached(self) -> dict[str, Hop]:
        return {url: hop for url, hop in self.hops.items() if hop.reply != Reply.UNREACHABLE}

    def pack(self) -> bytes:
        """Without failures, so that a new owner asks again."""
        packed: bytes = msgpack.packb(self._reached())
        return packed

    def unpack(self, packed: bytes) -> None:
        self.hops = {url: Hop(*hop) for url, hop in msgpack.unpackb(packed).items()} | self.hops
