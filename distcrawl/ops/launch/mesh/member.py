"""One machine's part in the store: its servers, its registry entry, and how it joins and leaves.

Invariant: its servers stay up while another machine is at work, unless their share has been handed
over. Stopping them before that loses nothing, but the cluster takes it for a lost machine.
"""

import asyncio
import math
import secrets
import shlex
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.ops.launch.mesh.coordinator import Leadership
from distcrawl.ops.launch.mesh.folder import NodeFolder, NodeIdentity
from distcrawl.ops.launch.mesh.layout import READ_VIEW, View, groups_by_slot
from distcrawl.ops.launch.mesh.registry import (
    REDIS_ERRORS,
    Address,
    AdminConnections,
    ClusterConfig,
    Machine,
    Registry,
    RegistryReader,
    State,
    require_free,
    wrong_secret,
)
from distcrawl.ops.launch.mesh.servers import LocalServer, require_same_release

TICK = 0.3
TIMEOUT = 3.0
JOIN_TIMEOUT = 15.0  # The first node may have been started a moment later.
LINGER_TIME = 2.5  # For clients to learn that an emptied server is no longer needed.
LEASES_BEFORE_FAILOVER = 6
ALL_AT_ONCE = 2.0  # Machines stopped within this time of each other hand nothing over.
BARRIER_TIMEOUT = 3.0
AT_WORK = (State.JOINING, State.CRAWLING, State.STOPPING)
SAFE = "Any one of the {} PCs may now be lost."


class StartOptions(NamedTuple):
    """The values that a node was started with."""

    join: Address | None
    secret: str
    crawl: str
    buckets: int
    lease: float
    weight: float


