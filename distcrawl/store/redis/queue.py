"""The queue on Redis. A call runs one script for each bucket, all in one pipeline."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from distcrawl.store.base import QueueStore
from distcrawl.store.redis.base import RedisBase
from distcrawl.store.redis.connection import paired
from distcrawl.store.redis.packing import (
    FILLER,
    entries_in_pack,
    pack_entry,
    pack_failure,
    pack_marks,
    unpack_entry,
    unpack_failure,
    unpack_marks,
)
from distcrawl.store.redis.scripts import BATCH, Command, batches, guarded, script
from distcrawl.store.values import (
    COUNT_NAMES,
    Ack,
    BucketDump,
    Claim,
    Counts,
    Entry,
    Failure,
    Outcome,
    Taken,
)

SCAN = 25  # Members read at once. Each may be a whole pack, chunk or robots.txt.


class RedisQueue(RedisBase, QueueStore):
    async def claim(self, token: str, buckets: Mapping[int, str]) -> dict[int, Claim]:
        commands = [self._script("claim", bucket, token, dead) for bucket, dead in buckets.items()]
        claims = {}
        replies = await self._call_as(token, commands, replicated=self._client.is_cluster)
        for bucket, reply in zip(buckets, replies, strict=True):
            if len(reply) == 1:
                claims[bucket] = Claim(reply[0].decode())
                continue
            owned_before, hosts, leased = reply
            claims[bucket] = Claim(
                token,
                bool(owned_before),
                [host.decode() for host in hosts if host != FILLER],
                [unpack_entry(entry) for entry in leased if entry],
            )
        if self._client.is_cluster:
            await self._record_claims([b for b in claims if claims[b].owner == token])
        return claims

    async def release(self, token: str, buckets: Sequence[int]) -> None:
        await self._client.call([self._script("release", bucket, token) for bucket in buckets])

    async def add(self, entries: Mapping[int, Sequence[Entry]], *, revisit: bool) -> list[str]:
        adds = [
            (bucket, self._script("add", bucket, int(revisit), *map(pack_entry, batch)))
            for bucket, of_bucket in entries.items()
            for batch in batches(of_bucket)
        ]
        woken = chain.from_iterable(await self._write([command for _, command in adds]))
        if self._recent:
            self._recent.note(adds)
        return [host.decode() for host in dict.fromkeys(woken)]

    async def waiting_hosts(self, buckets: Sequence[int]) -> dict[str, int]:
        commands = [("HGETALL", self._keys.bucket(bucket).lengths) for bucket in buckets]
        return {
            host.decode(): int(length)
            for reply in await self._client.call(commands)
            for host, length in paired(reply).items()
            if host != FILLER
        }

    async def take(self, token: str, wants: Mapping[int, Mapping[str, int]]) -> dict[str, Taken]:
        taken: dict[str, Taken] = {}
        while wants:  # More than once only for a host that wants more than one script may take.
            asks = [(bucket, ask) for bucket, counts in wants.items() for ask in _asks(counts)]
            commands = [
                self._script("take", bucket, token, *chain.from_iterable(ask.items()))
                for bucket, ask in asks
            ]
            unmet: dict[int, dict[str, int]] = {}
            replies = await self._call_as(token, commands)
            for (bucket, ask), reply in zip(asks, replies, strict=True):
                for host, (remaining, *packed) in zip(ask, reply, strict=True):
                    entries = taken[host].entries if host in taken else []
                    entries += map(unpack_entry, packed)
                    taken[host] = Taken(entries, remaining)
                    if remaining and (more := wants[bucket][host] - len(packed)) > 0:
                        unmet.setdefault(bucket, {})[host] = more
            wants = unmet
        return taken

    async def ack(self, token: str, acks: Mapping[int, Sequence[Ack]]) -> None:
        commands = [
            self._script("ack", bucket, token, *chain.from_iterable(map(_ack_arguments, batch)))
            for bucket, of_bucket in acks.items()
            for batch in batches(of_bucket, at_least_one=True)
        ]
        await self._call_as(token, commands, replicated=True)

    async def counts(self, buckets: Sequence[int]) -> dict[int, Counts]:
        commands = [("HMGET", self._keys.bucket(each).state, *COUNT_NAMES) for each in buckets]
        return {
            bucket: Counts._make([int(count or 0) for count in counts])
            for bucket, counts in zip(buckets, await self._client.call(commands), strict=True)
        }

    async def parked(self, buckets: Sequence[int]) -> dict[int, int]:
        counts = await self._client.call([self._script("parked", bucket) for bucket in buckets])
        return dict(zip(buckets, counts, strict=True))

    async def recount(self, moves: Mapping[int, Sequence[tuple[str, str, str]]]) -> None:
        await self._write(
            [
                self._script("recount", bucket, *chain.from_iterable(batch))
                for bucket, of_bucket in moves.items()
                for batch in batches(of_bucket)
            ]
        )

    async def read_host_state(self, names: Mapping[int, Sequence[str]]) -> dict[str, bytes]:
        commands = [
            ("HMGET", self._keys.bucket(bucket).host_state, *batch)
            for bucket, of_bucket in names.items()
            for batch in batches(of_bucket)
        ]
        states = chain.from_iterable(await self._client.call(commands))
        found = zip(chain.from_iterable(names.values()), states, strict=True)
        return {name: state for name, state in found if state is not None}

    async def write_host_state(self, token: str, states: Mapping[int, Mapping[str, bytes]]) -> None:
        commands = [
            self._script("write_host_state", bucket, token, *chain.from_iterable(batch))
            for bucket, of_bucket in states.items()
            for batch in batches(list(of_bucket.items()), at_least_one=True)
        ]
        await self._call_as(token, commands)

    async def failures(self, bucket: int) -> AsyncIterator[list[Failure]]:
        async for fields in self._scan(self._keys.bucket(bucket).failures):
            yield [unpack_failure(failure) for failure in fields.values()]

    async def requeue(self, entries: Mapping[int, Sequence[Entry]], *, parked: bool = False) -> int:
        count = "skipped" if parked else "failed"
        commands = [
            self._script("requeue", bucket, count, *map(pack_entry, batch))
            for bucket, of_bucket in entries.items()
            for batch in batches(of_bucket)
        ]
        return sum(await self._write(commands))

    async def seen_depth(self, bucket: int, fingerprint: bytes) -> int | None:
        depth = await self._one(*script("seen_depth", self._keys.bucket(bucket), fingerprint))
        return None if depth < 0 else int(depth)

    async def leased(self, buckets: Sequence[int]) -> list[Entry]:
        replies = await self._client.call([("HVALS", self._keys.bucket(b).leased) for b in buckets])
        return [unpack_entry(entry) for reply in replies for entry in reply if entry]

    async def find_failure(self, bucket: int, fingerprint: bytes, depth: int) -> Failure | None:
        lease_id = fingerprint + depth.to_bytes(2)
        packed = await self._one("HGET", self._keys.bucket(bucket).failures, lease_id)
        return unpack_failure(packed) if packed else None

    async def forget(self, bucket: int, fingerprint: bytes, *, parked: bool) -> None:
        count = "skipped" if parked else "failed"
        await self._write([script("forget", self._keys.bucket(bucket), fingerprint, count)])

    async def waiting(self, bucket: int, host: str) -> AsyncIterator[list[Entry]]:
        start, end = b"[%s\0" % host.encode(), b"(%s\1" % host.encode()
        async for packs in self._scan_sorted(self._keys.bucket(bucket).queue, start, end, SCAN):
            yield [entry for pack in packs for entry in entries_in_pack(pack)]

    async def dump(self, bucket: int) -> AsyncIterator[BucketDump]:
        keys = self._keys.bucket(bucket)
        if not await self._one("EXISTS", keys.queue):
            return
        async for fields in self._scan(keys.seen):
            yield BucketDump(seen=unpack_marks(b"".join(fields.values())))
        async for fields in self._scan(keys.leased):
            yield BucketDump(waiting=[unpack_entry(entry) for entry in fields.values()])
        async for packs in self._scan_sorted(keys.queue, b"-", b"(" + FILLER, SCAN):
            yield BucketDump(waiting=[entry for pack in packs for entry in entries_in_pack(pack)])
        async for failures in self.failures(bucket):
            yield BucketDump(failures=failures)
        async for fields in self._scan(keys.host_state):
            yield BucketDump(host_state=[(name.decode(), state) for name, state in fields.items()])
        yield BucketDump(counts=(await self.counts([bucket]))[bucket])

    async def load(self, bucket: int, piece: BucketDump) -> None:
        keys = self._keys.bucket(bucket)
        put = partial(guarded, keys.state, "HSET")
        commands = [
            self._script("load", bucket, pack_marks(batch))
            for batch in batches(piece.seen, at_least_one=True)  # The first makes the keys.
        ]
        for entries in batches(piece.waiting):
            commands.append(self._script("load", bucket, b"", *map(pack_entry, entries)))
        for entry, reason in piece.failures:
            commands.append(put(keys.failures, entry.lease_id, pack_failure(entry, reason)))
        commands += [put(keys.host_state, *each) for each in piece.host_state]
        if piece.counts is not None:
            commands.append(put(keys.state, *chain(*zip(COUNT_NAMES, piece.counts, strict=True))))
        await self._write(commands)

    async def _record_claims(self, buckets: Sequence[int]) -> None:
        """Record claims that are safely stored, so that a join can detect an emptied shard."""
        guard, claimed = self._keys.control.crawl, self._keys.claimed
        await self._client.call(
            [
                guarded(guard, "BITFIELD", claimed, *chain(*(("SET", "u1", b, 1) for b in batch)))
                for batch in batches(buckets)
            ]
        )

    def _script(self, name: str, bucket: int, *arguments: object) -> Command:
        return script(name, self._keys.bucket(bucket), *arguments)

    async def _scan(self, key: bytes) -> AsyncIterator[dict[bytes, bytes]]:
        """Yield each field of a hash once. HSCAN repeats some when the hash is resized."""
        given = {FILLER}
        async for found in self._scan_hash(key, SCAN):
            if fields := {name: value for name, value in found.items() if name not in given}:
                given.update(fields)
                yield fields


def _asks(counts: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Split a bucket's wants so that no script takes more than a batch."""
    ask: dict[str, int] = {}
    room = BATCH
    for host, count in counts.items():
        share = min(max(count, 0), BATCH)
        if share > room or len(ask) == BATCH:
            yield ask
            ask, room = {}, BATCH
        ask[host] = share
        room -= share
    yield ask


def _ack_arguments(ack: Ack) -> tuple[int, bytes, bytes]:
    entry, outcome, reason, _ = ack
    kept = b""
    if outcome == Outcome.REQUEUED:
        kept = pack_entry(entry)
    elif outcome in (Outcome.FAILED, Outcome.PARKED):
        kept = pack_failure(entry, reason)
    return outcome.value, entry.lease_id, kept
