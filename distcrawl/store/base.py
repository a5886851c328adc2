"""The contract that every store keeps.

Invariant: an accepted entry is in exactly one of queued, leased or settled. Each move is atomic
within its bucket, so a crashed node can repeat a fetch but not lose it.

A store holds no policy. Its calls take batches, grouped by bucket, and none is atomic across
buckets. Any call may raise StoreUnavailable, after which the caller cannot know what was written.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence

from distcrawl.errors import CrawlError
from distcrawl.store.values import (
    BucketPart,
    Claim,
    Copy,
    CrawlRecord,
    Entry,
    Failure,
    Filed,
    IndexPart,
    Member,
    Offer,
    Pulse,
    Roster,
    Settlement,
    Taken,
    Tally,
)

FORMAT = 1
CANDIDATES = 5
PAGES_PER_ANCHOR = 4


class StoreUnavailable(CrawlError):
    """The store is away, full, or may have lost writes. A later call may succeed."""


class CrawlGone(CrawlError):
    """The store no longer holds the crawl that the caller knew."""


class LeaseLost(Exception):
    """The caller's token is no longer a live member's, or does not own the bucket."""


class NodeReplaced(LeaseLost):
    """Another process has joined under the caller's node name."""


class CrawlStore(ABC):
    """The crawl as a whole: its definition, its seeds and its message log."""

    @abstractmethod
    async def describe(self) -> CrawlRecord | None:
        """None if there is no such crawl. A newer format raises CrawlError."""

    @abstractmethod
    async def create(self, record: CrawlRecord, seed_chunks: Iterable[bytes]) -> CrawlRecord:
        """Create the crawl with all its seeds, or not at all. Gives the record that won."""

    @abstractmethod
    async def delete(self, buckets: int) -> None:
        """Remove the crawl, and what an unfinished move left in its buckets."""

    @abstractmethod
    async def seed_chunk(self, index: int) -> bytes: ...

    @abstractmethod
    async def mark_seeded(self, chunks: int) -> None:
        """Record that so many seed chunks are queued. The count never shrinks."""

    @abstractmethod
    async def seeded(self) -> int: ...

    @abstractmethod
    async def send(self, message: bytes) -> int:
        """Append to the message log. Gives the message's position; the first is 1."""

    @abstractmethod
    async def messages(self, after: int) -> list[bytes]:
        """The next messages, in order: a bounded batch, empty at the log's end."""


class MemberStore(ABC):
    """Who takes part. A member that is silent for its lease is removed, and its token is dead."""

    @abstractmethod
    async def join(self, crawl_id: str, member: Member, lease: float) -> bool:
        """Become a busy member, in place of any of the same node. Raises CrawlGone.

        True if this resumes a stopped crawl: it has had members, and no other node is live.
        """

    @abstractmethod
    async def beat(
        self, crawl_id: str, member: Member, lease: float, *, busy: bool, status: bytes
    ) -> Pulse:
        """Renew the lease, remove silent members and collect letters.

        Raises CrawlGone, NodeReplaced, or LeaseLost if the lease had run out.
        """

    @abstractmethod
    async def leave(self, member: Member) -> None:
        """Does nothing if the token is dead. Moves to a node end with its membership."""

    @abstractmethod
    async def roster(self) -> Roster:
        """Removes silent members first, so a token that is not listed is dead for good."""

    @abstractmethod
    async def move_buckets(self, moves: Mapping[int, str]) -> None:
        """Assign buckets to nodes. A move to a node that is no member is ignored."""

    @abstractmethod
    async def post(self, letters: Mapping[str, Sequence[bytes]]) -> None:
        """Leave hints for nodes. Unlike messages they may be lost: an inbox is bounded."""


class BucketStore(ABC):
    """Queues, seen fingerprints and notes. Calls that take a token raise LeaseLost, and write
    nothing to a bucket, unless the token owns it; `claim` and `release` only pass it over."""

    @abstractmethod
    async def claim(self, token: str, buckets: Mapping[int, str]) -> dict[int, Claim]:
        """Own each bucket that is free, or is held by `token` or by the dead token given for it."""

    @abstractmethod
    async def release(self, token: str, buckets: Sequence[int]) -> None: ...

    @abstractmethod
    async def add(self, entries: Mapping[int, Sequence[Entry]], *, revisit: bool) -> list[str]:
        """Mark unseen entries seen and queue them. Gives the hosts whose queues were empty.

        With `revisit`, an entry seen only at greater depths is queued too: marked `again`, and
        with the least priority, so that it comes after its first visit.
        """

    @abstractmethod
    async def waiting_hosts(self, buckets: Sequence[int]) -> dict[str, int]:
        """The length of each queue that is not empty. Leased entries do not count."""

    @abstractmethod
    async def take(self, token: str, wants: Mapping[int, Mapping[str, int]]) -> dict[str, Taken]:
        """Lease up to so many entries from the head of each host's queue."""

    @abstractmethod
    async def settle(self, token: str, settlements: Mapping[int, Sequence[Settlement]]) -> None:
        """End leases. One that is not leased is passed over. Waits for a connected replica."""

    @abstractmethod
    async def tally(self, buckets: Sequence[int]) -> dict[int, Tally]: ...

    @abstractmethod
    async def read_notes(self, names: Mapping[int, Sequence[str]]) -> dict[str, bytes]:
        """The notes that exist. An owner leaves them for later owners."""

    @abstractmethod
    async def write_notes(self, token: str, notes: Mapping[int, Mapping[str, bytes]]) -> None: ...

    @abstractmethod
    def failures(self, bucket: int) -> AsyncIterator[list[Failure]]:
        """In bounded batches. Requeueing meanwhile is safe."""

    @abstractmethod
    async def requeue(self, entries: Mapping[int, Sequence[Entry]], *, parked: bool = False) -> int:
        """Queue those of the entries that are kept, and count them. `parked` says as what."""

    @abstractmethod
    def dump(self, bucket: int) -> AsyncIterator[BucketPart]:
        """All of a bucket that nobody is writing to; nothing for one that was never used."""

    @abstractmethod
    async def load(self, bucket: int, part: BucketPart) -> None:
        """Take in, in order, the parts that `dump` gave. The bucket counts as owned before."""