class MeshMember:
    """Runs a machine's servers under one registry id. MeshRunner makes a new one to rejoin."""

    def __init__(
        self, folder: NodeFolder, identity: NodeIdentity, options: StartOptions, lock_fd: int
    ) -> None:
        self.state = State.CRAWLING if identity.has_crawled and identity.machine else State.JOINING
        self.registry: Registry | None = None  # As last read.
        self._read_at = time.monotonic()
        self.views: list[View] = []  # Of its own servers.
        self.servers: list[LocalServer] = []
        self._lock_fd = lock_fd
        self._folder = folder
        self._identity = identity
        self._options = options
        self._admin = AdminConnections(options.secret, TIMEOUT)
        self._reader = RegistryReader(self._admin)
        self._orphaned_at: dict[str, float] = {}  # By replica: when its primary failed.

    @property
    def entry(self) -> Machine | None:
        """This machine's entry, as the cluster has it."""
        return self.registry.machines.get(self._identity.machine or "") if self.registry else None

    @property
    def knows_every_slot(self) -> bool:
        slots = groups_by_slot(self.registry.config).keys() if self.registry else None
        return bool(self.views and slots) and all(v.holders.keys() == slots for v in self.views)

    def others(self) -> list[Machine]:
        """The other machines, except those whose servers do not answer."""
        known = self.views[0].servers if self.views else {}
        return [
            m
            for m in (self.registry.machines.values() if self.registry else ())
            if m.id != self._identity.machine
            and not all(server in known and known[server].is_silent for server in m.servers)
        ]

    def others_work(self) -> bool:
        """False too once the registry has been out of reach for longer than a failover takes."""
        is_connected = time.monotonic() - self._read_at < 2 * self._options.lease
        return is_connected and any(m.state in AT_WORK for m in self.others())

    def founder_works(self) -> bool:
        """Until the crawl exists, only the machine that created the cluster holds slots."""
        holders = {server for view in self.views for server in view.holders.values()}
        return any(m.state in AT_WORK and holders.intersection(m.servers) for m in self.others())

    async def hand_over(self) -> None:
        """Return if the others stop too. If they go on, `run` ends once they have the share."""
        if self.state == State.STOPPING:
            await within(ALL_AT_ONCE, lambda: not self.others_work())
        self.state = State.STOPPED
        has_share = any(view.own.slots for view in self.views)
        if has_share and any(m.state == State.CRAWLING for m in self.others()):
            notices.info("Handing this node's share over. Ctrl-C again stops it at once.")
        await within(math.inf, lambda: self.entry and not self.others_work())

    async def await_exit_barrier(self) -> None:
        """Let the others read that all are exiting, since the registry stops with the servers."""
        self.state = State.EXITING

        def all_know() -> bool:
            entries = (self.entry, *self.others())
            return all(m is None or m.state == State.EXITING for m in entries)

        if await within(BARRIER_TIMEOUT, all_know) and self.others():
            await asyncio.sleep(2 * TICK)

    def note_crawling(self) -> None:
        self._identity.has_crawled = True
        self._folder.save(self._identity)
        if self.state == State.JOINING:
            self.state = State.CRAWLING

    async def run(self) -> None:
        """Return once the machine has been deregistered, and has emptied its servers."""
        identity, options = self._identity, self._options
        require_free(identity.listen)
        self._crawler = self._folder.crawler_name()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._admin.close)
            is_founder = await self._find_cluster()
            notices.info(f"Starting this node's servers, at {identity.listen}.")
            cluster = identity.cluster or secrets.token_hex(8)
            for path, address in zip(self._folder.servers, identity.listen.servers, strict=True):
                server = LocalServer(
                    path, address, cluster, options.secret, options.lease, self._lock_fd
                )
                self.servers.append(server)
                stack.callback(server.kill)
                await server.start()
            if is_founder:
                await self._create_cluster(ClusterConfig(cluster, options.crawl, options.buckets))
            leadership = Leadership(identity.listen, options.secret, options.crawl, TIMEOUT)
            stack.push_async_callback(leadership.close)
            while not self._is_deregistered():
                await self._tick()
                leadership.consider(self.registry, self.views)
                await asyncio.sleep(TICK)
            identity.machine = None
            self._folder.save(identity)
            await asyncio.sleep(LINGER_TIME if self.state == State.STOPPED else 0)
        self._folder.empty_servers()

    def _is_deregistered(self) -> bool:
        return self.registry is not None and self._identity.machine in self.registry.removed

    async def _find_cluster(self) -> bool:
        """Resume or join, before any outdated server starts. True if the cluster is to be made."""
        identity = self._identity
        is_founder = identity.cluster is None and self._options.join is None
        if identity.machine and identity.cluster:
            await self._read_registry()
            if not self._is_deregistered():
                self._folder.require_servers(identity)
                return False
            notices.info("This node was given up while it was away. It joins anew.")
        if not is_founder:
            await self._await_admission()
        identity.machine = None
        self._folder.save(identity)
        self._folder.empty_servers()
        identity.machine, identity.since = secrets.token_hex(8), time.time()
        identity.has_crawled = False
        identity.cluster = self.registry.config.id if self.registry else None
        self._folder.save(identity)
        self.state = State.JOINING
        return is_founder

    async def _await_admission(self) -> None:
        """Wait until no machine is listed at this address: new servers would block its failover."""
        identity, join = self._identity, self._options.join
        deadline = time.monotonic() + JOIN_TIMEOUT
        while True:
            registry = await self._read_registry()
            if registry and identity.listen not in (m.listen for m in registry.machines.values()):
                return
            if time.monotonic() > deadline:
                if not (registry or identity.cluster):
                    raise CrawlError(
                        f"No node answers at {join}, or most of its cluster is down. Start that "
                        "node first, or give --join the --listen address of one that runs."
                    )
                earlier = f"the earlier node at {identity.listen} to be given up"
                notices.info(f"Waiting for {earlier if registry else self.awaited_peers()}.")
                deadline = float("inf")
            await asyncio.sleep(TICK)

    def awaited_peers(self) -> str:
        heard = {s.place for view in self.views for s in view.servers.values() if not s.is_silent}
        known = self._identity.peers
        missing = [peer for peer in known if f"{peer.host}:{peer.port}" not in heard]
        peers = ", ".join(map(str, missing or known))
        return f"the cluster's other nodes ({peers or self._options.join})"

    async def _create_cluster(self, config: ClusterConfig) -> None:
        address = self.servers[0].address
        await self._admin.run(address, ("CLUSTER", "ADDSLOTS", *groups_by_slot(config)))
        while self._identity.cluster is None:
            await asyncio.sleep(0.05)
            with suppress(*REDIS_ERRORS):  # A new primary takes no writes at first.
                await self._admin.run(address, config.record())
                self._identity.cluster = config.id
        self._folder.save(self._identity)

    async def _read_registry(self) -> Registry | None:
        identity, reader, join = self._identity, self._reader, self._options.join
        own = identity.listen.servers if self.views else ()
        peers = [*filter(None, [join]), *identity.peers]
        registry = await reader.read([*own, *peers], identity.cluster)
        if self.registry is None and registry is None:
            if reader.refused_by:
                raise wrong_secret(reader.refused_by)
            if join and reader.foreign == join:
                raise CrawlError(
                    f"{self._folder.job.folder} is of another cluster than the node at {join}. "
                    "Choose a new --dir. If it is that node whose folder was lost, stop it, and "
                    "give it a new --dir and --join."
                )
        if registry:
            if (crawl := registry.config.crawl) != self._options.crawl:
                raise CrawlError(
                    f"The cluster runs the crawl {crawl}, not {self._options.crawl}. "
                    "Give every node the same spider and -a crawl=NAME."
                )
            if self.registry is None and reader.holder:
                try:
                    await require_same_release(self._admin, reader.holder)
                except REDIS_ERRORS:
                    return None
            self.registry, self._read_at = registry, time.monotonic()
            peers = [m.listen for m in registry.machines.values() if m.id != identity.machine]
            if peers != identity.peers:  # Saved at once: the node that --join names may be lost.
                identity.peers = peers
                self._folder.save(identity)
        return registry

    async def _tick(self) -> None:
        for server in self.servers:
            if server.has_ended:  # If it keeps ending, as on a full disk, its replica takes over.
                await server.restart(max_failures=3)
        with suppress(*REDIS_ERRORS):
            texts = [await self._admin.run(server.address, READ_VIEW) for server in self.servers]
            self.views = [View(text) for (text,) in texts]
            await self._force_overdue_failovers()
            is_registered = await self._read_registry() and not self._is_deregistered()
            if is_registered and self._reader.holder and self.entry != (entry := self._own_entry()):
                await self._admin.run(self._reader.holder, entry.record())

    def _own_entry(self) -> Machine:
        own, weight = self._identity, self._options.weight
        assert own.machine
        ids = tuple(server.id for server in self.servers)
        return Machine(own.machine, *own.listen, ids, self._crawler, weight, own.since, self.state)

    async def _force_overdue_failovers(self) -> None:
        """A restarted replica never takes over by itself, so force it once its primary is late."""
        for server, view in zip(self.servers, self.views, strict=True):
            primary = view.servers.get(view.own.primary or "")
            if not (primary and primary.has_failed and primary.slots):
                self._orphaned_at.pop(server.id, None)
                continue
            waited = time.monotonic() - self._orphaned_at.setdefault(server.id, time.monotonic())
            if waited > LEASES_BEFORE_FAILOVER * self._options.lease:
                self._orphaned_at[server.id] += self._options.lease
                counts = (("CLUSTER", "COUNTKEYSINSLOT", slot) for slot in primary.slots)
                if any(await self._admin.run(server.address, *counts)):  # Else it never synced.
                    await self._admin.run(server.address, ("CLUSTER", "FAILOVER", "FORCE"))


