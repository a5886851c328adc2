"""Copying fenced slots to a server that imports them. The source keeps its keys.

Keys pass through the coordinator by DUMP and RESTORE, and very large ones in pieces. MIGRATE cannot
be used: with TLS on the cluster bus, it would speak TLS to the target's plain port.
"""

import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from itertools import chain

from distcrawl.mesh.reins import Reins
from distcrawl.store.redis.channel import paired
from distcrawl.store.redis.scripts import Command

COPY_TIME = 0.4  # Commits wait for a fence, so slots that are not copied by then go later.
SMALL_SLOT, LARGE_KEY = 4_000, 4_000_000  # Bytes of memory.
PIECE = 500
ALL_KEYS = 1_000_000

_ADDED_BY = {b"hash": "HSET", b"zset": "ZADD", b"list": "RPUSH"}


def asking(commands: Iterable[Command]) -> list[Command]:
    """For a server that imports the commands' slots."""
    return [each for command in commands for each in (("ASKING",), command)]


def erasing(keys: Iterable[bytes]) -> list[Command]:
    """Also where only the log or a replica has the key, which a bare UNLINK would not reach."""
    return asking(command for key in keys for command in (("SET", key, ""), ("UNLINK", key)))


async def keys_in(reins: Reins, server: str, slots: Collection[int]) -> dict[int, list[bytes]]:
    replies = await reins.run(server, [("CLUSTER", "GETKEYSINSLOT", s, ALL_KEYS) for s in slots])
    return dict(zip(slots, replies, strict=True))


async def copy_slots(
    reins: Reins, source: str, target: str, keys_by_slot: Mapping[int, list[bytes]]
) -> list[int]:
    """Gives the slots that were copied: the first, and as many more as there was time for."""
    deadline = time.monotonic() + COPY_TIME
    every_key = list(chain.from_iterable(keys_by_slot.values()))
    usages = await reins.run(source, [("MEMORY", "USAGE", key) for key in every_key])
    sizes = {key: usage or 0 for key, usage in zip(every_key, usages, strict=True)}
    small: list[bytes] = []  # Sent together, since each call costs the target a sync.
    copied: list[int] = []
    for slot, keys in keys_by_slot.items():
        if sum(sizes[key] for key in keys) <= SMALL_SLOT:
            small += keys
        elif copied and time.monotonic() > deadline:
            break
        else:
            large = [key for key in keys if sizes[key] > LARGE_KEY]
            scanned = [key for key in large if await _scan_over(reins, source, target, key)]
            await _relay(reins, source, target, [key for key in keys if key not in scanned])
        copied.append(slot)
    await _relay(reins, source, target, small)
    return copied


async def _relay(reins: Reins, source: str, target: str, keys: Sequence[bytes]) -> None:
    replies = await reins.run(source, [(name, key) for key in keys for name in ("PTTL", "DUMP")])
    restores = [
        ("RESTORE", key, 0 if time_left < 0 else time_left + 1, dump, "REPLACE")
        for key, time_left, dump in zip(keys, replies[::2], replies[1::2], strict=True)
        if dump is not None
    ]
    await reins.run(target, asking(restores))


async def _scan_over(reins: Reins, source: str, target: str, key: bytes) -> bool:
    """False for a key of a type that does not grow with the crawl."""
    (kind,) = await reins.run(source, [("TYPE", key)])
    if kind not in _ADDED_BY:
        return False
    await reins.run(target, erasing([key]))
    async for piece in _pieces(reins, source, kind, key):
        if piece:
            await reins.run(target, asking([(_ADDED_BY[kind], key, *piece)]))
    return True


async def _pieces(reins: Reins, source: str, kind: bytes, key: bytes) -> AsyncIterator[list[bytes]]:
    if kind == b"list":
        (length,) = await reins.run(source, [("LLEN", key)])
        for start in range(0, length, PIECE):
            yield (await reins.run(source, [("LRANGE", key, start, start + PIECE - 1)]))[0]
        return
    scan, cursor = "HSCAN" if kind == b"hash" else "ZSCAN", None
    while cursor != b"0":
        ((cursor, flat),) = await reins.run(source, [(scan, key, cursor or 0, "COUNT", PIECE)])
        if kind == b"zset":
            flat = [word for member, score in paired(flat).items() for word in (score, member)]
        yield flat
