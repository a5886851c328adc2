"""The near-duplicate index on Redis: one group of keys on one server, and many on a cluster.

On a cluster, a page's record and its LSH keys are in different slots, so looking up and adding are
separate steps, and two nodes may each add one of two duplicates. Invariant: a page is added only
when it is kept, and is a candidate only while it is indexed. So both are never dropped.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import msgpack

from distcrawl.store.base import IndexStore
from distcrawl.store.ranking import PAGES_PER_KEY, lists_to_join, matches, page_keys
from distcrawl.store.redis.base import RedisBase
from distcrawl.store.redis.connection import paired
from distcrawl.store.redis.keys import IndexKeys
from distcrawl.store.redis.packing import FILLER, pack_entry, unpack_entry
from distcrawl.store.redis.scripts import BATCH, batches, guarded, script
from distcrawl.store.values import KEY_BYTES, Duplicate, Entry, IndexDump, IndexedPage, Offer

_FIRST = itemgetter(0)


class RedisIndex(RedisBase, IndexStore):
    _offering: asyncio.Lock  # On a cluster, this keeps at least one node's offers apart.

    async def offer(self, offers: Sequence[Offer]) -> list[list[IndexedPage]]:
        if self._client.is_cluster:
            async with self._offering:
                return await self._offer_on_cluster(offers)
        # The script adds a page only if the caller knows all its neighbours.
        known: dict[int, list[bytes]] = {n: [] for n in range(len(offers))}
        found: list[list[IndexedPage]] = [[] for _ in offers]
        while known:
            # Lua's MessagePack has no binary type, but its strings hold any bytes.
            packed = [
                msgpack.packb(batch, use_bin_type=False)
                for batch in batches([(*offers[n][:4], known[n]) for n in known])
            ]
            index = self._keys.index[0]
            commands = [script("offer", index, PAGES_PER_KEY, batch) for batch in packed]
            replies = chain(*await self._client.call(commands))
            for n, reply in zip(list(known), replies, strict=True):
                del known[n]
                if reply:
                    records = paired(reply[1:])
                    found[n] = matches(offers[n], reply[0], records.get)
                    if not found[n]:
                        known[n] = list(records)
        return found

    async def add_duplicates(self, copies: Sequence[Duplicate]) -> list[bool]:
        return [bool(taken) for taken in await self._run("add_copies", list(map(_pack, copies)))]

    async def withdraw(self, keys: Sequence[bytes]) -> list[Entry]:
        return [_unpack(copy).entry for copy in chain(*await self._run("withdraw", keys))]

    async def dump_index(self) -> AsyncIterator[IndexDump]:
        """Some fields may come twice, which does no harm to a load."""
        for group in self._keys.index:
            async for fields in self._scan_hash(group.pages, BATCH):
                if pages := [
                    IndexedPage(*page) for page in fields.items() if len(page[0]) == KEY_BYTES
                ]:
                    yield IndexDump(pages=pages)
            async for fields in self._scan_hash(group.lists, BATCH):
                if lists := [field for field in fields.items() if field[0] != FILLER]:
                    yield IndexDump(lists=lists)
            async for copies in self._scan_sorted(group.copies, b"-", b"+", BATCH):
                yield IndexDump(copies=[_unpack(copy) for copy in copies if copy != FILLER])

    async def load_index(self, piece: IndexDump) -> None:
        share_out = self._keys.index_batches
        writes: list[tuple[IndexKeys, str, bytes, list[Any]]] = []
        for group, pages in share_out(piece.pages, _FIRST):
            writes.append((group, "HSET", group.pages, [*chain(*pages)]))
        for group, lists in share_out(piece.lists, _FIRST):
            writes.append((group, "HSET", group.lists, [*chain(*lists)]))
        for group, copies in share_out(piece.copies, _FIRST):
            scored = ((0, _pack(copy)) for copy in copies)
            writes.append((group, "ZADD", group.copies, [*chain(*scored)]))
        await self._client.call([script("make_index", group) for group in set(map(_FIRST, writes))])
        await self._write(
            [guarded(group.pages, name, key, *values) for group, name, key, values in writes]
        )

    async def _offer_on_cluster(self, offers: Sequence[Offer]) -> list[list[IndexedPage]]:
        """Read what the offers concern from all groups, decide here, and write the result back."""
        own = {offer.key for offer in offers}
        records, lists = await self._read(own, {lsh for offer in offers for lsh in offer.lsh_keys})
        records |= (await self._read(set(page_keys(b"".join(lists.values()))) - own, ()))[0]
        found = []
        writes: defaultdict[IndexKeys, list[tuple[str, bytes, bytes]]] = defaultdict(list)
        for offer in offers:
            joined = b"".join([lists[lsh] for lsh in offer.lsh_keys if lsh in lists])
            found.append(matches(offer, joined, records.get))
            if not found[-1]:
                records[offer.key] = offer.record
                writes[self._keys.index_of(offer.key)].append(("page", offer.key, offer.record))
                for lsh in lists_to_join(offer, lists):
                    lists[lsh] = lists.get(lsh, b"") + offer.key
                    writes[self._keys.index_of(lsh)].append(("list", lsh, offer.key))
        await self._client.call(
            [
                script("index_pages", group, PAGES_PER_KEY, *chain.from_iterable(batch))
                for group, of_group in writes.items()
                for batch in batches(of_group)
            ]
        )
        return found

    async def _read(
        self, pages: Iterable[bytes], lsh_keys: Iterable[bytes]
    ) -> list[dict[bytes, bytes]]:
        """Return the pages' records and the LSH keys' lists, in one round trip."""
        found: list[dict[bytes, bytes]] = [{}, {}]
        share_out = self._keys.index_batches
        reads = [(group.pages, batch, found[0]) for group, batch in share_out(pages, bytes)]
        reads += [(group.lists, batch, found[1]) for group, batch in share_out(lsh_keys, bytes)]
        replies = await self._client.call([("HMGET", key, *names) for key, names, _ in reads])
        for (_, names, into), values in zip(reads, replies, strict=True):
            into.update(pair for pair in zip(names, values, strict=True) if pair[1] is not None)
        return found

    async def _run(self, name: str, items: Sequence[bytes]) -> list[Any]:
        """Return a script's reply to each item. An item begins with a page key."""
        shares = self._keys.index_batches(range(len(items)), lambda n: items[n][:KEY_BYTES])
        commands = [script(name, group, *(items[n] for n in share)) for group, share in shares]
        places = chain.from_iterable(share for _, share in shares)
        replies = dict(zip(places, chain(*await self._write(commands)), strict=True))
        return [replies[place] for place in range(len(items))]


def _pack(copy: Duplicate) -> bytes:
    return copy.key + pack_entry(copy.entry)


def _unpack(packed: bytes) -> Duplicate:
    return Duplicate(packed[:KEY_BYTES], unpack_entry(packed[KEY_BYTES:]))
