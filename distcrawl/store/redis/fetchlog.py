"""The fetch log: what each node has fetched, so that a lost folder's pages can be queued again.

Invariant: a page is in the log before it is settled. The log's partitions are buckets beyond the
crawl's own. No node crawls or counts them, and they do not move when a machine joins.
"""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any

import msgpack
from xxhash import xxh3_64_digest

from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.keys import bucket_slot, key_groups
from distcrawl.store.redis.scripts import batches, guarded, script
from distcrawl.store.values import (
    FETCHED,
    Ack,
    Entry,
    Member,
    Outcome,
    bucket_of,
    by_bucket,
    refetch_fingerprint,
)

SETTING = "CLUSTER_RECEIPTS"
PARTITIONS = 64
CANDIDATES = 1024
RAW = -15  # zlib with no header or checksum.


@cache
def log_partitions(crawl: str, buckets: int) -> tuple[int, ...]:
    """The bucket numbers of the partitions. Those with a slot of their own are preferred."""
    taken = {group.slot for group in key_groups(crawl, buckets)}
    numbers = range(buckets, buckets + CANDIDATES)
    free = list(islice((n for n in numbers if bucket_slot(crawl, n) not in taken), PARTITIONS))
    return tuple(dict.fromkeys([*free, *numbers]))[:PARTITIONS]


def log_partition_of(node: str, crawl: str, buckets: int) -> int:
    return log_partitions(crawl, buckets)[bucket_of(node, PARTITIONS)]


def _log_entry(node: str, acks: Sequence[Ack]) -> Entry:
    rows = [(s.entry.host, s.entry.depth, s.entry.payload, s.outcome) for s in acks]
    packed = zlib.compress(msgpack.packb(rows), wbits=RAW)
    return Entry(node, xxh3_64_digest(node.encode() + packed), 0, 0, packed)


_COUNTED_AS: dict[int, str] = {Outcome.PAGE: "pages", Outcome.DUPLICATE: "duplicates"}


class FetchLogStore(RedisStore):
    """A RedisStore that also keeps the fetch log."""

    is_logging = True

    async def join(self, crawl_id: str, member: Member, lease: float) -> bool:
        if record := await self.describe():
            self._node, self._buckets = member.node, record.buckets
        return await super().join(crawl_id, member, lease)

    async def ack(self, token: str, acks: Mapping[int, Sequence[Ack]]) -> None:
        by_node: dict[str, list[Ack]] = {}
        for ack in chain(*acks.values()) if self.is_logging else ():
            if ack.outcome in FETCHED:
                by_node.setdefault(ack.node or self._node, []).append(ack)
        if entries := by_bucket(
            (log_partition_of(node, self.crawl, self._buckets), _log_entry(node, each))
            for node, fetched in by_node.items()
            for each in batches(fetched)
        ):
            await self.add(entries, revisit=False)
        await super().ack(token, acks)

    async def delete(self, buckets: int) -> None:
        await super().delete(buckets)
        partitions = map(self._keys.bucket, log_partitions(self.crawl, buckets))
        await self._write([("UNLINK", *keys) for keys in partitions])

    async def has_logged(self, node: str, buckets: int) -> bool:
        return node in await self.waiting_hosts([log_partition_of(node, self.crawl, buckets)])

    async def queue_again(self, node: str, buckets: int, *, has_quota: bool) -> Counter[str]:
        """Queues the node's pages again, and counts them by host. It is safe to repeat."""
        hosts: Counter[str] = Counter()
        async for entries in self.waiting(log_partition_of(node, self.crawl, buckets), node):
            pages: dict[Entry, int] = {}
            for entry in entries:
                rows = msgpack.unpackb(zlib.decompress(entry.payload, RAW))
                for host, depth, payload, outcome in rows:
                    fingerprint = refetch_fingerprint(node, host, payload)
                    pages[Entry(host, fingerprint, depth, 0, payload)] = outcome
            hosts.update(entry.host for entry in await self._requeue(pages, buckets, has_quota))
        return hosts

    async def _requeue(self, pages: dict[Entry, int], buckets: int, has_quota: bool) -> list[Entry]:
        """Queues the entries that are new, and stops counting them as fetched."""
        keys = {entry: self._keys.bucket(bucket_of(entry.host, buckets)) for entry in pages}
        depths = await self._client.call(
            [script("seen_depth", keys[e], e.fingerprint) for e in keys]
        )
        unseen = [entry for entry, depth in zip(keys, depths, strict=True) if depth < 0]
        await self.add(by_bucket((bucket_of(e.host, buckets), e) for e in unseen), revisit=False)
        counts = Counter((keys[entry].state, _COUNTED_AS[pages[entry]]) for entry in unseen)
        if has_quota:
            counts[self._keys.control.crawl, "spent"] = len(unseen)
        await self._write(
            [guarded(key, "HINCRBY", key, field, -n) for (key, field), n in counts.items()]
        )
        return unseen

    async def read(self, *command: Any) -> Any:
        return await self._one(*command)
