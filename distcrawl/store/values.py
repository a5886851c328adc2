"""What goes into and comes out of a store. Times are in seconds, by the store's clock."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

from xxhash import xxh3_64_digest, xxh64_intdigest

MAX_DEPTH = 0xFFFF
MAX_PAYLOAD = 0xFFFFFF
MAX_PRIORITY = 2**31 - 1  # The lowest is its negative.
KEY_BYTES = 8

ROBOTS, STATE = "robots", "state"
BORROWED = -1  # In place of a bucket, for a page that its owner has lent to this node.


class Entry(NamedTuple):
    """A request as the store holds it."""

    host: str
    fingerprint: bytes  # Eight bytes, evenly spread.
    depth: int
    priority: int  # Within a host: higher first, then first in, first out.
    payload: bytes
    again: bool = False  # Queued once more because it was found at a smaller depth.

    @property
    def lease_id(self) -> bytes:
        """Unique in its bucket, since a fingerprint comes back only with a smaller depth."""
        return self.fingerprint + self.depth.to_bytes(2)


class Outcome(IntEnum):
    """How a lease ended. The numbers are stored, and the Lua script that ends leases has them."""

    PAGE = 1
    DUPLICATE = 2
    FAILED = 3
    SKIPPED = 4
    PASSED_ON = 5  # Redirected, or only its links were followed again.
    REQUEUED = 6
    PARKED = 7  # Counted as skipped, but kept among the failures until a limit is raised.


FETCHED = (Outcome.PAGE, Outcome.DUPLICATE)
# The Redis fields and SQL columns of a bucket's counts, in the order of the tuple below.
COUNT_NAMES = ("added", "settled", "pages", "duplicates", "failed", "skipped")


class Ack(NamedTuple):
    """The end of a lease.

    With REQUEUED, `entry` goes back into its host's queue; with FAILED or PARKED, it is kept with
    `reason`, to be queued again. Its payload and priority may differ from the leased one's.
    """

    entry: Entry
    outcome: Outcome
    reason: str = ""
    node: str = ""  # The helper that has its record, if the page was lent.


class Failure(NamedTuple):
    entry: Entry
    reason: str


class Counts(NamedTuple):
    """A bucket's counts. `added` and `settled` only grow; a requeued entry adds one to both."""

    added: int = 0
    settled: int = 0
    pages: int = 0
    duplicates: int = 0
    failed: int = 0  # Failures kept now; a retry lowers it.
    skipped: int = 0

    @property
    def queued(self) -> int:
        """Waiting or leased."""
        return self.added - self.settled

    @property
    def fetched(self) -> int:
        return self.pages + self.duplicates

    @classmethod
    def total(cls, counts: Sequence[Sequence[int]]) -> "Counts":
        return cls(*map(sum, zip(*counts, strict=True)))


class Taken(NamedTuple):
    entries: list[Entry]
    remaining: int  # Still waiting in the host's queue.


class Claim(NamedTuple):
    """The answer to a claim. All but `owner` is empty when the claim was refused."""

    owner: str  # The token that holds the bucket now.
    owned_before: bool = False
    hosts: Sequence[str] = ()  # Those with waiting entries.
    leased: Sequence[Entry] = ()  # Unsettled leases, which pass to the new owner.


class BucketDump(NamedTuple):
    """A bounded piece of a bucket, on its way from one store to another."""

    seen: Sequence[tuple[bytes, int]] = ()  # Fingerprint and least depth.
    waiting: Sequence[Entry] = ()  # Leased entries first, then each host's queue in order.
    failures: Sequence[Failure] = ()
    host_state: Sequence[tuple[str, bytes]] = ()
    counts: Counts | None = None


class Offer(NamedTuple):
    """A page for the index."""

    key: bytes  # KEY_BYTES long.
    record: bytes
    lsh_keys: Sequence[bytes]  # LSH keys: distinct, at least one, each longer than a byte.
    places: int  # How many of them it is listed under.
    # Asked of each candidate, perhaps more than once. It must not call the store.
    is_like: Callable[["IndexedPage"], bool] = lambda _: True


class IndexedPage(NamedTuple):
    key: bytes
    record: bytes


class Duplicate(NamedTuple):
    """An entry that was dropped as a duplicate of the page with this key."""

    key: bytes
    entry: Entry


class IndexDump(NamedTuple):
    """A bounded piece of the index, on its way from one store to another."""

    pages: Sequence[IndexedPage] = ()
    lists: Sequence[tuple[bytes, bytes]] = ()  # An LSH key, and its pages' keys joined.
    copies: Sequence[Duplicate] = ()


class CrawlRecord(NamedTuple):
    """What is fixed when a crawl is created."""

    id: str  # Random, so that a store that lost the crawl is never mistaken for its end.
    buckets: int
    seed_chunks: int
    definition: bytes


class Member(NamedTuple):
    node: str  # Stays the same when the node restarts.
    token: str  # Random, and new at each join.
    weight: float


class Members(NamedTuple):
    epoch: int  # Grows whenever the members or the moves change.
    members: list[Member]  # Sorted by node.
    statuses: dict[str, bytes]  # By node: what it sent with its last heartbeat.
    moves: dict[int, str]  # Bucket to node, for buckets moved by load.


class HeartbeatReply(NamedTuple):
    """The store's reply to a heartbeat."""

    now: float  # Since 1970.
    epoch: int
    frozen: bool  # The store may have lost writes, so no bucket may be claimed yet.
    all_idle: bool
    messages: int  # The length of the message log.
    seeded: int  # Seed chunks that have been queued.
    quota_used: int  # Pages of the quota that are spent or reserved.
    hints: list[bytes]  # The hints from the node's inbox.
    degraded: bool  # The store had a replica, and has none now.


Item = TypeVar("Item")


def note_name(host: str, subject: str) -> str:
    return f"{subject} {host}"


def refetch_fingerprint(node: str, host: str, payload: bytes) -> bytes:
    """For a page of a node whose folder is lost. It is queued once more, and only once."""
    return xxh3_64_digest(f"{node} {host} ".encode() + payload)


def by_bucket(pairs: Iterable[tuple[int, Item]]) -> dict[int, list[Item]]:
    groups: dict[int, list[Item]] = {}
    for bucket, item in pairs:
        groups.setdefault(bucket, []).append(item)
    return groups


def bucket_of(host: str, buckets: int) -> int:
    """The bucket of a normalised host name."""
    return xxh64_intdigest(host.encode()) % buckets
