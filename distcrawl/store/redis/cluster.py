"""The client for a Redis Cluster: each command goes to the primary of its key's slot.

Invariant: a command is sent again only after a refusal which proves that it did not run. A lost
connection is reported to the caller, as on one server. Each primary has a client of its own, so
one that hangs holds up only the calls that need it.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from redis.crc import key_slot
from redis.exceptions import AskError, ResponseError

from distcrawl.store.base import LeaseLost, StoreUnavailable
from distcrawl.store.redis.client import RedisClient, Replication
from distcrawl.store.redis.endpoint import Address, Endpoint
from distcrawl.store.redis.errors import ShardReplaced, explain
from distcrawl.store.redis.scripts import Command, all_finished
from distcrawl.store.redis.topology import Topology, announced

FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.1
MOVE_TIMEOUTS = 8  # Time-outs for which a call waits for a slot that is being moved.


class ClusterClient:
    """Has RedisClient's interface. A command with no key goes to the server that holds `home`."""

    is_cluster = True

    def __init__(self, endpoint: Endpoint, home: bytes) -> None:
        self.topology = Topology(endpoint)
        self._endpoint = endpoint
        self._home = key_slot(home)
        self._redirections: Counter[int] = Counter()  # By slot.

    @property
    def incarnation(self) -> int:
        return self.topology.incarnation

    @property
    def is_busy(self) -> bool:
        return any(each.is_busy for each in self.topology.clients.values())

    @property
    def run_id(self) -> str:
        """The run_ids of all the primaries."""
        return " ".join(sorted(self.topology.run_ids))

    @property
    def replicas(self) -> Replication:
        """Connected if every primary that has had a replica has one now."""
        watched = [
            each.replicas for each in self.topology.clients.values() if each.replicas.expected
        ]
        return Replication(bool(watched) and all(each.connected for each in watched), bool(watched))

    async def open(self) -> list[str]:
        """Connect, and return warnings about the set-up of the primaries that answer."""
        self.topology.is_open = True
        await self.topology.reread()
        warnings = await all_finished(map(self._warnings_of, sorted(self.topology.slots.primaries)))
        # The servers are mostly set up alike, so each kind of warning is given once.
        by_remedy = {line.rpartition(". ")[2]: line for lines in warnings for line in lines}
        return list(by_remedy.values())

    async def close(self) -> None:
        await self.topology.close()

    async def connect(self) -> None:
        """Bring `run_id` and `incarnation` up to date with what the clients have met."""
        await self._find_holders({self._home})
        if self.topology.needs_check([self._holder(self._home)]):
            await self.topology.check_primaries()

    async def check_primaries(self) -> None:
        """Bring `run_id` and `incarnation` up to date by asking every primary."""
        await self.topology.check_primaries()

    def cursor_scope(self, key: bytes) -> Hashable:
        """Return a value that changes when the key moves, which makes a scan's cursor invalid."""
        slot = key_slot(key)
        return self.topology.slots.holders[slot], self._redirections[slot]

    async def primaries(self) -> list[RedisClient]:
        await self.topology.reread()
        return [self.topology.client(address) for address in self.topology.slots.primaries]

    async def call(
        self,
        commands: Sequence[Command],
        *,
        incarnation: int | None = None,
        replicated: bool = False,
    ) -> list[Any]:
        """Run one pipeline on each primary concerned, concurrently. See RedisClient.call."""
        slots = [self._slot_of(command) for command in commands]
        replies: list[Any] = [None] * len(commands)
        importers: dict[int, Address] = {}  # By command: where ASK has sent it, for one try.
        first_met: dict[str | None, float] = {}  # By kind of refusal.

        async def send(address: Address, share: list[int], trusted: int | None) -> None:
            pipeline: list[Command] = []
            places = []
            for index in share:
                if importers.pop(index, None):
                    pipeline.append(("ASKING",))
                places.append(len(pipeline))
                pipeline.append(commands[index])
            answers = await self._send(address, pipeline, trusted, replicated)
            for index, place in zip(share, places, strict=True):
                replies[index] = answer = answers[place]
                if isinstance(answer, ResponseError):
                    self._check_deadline(answer, address, first_met)
                    if importer := self._follow(answer, address):
                        importers[index] = importer

        unsent, pause = list(range(len(commands))), 0.0
        while unsent:
            await self._find_holders({slots[index] for index in unsent})
            shares: dict[Address, list[int]] = {}
            for index in unsent:
                address = importers.get(index) or self._holder(slots[index])
                shares.setdefault(address, []).append(index)
            if incarnation and self.topology.needs_check(shares.keys() - importers.values()):
                await self.topology.check_primaries()
                continue
            if incarnation not in (None, self.incarnation):
                raise ShardReplaced(self._endpoint.location)
            trusted = self.topology.trusted if incarnation else {}
            await all_finished(send(to, share, trusted.get(to)) for to, share in shares.items())
            if unsent := [index for index in unsent if isinstance(replies[index], ResponseError)]:
                await asyncio.sleep(pause)
                pause = min(max(2 * pause, FIRST_PAUSE), LONGEST_PAUSE)
        return replies

    async def _find_holders(self, slots: set[int]) -> None:
        """Wait until each slot has a holder. The server that was asked may not know it yet."""
        deadline = time.monotonic() + self._endpoint.timeout
        await self.topology.keep_up()
        while not all(map(self.topology.slots.holders.__getitem__, slots)):
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(LONGEST_PAUSE)
            await self.topology.reread()

    async def _send(
        self, address: Address, pipeline: list[Command], trusted: int | None, replicated: bool
    ) -> list[Any]:
        try:
            client = self.topology.client(address)
            answers = await client.call(pipeline, incarnation=trusted, replicated=replicated)
            if replicated and not all(isinstance(answer, ResponseError) for answer in answers):
                await self.topology.confirm_primary(address)
        except StoreUnavailable:
            self.topology.note_error(address)
            raise
        except LeaseLost:
            self.topology.note_error(address)
            raise ShardReplaced(self._endpoint.location) from None
        return answers

    def _follow(self, refusal: ResponseError, address: Address) -> Address | None:
        """Update the topology from a refusal. After ASK, return the server to try next."""
        if isinstance(refusal, AskError):
            self._redirections[refusal.slot_id] += 1
            other = announced(refusal.host, refusal.port, address[0])
            if refusal.status_code == "ASK":
                return other
            self.topology.note_move(refusal.slot_id, other)
        elif refusal.status_code == "NOSCRIPT":
            self.topology.client(address).has_scripts = False
        elif refusal.status_code == "CLUSTERDOWN":
            self.topology.note_error(None)
        return None

    def _check_deadline(
        self, refusal: ResponseError, address: Address, first_met: dict[str | None, float]
    ) -> None:
        """Raise once a call has met a kind of refusal for too long."""
        kind, now = refusal.status_code, time.monotonic()
        limit = self._endpoint.timeout * (1 if kind == "CLUSTERDOWN" else MOVE_TIMEOUTS)
        if now - first_met.setdefault(kind, now) > limit:
            raise explain(refusal, self._endpoint.at(address).location)

    def _slot_of(self, command: Command) -> int:
        if len(command) == 1:
            return self._home
        return key_slot(command[3 if command[0] in ("EVALSHA", "EVAL") else 1])

    def _holder(self, slot: int) -> Address:
        if holder := self.topology.slots.holders[slot]:
            return holder
        raise StoreUnavailable(
            f"No server of the cluster at {self._endpoint.location} holds slot {slot}, which the "
            "crawl needs. Assign it, as with redis-cli --cluster fix."
        )

    async def _warnings_of(self, address: Address) -> list[str]:
        try:
            return await self.topology.client(address).open()
        except StoreUnavailable:
            self.topology.note_error(address)
            return []
