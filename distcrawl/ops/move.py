"""`distcrawl move`: copying a stopped crawl from one store to another.

Invariant: the record is written last, so the target holds the whole crawl or none. The source is
only read, so a copy that was cut short can be made again.
"""

import asyncio
import secrets
import shlex
import tempfile
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from distcrawl.cluster.config import WEB
from distcrawl.cluster.crawl import Crawl
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, is_supervised
from distcrawl.ops.target import Place, crawl_name, existing_job, open_store
from distcrawl.store.base import Store
from distcrawl.store.sqlite import SqliteStore
from distcrawl.store.values import Counts, CrawlRecord, Member

LEASE_WAIT = 12.0  # A little over the default CLUSTER_LEASE.


async def choose_direction(folder: Path, url: str, name: str | None) -> str:
    job = JobDir(folder)
    job.read_state()
    name = crawl_name(job, name)
    async with open_store(url, name) as store:
        on_redis = await store.describe() is not None
    in_folder = bool(job.state.crawl_id) and not job.state.shared
    if on_redis == in_folder:
        who = f"Both {folder} and" if on_redis else f"Neither {folder} nor"
        raise CrawlError(
            f"{who} {store.location} {'have' if on_redis else 'has'} a current crawl {name}. "
            "Check them and --crawl, or say which way with --to redis or --to job."
        )
    return "job" if on_redis else "redis"


async def move(
    source: Place, target: Place, name: str | None, warn: Callable[[str], None], *, force: bool
) -> list[str]:
    """Copy the crawl, and return lines that say what was done and how to resume."""
    if len({p.resolve() if isinstance(p, Path) else p for p in (source, target)}) == 1:
        raise CrawlError("SOURCE and TARGET are the same. Name another target.")
    from_job = existing_job(source) if isinstance(source, Path) else None
    to_job = JobDir(target) if isinstance(target, Path) else None
    if to_job:
        to_job.read_state()
    name = crawl_name(from_job or to_job, name)
    async with AsyncExitStack() as stack:
        if from_job:
            if not (from_job.store.exists() or is_supervised(from_job)):
                raise CrawlError(
                    f"{source} holds no copy of its crawl. Give the Redis that it ran on as SOURCE."
                )
            from_job.acquire()
            stack.callback(from_job.release)
        origin = await stack.enter_async_context(open_store(from_job or str(source), name))
        if (record := await origin.describe()) is None:
            raise CrawlError(f"{origin.location} holds no crawl {name}. Check the place.")
        await _require_stopped(origin, warn, is_held=from_job is not None)

        if to_job:
            to_job.acquire()
            stack.callback(to_job.release)
            if to_job.state.crawl_id not in (None, record.id):
                raise CrawlError(f"{target} belongs to another crawl. Choose a new folder.")
        is_file = to_job is not None and not is_supervised(to_job)
        async with open_store(to_job or str(target), name) as destination:
            await _require_replaceable(destination, origin, record, name, force=force)
            await _require_stopped(destination, warn, is_held=to_job is not None)
            if not is_file:
                counts = await copy_crawl(origin, destination, record)
        if to_job and is_file:
            counts = await _copy_to_file(origin, to_job.store, record, name)

        was_stale = from_job is not None and from_job.state.shared
        if job := to_job or from_job:
            job.state.crawl, job.state.crawl_id, job.state.shared = name, record.id, not to_job
            job.save_state()
    return [
        f"Moved the crawl {name} from {origin.location} to {destination.location}: "
        f"{counts.fetched:,} fetched, {counts.queued:,} queued, {counts.failed:,} failed.",
        *[f"That is the crawl as it was when it last left {source}."] * was_stale,
        *_next_steps(from_job, to_job, origin, destination, name, Crawl(origin, record).protocol),
    ]


