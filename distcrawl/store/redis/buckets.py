"""Buckets: one script for each bucket in a call, and all of a call's scripts in one pipeline."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from distcrawl.store.base import BucketStore
from distcrawl.store.redis.census import Census
from distcrawl.store.redis.channel import paired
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
    BucketPart,
    Claim,
    Entry,
    Failure,
    Outcome,
    Settlement,
    Taken,
    Tally,
)

SCAN = 25  # Members read at once. Each may be a whole pack, chunk or robots.txt.


class RedisBuckets(Census, BucketStore):
    async def claim(self, token: str, buckets: Mapping[int, str]) -> dict[int, Claim]:
        commands = [self._script("claim", bucket, token, dead) for bucket, dead in buckets.items()]
        claims = {}
        replies = await self._call_as(token, commands, replicated=self._link.is_cluster)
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
        if self._link.is_cluster:
            await self._note_claims([b for b in claims if claims[b].owner == token])
        return claims

    async def release(self, token: str, buckets: Sequence[int]) -> None:
        await self._link.call([self._script("release", bucket, token) for bucket in buckets])

    async def add(self, entries: Mapping[int, Sequence[Entry]], *, revisit: bool) -> list[str]:
        commands = [
            self._script("add", bucket, int(revisit), *map(pack_entry, batch))
            for bucket, of_bucket in entries.items()
            for batch in batches(of_bucket)
        ]
        woken = chain.from_iterable(await self._write(commands))
        return [host.decode() for host in dict.fromkeys(woken)]

    async def waiting_hosts(self, buckets: Sequence[int]) -> dict[str, int]:
        commands = [("HGETALL", self._keys.bucket(bucket).lengths) for bucket in buckets]
        return {
            host.decode(): int(length)
            for reply in await self._link.call(commands)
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
            for (bucket, ask), reply in zip(
                asks, await self._call_as(token, commands), strict=True
            ):
                for host, (remaining, *packed) in zip(ask, reply, strict=True):
                    entries = taken[host].entries if host in taken else []
                    entries += map(unpack_entry, packed)
                    taken[host] = Taken(entries, remaining)
                    if remaining and (more := wants[bucket][host] - len(packed)) > 0:
                        unmet.setdefault(bucket, {})[host] = more
            wants = unmet
        return taken

    async def settle(self, token: str, settlements: Mapping[int, Sequence[Settlement]]) -> None:
        commands = [
            self._script("settle", bucket, token, *chain.from_iterable(map(_ending, batch)))
            for bucket, of_bucket in settlements.items()
            for batch in batches(of_bucket, at_least_one=True)
        ]
        await self._call_as(token, commands, replicated=True)

    async def tally(self, buckets: Sequence[int]) -> dict[int, Tally]:
        commands = [("HMGET", self._keys.bucket(each).state, *COUNT_NAMES) for each in buckets]
        return {
            bucket: Tally._make([int(count or 0) for count in counts])
            for bucket, counts in zip(buckets, await self._link.call(commands), strict=True)
        }

    async def read_notes(self, names: Mapping[int, Sequence[str]]) -> dict[str, bytes]:
        commands = [
            ("HMGET", self._keys.bucket(bucket).notes, *batch)
            for bucket, of_bucket in names.items()
            for batch in batches(of_bucket)
        ]
        notes = chain.from_iterable(await self._link.call(commands))
        found = zip(chain.from_iterable(names.values()), notes, strict=True)
        return {name: note for name, note in found if note is not None}

    async def write_notes(self, token: str, notes: Mapping[int, Mapping[str, bytes]]) -> None:
        commands = [
            self._script("write_notes", bucket, token, *chain.from_iterable(batch))
            for bucket, of_bucket in notes.items()
            for batch in batches(list(of_bucket.items()), at_least_one=True)
        ]
        await self._call_as(token, commands)

    async def failures(self, bucket: int) -> AsyncIterator[list[Failure]]:
        async for fields in self._scan(self._keys.bucket(bucket).failures):
            yield [unpack_failure(failure) for failure in fields.values()]

    async def requeue(self, entries: Mapping[int, Sequence[Entry]], *, parked: bool = False) -> int:
        commands = [
            self._script(
                "requeue", bucket, "skipped" if parked else "failed", *map(pack_entry, batch)
            )
            for bucket, of_bucket in entries.items()
            for batch in batches(of_bucket)
        ]
        return sum(await self._write(commands))

    async def dump(self, bucket: int) -> AsyncIterator[BucketPart]:
        keys = self._keys.bucket(bucket)
        if not await self._one("EXISTS", keys.queue):
            return
        async for fields in self._scan(keys.seen):
            yield BucketPart(seen=unpack_marks(b"".join(fields.values())))
        async for fields in self._scan(keys.leased):
            yield BucketPart(waiting=[unpack_entry(entry) for entry in fields.values()])
        start, end = b"-", b"(" + FILLER
        while packs := await self._one("ZRANGE", keys.queue, start, end, "BYLEX", "LIMIT", 0, SCAN):
            yield BucketPart(waiting=[entry for pack in packs for entry in entries_in_pack(pack)])
            start = b"(" + packs[-1]
        async for failures in self.failures(bucket):
            yield BucketPart(failures=failures)
        async for fields in self._scan(keys.notes):
            yield BucketPart(notes=[(name.decode(), note) for name, note in fields.items()])
        yield BucketPart(tally=(await self.tally([bucket]))[bucket])

    async def load(self, bucket: int, part: BucketPart) -> None:
        keys = self._keys.bucket(bucket)
        put = partial(guarded, keys.state, "HSET")
        commands = [
            self._script("load", bucket, pack_marks(batch))
            for batch in batches(part.seen, at_least_one=True)  # The first makes the keys.
        ]
        for entries in batches(part.waiting):
            commands.append(self._script("load", bucket, b"", *map(pack_entry, entries)))
        for entry, reason in part.failures:
            commands.append(put(keys.failures, entry.lease_id, pack_failure(entry, reason)))
        commands += [put(keys.notes, name, note) for name, note in part.notes]
        if part.tally is not None:
            commands.append(put(keys.state, *chain(*zip(COUNT_NAMES, part.tally, strict=True))))
        await self._write(commands)

    def _script(self, name: str, bucket: int, *arguments: object) -> Command:
        return script(name, self._keys.bucket(bucket), *arguments)

    async def _scan(self, key: bytes) -> AsyncIterator[dict[bytes, bytes]]:
        """A hash's fields, each once, though HSCAN repeats some when the hash is resized."""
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


def _ending(settlement: Settlement) -> tuple[int, bytes, bytes]:
    entry, outcome, reason = settlement
    kept = b""
    if outcome == Outcome.REQUEUED:
        kept = pack_entry(entry)
    elif outcome in (Outcome.FAILED, Outcome.PARKED):
        kept = pack_failure(entry, reason)
    return outcome.value, entry.lease_id, kept
