"""robots.txt by RFC 9309: its rules, and what a host's owner knows of the file.

Each hop of a redirect is kept by its own URL, so a hop on another host can be fetched by that
host's owner, with that host's delay, and only once.
"""

import codecs
import math
import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self
from urllib.parse import quote_from_bytes

import msgpack
from cachetools import LRUCache
from protego import Protego

from distcrawl.core.reasons import Code, Reason
from distcrawl.web.targets import spelt_network

PRODUCT_TOKEN = "distcrawl"
MAX_BYTES = 512 * 1024

# Common misspellings, and a missing colon, are read as they were meant.
_RECORD = re.compile(
    r"\s*(?:(?P<agent>user[- ]?agent)|(?P<allow>allow)|(?P<disallow>diss?all?[oa]w|diasllow)"
    r"|(?P<delay>crawl[- ]?delay)|(?P<sitemap>site-?maps?))(?:\s*:|\s)",
    re.IGNORECASE | re.ASCII,
).match
_TOKEN = re.compile(r"\*(?!\S)|[\w-]+", re.ASCII).match
_PRINTABLE = bytes(range(0x20, 0x7F))

LIFETIME = 86_400.0
UNREACHABLE_LIFETIME = 600.0
MOST_REDIRECTS = 5
PARSED_BYTES_KEPT = 4 << 20  # Of the files. Parsed, they take some ten times as much.


@dataclass(slots=True)
class _Group:
    """What all the groups for one agent say."""

    is_named: bool = False
    rules: list[str] = field(default_factory=list)
    delay: float = 0.0


@dataclass(frozen=True, slots=True)
class Rules:
    """What one robots.txt asks of one crawler."""

    crawl_delay: float  # Seconds; 0.0 when there is none.
    sitemaps: list[str]  # As written: they may be relative.
    _matcher: Protego | None

    @classmethod
    def parse(cls, body: bytes, agent: str = PRODUCT_TOKEN) -> Self:
        ours, anyone = _Group(), _Group()
        groups = {agent.lower(): ours, "*": anyone}
        sitemaps: dict[str, None] = {}
        # Only a rule ends a run of User-agent lines, but a delay is for those right above it.
        ruled: dict[str, _Group] = {}
        delayed: dict[str, _Group] = {}
        after_rule = after_delay = False
        for kind, value in _records(body):
            if kind == "sitemap":
                if value:
                    sitemaps[value.decode(errors="replace")] = None
            elif kind == "agent":
                if after_rule:
                    ruled = {}
                if after_rule or after_delay:
                    delayed = {}
                after_rule = after_delay = False
                token = _TOKEN(value.decode("latin-1").lower())
                if token and (group := groups.get(token[0])):
                    group.is_named = True
                    ruled[token[0]] = delayed[token[0]] = group
            elif kind == "delay":
                after_delay = True
                for group in delayed.values():
                    group.delay = max(group.delay, _seconds(value))
            else:
                after_rule = True
                if value:
                    for group in ruled.values():
                        group.rules.append(_rule(kind, value))
        group = ours if ours.is_named else anyone
        matcher = Protego.parse("\n".join(["user-agent: *", *group.rules])) if group.rules else None
        return cls(group.delay, list(sitemaps), matcher)

    def allows(self, url: str) -> bool:
        return self._matcher is None or self._matcher.can_fetch(url, "*")


def _records(body: bytes) -> list[tuple[str, bytes]]:
    if len(body) >= MAX_BYTES:  # A line cut short could allow more than the whole one does.
        body = body[: max(body.rfind(end, 0, MAX_BYTES) for end in (b"\n", b"\r")) + 1]
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        body = body.decode("utf-16", "replace").encode()
    records = []
    for line in body.lstrip(codecs.BOM_UTF8).splitlines():
        line = line.partition(b"#")[0]
        if (record := _RECORD(line.decode("latin-1"))) and record.lastgroup:
            records.append((record.lastgroup, line[record.end() :].strip()))
    return records


def _rule(kind: str, value: bytes) -> str:
    pattern = quote_from_bytes(value, _PRINTABLE)
    if kind == "allow" and pattern.endswith("/index.html"):
        pattern += "*"  # Without it, Protego would allow the folder too.
    return f"{kind}: {pattern}"


def _seconds(value: bytes) -> float:
    try:
        seconds = float(value)
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) else 0.0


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
        reason = Reason.parse(self.content.decode() if self.reply == Reply.UNREACHABLE else "")
        return reason.code is Code.PRIVATE_ADDRESS


class Unknown(NamedTuple):
    url: str
    network: str  # Of what leads to it.


class Unreachable(NamedTuple):
    reason: str


@dataclass(slots=True)
class RobotsFetch:
    """A hop that is yet to be fetched."""

    network: str  # Of what leads to it.
    askers: set[str] = field(default_factory=set)  # Other hosts whose robots.txt leads here.
    attempts: int = 0
    under_way: bool = False
    is_probe: bool = False  # It is asked for once, and only to see whether its host answers.


_parsed: LRUCache[tuple[bytes, str], tuple[Rules, int]] = LRUCache(
    PARSED_BYTES_KEPT, getsizeof=lambda parsed: parsed[1]
)


def _rules(body: bytes, agent: str) -> Rules:
    if (parsed := _parsed.get((body, agent))) is None:
        size = min(len(body), MAX_BYTES) + 500  # Even an empty file's rules take room.
        parsed = _parsed[body, agent] = Rules.parse(body, agent), size
    return parsed[0]


class RobotsCache:
    __slots__ = ("awaited", "hops", "mapped", "pending")

    def __init__(self) -> None:
        self.hops: dict[str, Hop] = {}
        self.pending: dict[str, RobotsFetch] = {}
        self.mapped: tuple[str, ...] = ()  # Origins whose sitemaps have been queued.
        self.awaited: str | None = None  # The hop without which the host's queue cannot go on.

    def fresh_hop(self, url: str, now: float, network: str) -> Hop | None:
        hop = self.hops.get(url)
        if hop is None or now >= hop.expires or (hop.network != network and hop.is_refusal):
            return None
        return hop

    def has_copy(self, url: str) -> bool:
        """However old."""
        return url in self.hops and self.hops[url].reply != Reply.UNREACHABLE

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

    def next_url(self) -> str | None:
        return next(
            (url for url, each in self.pending.items() if not each.under_way),
            None,
        )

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
