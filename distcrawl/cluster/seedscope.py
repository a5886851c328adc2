"""What a crawl's seeds open up: its scope, and kinds of private network.

Working it out takes seconds for each million seeds, so a node keeps a long list's in its folder.
That file is only a copy: one that is damaged, or is of another crawl or scope, is made anew.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgpack
from xxhash import xxh3_64_digest

from distcrawl.cluster.seedlist import stored_seeds
from distcrawl.core.compactset import CompactSet
from distcrawl.store.base import Store
from distcrawl.store.values import CrawlRecord
from distcrawl.web.networks import kind_opened_by
from distcrawl.web.scope import Scope
from distcrawl.web.urls import host_of, origin_of

CHUNKS_WORTH_A_FILE = 10


class SeedScope(Scope):
    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self.networks: set[str] = set()

    @classmethod
    async def of(cls, store: Store, record: CrawlRecord, kind: str, copy: Path | None) -> Self:
        """Of the first seeds, not of those added since."""
        scope, label = cls(kind), f"{record.id} {kind}".encode()
        copy = copy if record.seed_chunks >= CHUNKS_WORTH_A_FILE else None
        if copy is None or not await asyncio.to_thread(scope._read, copy, label):
            async for seeds in stored_seeds(store, record):
                scope.add_seeds(seeds)
            if copy:
                await asyncio.to_thread(scope._write, copy, label)
        return scope

    def add_seeds(self, seeds: Iterable[str]) -> None:
        if self.kind != "path":  # A long list often has few sites.
            seeds = {origin_of(url) + "/" for url in seeds}
        for url in seeds:
            self.add(url)
            if kind := kind_opened_by(host_of(url)):
                self.networks.add(kind)

    def _read(self, path: Path, label: bytes) -> bool:
        with suppress(OSError), path.open("rb") as file:
            seal, content = file.read(len(label) + 8), file.read()
            if seal == label + xxh3_64_digest(content):
                shards, self._longest_folder, networks = msgpack.unpackb(content)
                self._roots, self.networks = CompactSet(shards), set(networks)
                return True
        return False

    def _write(self, path: Path, label: bytes) -> None:
        content = msgpack.packb([self._roots.shards, self._longest_folder, list(self.networks)])
        with suppress(OSError), path.open("wb") as file:
            file.writelines([label, xxh3_64_digest(content), content])
