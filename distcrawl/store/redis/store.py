"""The shared store, with the crawl's record, seeds and message log."""

import asyncio
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from types import MappingProxyType
from typing import Any

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import FORMAT, MESSAGE_BATCH, Store, StoreUnavailable
from distcrawl.store.redis.client import RedisClient
from distcrawl.store.redis.cluster import ClusterClient
from distcrawl.store.redis.connection import IsCluster
from distcrawl.store.redis.endpoint import parse_endpoint
from distcrawl.store.redis.index import RedisIndex
from distcrawl.store.redis.keys import CRAWL_PATTERN, Keys, crawl_named_in
from distcrawl.store.redis.locks import RedisLocks
from distcrawl.store.redis.members import RedisMembers
from distcrawl.store.redis.queue import RedisQueue
from distcrawl.store.redis.recent import RecentAdds
from distcrawl.store.redis.scripts import guarded, script
from distcrawl.store.values import CrawlRecord

UPLOAD_SECONDS = 600
RECORD_FIELDS = ("id", "buckets", "seed_chunks", "definition")  # In the order of CrawlRecord.


class RedisStore(RedisQueue, RedisMembers, RedisIndex, RedisLocks, Store):
    """One crawl in a Redis that may hold many. `params` are redis-py's connection options."""

    shared = True

    def __init__(
        self, url: str | None, crawl: str, params: Mapping[str, Any] = MappingProxyType({})
    ) -> None:
        self.crawl = crawl
        self._keys = Keys(crawl)
        self._joined_in = {}
        self._offering = asyncio.Lock()
        self._malformed: CrawlError | None = None  # `open` raises it, like any other failure.
        try:
            endpoint = parse_endpoint(url, params)
        except CrawlError as error:
            self.location, self._malformed = "REDIS_URL", error
        else:
            self.location, self._client = endpoint.location, RedisClient(endpoint)
            self._endpoint = endpoint

    async def open(self) -> list[str]:
        if self._malformed:
            raise self._malformed
        try:
            warnings = await self._open_client()
            await self.describe()  # Refuses a newer format, and a user who may not read the keys.
        except CrawlError:
            await self.close()
            raise
        if warnings and self.is_cluster:
            self._recent = self._recent or RecentAdds()
        return warnings

    async def close(self) -> None:
        if not self._malformed:
            await self._client.close()

    @property
    def is_cluster(self) -> bool:
        """This is known only once the store is open."""
        return self._client.is_cluster

    async def write(self, *command: Any) -> Any:
        """Run a command on keys outside the crawl. They must be bytes, and share a slot."""
        (reply,) = await self._write([command])
        return reply

    async def _open_client(self) -> list[str]:
        if isinstance(self._client, RedisClient):
            if not self._endpoint.addresses:
                with suppress(IsCluster):
                    return await self._client.open()
            self._keys = Keys(self.crawl, on_cluster=True)
            self._client = ClusterClient(self._endpoint, home=self._keys.control.crawl)
        return await self._client.open()

    async def describe(self) -> CrawlRecord | None:
        version, crawl_id, buckets, seed_chunks, definition = await self._one(
            "HMGET", self._keys.control.crawl, "format", *RECORD_FIELDS
        )
        if version is None:
            return None
        if int(version) > FORMAT:
            raise CrawlError(
                f"The crawl {self.crawl!r} at {self.location} has format {int(version)}, and this "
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
        keys, self._recent = self._keys, self._recent and RecentAdds()
        inboxes = [
            keys.inbox(node.decode()) for node in await self._one("HKEYS", keys.control.members)
        ]
        # The record goes first, so that a crawl with half its buckets never looks finished.
        await self._write([("UNLINK", *keys.all_control, *inboxes)])
        groups = [*keys.index, *map(keys.bucket, range(buckets))]
        await self._write([("UNLINK", *group) for group in groups])

    async def now(self) -> float:
        seconds, microseconds = await self._one("TIME")
        return int(seconds) + int(microseconds) / 1e6

    async def crawl_names(self) -> list[str]:
        names: set[str] = set()
        for client in await self._client.primaries():
            cursor = None
            while cursor != b"0":
                scan = ("SCAN", cursor or 0, "MATCH", CRAWL_PATTERN, "COUNT", 2000)
                ((cursor, keys),) = await client.call([scan])
                names.update(map(crawl_named_in, keys))
        return sorted(names)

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
