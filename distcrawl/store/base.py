"""The interfaces of a store: queue, members, index and locks, and the crawl's record and log.

Invariant: an accepted entry is in exactly one of queued, leased or settled. Each move is atomic
within its bucket, so a crashed node can repeat a fetch but not lose it.

A store holds no policy. Its calls take batches, grouped by bucket, and none is atomic across
buckets. Any call may raise StoreUnavailable, after which the caller cannot know what was written.
A component should ask for the narrowest interface that serves it; `Store` joins them all.
"""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Protocol

from distcrawl.core.errors import CrawlError
from distcrawl.store.values import (
    Ack,
    BucketDump,
    Claim,
    Counts,
    CrawlRecord,
    Duplicate,
    Entry,
    Failure,
    HeartbeatReply,
    IndexDump,
    IndexedPage,
    Member,
    Members,
    Offer,
    Taken,
)

FORMAT = 1
MESSAGE_BATCH = 100
INBOX_SIZE = 1000


class StoreUnavailable(CrawlError):
    """The store is unreachable, full, or may have lost writes. A later call may succeed."""


class CrawlGone(CrawlError):
    """The store no longer holds the crawl that the caller knew."""


class LeaseLost(Exception):
    """The caller's token is no longer a live member's, or does not own the bucket."""


class NodeReplaced(LeaseLost):
    """Another process has joined under the caller's node name."""


class CrawlStore(Protocol):
    """The crawl as a whole: its definition, its seeds, its message log and its clock."""

    async def describe(self) -> CrawlRecord | None:
        """Return None if there is no such crawl. A newer format raises CrawlError."""

    async def create(self, record: CrawlRecord, seed_chunks: Iterable[bytes]) -> CrawlRecord:
        """Create the crawl with all its seeds, unless it exists. Return the stored record."""

    async def delete(self, buckets: int) -> None:
        """Remove the crawl, and what an unfinished move left in its buckets."""

    async def seed_chunk(self, index: int) -> bytes: ...

    async def mark_seeded(self, chunks: int) -> None:
        """Record how many seed chunks are queued. The count never shrinks."""

    async def seeded(self) -> int: ...

    async def send(self, message: bytes) -> int:
        """Append to the message log. Return the message's position; the first is 1."""

    async def messages(self, after: int) -> list[bytes]:
        """Return up to MESSAGE_BATCH messages in order, and none at the log's end."""

    async def now(self) -> float: ...

    async def crawl_names(self) -> list[str]:
        """Return the sorted names of all crawls in the same file or server."""


class MemberStore(Protocol):
    """The nodes that take piece. A member whose lease expires is removed, and its token is dead."""

    async def join(self, crawl_id: str, member: Member, lease: float) -> bool:
        """Become a busy member, replacing any with the same node name. Raises CrawlGone.

        Return True if this resumes a stopped crawl: it has had members, and no other is live.
        """

    async def heartbeat(
        self, crawl_id: str, member: Member, lease: float, *, busy: bool, status: bytes
    ) -> HeartbeatReply:
        """Renew the lease, remove expired members and empty the node's inbox.

        Raises CrawlGone, NodeReplaced, or LeaseLost if the lease had expired.
        """

    async def leave(self, member: Member) -> None:
        """End the membership and the moves to its node. Does nothing if the token is dead."""

    async def list_members(self) -> Members:
        """Remove expired members and list the rest. A token that is not listed is dead for good."""

    async def move_buckets(self, moves: Mapping[int, str]) -> None:
        """Assign buckets to nodes. A move to a node that is not a member is ignored."""

    async def notify(self, hints: Mapping[str, Sequence[bytes]]) -> None:
        """Put hints in nodes' inboxes. They may be lost: an inbox keeps the last INBOX_SIZE."""

    def is_busy(self) -> bool:
        """Whether a call waits for a server's answer."""
        return False

    async def read_inbox(self, node: str) -> list[bytes]:
        """Empty the node's inbox, as a heartbeat does."""

    async def set_recent_pages(self, node: str, content: bytes) -> None:
        """Replace the node's recent pages, which the console shows. They may be lost."""

    async def recent_pages(self) -> dict[str, bytes]: ...


