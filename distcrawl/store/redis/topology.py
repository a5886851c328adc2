"""The primaries of a Redis Cluster: which holds each slot, and whether one may have lost writes.

Invariant: `incarnation` grows whenever one server process has replaced another, by a restart or a
failover, and a client is trusted only after that has been checked. A primary that is only added,
or only removed, had its slots moved, and that loses nothing.
"""

import asyncio
import math
import random
import time
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS
from redis.exceptions import RedisError

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis.client import CONFIRM_EVERY, RedisClient
from distcrawl.store.redis.connection import RedisConnection, require_fit_server
from distcrawl.store.redis.endpoint import Address, Endpoint
from distcrawl.store.redis.errors import explain
from distcrawl.store.redis.scripts import all_finished

REREAD_AFTER_MOVE = 1.0  # So that resharding costs one reading a second, not one a slot.
HEAD_START = 0.1  # Of the first server asked. Then twice as many are asked, each time.


@dataclass
class SlotMap:
    holders: list[Address | None] = field(default_factory=lambda: [None] * SLOTS)  # By slot.
    replicas: dict[Address, set[Address]] = field(default_factory=dict)  # Of every holder.

    @property
    def primaries(self) -> set[Address]:
        return set(self.replicas)

    @classmethod
    def parse(cls, ranges: Sequence[Any], asked_host: str) -> "SlotMap":
        """Read the reply to CLUSTER SLOTS."""
        slots = cls()
        for first, last, *servers in ranges:
            primary, *replicas = (
                announced((host or b"").decode(), port, asked_host) for host, port, *_ in servers
            )
            slots.holders[first : last + 1] = [primary] * (last + 1 - first)
            slots.replicas[primary] = set(replicas)
        return slots

    def fill_gaps_from(self, older: "SlotMap", *, but: Collection[Address]) -> None:
        """Keep the older holders of slots that a new server has not heard of yet."""
        if None in self.holders:
            self.holders = [
                new or (None if old in but else old)
                for new, old in zip(self.holders, older.holders, strict=True)
            ]
            for holder in filter(None, set(self.holders)):
                self.replicas.setdefault(holder, older.replicas.get(holder, set()))


def announced(host: str, port: int, asked_host: str) -> Address:
    """An empty or unknown host name in a reply stands for the host that was asked."""
    return (asked_host if host in ("", "?") else host), port


