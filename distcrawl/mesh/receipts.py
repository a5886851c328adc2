"""The fetch log: what each node has fetched, so that a lost folder's pages can be queued again.

Invariant: a page is in the log before it is settled. The log's partitions are buckets beyond the
crawl's own. No node crawls or counts them, and they do not move when a machine joins.
"""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

import msgpack
from xxhash import xxh3_64_digest

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.hashing import bucket_of
from distcrawl.cluster.retry import wake_owners
from distcrawl.errors import CrawlError
from distcrawl.frontier.notes import by_bucket
from distcrawl.mesh.connections import parse_address
from distcrawl.mesh.registry import READ_REGISTRY, Registry, parse_registry
from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.keys import bucket_slot, key_groups
from distcrawl.store.redis.scripts import batches, guarded, script
from distcrawl.store.values import FETCHED, Ack, Entry, Member, Outcome

SETTING = "CLUSTER_RECEIPTS"
PARTITIONS = 64
CANDIDATES = 1024
RAW = -15  # zlib with no header or checksum.
_COUNTED_AS: dict[int, str] = {Outcome.PAGE: "pages", Outcome.DUPLICATE: "duplicates"}


@cache
def log_partitions(crawl: str, buckets: int) -> tuple[int, ...]:
    """The bucket numbers of the partitions. Those with a slot of their own are preferred."""
    taken = {group.slot for group in key_groups(crawl, buckets)}
    numbers = range(buckets, buckets + CANDIDATES)
    return tuple(sorted(numbers, key=lambda n: bucket_slot(crawl, n) in taken)[:PARTITIONS])


def log_partition_of(node: str, crawl: str, buckets: int) -> int:
    return log_partitions(crawl, buckets)[bucket_of(node, PARTITIONS)]


class ReceiptStore(RedisStore):
    """A RedisStore that also keeps the fetch log."""

    async def join(self, crawl_id: str, member: Member, lease: float) -> bool:
        if record := await self.describe():
            self._node = member.node
            self._partition = log_partition_of(member.node, self.crawl, record.buckets)
        return await super().join(crawl_id, member, lease)

    async def ack(self, token: str, acks: Mapping[int, Sequence[Ack]]) -> None:
        fetched = [s for each in acks.values() for s in each if s.outcome in FETCHED]
        if entries := [self._log_entry(batch) for batch in batches(fetched)]:
            await self.add({self._partition: entries}, revisit=False)
        await super().ack(token, acks)

    def _log_entry(self, acks: Sequence[Ack]) -> Entry:
        rows = [(s.entry.host, s.entry.depth, s.entry.payload, s.outcome) for s in acks]
        packed = zlib.compress(msgpack.packb(rows), wbits=RAW)
        return Entry(self._node, xxh3_64_digest(self._node.encode() + packed), 0, 0, packed)

    async def queue_again(self, crawl: Crawl, node: str) -> int:
        """Queue the node's pages again. Their new fingerprints make it safe to repeat."""
        count, partition = 0, log_partition_of(node, self.crawl, crawl.record.buckets)
        async for entries in self.waiting(partition, node):
            pages: dict[Entry, int] = {}
            for entry in entries:
                rows = msgpack.unpackb(zlib.decompress(entry.payload, RAW))
                for host, depth, payload, outcome in rows:
                    fingerprint = xxh3_64_digest(f"{node} {host} ".encode() + payload)
                    pages[Entry(host, fingerprint, depth, 0, payload)] = outcome
            count += await self._queue_unseen(crawl, pages)
        return count

    async def _queue_unseen(self, crawl: Crawl, outcomes: Mapping[Entry, int]) -> int:
        """Queue the entries that are new, and stop counting them as fetched."""
        keys = {entry: self._keys.bucket(crawl.bucket_of(entry.host)) for entry in outcomes}
        depths = await self._client.call(
            [script("seen_depth", keys[e], e.fingerprint) for e in keys]
        )
        unseen = [entry for entry, depth in zip(keys, depths, strict=True) if depth < 0]
        groups = by_bucket((crawl.bucket_of(entry.host), entry) for entry in unseen)
        await wake_owners(crawl, await self.add(groups, revisit=False))
        counts = Counter((keys[entry].state, _COUNTED_AS[outcomes[entry]]) for entry in unseen)
        if crawl.policy.max_pages is not None:
            counts[self._keys.control.crawl, "spent"] = len(unseen)
        await self._write(
            [guarded(key, "HINCRBY", key, field, -n) for (key, field), n in counts.items()]
        )
        return len(unseen)

    async def registry(self) -> Registry | None:
        return parse_registry(await self._one(*READ_REGISTRY))


async def refetch_pages(crawl: Crawl, lost: str) -> str:
    """`lost` is a node's address or name."""
    store = crawl.store
    if not isinstance(store, ReceiptStore) or (registry := await store.registry()) is None:
        raise CrawlError(f"{store.location} is no cluster of `distcrawl node`. Give one of those.")
    present = {m.crawler for m in registry.machines.values()}
    removed = {m.crawler: m.listen for m in registry.removed.values() if m.crawler not in present}
    address = parse_address(lost, "NODE") if ":" in lost else None
    if not (nodes := [name for name, at in removed.items() if lost == name or address == at]):
        known = ", ".join(f"{listen} ({name})" for name, listen in removed.items()) or "none so far"
        raise CrawlError(f"{lost} is no node that is lost or has left. Name one of those: {known}.")
    count = sum([await store.queue_again(crawl, node) for node in nodes])
    if not count:
        return f"Queued nothing: {lost} fetched no pages, or they were queued again before."
    return f"Queued again the {count:,} pages that {lost} fetched. The nodes will fetch them."
