"""A made-up network: who is linked to whom, how each behaves and what it shares. No I/O."""

import hashlib
import random
from base64 import b32encode
from dataclasses import dataclass, field
from enum import Enum

from distcrawl.web.gnutella.hits import File

GTK, LIMEWIRE, PHEX, BEARSHARE = (
    "gtk-gnutella/1.2.3",
    "LimeWire/5.6.2",
    "Phex 3.4.2",
    "BearShare 4.6",
)
PEERS_PER_ULTRAPEER = 10
PEERS_PER_LONER = 100

_SUBJECTS = ("moon", "tides", "comets", "knots", "café", "星空", "Гавань", "rock & <roll>")
_KINDS = {"talk.ogg": 2**24, "notes.txt": 2**12, "atlas.pdf": 2**22, "survey.iso": 2**33}


class Manner(Enum):
    PROMPT = "prompt"
    SLOW = "slow"  # Answers in two parts, with a pause before each.
    SILENT = "silent"
    DEAD = "dead"
    OLD = "0.4"
    BUSY = "busy"  # Refuses, and names others to try.
    WEB = "a web server"


_SHARES = {
    Manner.PROMPT: 78,
    Manner.DEAD: 10,
    Manner.SLOW: 3,
    Manner.OLD: 3,
    Manner.BUSY: 3,
    Manner.WEB: 2,
    Manner.SILENT: 1,
}


@dataclass(eq=False)
class Servent:
    is_ultrapeer: bool
    manner: Manner
    agent: str
    files: list[File] | None  # None if it lets nobody browse.
    address: str = ""  # Known once it listens.
    links: list["Servent"] = field(default_factory=list, repr=False)
    hints: list["Servent"] = field(default_factory=list, repr=False)

    @property
    def answers(self) -> bool:
        return self.manner in (Manner.PROMPT, Manner.SLOW)

    def neighbours(self) -> tuple[list[str], list[str]]:
        """Its peers and its leaves."""
        return (
            [other.address for other in self.links if other.is_ultrapeer],
            [other.address for other in self.links if not other.is_ultrapeer],
        )


def make_network(size: int, seed: int = 0) -> list[Servent]:
    """All can be found from the first, some only by X-Try. From 20 up, all manners occur."""
    chance, catalogue = random.Random(seed), _catalogue()

    def servent(manner: Manner, *, is_ultrapeer: bool) -> Servent:
        agent = chance.choices((GTK, LIMEWIRE, PHEX, BEARSHARE), (4, 8, 2, 1))[0]
        places = {int(len(catalogue) * chance.random() ** 3) for _ in range(chance.randrange(25))}
        files = [catalogue[place] for place in sorted(places)] if chance.random() < 0.7 else None
        return Servent(is_ultrapeer, manner, agent, files)

    core, loners = (
        [servent(Manner.PROMPT, is_ultrapeer=True) for _ in range(size // share + 1)]
        for share in (PEERS_PER_ULTRAPEER, PEERS_PER_LONER)
    )
    for place, ultrapeer in enumerate(core):
        for other in (core[place - 1], chance.choice(core)):
            _link(ultrapeer, other)
    count = size - len(core) - len(loners)
    manners = [*Manner, *chance.choices(list(_SHARES), list(_SHARES.values()), k=count)][:count]
    rest = [servent(manner, is_ultrapeer=chance.random() < 0.03) for manner in manners]
    for each in rest:
        for ultrapeer in chance.choices(core, k=chance.choice((1, 1, 1, 2, 3))):
            _link(each, ultrapeer)
    busy = [each for each in rest if each.manner is Manner.BUSY]
    for loner in loners:
        chance.choice(busy).hints.append(loner)
    return core + loners + rest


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
