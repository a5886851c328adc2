"""The coordinator brings the cluster in line with its layout.

The machine that holds the registry's slot is the coordinator. Failover is left to Redis Cluster.

Invariant: a round depends only on what it observes, so any machine can take over after any step.
No slot moves, and no replica changes its primary, while a server is out of reach or disagrees,
because a server that missed a move could later undo it.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from distcrawl.core.errors import CrawlError
from distcrawl.ops.launch.mesh.layout import Layout, View, plan_layout
from distcrawl.ops.launch.mesh.migration import CoordinatorSession, ReconcileAborted, SlotMover
from distcrawl.ops.launch.mesh.registry import (
    REDIS_ERRORS,
    REGISTRY_SLOT,
    Address,
    Machine,
    Registry,
    State,
    store_url,
)
from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.keys import key_groups
from distcrawl.store.redis.scripts import Command

logger = logging.getLogger(__name__)

MEMBERS_TIMEOUT = 1.0  # The members' keys may be behind a fence that only a round can lift.
RECHECK = 30.0
MOVING_TIME = 2.0  # Then the next round checks whether the plan still holds.


class DesiredState(NamedTuple):
    """What the crawlers want of the layout."""

    moves: Mapping[int, str]  # Buckets that were moved by load.
    stopping: bool  # Some crawler is stopping.


class Leadership:
    """Runs rounds of Reconcile for as long as this machine is the coordinator."""

    def __init__(self, listen: Address, secret: str, crawl: str, timeout: float) -> None:
        self._secret = secret
        self._timeout = timeout
        self._store = RedisStore(store_url(listen.servers, secret), crawl)
        self._is_store_open = False
        self._desired = DesiredState({}, stopping=False)
        self._task: asyncio.Task[None] | None = None
        self._converged: object = None  # What was observed when a round last found no work.
        self._converged_until = 0.0

    def consider(self, registry: Registry | None, views: Sequence[View]) -> None:
        """Start a round, if this machine is the coordinator and none is under way."""
        if self._task and not self._task.done():
            return
        if self._task:
            self._task.result()
        view = next((view for view in views if REGISTRY_SLOT in view.own.slots), None)
        self._task = None
        if registry and view and view.own.id in registry.addresses:
            self._task = asyncio.create_task(self._round(registry, view))

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        await self._store.close()

    async def _round(self, registry: Registry, view: View) -> None:
        await self._read_desired_state()
        observed = (registry, view.servers, self._desired)
        if observed == self._converged and time.monotonic() < self._converged_until:
            return
        self._converged = None
        session = CoordinatorSession(view.own.id, registry, self._secret, self._timeout)
        try:
            await session.acquire(view)
            if await Reconcile(session, self._desired).run():
                self._converged, self._converged_until = observed, time.monotonic() + RECHECK
        except (ReconcileAborted, *REDIS_ERRORS) as error:
            logger.info("Reconciliation was cut short: %r", error)
        finally:
            await session.release()

    async def _read_desired_state(self) -> None:
        self._desired = self._desired._replace(stopping=True)  # Until the store says otherwise.
        with suppress(CrawlError, TimeoutError):
            async with asyncio.timeout(MEMBERS_TIMEOUT):
                if not self._is_store_open:
                    await self._store.open()
                    self._is_store_open = True
                membership = await self._store.list_members()
            stopping = not all(member.weight for member in membership.members)
            self._desired = DesiredState(membership.moves, stopping)


class Reconcile:
    """One round: compare the servers' state with the layout, and take the next safe step."""

    def __init__(self, session: CoordinatorSession, desired: DesiredState) -> None:
        self._session = session
        self._registry = session.registry
        self._mover = SlotMover(session)
        self._desired = desired
        self._in_sync: set[str] = set()  # Replicas that have all of their primary's data.

    async def run(self) -> bool:
        """True if nothing is left to do until something changes."""
        session, registry, views = self._session, self._registry, self._session.views
        machines = registry.machines.values()
        await self._mover.end_imports()
        if any(v.holders.get(REGISTRY_SLOT, session.own) != session.own for v in views.values()):
            return False  # This machine may have been failed over, and not know it yet.
        if await session.read_registry() != registry:
            return False
        if lost := [m for m in machines if self._is_lost(m)]:
            await self._deregister(lost)
            return False
        removed = {server for m in registry.removed.values() for server in m.servers}
        if orphans := [id_ for id_, view in views.items() if view.own.primary in removed]:
            for orphan in orphans:  # A replica cannot forget its primary, and a fence may wait.
                await self._reset(orphan)
            return False
        are_introduced = await self._introduce(removed)
        await self._allow_failover()
        if not (session.views_agree and await self._mover.lift_old_fences()):
            return False
        if not session.view.servers.keys() & registry.addresses.keys() <= views.keys():
            return False
        states = {m.state for m in machines}
        layout = plan_layout(registry, session.view, self._desired.moves)
        if State.CRAWLING not in states:
            return are_introduced
        if not await self._assign_roles(layout):
            return False
        if State.STOPPING in states or self._desired.stopping:
            return False
        is_placed = await self._move_slots(layout)
        leavers = [m for m in machines if m.state == State.STOPPED]
        if REGISTRY_SLOT in session.view.own.slots:
            await self._deregister([m for m in leavers if self._may_leave(m, layout)])
        return is_placed and are_introduced and not leavers and self._is_replicated(layout)

    def _is_lost(self, machine: Machine) -> bool:
        """It has failed, and every server knows that its replica has taken over any slots."""
        views, known = self._session.views, self._session.view.servers
        return (
            views.keys().isdisjoint(machine.servers)
            and all(known[server].has_failed for server in machine.servers if server in known)
            and all(set(machine.servers).isdisjoint(v.holders.values()) for v in views.values())
        )

    async def _deregister(self, machines: Sequence[Machine]) -> None:
        if machines:
            commands = [command for m in machines for command in m.deregister()]
            await self._session.write(self._session.own, commands)

    async def _introduce(self, removed: set[str]) -> bool:
        """Make each server meet the registered ones and forget the removed. True if all had."""
        session, is_done = self._session, True
        addresses = session.registry.addresses
        for server, view in session.views.items():
            unknown = session.views.keys() - view.servers.keys()
            commands: list[Command] = [("CLUSTER", "MEET", *addresses[id_]) for id_ in unknown]
            commands += [("CLUSTER", "FORGET", id_) for id_ in removed & view.servers.keys()]
            await session.run(server, commands)
            is_done &= not (unknown or removed & view.servers.keys())
        return is_done

    async def _allow_failover(self) -> None:
        """A replica may take over only once it has had all of its present primary's data."""
        for server, view in self._session.views.items():
            if view.own.primary:
                (info,) = await self._session.run(server, [("INFO", "replication")])
                if b"master_link_status:up" in info:
                    self._in_sync.add(server)
                    if not view.own.may_fail_over:
                        await self._session.run(server, [_may_fail_over(True)])
            elif view.own.may_fail_over:
                await self._session.run(server, [_may_fail_over(False)])

    async def _assign_roles(self, layout: Layout) -> bool:
        """Make at most one change, so that each rests on a true view. False if one was made."""
        views = self._session.views
        for machine, server in layout.active.items():
            if server is None:  # Its primary was failed over, and is back as a replica.
                servers = self._registry.machines[machine].servers
                active = layout.active.values()
                await self._reset(min(servers, key=lambda id_: views[id_].own.primary in active))
                return False
        for standby, wanted in layout.wanted_primaries().items():
            own = views[standby].own
            if own.primary == wanted or own.slots or not self._is_dispensable(standby, layout):
                continue
            if wanted is None:
                await self._reset(standby)
                return False
            if wanted in views[standby].servers:
                emptying = [("FLUSHALL",)] * own.is_primary  # An aborted move may have left keys.
                replicate = ("CLUSTER", "REPLICATE", wanted)
                await self._session.run(standby, [_may_fail_over(False), *emptying, replicate])
                return False
        return True

    async def _reset(self, replica: str) -> None:
        """Turn a replica into an empty primary, which the next round introduces again."""
        await self._session.run(replica, [_may_fail_over(False), ("CLUSTER", "RESET", "SOFT")])

    def _is_dispensable(self, replica: str, layout: Layout) -> bool:
        view = self._session.view
        primary = view.servers.get(view.servers[replica].primary or "")
        if primary is None or not primary.slots:
            return True
        synced = layout.synced_replicas(view, primary.id, self._in_sync)
        others = [id_ for id_ in synced if id_ != replica]
        return replica not in synced or any(self._stays(id_, layout) for id_ in others)

    def _stays(self, server: str, layout: Layout) -> bool:
        return server in layout.machine_of and layout.machine_of[server].id in layout.active

    def _may_leave(self, machine: Machine, layout: Layout) -> bool:
        servers = self._session.view.servers
        own, is_last = servers.keys() & machine.servers, len(layout.active) == 1
        return all(
            not servers[s].slots and (is_last or self._is_dispensable(s, layout)) for s in own
        )

    def _is_replicated(self, layout: Layout) -> bool:
        views = self._session.views
        return all(
            views[standby].own.primary == wanted and (wanted is None or standby in self._in_sync)
            for standby, wanted in layout.wanted_primaries().items()
        )

    async def _move_slots(self, layout: Layout) -> bool:
        """True if all slots were in place already."""
        session = self._session
        # Moved last and alone: heartbeats wait for the one, and leadership follows the other.
        alone = (key_groups(self._registry.config.crawl, 0)[0].slot, REGISTRY_SLOT)
        routes: defaultdict[tuple[int, str, str], list[int]] = defaultdict(list)
        for slot, machine in layout.slots.items():
            source, target = session.view.holders[slot], layout.active[machine]
            if target and source != target:
                routes[alone.index(slot) + 1 if slot in alone else 0, source, target].append(slot)
        deadline = time.monotonic() + MOVING_TIME
        servers = session.view.servers
        # The emptiest target first: a primary has a vote in failovers once it has a slot.
        for route in sorted(routes, key=lambda route: (route[0], len(servers[route[2]].slots))):
            _, source, target = route
            is_urgent = source not in layout.active.values()
            if not (is_urgent or layout.synced_replicas(session.view, target, self._in_sync)):
                continue
            slots: Sequence[int] = routes[route]
            while slots and time.monotonic() < deadline:
                slots = await self._mover.move(source, target, slots)
        return not routes


def _may_fail_over(may: bool) -> Command:
    return "CONFIG", "SET", "cluster-replica-no-failover", "no" if may else "yes"
