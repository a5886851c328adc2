"""Locks on IP addresses, and the page quota."""

from collections.abc import Mapping, Sequence
from itertools import chain
from math import ceil

from distcrawl.store.base import LockStore
from distcrawl.store.redis.base import RedisBase
from distcrawl.store.redis.scripts import batches, batches_by, guarded, script
from distcrawl.store.values import Member


class RedisLocks(RedisBase, LockStore):
    async def take_addresses(self, tickets: Mapping[str, str], hold: float) -> dict[str, float]:
        shares = batches_by(tickets, self._keys.address_guard)
        commands = [
            script(
                "take_addresses",
                [guard, *map(self._keys.address, batch)],
                max(1, ceil(hold * 1000)),
                *(tickets[address] for address in batch),
            )
            for guard, batch in shares
        ]
        addresses = chain.from_iterable(batch for _, batch in shares)
        waits = chain.from_iterable(await self._client.call(commands))
        return {address: wait / 1000 for address, wait in zip(addresses, waits, strict=True)}

    async def free_addresses(self, locks: Sequence[tuple[str, str, float]]) -> None:
        commands = [
            script(
                "free_addresses",
                [guard, *(self._keys.address(lock[0]) for lock in batch)],
                *chain.from_iterable((ticket, ceil(span * 1000)) for _, ticket, span in batch),
            )
            for guard, batch in batches_by(locks, lambda lock: self._keys.address_guard(lock[0]))
        ]
        await self._client.call(commands)

    async def reserve_quota(
        self, member: Member, limit: int, lease_ids: Sequence[bytes]
    ) -> list[bool]:
        commands = [
            script("reserve_quota", self._keys.control, member.node, member.token, limit, *batch)
            for batch in batches(lease_ids, at_least_one=True)
        ]
        replies = await self._call_as(member.token, commands, replicated=self._client.is_cluster)
        return [bool(granted) for granted in chain.from_iterable(replies)]

    async def quota_reserved(self, lease_ids: Sequence[bytes]) -> list[bool]:
        asks = [("SMISMEMBER", self._keys.control.quota, *batch) for batch in batches(lease_ids)]
        return [bool(held) for held in chain.from_iterable(await self._client.call(asks))]

    async def close_quota(self, *, spent: Sequence[bytes], refunded: Sequence[bytes]) -> None:
        crawl, quota = self._keys.control.crawl, self._keys.control.quota
        await self._write(
            [
                *(script("spend_quota", [crawl, quota], *batch) for batch in batches(spent)),
                *(guarded(crawl, "SREM", quota, *batch) for batch in batches(refunded)),
            ]
        )

    async def reset_quota(self, spent: int) -> None:
        control = self._keys.control
        await self._one(*script("reset_quota", [control.crawl, control.quota], spent))
