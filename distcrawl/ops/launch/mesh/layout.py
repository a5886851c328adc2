"""Where slots and replicas are (View), and where they should be (Layout). No I/O.

Slots follow the crawl's assignment of buckets to nodes, so a crawler's queues are on its machine.
A machine keeps them on its active server. Its other server is the standby, which replicates the
active server of the machine that joined before it. The oldest machine's standby closes the ring.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from distcrawl.cluster.hashing import assign
from distcrawl.ops.launch.mesh.registry import (
    REGISTRY_GROUP,
    ClusterConfig,
    Machine,
    Registry,
    State,
)
from distcrawl.store.redis.fetchlog import log_partition_of, log_partitions
from distcrawl.store.redis.keys import KeyGroup, bucket_slot, key_groups

READ_VIEW = ("CLUSTER", "NODES")


class Server(NamedTuple):
    id: str
    place: str  # As host:port, with no brackets.
    is_connected: bool
    flags: frozenset[str]
    primary: str | None  # The server that it is a replica of.
    slots: frozenset[int]
    importing: frozenset[int]  # Known only to the server itself.

    @property
    def is_primary(self) -> bool:
        return "master" in self.flags

    @property
    def has_failed(self) -> bool:
        """Most primaries say that it is down, or another server answers at its address."""
        return not self.flags.isdisjoint(("fail", "noaddr"))

    @property
    def is_silent(self) -> bool:
        return self.has_failed or "fail?" in self.flags

    @property
    def may_fail_over(self) -> bool:
        return "nofailover" not in self.flags


class View:
    """The cluster as one server sees it: its reply to CLUSTER NODES."""

    def __init__(self, text: bytes) -> None:
        servers = [_parse(line) for line in text.decode().splitlines()]
        self.servers = {each.id: each for each in servers if "handshake" not in each.flags}
        self.own = next(each for each in servers if "myself" in each.flags)
        self.holders = {slot: server.id for server in servers for slot in server.slots}

    def replicas_of(self, primary: str) -> list[Server]:
        return [server for server in self.servers.values() if server.primary == primary]

    def hears(self, server: str) -> bool:
        return server in self.servers and not self.servers[server].is_silent


def _parse(line: str) -> Server:
    id_, address, flags, primary, _ping, _pong, _epoch, link, *ranges = line.split()
    slots, importing = set[int](), set[int]()
    for word in ranges:
        if "-<-" in word:
            importing.add(int(word[1:].partition("-")[0]))
        elif not word.startswith("["):
            first, _, last = word.partition("-")
            slots.update(range(int(first), int(last or first) + 1))
    return Server(
        id_,
        address.partition("@")[0],
        link == "connected",
        frozenset(flags.split(",")),
        None if primary == "-" else primary,
        frozenset(slots),
        frozenset(importing),
    )


@cache
def groups_by_slot(config: ClusterConfig) -> dict[int, list[KeyGroup]]:
    """The keys in each slot that the cluster serves. Other slots stay unassigned."""
    partitions = log_partitions(config.crawl, config.buckets)
    numbers = {*range(config.buckets), *partitions}
    slots = {REGISTRY_GROUP.slot: [REGISTRY_GROUP]}
    for group in key_groups(config.crawl, max(partitions) + 1):
        if not group.name.isdigit() or int(group.name) in numbers:
            slots.setdefault(group.slot, []).append(group)
    return slots


class Layout(NamedTuple):
    machine_of: dict[str, Machine]  # By server.
    active: dict[str, str | None]  # By machine that stays, oldest first. None: it has no primary.
    slots: dict[int, str]  # The machine that should hold each.

    def wanted_primaries(self) -> dict[str, str | None]:
        """For each standby, the active server that it should replicate, if there is one."""
        ring = [server for server in self.active.values() if server]
        return {
            standby: ring[place - 1] if len(ring) > 1 else None
            for place, active in enumerate(ring)
            for standby in self.machine_of[active].servers
            if standby != active
        }

    def synced_replicas(self, view: View, primary: str, in_sync: Collection[str]) -> list[str]:
        """The primary's replicas that are on other machines and have all of its data."""
        replicas = [each.id for each in view.replicas_of(primary) if each.id in in_sync]
        return [id_ for id_ in replicas if self.machine_of.get(id_) != self.machine_of.get(primary)]


def plan_layout(registry: Registry, view: View, moves: Mapping[int, str]) -> Layout:
    """`moves` are the crawl's moves of buckets by load."""
    known = [m for m in registry.machines.values() if view.servers.keys() >= {*m.servers}]
    machines = [m for m in known if m.state not in (State.JOINING, State.STOPPED)]
    machine_of = {server: m for m in registry.machines.values() for server in m.servers}
    holders = {slot: machine_of[id_] for slot, id_ in view.holders.items() if id_ in machine_of}
    slots = _wanted_slots(registry.config, machines, holders, moves) if machines else {}
    in_place = Counter(view.holders[s] for s, m in holders.items() if slots.get(s) == m.id)

    def active_server(machine: Machine) -> str | None:
        primaries = [server for server in machine.servers if view.servers[server].is_primary]
        return max(
            primaries, key=lambda id_: (in_place[id_], len(view.servers[id_].slots)), default=None
        )

    return Layout(machine_of, {m.id: active_server(m) for m in machines}, slots)


def _wanted_slots(
    config: ClusterConfig,
    machines: Sequence[Machine],
    holders: Mapping[int, Machine],
    moves: Mapping[int, str],
) -> dict[int, str]:
    """Where several key groups share a slot, the later assignment wins."""
    crawl, buckets = config.crawl, config.buckets
    ids, weights = {m.crawler: m.id for m in machines}, {m.crawler: m.weight for m in machines}
    groups = groups_by_slot(config)
    others = [slot for slot in groups if not groups[slot][-1].name.isdigit()]
    others += [bucket_slot(crawl, partition) for partition in log_partitions(crawl, buckets)]
    slots = {s: ids[node] for s, node in zip(others, assign(len(others), weights), strict=True)}
    for slot in others:  # Only the index is spread. The rest has no reason to move.
        is_index = any(group.name.startswith("index") for group in groups[slot])
        if not is_index and holders.get(slot) in machines:
            slots[slot] = holders[slot].id
    for machine in reversed(machines):
        slots[bucket_slot(crawl, log_partition_of(machine.crawler, crawl, buckets))] = machine.id
    for bucket, node in enumerate(assign(buckets, weights, moves)):
        slots[bucket_slot(crawl, bucket)] = ids[node]
    return slots
