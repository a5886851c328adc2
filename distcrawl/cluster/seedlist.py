"""A crawl's seeds, packed for the store."""

import asyncio
import os
import zlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import NamedTuple

import xxhash

from distcrawl.core.compactset import CompactSet
from distcrawl.core.notices import notices
from distcrawl.store.base import Store
from distcrawl.store.values import CrawlRecord

SEEDS_PER_CHUNK = 1000
SEEDS_READ_AT_ONCE = 250
SEEDS_PER_NOTICE = 250_000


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