class SingleFlight:
    """Runs its work once for all who call while it runs, even if some of them are cancelled."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._work = work
        self._task: asyncio.Task[None] | None = None

    async def __call__(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
            # Fetches the error, which asyncio would log if every caller had been cancelled.
            self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._task)

    async def cancel(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])


class Topology:
    """The slot map and a client for each primary. ClusterClient tells it what calls have met."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.slots = SlotMap()
        self.incarnation = 0  # 1 from the first check.
        self.run_ids: set[str] = set()  # Of the primaries, at the last check.
        self.trusted: dict[Address, int] = {}  # Their clients' incarnations then.
        self.clients: dict[Address, RedisClient] = {}
        self.is_open = False
        self.reread = SingleFlight(self._reread)
        self.check_primaries = SingleFlight(self._check_primaries)
        self._endpoint = endpoint
        self._checked: set[Address] = set()
        self._reread_at = 0.0
        self._ask_first: Address | None = None
        self._failed: set[Address] = set()  # Asked last.
        self._confirm_at: dict[Address, float] = {}
        self._closings: set[asyncio.Task[None]] = set()

    def client(self, address: Address) -> RedisClient:
        self._require_open()
        if address not in self.clients:
            self.clients[address] = RedisClient(self._endpoint.at(address), is_open=True)
        return self.clients[address]

    async def close(self) -> None:
        self.is_open = False
        await self.check_primaries.cancel()
        await self.reread.cancel()
        for address in list(self.clients):
            self._close_client(address)
        await asyncio.gather(*self._closings)

    async def keep_up(self) -> None:
        self._require_open()
        if time.monotonic() >= self._reread_at:
            await self.reread()

    def needs_check(self, addresses: Collection[Address]) -> bool:
        """Return whether `incarnation` may be out of date for a call to these primaries."""
        is_same = self.slots.replicas.keys() == self._checked
        return not (is_same and all(address in self.trusted for address in addresses))

    def note_move(self, slot: int, holder: Address) -> None:
        self.slots.holders[slot], self._ask_first = holder, holder
        delay = REREAD_AFTER_MOVE if holder in self.slots.replicas else 0.0
        self._reread_at = min(self._reread_at, time.monotonic() + delay)

    def note_error(self, address: Address | None) -> None:
        self._reread_at = 0.0
        if address:
            self.trusted.pop(address, None)
            self._failed.add(address)

    async def confirm_primary(self, address: Address) -> None:
        """After a write, check that a primary with no replica has not been replaced by it."""
        replicas, listed = self.client(address).replicas, self.slots.replicas.get(address, set())
        if replicas.connected or not (replicas.expected or listed):
            self._confirm_at.pop(address, None)
            return
        primaries = self.slots.primaries
        if len(primaries) < 2 or time.monotonic() < self._confirm_at.get(address, 0.0):
            return  # It takes other primaries to vote for a failover.
        others = [*listed, *self._servers(primaries - {address})]
        theirs = (await read_slots(list(map(self._endpoint.at, others)))).primaries
        if address not in theirs and theirs - self._checked:
            raise StoreUnavailable(
                f"Redis at {self._endpoint.at(address).location} has been replaced by its "
                "replica. Wait for the cluster."
            )
        self._confirm_at[address] = time.monotonic() + CONFIRM_EVERY

    async def _reread(self) -> None:
        self._require_open()
        known = self._servers(self.slots.primaries.union(*self.slots.replicas.values()))
        if self._ask_first:
            known.insert(0, self._ask_first)
        self._ask_first = None
        slots = await read_slots(
            [*map(self._endpoint.at, known), *self._endpoint.startup_servers()]
        )
        slots.fill_gaps_from(self.slots, but=self._failed)
        self.slots = slots
        self._reread_at = 0.0 if self._ask_first else math.inf  # A slot has moved meanwhile.

    async def _check_primaries(self) -> None:
        """Read every primary's run_id, and raise `incarnation` if one was replaced."""
        await self.reread()
        primaries = list(self.slots.primaries)
        states = dict(
            zip(primaries, await all_finished(map(self._identify, primaries)), strict=True)
        )
        run_ids = {run_id for run_id, _ in states.values()}
        if not self.run_ids or (run_ids - self.run_ids and self.run_ids - run_ids):
            self.incarnation += 1
        for address in self._checked - states.keys():
            self._close_client(address)
        self.run_ids, self._checked = run_ids, set(states)
        self.trusted = {address: incarnation for address, (_, incarnation) in states.items()}
        self._failed.clear()

    async def _identify(self, address: Address) -> tuple[str, int]:
        client = self.client(address)
        try:
            await client.call([("PING",)])
        except CrawlError:
            self.note_error(address)
            raise
        if not client.run_id:
            raise CrawlError(
                f"Redis at {self._endpoint.location} is a cluster, and denies this user INFO, by "
                "which a restart is noticed. Give it the ACL rule +info."
            )
        return client.run_id, client.incarnation

    def _servers(self, addresses: Collection[Address]) -> list[Address]:
        """Shuffle them, so that a server with a stale map is not always the one asked."""
        return sorted(addresses, key=lambda address: (address in self._failed, random.random()))

    def _close_client(self, address: Address) -> None:
        if client := self.clients.pop(address, None):
            closing = asyncio.create_task(client.close())
            self._closings.add(closing)
            closing.add_done_callback(self._closings.discard)

    def _require_open(self) -> None:
        if not self.is_open:
            raise StoreUnavailable(f"The connection to {self._endpoint.location} is not open.")


async def read_slots(servers: Sequence[Endpoint]) -> SlotMap:
    """Return the first server's answer. If it is slow, ask the next ones too."""
    unasked, errors = list(servers), list[CrawlError]()
    asks: set[asyncio.Task[SlotMap | CrawlError]] = set()
    try:
        while unasked or asks:
            count = max(1, len(asks))
            asks.update(asyncio.create_task(_ask(server)) for server in unasked[:count])
            del unasked[:count]
            done, asks = await asyncio.wait(
                asks, timeout=HEAD_START if unasked else None, return_when=asyncio.FIRST_COMPLETED
            )
            for answer in (ask.result() for ask in done):
                if isinstance(answer, SlotMap):
                    return answer
                errors.append(answer)
    finally:
        for ask in asks:
            ask.cancel()
    raise min(errors, key=lambda error: isinstance(error, StoreUnavailable))


async def _ask(server: Endpoint) -> SlotMap | CrawlError:
    connection = RedisConnection(server)
    try:
        async with asyncio.timeout(max(server.timeout, server.connect_timeout)):
            await connection.open()
            await require_fit_server(connection)
            (ranges,) = await connection.run([("CLUSTER", "SLOTS")])
    except (RedisError, OSError) as error:
        return explain(error, server.location)
    except CrawlError as error:
        return error
    finally:
        await connection.close()
    if not ranges:
        return StoreUnavailable(
            f"Redis at {server.location} is in cluster mode, but knows of no slots. "
            "Form the cluster, as with redis-cli --cluster create."
        )
    return SlotMap.parse(ranges, server.host)
