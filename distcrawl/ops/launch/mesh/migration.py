"""Moving slots between primaries while the crawl runs: fence, copy, switch, lift the fence.

Invariant: a slot is fenced from before it is copied until every server names the same holder and
the switch can no longer happen. So whichever copy a crash leaves in force has every write. The
fence is part of the data, so it reaches the replicas and the copy. The source keeps its keys until
it hears of the switch.

Keys are copied by DUMP and RESTORE, and very large ones in pieces. MIGRATE cannot be used: with
TLS on the cluster bus, it would speak TLS to the target's plain port.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from distcrawl.ops.launch.mesh.layout import READ_VIEW, View, groups_by_slot
from distcrawl.ops.launch.mesh.registry import (
    COORDINATOR,
    READ_REGISTRY,
    REDIS_ERRORS,
    Registry,
    connect,
    parse_registry,
)
from distcrawl.store.redis.connection import RedisConnection, paired
from distcrawl.store.redis.keys import KeyGroup
from distcrawl.store.redis.scripts import Command, all_finished

logger = logging.getLogger(__name__)

SLOTS_AT_ONCE = 128
SETSLOTS_AT_ONCE = 32  # Within one time-out.
TIME_TO_AGREE = 5.0
MAX_PAUSE = 1.0
COPY_TIME = 0.4  # Commits wait for a fence, so slots that are not copied by then go later.
SMALL_SLOT, LARGE_KEY = 4_000, 4_000_000  # Bytes of memory.
PIECE = 500
ALL_KEYS = 1_000_000

_ADDED_BY = {b"hash": "HSET", b"zset": "ZADD", b"list": "RPUSH"}


class ReconcileAborted(Exception):
    """This round of reconciliation cannot go on. The next one starts from what it finds."""


class CoordinatorSession:
    """The coordinator's connections to all servers, for one round of reconciliation.

    Two coordinators never act at once: each first closes the other's connections on every server
    that it reaches, only then reads their state, and never reconnects within a round.
    """

    def __init__(self, own: str, registry: Registry, secret: str, timeout: float) -> None:
        self.own = own  # The server that holds the registry.
        self.registry = registry
        self.views: dict[str, View] = {}  # Of each server that was reached.
        self._secret = secret
        self._timeout = timeout
        self._connections: dict[str, RedisConnection] = {}

    @property
    def view(self) -> View:
        return self.views[self.own]

    @property
    def views_agree(self) -> bool:
        """Whether the servers that have been introduced agree on who holds each slot."""
        holders, known = self.view.holders, self.view.servers
        return all(view.holders == holders for id_, view in self.views.items() if id_ in known)

    async def acquire(self, view: View) -> None:
        silent = {server.id for server in view.servers.values() if server.is_silent}
        await asyncio.gather(*map(self._acquire, self.registry.addresses.keys() - silent))
        if self.own not in self._connections:
            raise ReconcileAborted("its own server does not answer")
        await self.refresh()

    async def refresh(self) -> None:
        texts = await all_finished(
            connection.run([READ_VIEW]) for connection in self._connections.values()
        )
        for server, (text,) in zip(self._connections, texts, strict=True):
            self.views[server] = View(text)
        for server in self.views.keys() & self.view.servers.keys():
            self.view.servers[server] = self.views[server].own  # Gossip reports roles late.

    async def run(self, server: str, commands: Sequence[Command]) -> list[Any]:
        return await self._connections[server].run(commands)

    async def read_registry(self) -> Registry | None:
        return parse_registry(*await self.run(self.own, [READ_REGISTRY]))

    async def write(self, server: str, commands: Sequence[Command]) -> None:
        """Run the commands, and wait until every replica that could take over has them."""
        *_, info = await self.run(server, [*commands, ("INFO", "replication")])
        eligible = sum(
            r.id in self.views and r.may_fail_over for r in self.view.replicas_of(server)
        )
        if count := max(eligible, info.count(b"state=online")):
            (confirmed,) = await self.run(server, [("WAIT", count, int(self._timeout * 500))])
            if confirmed < count:
                raise ReconcileAborted(f"a replica of {server} does not answer")

    async def release(self) -> None:
        for connection in self._connections.values():
            await connection.close()

    async def _acquire(self, server: str) -> None:
        with suppress(*REDIS_ERRORS):
            address = self.registry.addresses[server]
            connection = await connect(address, self._secret, self._timeout, COORDINATOR)
            try:
                if await connection.run([("CLUSTER", "MYID")]) == [server.encode()]:
                    await connection.run([("CLIENT", "KILL", "USER", COORDINATOR, "SKIPME", "yes")])
                    self._connections[server] = connection
            finally:
                if server not in self._connections:
                    await connection.close()


class SlotMover:
    def __init__(self, session: CoordinatorSession) -> None:
        self._session = session
        self._run = session.run
        self._groups = groups_by_slot(session.registry.config)

    async def move(self, source: str, target: str, slots: Sequence[int]) -> Sequence[int]:
        """Move as many of the slots as one batch allows, at least one. Return the rest."""
        session, batch, started = self._session, slots[:SLOTS_AT_ONCE], time.monotonic()
        await session.write(source, self._fences(batch, target))
        keys = await self._keys_in(source, batch)
        await self._set_slots(target, batch, "IMPORTING", source)
        strays = chain.from_iterable((await self._keys_in(target, batch)).values())
        expected = {key for group in self._groups_in(batch) for key in group.keys}
        await self._run(target, erasing(expected.union(strays).difference(*keys.values())))
        copied = await self._copy_slots(source, target, keys)
        await session.write(target, asking(self._fences(copied, target)))
        await self._set_slots(target, batch[len(copied) :], "STABLE")
        # Taking a slot that is importing makes the target tell all. Each slot is fenced and
        # copied by now, so the switch may stop at any of them.
        await self._set_slots(target, copied, "NODE", target)
        await self._await_agreement(target, copied)
        await self._lift(target, self._groups_in(copied))
        await self._lift(source, self._groups_in(batch[len(copied) :]))
        seconds = time.monotonic() - started
        await self._drop(source, target, {slot: keys[slot] for slot in copied})
        places = (session.registry.addresses[server] for server in (source, target))
        logger.info("Moved %d slots from %s to %s in %.2f s", len(copied), *places, seconds)
        await asyncio.sleep(min(seconds, MAX_PAUSE))  # Give waiting commits their turn.
        return slots[len(copied) :]

    async def end_imports(self) -> None:
        """End the imports of an aborted move. A server ignores gossip about slots it imports."""
        session = self._session
        held = {slot for view in session.views.values() for slot in view.own.slots}
        for server, view in session.views.items():
            # On Valkey a replica shows its primary's imports too, and ends them with it.
            if view.own.is_primary and (importing := view.own.importing):
                strays = await self._keys_in(server, (importing & held) - view.own.slots)
                await self._run(server, erasing(chain.from_iterable(strays.values())))
                await self._set_slots(server, [*importing], "STABLE")

    async def lift_old_fences(self) -> bool:
        """Lift an aborted move's fences, once the views agree. False if some must stay."""
        session, are_lifted = self._session, True
        known = {server for view in session.views.values() for server in view.servers}
        unheard = known - session.views.keys()  # Such a target may have switched.
        for server, view in session.views.items():
            groups = self._groups_in(view.own.slots)
            notes = await self._run(server, [group.read_fence() for group in groups])
            targets = {g: note.decode() for g, note in zip(groups, notes, strict=True) if note}
            await self._lift(server, [g for g, target in targets.items() if target not in unheard])
            are_lifted &= unheard.isdisjoint(targets.values())
        return are_lifted

    def _groups_in(self, slots: Iterable[int]) -> list[KeyGroup]:
        return [group for slot in slots for group in self._groups.get(slot, ())]

    def _fences(self, slots: Iterable[int], target: str) -> list[Command]:
        return [group.fence(target.encode()) for group in self._groups_in(slots)]

    async def _drop(self, source: str, target: str, keys: Mapping[int, list[bytes]]) -> None:
        """Redis 7.0 drops a lost slot's keys from memory, but not from its log or its replica."""
        await self._set_slots(source, [*keys], "IMPORTING", target)
        await self._run(source, erasing(chain.from_iterable(keys.values())))
        await self._set_slots(source, [*keys], "STABLE")

    async def _set_slots(self, server: str, slots: Sequence[int], *state: str) -> None:
        """Valkey waits for its replica at each SETSLOT. Inside MULTI that aborts the server."""
        for start in range(0, len(slots), SETSLOTS_AT_ONCE):
            piece = slots[start : start + SETSLOTS_AT_ONCE]
            await self._run(server, [("CLUSTER", "SETSLOT", slot, *state) for slot in piece])

    async def _await_agreement(self, target: str, slots: Sequence[int]) -> None:
        deadline = time.monotonic() + TIME_TO_AGREE
        while time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            await self._session.refresh()
            if self._session.views_agree:
                if all(self._session.view.holders[slot] == target for slot in slots):
                    return
                break
        raise ReconcileAborted(f"the switch to {target} did not hold")

    async def _lift(self, server: str, groups: Sequence[KeyGroup]) -> None:
        if groups:
            await self._session.write(server, [group.lift() for group in groups])

    async def _keys_in(self, server: str, slots: Collection[int]) -> dict[int, list[bytes]]:
        replies = await self._run(
            server, [("CLUSTER", "GETKEYSINSLOT", s, ALL_KEYS) for s in slots]
        )
        return dict(zip(slots, replies, strict=True))

    async def _copy_slots(
        self, source: str, target: str, keys_by_slot: Mapping[int, list[bytes]]
    ) -> list[int]:
        """Copy the first slot, and as many more as there is time for. Return those."""
        deadline = time.monotonic() + COPY_TIME
        every_key = list(chain.from_iterable(keys_by_slot.values()))
        usages = await self._run(source, [("MEMORY", "USAGE", key) for key in every_key])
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
                done = [key for key in large if await self._copy_in_pieces(source, target, key)]
                await self._copy_keys(source, target, [key for key in keys if key not in done])
            copied.append(slot)
        await self._copy_keys(source, target, small)
        return copied

    async def _copy_keys(self, source: str, target: str, keys: Sequence[bytes]) -> None:
        replies = await self._run(
            source, [(name, key) for key in keys for name in ("PTTL", "DUMP")]
        )
        restores = [
            ("RESTORE", key, 0 if ttl < 0 else ttl + 1, dump, "REPLACE")
            for key, ttl, dump in zip(keys, replies[::2], replies[1::2], strict=True)
            if dump is not None
        ]
        await self._run(target, asking(restores))

    async def _copy_in_pieces(self, source: str, target: str, key: bytes) -> bool:
        """False, with nothing copied, if the key's type is one that never grows large."""
        (kind,) = await self._run(source, [("TYPE", key)])
        if kind not in _ADDED_BY:
            return False
        await self._run(target, erasing([key]))
        async for piece in self._pieces(source, kind, key):
            if piece:
                await self._run(target, asking([(_ADDED_BY[kind], key, *piece)]))
        return True

    async def _pieces(self, source: str, kind: bytes, key: bytes) -> AsyncIterator[list[bytes]]:
        if kind == b"list":
            (length,) = await self._run(source, [("LLEN", key)])
            for start in range(0, length, PIECE):
                yield (await self._run(source, [("LRANGE", key, start, start + PIECE - 1)]))[0]
            return
        scan, cursor = "HSCAN" if kind == b"hash" else "ZSCAN", None
        while cursor != b"0":
            ((cursor, flat),) = await self._run(source, [(scan, key, cursor or 0, "COUNT", PIECE)])
            if kind == b"zset":
                flat = [word for member, score in paired(flat).items() for word in (score, member)]
            yield flat


def asking(commands: Iterable[Command]) -> list[Command]:
    """Wrap commands so that a server which imports their slots accepts them."""
    return [each for command in commands for each in (("ASKING",), command)]


def erasing(keys: Iterable[bytes]) -> list[Command]:
    """Commands that erase keys also from the log and the replica, which UNLINK alone may not."""
    return asking(command for key in keys for command in (("SET", key, ""), ("UNLINK", key)))
