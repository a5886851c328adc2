"""Copying a stopped crawl from one store to another.

Invariant: the record is written last, so the target holds the whole crawl or none. The source is
only read, so a copy that was cut short can be made again.
"""

import secrets
import tempfile

from distcrawl.core.errors import CrawlError
from distcrawl.store.base import Store
from distcrawl.store.values import Counts, CrawlRecord, Member


async def copy_crawl(source: Store, target: Store, record: CrawlRecord) -> Counts:
    """Replace whatever the target holds with the source's crawl, and return its counts."""
    buckets = range(record.buckets)
    epoch, counts = (await source.list_members()).epoch, await source.counts(buckets)
    total = Counts.total(list(counts.values()))

    await target.delete(record.buckets)
    # First, since seeded chunks with no record are how a node knows of an unfinished move.
    await target.mark_seeded(await source.seeded())
    for bucket in buckets:
        async for piece in source.dump(bucket):
            await target.load(bucket, piece)
    async for pages in source.dump_index():
        await target.load_index(pages)
    await _copy_log(source, target)
    await target.reset_quota(total.fetched)

    if (await source.list_members()).epoch != epoch or await source.counts(buckets) != counts:
        raise CrawlError(
            f"The crawl in {source.location} changed while it was copied. "
            "Stop its nodes, and run the move again."
        )
    await _create(source, target, record)
    await _mark_as_stopped(target, record)
    return total


async def is_further_on(copy: Store, other: Store, record: CrawlRecord) -> bool:
    """Return whether `copy` has work that `other` lacks. If they diverged, both have."""
    buckets = range(record.buckets)
    own, others = await copy.counts(buckets), await other.counts(buckets)
    return any(own[b].added > others[b].added or own[b].settled > others[b].settled for b in own)


async def _copy_log(source: Store, target: Store) -> None:
    position = 0
    while messages := await source.messages(position):
        for message in messages:
            await target.send(message)
        position += len(messages)


async def _create(source: Store, target: Store, record: CrawlRecord) -> None:
    """The seeds pass through a file, since `create` cannot await them one by one."""
    with tempfile.TemporaryFile() as spool:
        sizes = [spool.write(await source.seed_chunk(i)) for i in range(record.seed_chunks)]
        spool.seek(0)
        if await target.create(record, map(spool.read, sizes)) != record:
            raise CrawlError(
                f"Another crawl was started in {target.location} during the move, and is now "
                "mixed with this one. Stop it, and move to an empty store."
            )


async def _mark_as_stopped(target: Store, record: CrawlRecord) -> None:
    """Join and leave, so that the next node resumes the crawl and may change its settings."""
    member = Member("move", secrets.token_hex(8), 1.0)
    await target.join(record.id, member, lease=0.001)
    await target.leave(member)