async def _require_stopped(store: Store, warn: Callable[[str], None], *, is_held: bool) -> None:
    """The members of a folder's own store are dead once we hold the folder."""
    membership = first = await store.list_members()
    if is_held:
        for member in membership.members:
            await store.leave(member)
        return
    started = time.monotonic()
    has_warned = False
    while membership.members:
        waited = time.monotonic() - started
        if waited > LEASE_WAIT or not membership.statuses.items() <= first.statuses.items():
            raise CrawlError(
                f"The crawl in {store.location} is running, on "
                f"{', '.join(member.node for member in membership.members)}. Stop its nodes first; "
                "one that was killed counts as running until its CLUSTER_LEASE is over."
            )
        if waited > 1.5 and not has_warned:
            warn("Waiting to see whether the crawl's silent nodes are dead.")
            has_warned = True
        await asyncio.sleep(0.2)
        membership = await store.list_members()


async def _require_replaceable(
    target: Store, source: Store, record: CrawlRecord, name: str, *, force: bool
) -> None:
    if (existing := await target.describe()) is None:
        return
    if existing.id != record.id:
        raise CrawlError(
            f"{target.location} holds another crawl named {name}. "
            "Choose a new folder, or another Redis database, such as redis://server/1."
        )
    if source.shared and target.shared and await _is_one_store(source, target):
        raise CrawlError("SOURCE and TARGET are the same Redis. Name another target.")
    if not force and await is_further_on(target, source, record):
        raise CrawlError(
            f"The copy of this crawl in {target.location} has work that the one in "
            f"{source.location} lacks. Move the other way, or overwrite it with --force."
        )


async def _is_one_store(source: Store, target: Store) -> bool:
    """Two URLs can lead to one server, where replacing the target would delete the source."""
    lock = secrets.token_hex(8)
    await source.take_addresses({lock: "source"}, LEASE_WAIT)
    return (await target.take_addresses({lock: "target"}, 0.001))[lock] > 0


async def _copy_to_file(source: Store, path: Path, record: CrawlRecord, name: str) -> Counts:
    """Write a temporary file first, so that an older backup lasts until the new one is whole."""
    draft = path.with_suffix(".draft")
    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    store = SqliteStore(draft, name)
    await store.open()
    try:
        counts = await copy_crawl(source, store, record)
    finally:
        await store.close()
    if Path(f"{path}-wal").exists():  # It would be applied to the new file.
        raise CrawlError(f"Another program has {path} open. Close it, and run the move again.")
    draft.replace(path)
    return counts


def _next_steps(
    from_job: JobDir | None,
    to_job: JobDir | None,
    source: Store,
    target: Store,
    name: str,
    protocol: str,
) -> list[str]:
    job = to_job or from_job
    spider = "site" if protocol == WEB else protocol
    program = "up" if job and is_supervised(job) else "crawl"
    words = ["distcrawl", program, spider]
    words += ["-a", f"crawl={name}"] * (name != spider)
    words += ["-s", f"JOBDIR={job.folder if job else 'job'}"]
    words += ["-s", f"REDIS_URL={target.location}"] * (not to_job)
    lines = [f"To resume: {shlex.join(words)}"]
    if not to_job:
        lines.append("Other nodes join with the same command and a JOBDIR of their own.")
        lines.append("If Redis has a password, put it back into the URL.")
    if from_job and not to_job:
        lines.append(f"{from_job.folder} keeps its results, and its copy of the crawl as a backup.")
    else:
        lines.append(
            f"{source.location} keeps its copy: go on with only one of the two. "
            "Results stay in the folders of the nodes that fetched them."
        )
    return lines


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
    position = 0
    while messages := await source.messages(position):
        for message in messages:
            await target.send(message)
        position += len(messages)
    await target.reset_quota(total.fetched)

    if (await source.list_members()).epoch != epoch or await source.counts(buckets) != counts:
        raise CrawlError(
            f"The crawl in {source.location} changed while it was copied. "
            "Stop its nodes, and run the move again."
        )
    await _create(source, target, record)
    # Join and leave, so that the next node resumes the crawl and may change its settings.
    member = Member("move", secrets.token_hex(8), 1.0)
    await target.join(record.id, member, lease=0.001)
    await target.leave(member)
    return total


async def is_further_on(copy: Store, other: Store, record: CrawlRecord) -> bool:
    """Return whether `copy` has work that `other` lacks. If they diverged, both have."""
    buckets = range(record.buckets)
    own, others = await copy.counts(buckets), await other.counts(buckets)
    return any(own[b].added > others[b].added or own[b].settled > others[b].settled for b in own)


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
