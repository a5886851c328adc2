"""The index of kept pages. It has one hash tag, so an offer is atomic on a cluster too."""

from collections.abc import AsyncIterator, Sequence
from itertools import chain
from typing import Any

import msgpack

from distcrawl.store.base import CANDIDATES, PAGES_PER_ANCHOR, IndexStore
from distcrawl.store.redis.channel import paired
from distcrawl.store.redis.packing import FILLER, pack_entry, unpack_entry
from distcrawl.store.redis.part import RedisPart
from distcrawl.store.redis.scripts import BATCH, batches, script
from distcrawl.store.values import KEY_BYTES, Copy, Entry, Filed, IndexPart, Offer


class RedisIndex(RedisPart, IndexStore):
    async def offer(self, offers: Sequence[Offer]) -> list[list[Filed]]:
        # Lua's MessagePack knows no binary type, but its strings hold any bytes.
        packed = [msgpack.packb(offer, use_bin_type=False) for offer in offers]
        replies = await self._run("offer", packed, CANDIDATES, PAGES_PER_ANCHOR)
        return [[Filed(*page) for page in paired(reply).items()] for reply in replies]

    async def add_copies(self, copies: Sequence[Copy]) -> list[bool]:
        return [bool(taken) for taken in await self._run("add_copies", list(map(_pack, copies)))]

    async def withdraw(self, keys: Sequence[bytes]) -> list[Entry]:
        return [_unpack(copy).entry for copy in chain(*await self._run("withdraw", keys))]

    async def dump_index(self) -> AsyncIterator[IndexPart]:
        keys = self._keys.index
        async for pages in self._fields(keys.kept):
            yield IndexPart(pages=[Filed(*page) for page in pages])
        async for anchors in self._fields(keys.anchors):
            yield IndexPart(anchors=anchors)
        after = b"-"
        while copies := await self._one(
            "ZRANGE", keys.copies, after, "+", "BYLEX", "LIMIT", 0, BATCH
        ):
            yield IndexPart(copies=[_unpack(copy) for copy in copies if copy != FILLER])
            after = b"(" + copies[-1]

    async def load_index(self, part: IndexPart) -> None:
        keys = self._keys.index
        await self._link.call(
            [
                script("make_index", keys),
                *(("HSET", keys.kept, *chain(*batch)) for batch in batches(part.pages)),
                *(("HSET", keys.anchors, *chain(*batch)) for batch in batches(part.anchors)),
                *(("ZADD", keys.copies, 0, _pack(copy)) for copy in part.copies),
            ]
        )

    async def _run(self, name: str, items: Sequence[bytes], *options: int) -> list[Any]:
        """A script's reply to each item."""
        commands = [script(name, self._keys.index, *options, *batch) for batch in batches(items)]
        return list(chain(*await self._link.call(commands)))

    async def _fields(self, key: bytes) -> AsyncIterator[list[tuple[bytes, bytes]]]:
        """Some may come twice, which does no harm to a load."""
        cursor = None
        while cursor != b"0":
            cursor, flat = await self._one("HSCAN", key, cursor or 0, "COUNT", BATCH)
            if fields := [field for field in paired(flat).items() if field[0] != FILLER]:
                yield fields


def _pack(copy: Copy) -> bytes:
    return copy.key + pack_entry(copy.entry)


def _unpack(packed: bytes) -> Copy:
    return Copy(packed[:KEY_BYTES], unpack_entry(packed[KEY_BYTES:]))
