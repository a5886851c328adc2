"""The crawl's record, seeds and message log."""

import secrets
from collections.abc import Iterable
from itertools import chain

from distcrawl.errors import CrawlError
from distcrawl.store.base import FORMAT, CrawlStore, StoreUnavailable
from distcrawl.store.redis.part import RedisPart
from distcrawl.store.redis.scripts import guarded, script
from distcrawl.store.values import CrawlRecord

MESSAGE_BATCH = 100
UPLOAD_SECONDS = 600
RECORD_FIELDS = ("id", "buckets", "seed_chunks", "definition")  # In the order of CrawlRecord.


class RedisCrawl(RedisPart, CrawlStore):
    async def describe(self) -> CrawlRecord | None:
        version, crawl_id, buckets, seed_chunks, definition = await self._one(
            "HMGET", self._keys.control.crawl, "format", *RECORD_FIELDS
        )
        if version is None:
            return None
        if int(version) > FORMAT:
            raise CrawlError(
                f"The crawl {self._crawl!r} at {self.location} has format {int(version)}, and this "
                f"distcrawl reads up to {FORMAT}. Upgrade distcrawl."
            )
        return CrawlRecord(crawl_id.decode(), int(buckets), int(seed_chunks), definition)

    async def create(self, record: CrawlRecord, seed_chunks: Iterable[bytes]) -> CrawlRecord:
        if existing := await self.describe():
            return existing
        upload, count = self._keys.upload(secrets.token_hex(8)), 0
        for chunk in seed_chunks:
            await self._one(
                *script("upload", [self._keys.control.crawl, upload], chunk, UPLOAD_SECONDS)
            )
            count += 1
        keys = [self._keys.control.crawl, self._keys.seeds, upload]
        fields = chain(*zip(RECORD_FIELDS, record, strict=True))
        await self._write([script("create", keys, count, "format", FORMAT, *fields)])
        if winner := await self.describe():
            return winner
        raise StoreUnavailable(
            f"Redis at {self.location} lost the seeds while they were sent. Start the crawl again."
        )

    async def delete(self, buckets: int) -> None:
        keys = self._keys
        inboxes = [
            keys.inbox(node.decode()) for node in await self._one("HKEYS", keys.control.members)
        ]
        # The record goes first, so that a crawl with half its buckets never looks finished.
        await self._write([("UNLINK", *keys.all_control, *inboxes)])
        groups = [*keys.index, *map(keys.bucket, range(buckets))]
        await self._write([("UNLINK", *group) for group in groups])

    async def seed_chunk(self, index: int) -> bytes:
        chunk: bytes | None = await self._one("LINDEX", self._keys.seeds, index)
        if chunk is None:
            raise self._gone()
        return chunk

    async def mark_seeded(self, chunks: int) -> None:
        await self._one(*script("mark_seeded", [self._keys.control.crawl], chunks))

    async def seeded(self) -> int:
        return int(await self._one("HGET", self._keys.control.crawl, "seeded") or 0)

    async def send(self, message: bytes) -> int:
        # The stream's ids are 0-1, 0-2 and so on, so an id holds the position.
        control = self._keys.control
        command = guarded(control.crawl, "XADD", control.log, "0-*", "message", message)
        (stream_id,) = await self._write([command])
        return int(stream_id.removeprefix(b"0-"))

    async def messages(self, after: int) -> list[bytes]:
        entries = await self._one(
            "XRANGE", self._keys.control.log, f"0-{after + 1}", "+", "COUNT", MESSAGE_BATCH
        )
        return [message for _, (_, message) in entries]
