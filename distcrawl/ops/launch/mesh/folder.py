"""The --dir of `distcrawl node`: its crawler's JOBDIR, its servers' data, and its identity."""

import asyncio
import shutil
import time
from dataclasses import astuple, dataclass, field
from typing import Any

import orjson

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import FORMAT, JobDir, write_whole
from distcrawl.ops import laststatus
from distcrawl.ops.launch.mesh.registry import (
    Address,
    AdminConnections,
    RegistryReader,
    read_secret,
    store_url,
    wrong_secret,
)
from distcrawl.store.base import StoreUnavailable

FAILOVER_TIME = 12.0  # With the default lease.
# The keys of cluster.json, in the order of NodeIdentity's fields. They must not change.
_IDENTITY_KEYS = ("host", "port", "format", "cluster", "pc", "since", "has_crawled", "peers")


class ClusterDown(StoreUnavailable):
    last_status: dict[str, Any] | None = None  # As the folder's node saw it on stopping.


@dataclass
class NodeIdentity:
    host: str
    port: int
    format: int = FORMAT
    cluster: str | None = None  # The id of the cluster that it has created or joined.
    machine: str | None = None  # Its id in the registry. New when its servers start empty.
    since: float = 0.0
    has_crawled: bool = False  # Under this id.
    peers: list[Address] = field(default_factory=list)

    @property
    def listen(self) -> Address:
        return Address(self.host, self.port)


class NodeFolder:
    def __init__(self, job: JobDir) -> None:
        self.job = job
        self.crawler = JobDir(job.folder / "crawler")
        self.servers = [job.folder / f"server-{number}" for number in (1, 2)]
        self.log = job.folder / "node.log"
        self._file = job.folder / "cluster.json"

    @property
    def exists(self) -> bool:
        return self._file.exists()

    def read(self) -> NodeIdentity:
        try:
            saved = orjson.loads(self._file.read_bytes())
            if saved["format"] > FORMAT:
                raise CrawlError(f"{self.job.folder} has a newer format. Upgrade distcrawl.")
            identity = NodeIdentity(*(saved[key] for key in _IDENTITY_KEYS))
            identity.peers = [Address(*peer) for peer in identity.peers]
            return identity
        except (OSError, ValueError, TypeError, KeyError):
            raise CrawlError(
                f"{self._file} is damaged. Keep the folder for its results, and join the cluster "
                "with a new --dir."
            ) from None

    def identity_for(self, listen: Address) -> NodeIdentity:
        """Read the identity, or make a new one. The caller holds the folder's lock."""
        if not self.exists:
            if self.job.state.crawl_id or any(folder.exists() for folder in self.servers):
                raise CrawlError(
                    f"{self.job.folder} holds the data of another command. Choose a new --dir."
                )
            return NodeIdentity(*listen)
        identity = self.read()
        if identity.machine and identity.listen != listen:
            raise CrawlError(
                f"{self.job.folder} holds the share of the node at {identity.listen}. "
                f"Give --listen {identity.listen}, or choose a new --dir."
            )
        identity.host, identity.port = listen
        return identity

    async def running_store_url(self) -> str:
        """Find the cluster through this node's servers, or through the peers that it last knew."""
        identity, secret = self.read(), read_secret()
        nodes = [identity.listen, *identity.peers]
        reader = RegistryReader(admin := AdminConnections(secret, timeout=1.5))
        deadline = time.monotonic() + FAILOVER_TIME
        try:
            while not (registry := await reader.read(nodes, identity.cluster)):
                if not reader.had_answer or time.monotonic() > deadline:
                    break
                await asyncio.sleep(0.3)
        finally:
            await admin.close()
        if registry and reader.holder:
            return store_url([reader.holder, *registry.addresses.values()], secret)
        if reader.refused_by:
            raise wrong_secret(reader.refused_by)
        error = ClusterDown(
            f"The cluster of {self.job.folder} is not running, or most of it is down. Start its "
            "nodes, one with --stay if the crawl is finished, or see what was done with "
            f"`distcrawl report {self.job.folder}`."
        )
        error.last_status = laststatus.read(self.job.folder)
        raise error

    def require_servers(self, identity: NodeIdentity) -> None:
        for folder in self.servers if identity.has_crawled else ():
            if not (folder / "nodes.conf").exists():
                raise CrawlError(
                    f"The server's data in {folder} is missing. Restore it, or keep "
                    f"{self.job.folder} for its results, and join the cluster with a new --dir."
                )

    def clear(self) -> None:
        """Forget a cluster in which the node never crawled, so that the folder is free again."""
        self.empty_servers()
        self._file.unlink(missing_ok=True)

    def save(self, identity: NodeIdentity) -> None:
        saved = dict(zip(_IDENTITY_KEYS, astuple(identity), strict=True))
        try:
            write_whole(self._file, orjson.dumps(saved, default=list))
        except OSError as error:
            raise self.job.unwritable(error) from None

    def empty_servers(self) -> None:
        for folder in self.servers:
            if folder.exists():
                shutil.rmtree(folder)

    def crawler_name(self) -> str:
        """Fix the crawler's name before its first run, so that the registry can list it."""
        self.crawler.acquire()
        try:
            self.crawler.save_state()
        finally:
            self.crawler.release()
        return self.crawler.node
