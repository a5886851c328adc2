"""Members, moves and inboxes."""

import random
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import INBOX_SIZE, LeaseLost, MemberStore, NodeReplaced, StoreUnavailable
from distcrawl.store.redis.base import RedisBase
from distcrawl.store.redis.connection import paired
from distcrawl.store.redis.errors import ShardReplaced
from distcrawl.store.redis.scripts import Command, batches, guarded, script
from distcrawl.store.values import HeartbeatReply, Member, Members

LOSS_SAMPLE = 1024  # Buckets checked at a join. A lost shard takes many with it.
PIN_SECONDS = 86_400


class RedisMembers(RedisBase, MemberStore):
    async def join(self, crawl_id: str, member: Member, lease: float) -> bool:
        await self._client.check_primaries()
        incarnation = self._client.incarnation
        if self._client.is_cluster:
            await self._check_shard_loss()
        saw_change = incarnation != max(self._joined_in.values(), default=1)
        flags = (int(saw_change), int(self._client.is_cluster))
        arguments = (self._client.run_id, crawl_id, *member, lease, *flags)
        command = script("join", self._keys_of(member.node), *arguments)
        verdict = await self._run_on_same_server(command, replicated=True)
        if verdict == b"gone":
            raise self._gone()
        if self._recent:
            await self._write(self._recent.commands())
            self._recent.note_resent()
        self._joined_in[member.token] = incarnation
        return bool(verdict == b"resumed")

    async def heartbeat(
        self, crawl_id: str, member: Member, lease: float, *, busy: bool, status: bytes
    ) -> HeartbeatReply:
        node, token, _ = member
        saw_replica = int(self._client.replicas.expected)
        arguments = (crawl_id, node, token, lease, int(busy), status, saw_replica)
        command = script("heartbeat", self._keys_of(node), *arguments)
        (reply,) = await self._call_as(token, [command], replicated=True)
        if reply == b"gone":
            raise self._gone()
        if reply == b"replaced":
            raise NodeReplaced(f"another process has joined as {node}")
        *reply, run_id = reply
        if self._client.is_cluster and run_id.decode() != self._client.run_id:
            await self._compare_primaries(token)
        now, epoch, frozen, all_idle, messages, seeded, quota_used, hints, had_replica = reply
        replicas = self._client.replicas
        return HeartbeatReply(
            now=now / 1e6,
            epoch=epoch,
            frozen=bool(frozen),
            all_idle=bool(all_idle),
            messages=messages,
            seeded=seeded,
            quota_used=quota_used,
            hints=hints,
            degraded=bool(had_replica or replicas.expected) and not replicas.connected,
        )

    async def leave(self, member: Member) -> None:
        await self._one(*script("leave", self._keys_of(member.node), member.node, member.token))

    async def list_members(self) -> Members:
        await self._client.connect()
        reply = await self._read_members(is_sure=not self._client.is_cluster)
        if reply == b"unsure":
            await self._client.check_primaries()
            reply = await self._read_members(is_sure=True)
        epoch, members, statuses, moves = reply
        return Members(
            epoch=epoch,
            members=sorted(
                Member(node.decode(), token.decode(), float(weight))
                for node, token, weight in members
            ),
            statuses={node.decode(): status for node, status in paired(statuses).items()},
            moves={int(bucket): node.decode() for bucket, node in paired(moves).items()},
        )

    async def move_buckets(self, moves: Mapping[int, str]) -> None:
        await self._client.call(
            [
                script("move_buckets", self._keys.control, *chain.from_iterable(batch))
                for batch in batches(list(moves.items()))
            ]
        )

    async def notify(self, hints: Mapping[str, Sequence[bytes]]) -> None:
        await self._client.call(
            [
                script("notify", self._keys_of(node), node, INBOX_SIZE, *inbox[-INBOX_SIZE:])
                for node, inbox in hints.items()
                if inbox
            ]
        )

    def is_busy(self) -> bool:
        return self._client.is_busy

    async def read_inbox(self, node: str) -> list[bytes]:
        return await self._one("LPOP", self._keys.inbox(node), INBOX_SIZE) or []

    async def set_recent_pages(self, node: str, content: bytes) -> None:
        guard, key = self._keys.control.crawl, self._keys.pins
        await self._client.call(
            [guarded(guard, "HSET", key, node, content), guarded(guard, "EXPIRE", key, PIN_SECONDS)]
        )

    async def recent_pages(self) -> dict[str, bytes]:
        pins = paired(await self._one("HGETALL", self._keys.pins))
        return {node.decode(): content for node, content in pins.items()}

    async def _check_shard_loss(self) -> None:
        """Raise if a bucket that was once claimed has no owner field: its shard came back empty.

        Such buckets would otherwise look unused, and the crawl would finish without them.
        """
        bits = await self._one("GET", self._keys.claimed) or b""
        claimed = [n for n in range(8 * len(bits)) if bits[n // 8] & 0x80 >> n % 8]
        sample = random.sample(claimed, min(len(claimed), LOSS_SAMPLE))
        asks = [("HEXISTS", self._keys.bucket(bucket).state, "owner") for bucket in sample]
        if lost := (await self._client.call(asks)).count(0):
            raise CrawlError(
                f"A shard of Redis at {self.location} has lost {lost / len(sample):.1%} of the "
                f"crawl {self.crawl!r}. Restore its data; or, to go on without those URLs, delete "
                f"the key {self._keys.claimed.decode()}."
            )

    async def _read_members(self, *, is_sure: bool) -> Any:
        command = script("list_members", self._keys.control, self._client.run_id, int(is_sure))
        return await self._run_on_same_server(command)

    async def _compare_primaries(self, token: str) -> None:
        """Another node saw other primaries. End this lease if one restarted or failed over."""
        await self._client.check_primaries()
        if self._client.incarnation != self._joined_in.get(token, 1):
            raise ShardReplaced(self.location)
        await self._read_members(is_sure=True)

    def _keys_of(self, node: str) -> list[bytes]:
        return [*self._keys.control, self._keys.inbox(node)]

    async def _run_on_same_server(self, command: Command, *, replicated: bool = False) -> Any:
        """Run a command that carries the client's run_id, and so must not reach another server."""
        try:
            (reply,) = await self._client.call(
                [command], incarnation=self._client.incarnation, replicated=replicated
            )
        except LeaseLost as change:
            raise StoreUnavailable(f"{str(change).rstrip('.')}. Try again.") from None
        return reply
