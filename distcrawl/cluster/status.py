"""What a node says of itself with each heartbeat."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import orjson

from distcrawl.store.values import Counts

# The names of the fields in the store, in their order.
STORED = (
    *("tally", "fetched", "hosts", "in_flight", "behind", "settled_in", "counted", "position"),
    *("unsettled", "rate", "degraded", "offers", "epoch", "backing_off", "outage", "slowest"),
    "can_help",
)


class Status(NamedTuple):
    counts: Sequence[int] = Counts()  # Of the node's buckets.
    fetched: int = 0  # By this process.
    hosts: int = 0  # With work.
    in_flight: int = 0
    saturated: bool = False  # Hosts are due, and the node has no room for them.
    has_its_buckets: bool = False  # It holds just the buckets that it should.
    counted: bool = False  # And its counts covers them all.
    position: int = 0  # In the message log.
    unsettled: bool = False  # Pages are in flight or not yet committed.
    rate: float = 0.0  # Pages a second, of late.
    degraded: bool = False
    offers: Sequence[tuple[int, int]] = ()  # Buckets that it could give, each with its hosts.
    epoch: int = -1  # Of the members, when it chose them.
    backing_off: int = 0  # Of its hosts.
    outage: str = ""  # Why it reaches no host, if its network seems to be away.
    # The host that will take longest: its name, its URLs to fetch, and the seconds for each.
    slowest: tuple[str, int, float] = ("", 0, 0.0)
    can_help: bool = False  # It has room for pages of other nodes' hosts.

    def pack(self) -> bytes:
        return orjson.dumps(dict(zip(STORED, (list(self[0]), *self[1:]), strict=True)))

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        fields = orjson.loads(packed or b"{}")
        return cls(*map(fields.get, STORED, cls()))
