"""A crawl's seeds, packed for the store."""

import asyncio
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import xxhash

from distcrawl.notices import notices

SEEDS_PER_CHUNK = 1000
SEEDS_PER_NOTICE = 250_000


class SeedList(NamedTuple):
    chunks: list[bytes]
    digest: str  # The same for the same seeds, in any order and with any repeats.


async def pack_seeds(urls: Iterable[str]) -> SeedList:
    hashes: set[int] = set()
    chunks: list[bytes] = []
    batch: list[str] = []
    for url in urls:
        if (key := xxhash.xxh3_64_intdigest(url.encode())) not in hashes:
            hashes.add(key)
            batch.append(url)
        if len(batch) == SEEDS_PER_CHUNK:
            chunks.append(_pack(batch))
            batch = []
            if len(hashes) % SEEDS_PER_NOTICE == 0:
                notices.info(f"Reading the seeds: {len(hashes):,} so far.")
            await asyncio.sleep(0)  # Lets Ctrl-C through.
    if batch:
        chunks.append(_pack(batch))
    return SeedList(chunks, f"{len(hashes)}-{sum(hashes) % 2**64:x}")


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
