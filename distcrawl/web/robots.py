"""robots.txt by RFC 9309.

The groups that address this crawler are picked out here, and Protego matches their rules.
Protego's own choice would obey a group for `dist`, and miss one for `distcrawl/1.0`.
"""

import codecs
import math
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote_from_bytes

from protego import Protego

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