class QuotaStore(ABC):
    """What the whole cluster shares out: turns at an IP address, and the page budget."""

    @abstractmethod
    async def take_addresses(self, tickets: Mapping[str, str], hold: float) -> dict[str, float]:
        """Lock each address for its ticket. Gives 0 where taken, else the lock's time left."""

    @abstractmethod
    async def free_addresses(self, turns: Sequence[tuple[str, str, float]]) -> None:
        """For each address, ticket and time: if the ticket holds the lock, end it in that time."""

    @abstractmethod
    async def admit(self, member: Member, limit: int, lease_ids: Sequence[bytes]) -> list[bool]:
        """Grant permits while fewer than `limit` are used. One already held is granted again.

        Raises LeaseLost unless the member is live.
        """

    @abstractmethod
    async def permits_held(self, lease_ids: Sequence[bytes]) -> list[bool]: ...

    @abstractmethod
    async def close_permits(self, *, spent: Sequence[bytes], refunded: Sequence[bytes]) -> None:
        """Spent permits stay used; refunded ones are free again. Others are passed over."""

    @abstractmethod
    async def reset_permits(self, spent: int) -> None:
        """Forget the held permits, and set the count of spent ones."""


class IndexStore(ABC):
    """Kept pages, filed under anchors that their near-duplicates are likely to share."""

    @abstractmethod
    async def offer(self, offers: Sequence[Offer]) -> list[list[Filed]]:
        """For each page in turn, and in one atomic step, the first of these that applies:

        - It is filed already: gives it, as it was filed.
        - Of the CANDIDATES pages filed under most of its anchors, some are not cleared: gives them.
        - Files it, and gives nothing. An anchor has room for PAGES_PER_ANCHOR.
        """

    @abstractmethod
    async def add_copies(self, copies: Sequence[Copy]) -> list[bool]:
        """False, and nothing is written, for a copy of a page that is not filed."""

    @abstractmethod
    async def withdraw(self, keys: Sequence[bytes]) -> list[Entry]:
        """Unfile the pages, and give their copies. A second call gives them again."""

    @abstractmethod
    def dump_index(self) -> AsyncIterator[IndexPart]:
        """All of an index that nobody is writing to."""

    @abstractmethod
    async def load_index(self, part: IndexPart) -> None: ...


class InspectionStore(ABC):
    """What control commands ask. It needs no token, and nodes may be writing meanwhile."""

    @abstractmethod
    async def now(self) -> float: ...

    @abstractmethod
    async def crawl_names(self) -> list[str]:
        """Of every crawl in the same place, sorted."""

    @abstractmethod
    async def seen_depth(self, bucket: int, fingerprint: bytes) -> int | None: ...

    @abstractmethod
    def waiting(self, bucket: int, host: str) -> AsyncIterator[list[Entry]]:
        """A host's queue in order, in bounded batches."""

    @abstractmethod
    async def leased(self, buckets: Sequence[int]) -> list[Entry]: ...

    @abstractmethod
    async def kept(self, bucket: int, fingerprint: bytes, depth: int) -> Failure | None: ...

    @abstractmethod
    async def forget(self, bucket: int, fingerprint: bytes, *, parked: bool) -> None:
        """Make a settled entry unseen, and drop it if it is kept. `parked` says as what."""

    @abstractmethod
    async def pin(self, node: str, content: bytes) -> None:
        """Replace the node's note for onlookers. It may be lost."""

    @abstractmethod
    async def pinned(self) -> dict[str, bytes]: ...


class Store(CrawlStore, MemberStore, BucketStore, QuotaStore, IndexStore, InspectionStore):
    """One crawl's state. Tasks may call it at the same time, and may be cancelled in a call."""

    crawl: str  # Its name.
    location: str  # For people to read. Never holds a password.
    shared: bool  # Whether other PCs can reach it.

    @abstractmethod
    async def open(self) -> list[str]:
        """Connect, and give warnings about the store's set-up."""

    @abstractmethod
    async def close(self) -> None: ...
