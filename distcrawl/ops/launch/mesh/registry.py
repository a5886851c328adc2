"""The registry of the cluster's machines. It is one hash, stored in the cluster itself.

Invariant: a machine empties its servers only when it finds itself deregistered, and it is
deregistered only when they hold no slot. Each machine writes its own entry until it reads it
back, so an entry that a failover or a slot move has lost comes back.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

import orjson
from redis.crc import key_slot
from redis.exceptions import AuthenticationError, ClusterDownError, MovedError

from distcrawl.ops.launch.mesh.connections import REDIS_ERRORS, Address, AdminConnections
from distcrawl.store.redis.connection import paired
from distcrawl.store.redis.keys import KeyGroup
from distcrawl.store.redis.scripts import Command

REGISTRY_KEY = b"distcrawl:{nodes}:roll"
REGISTRY_SLOT = key_slot(REGISTRY_KEY)
REGISTRY_GROUP = KeyGroup("roll", REGISTRY_SLOT, (REGISTRY_KEY,), REGISTRY_KEY)
READ_REGISTRY = ("HGETALL", REGISTRY_KEY)

# Stored names, which must not change: the hash's fields, and the JSON keys of their values.
_CONFIG, _PRESENT, _REMOVED = b"charter", b"pc ", b"gone "
_CONFIG_KEYS = ("id", "crawl", "buckets")
_MACHINE_KEYS = ("id", "host", "port", "servers", "crawler", "weight", "since", "state")


class State(StrEnum):
    JOINING = "joining"  # It gets no share until its crawler has been accepted.
    CRAWLING = "crawling"
    FINISHED = "finished"  # Its crawler has seen the crawl's end.
    STOPPING = "stopping"  # No slot moves meanwhile, since all machines may be stopping.
    STOPPED = "stopped"  # It hands its share over, if other machines still crawl.
    EXITING = "exiting"  # It has seen that no machine crawls any more.


class ClusterConfig(NamedTuple):
    """The values that are fixed when the cluster is created."""

    id: str
    crawl: str
    buckets: int

    def record(self) -> Command:
        return "HSET", REGISTRY_KEY, _CONFIG, _dump(_CONFIG_KEYS, self)


class Machine(NamedTuple):
    """One `distcrawl node`: a crawler and two servers."""

    id: str
    host: str
    port: int
    servers: tuple[str, ...]  # Their ids, in the order of their ports.
    crawler: str  # The crawler's node name.
    weight: float
    since: float
    state: State

    @property
    def listen(self) -> Address:
        return Address(self.host, self.port)

    def record(self) -> Command:
        return "HSET", REGISTRY_KEY, _PRESENT + self.id.encode(), _dump(_MACHINE_KEYS, self)

    def deregister(self) -> list[Command]:
        removed = ("HSET", REGISTRY_KEY, _REMOVED + self.id.encode(), _dump(_MACHINE_KEYS, self))
        return [removed, ("HDEL", REGISTRY_KEY, _PRESENT + self.id.encode())]


class Registry(NamedTuple):
    config: ClusterConfig
    machines: dict[str, Machine]  # By id, the oldest first.
    removed: dict[str, Machine]

    @property
    def addresses(self) -> dict[str, Address]:
        """The address of each server, by its id."""
        return {
            server: address
            for m in self.machines.values()
            for server, address in zip(m.servers, m.listen.servers, strict=True)
        }


def parse_registry(reply: list[bytes]) -> Registry | None:
    """Parse the reply to READ_REGISTRY. None means that the cluster is still being created."""
    fields = paired(reply)
    if _CONFIG not in fields:
        return None
    removed = _machines(fields, _REMOVED)
    present = {id_: m for id_, m in _machines(fields, _PRESENT).items() if id_ not in removed}
    return Registry(ClusterConfig(*_load(_CONFIG_KEYS, fields[_CONFIG])), present, removed)


def _machines(fields: Mapping[bytes, bytes], prefix: bytes) -> dict[str, Machine]:
    stored = [Machine(*_load(_MACHINE_KEYS, fields[f])) for f in fields if f.startswith(prefix)]
    stored.sort(key=lambda m: (m.since, m.id))
    return {m.id: m._replace(servers=tuple(m.servers), state=State(m.state)) for m in stored}


def _dump(keys: Iterable[str], values: Iterable[object]) -> bytes:
    return orjson.dumps(dict(zip(keys, values, strict=True)))


def _load(keys: Iterable[str], text: bytes) -> list[Any]:
    saved = orjson.loads(text)
    return [saved[key] for key in keys]


class RegistryReader:
    """Finds the registry by following redirects. Its attributes describe the last attempt."""

    def __init__(self, admin: AdminConnections) -> None:
        self.holder: Address | None = None  # The server that gave the registry.
        self.refused_by: Address | None = None  # A server that refused the secret.
        self.foreign: Address | None = None  # A server of another cluster.
        self.had_answer = False  # A server answered, but not with the registry.
        self._admin = admin

    async def read(self, servers: Iterable[Address], cluster: str | None) -> Registry | None:
        """Try the servers in turn. `cluster`, if given, is the id that the cluster must have."""
        self.refused_by = self.foreign = None
        self.had_answer = False
        tried: set[Address] = set()
        for first in (self.holder, *servers):
            address = first
            while address and address not in tried:
                tried.add(address)
                registry, further = await self._ask(address)
                if registry and cluster in (None, registry.config.id):
                    self.holder = address
                    return registry
                self.foreign = first if registry else self.foreign
                address = further
        self.holder = None
        return None

    async def _ask(self, address: Address) -> tuple[Registry | None, Address | None]:
        with suppress(*REDIS_ERRORS):
            try:
                return parse_registry(*await self._admin.run(address, READ_REGISTRY)), None
            except ClusterDownError:
                self.had_answer = True
            except MovedError as moved:
                self.had_answer = True
                return None, Address(moved.host, moved.port) if moved.port else None
            except AuthenticationError:
                self.refused_by = address
        return None, None
