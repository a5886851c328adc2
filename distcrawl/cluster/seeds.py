"""A crawl's seeds, packed for the store, and the scope that they open.

The scope takes seconds for each million seeds, so a node keeps that of a long list in its folder.
That file is only a copy: one that is damaged, or is of another crawl or scope, is made anew.
"""

import asyncio
import os
import zlib
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgpack
import xxhash
from xxhash import xxh3_64_digest

from distcrawl.core.compactset import CompactSet
from distcrawl.core.notices import notices
from distcrawl.store.base import Store
from distcrawl.store.values import CrawlRecord
from distcrawl.web.networks import kind_opened_by
from distcrawl.web.scope import Scope
from distcrawl.web.urls import host_of, origin_of

SEEDS_PER_CHUNK = 1000
SEEDS_READ_AT_ONCE = 250
SEEDS_PER_NOTICE = 250_000

CHUNKS_WORTH_A_FILE = 10


class SeedList(NamedTuple):
    chunks: list[bytes]
    digest: str  # The same for the same seeds, in any order and with any repeats.


class SeedDigest:
    def __init__(self) -> None:
        self.count = self._sum = 0
        self._seen = CompactSet()

    def add(self, url: str) -> bool:
        """True if it is no repeat."""
        if is_new := self._seen.add(url):
            self.count += 1
            self._sum += xxhash.xxh3_64_intdigest(url.encode())
        return is_new

    def __str__(self) -> str:
        return f"{self.count}-{self._sum % 2**64:x}"


async def pack_seeds(urls: Iterable[str]) -> SeedList:
    digest, chunks, batch = SeedDigest(), [], []
    for number, url in enumerate(urls, 1):
        if digest.add(url):
            batch.append(url)
        if len(batch) == SEEDS_PER_CHUNK:
            chunks.append(_pack(batch))
            batch = []
            if digest.count % SEEDS_PER_NOTICE == 0:
                notices.info(f"Reading the seeds: {digest.count:,} so far.")
        if number % SEEDS_READ_AT_ONCE == 0:
            await asyncio.sleep(0)  # Lets Ctrl-C through.
    if batch:
        chunks.append(_pack(batch))
    return SeedList(chunks, str(digest))


async def stored_seeds(store: Store, record: CrawlRecord) -> AsyncIterator[list[str]]:
    for index in range(record.seed_chunks):
        yield unpack_seeds(await store.seed_chunk(index))
        await asyncio.sleep(0)


def _pack(urls: list[str]) -> bytes:
    return zlib.compress("\n".join(urls).encode(), 1)


def unpack_seeds(chunk: bytes) -> list[str]:
    return zlib.decompress(chunk).decode().split("\n")


def stamp_of(source: str | None) -> str | None:
    """Of a seeds file's bytes, so that a resume need not parse them again. Else None."""
    if not (source and os.path.isfile(source) and os.access(source, os.R_OK)):  # noqa: PTH113
        return None
    digest = xxhash.xxh3_128()
    with Path(source).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class SeedScope(Scope):
    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self.networks: set[str] = set()

    @classmethod
    async def of(cls, store: Store, record: CrawlRecord, kind: str, copy: Path | None) -> Self:
        """Of the first seeds, not of those added since."""
        scope, label = cls(kind), f"{record.id} {kind} 2".encode()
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