async def within(seconds: float, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(TICK / 3)
    return True


async def report_membership(member: MeshMember, folder: Path) -> None:
    """Tell the operator who has left, and when a loss could be survived. Runs until cancelled."""
    listed: dict[str, Machine] = {}
    told = 0
    while True:
        await asyncio.sleep(TICK)
        registry, entry = member.registry, member.entry
        if not (registry and entry and member.state == entry.state == State.CRAWLING):
            continue
        for machine in [registry.removed[id_] for id_ in listed if id_ in registry.removed]:
            _report_departure(machine, folder)
        listed = {  # One that was refused goes from joining to stopped, and is not reported.
            id_: m
            for id_, m in registry.machines.items()
            if id_ in listed or m.state not in (State.JOINING, State.STOPPED)
        }
        if member.views and told != len(listed) and survives_any_loss(registry, member.views[0]):
            told = len(listed)
            notices.info(SAFE.format(told))
        elif told != len(listed):
            told = 0


def survives_any_loss(registry: Registry, view: View) -> bool:
    """Each machine's share has a replica elsewhere, and the other primaries are a majority."""
    machines = [m for m in registry.machines.values() if m.state != State.JOINING]
    if len(machines) < 3 or not all(view.hears(server) for m in machines for server in m.servers):
        return False
    for machine in machines:
        if not all(view.servers[server].is_connected for server in machine.servers):
            return False
        primaries = [server for server in machine.servers if view.servers[server].slots]
        if len(primaries) != 1 or not any(
            replica.may_fail_over and replica.id not in machine.servers
            for replica in view.replicas_of(primaries[0])
        ):
            return False
    return True


def _report_departure(machine: Machine, folder: Path) -> None:
    if machine.state == State.STOPPED:
        notices.info(f"The node at {machine.listen} has left.")
    else:
        notices.warning(
            f"The node at {machine.listen} is lost, and the others take its share. Its results "
            "stay in its folder. If that is gone for good, run: "
            f"distcrawl refetch {machine.listen} --job {shlex.quote(str(folder))}"
        )