class QueueStore(Protocol):
    """Each bucket's queues, seen fingerprints, failures and host state.

    A call that takes a token raises LeaseLost, and writes nothing to a bucket, unless the token
    owns it. `claim` and `release` skip such a bucket instead.
    """

    async def claim(self, token: str, buckets: Mapping[int, str]) -> dict[int, Claim]:
        """Own each bucket that is free, or is held by `token` or by the dead token given for it."""

    async def release(self, token: str, buckets: Sequence[int]) -> None: ...

    async def add(self, entries: Mapping[int, Sequence[Entry]], *, revisit: bool) -> list[str]:
        """Mark unseen entries seen and queue them. Return the hosts whose queues were empty.

        With `revisit`, an entry seen only at greater depths is queued too. It is marked `again`,
        and gets the lowest priority, so that it comes after its first visit.
        """

    async def waiting_hosts(self, buckets: Sequence[int]) -> dict[str, int]:
        """Return the length of each queue that is not empty. Leased entries do not count."""

    async def take(self, token: str, wants: Mapping[int, Mapping[str, int]]) -> dict[str, Taken]:
        """Lease up to the given number of entries from the head of each host's queue."""

    async def ack(self, token: str, acks: Mapping[int, Sequence[Ack]]) -> None:
        """End leases, and skip entries that are not leased. Waits for a connected replica."""

    async def counts(self, buckets: Sequence[int]) -> dict[int, Counts]: ...

    async def parked(self, buckets: Sequence[int]) -> dict[int, int]:
        """Return how many of each bucket's skipped entries are parked."""

    async def recount(self, moves: Mapping[int, Sequence[tuple[str, str, str]]]) -> None:
        """Each move names three notes of host state: a URL's, a source and a target.

        The URL's note, if there is one, holds the true source. Unless that is the target, it is
        set to the target, and 1 passes from source to target, which hold decimal numbers.
        """

    async def read_host_state(self, names: Mapping[int, Sequence[str]]) -> dict[str, bytes]:
        """Return the host state that the buckets' owners have written under these names."""

    async def write_host_state(
        self, token: str, states: Mapping[int, Mapping[str, bytes]]
    ) -> None: ...

    def failures(self, bucket: int) -> AsyncIterator[list[Failure]]:
        """Yield failed and parked entries in bounded batches. Requeueing meanwhile is safe."""

    async def requeue(self, entries: Mapping[int, Sequence[Entry]], *, parked: bool = False) -> int:
        """Queue the entries that are among the failures, and return how many were.

        `parked` says which count they leave: skipped, or else failed.
        """

    async def forget(self, bucket: int, fingerprint: bytes, *, parked: bool) -> None:
        """Make a settled entry unseen, and drop it from the failures. `parked` is as above."""

    async def seen_depth(self, bucket: int, fingerprint: bytes) -> int | None: ...

    def waiting(self, bucket: int, host: str) -> AsyncIterator[list[Entry]]:
        """Yield a host's queue in order, in bounded batches."""

    async def leased(self, buckets: Sequence[int]) -> list[Entry]: ...

    async def find_failure(self, bucket: int, fingerprint: bytes, depth: int) -> Failure | None:
        """Look up one failed or parked entry."""

    def dump(self, bucket: int) -> AsyncIterator[BucketDump]:
        """Yield all of a bucket that nobody is writing to, and nothing for an unused one."""

    async def load(self, bucket: int, piece: BucketDump) -> None:
        """Store, in order, the pieces that `dump` gave. The bucket counts as owned before."""


class LockStore(Protocol):
    """What all nodes share out: a lock for each IP address, and the quota of `max_pages`."""

    async def take_addresses(self, tickets: Mapping[str, str], hold: float) -> dict[str, float]:
        """Lock each address for its ticket. Return 0 where taken, else the lock's time left."""

    async def free_addresses(self, locks: Sequence[tuple[str, str, float]]) -> None:
        """For each address, ticket and delay: if the ticket holds the lock, it expires then."""

    async def reserve_quota(
        self, member: Member, limit: int, lease_ids: Sequence[bytes]
    ) -> list[bool]:
        """Reserve a page of the quota for each lease that has none, while under `limit` are used.

        Return whether each lease has one now. Raises LeaseLost unless the member is live.
        """

    async def quota_reserved(self, lease_ids: Sequence[bytes]) -> list[bool]: ...

    async def close_quota(self, *, spent: Sequence[bytes], refunded: Sequence[bytes]) -> None:
        """End reservations: spent pages stay used, and refunded ones are free again."""

    async def reset_quota(self, spent: int) -> None:
        """Drop all reservations, and set the count of spent pages."""


class IndexStore(Protocol):
    """Kept pages, listed under LSH keys that their near-duplicates are likely to share."""

    async def offer(self, offers: Sequence[Offer]) -> list[list[IndexedPage]]:
        """Return each page's `ranking.matches`, and add the page if it has none.

        For each page the two steps are atomic, except on a Redis Cluster. One that has candidates
        may be added after those that follow it.
        """

    async def add_duplicates(self, copies: Sequence[Duplicate]) -> list[bool]:
        """Return False, and write nothing, for a duplicate of a page that is not in the index."""

    async def withdraw(self, keys: Sequence[bytes]) -> list[Entry]:
        """Remove the pages, and return their duplicates. A second call returns them again."""

    def dump_index(self) -> AsyncIterator[IndexDump]:
        """Yield all of an index that nobody is writing to."""

    async def load_index(self, piece: IndexDump) -> None: ...


class Store(CrawlStore, QueueStore, MemberStore, IndexStore, LockStore, Protocol):
    """One crawl's state. Tasks may call it at the same time, and may be cancelled in a call."""

    crawl: str  # Its name.
    location: str  # For people to read. Never holds a password.
    shared: bool  # Whether other machines can reach it.

    async def open(self) -> list[str]:
        """Connect, and return warnings about the store's set-up."""

    async def close(self) -> None: ...
