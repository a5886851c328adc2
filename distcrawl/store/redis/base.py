"""What the Redis implementations of the store's interfaces share."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

from distcrawl.store.base import CrawlGone, LeaseLost
from distcrawl.store.redis.client import RedisClient
from distcrawl.store.redis.cluster import ClusterClient
from distcrawl.store.redis.connection import paired
from distcrawl.store.redis.keys import Keys
from distcrawl.store.redis.recent import RecentAdds
from distcrawl.store.redis.scripts import Command


class RedisBase:
    location: str
    crawl: str
    _keys: Keys
    _client: RedisClient | ClusterClient
    _joined_in: dict[str, int]  # By token: the server's incarnation when it joined.
    _recent: RecentAdds | None = None  # On a cluster that is not known to keep every write.

    async def _one(self, *command: Any) -> Any:
        (reply,) = await self._client.call([command])
        return reply

    async def _write(self, commands: Sequence[Command]) -> list[Any]:
        """Run writes that later ones rely on.

        One server loses only its last writes, so an ack's wait for the replica covers these too.
        Shards lose theirs separately, so on a cluster each write must wait.
        """
        return await self._client.call(commands, replicated=self._client.is_cluster)

    async def _scan_hash(self, key: bytes, count: int) -> AsyncIterator[dict[bytes, bytes]]:
        """Yield every field that stays in the hash during the scan. Some may come twice."""
        cursor, scope = b"0", self._client.cursor_scope(key)
        while True:
            next_cursor, flat = await self._one("HSCAN", key, cursor, "COUNT", count)
            last_scope, scope = scope, self._client.cursor_scope(key)
            yield paired(flat)
            if scope != last_scope and cursor != b"0":
                cursor = b"0"
            elif (cursor := next_cursor) == b"0":
                return

    async def _scan_sorted(
        self, key: bytes, start: bytes, end: bytes, count: int
    ) -> AsyncIterator[list[bytes]]:
        """Yield a sorted set's members between two ZRANGE bounds, in batches."""
        while members := await self._one("ZRANGE", key, start, end, "BYLEX", "LIMIT", 0, count):
            yield members
            start = b"(" + members[-1]

    async def _call_as(
        self, token: str, commands: Sequence[Command], *, replicated: bool = False
    ) -> list[Any]:
        """Run commands, but raise LeaseLost if the token is refused or the server has changed.

        After a restart or failover, a server may accept a token whose earlier writes it has lost.
        """
        incarnation = self._joined_in.get(token, 1)
        replies = await self._client.call(commands, incarnation=incarnation, replicated=replicated)
        if b"lost" in replies:
            raise LeaseLost("this node's lease has run out, or another node owns the bucket")
        return replies

    def _gone(self) -> CrawlGone:
        return CrawlGone(
            f"Redis at {self.location} no longer holds the crawl {self.crawl!r}. "
            "Restore its data, or start the crawl anew with its seeds."
        )
