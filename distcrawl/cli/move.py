"""`distcrawl move`."""

import os
import shlex
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable
from distcrawl.ops import target as places
from distcrawl.ops.target import Place, target_options

if TYPE_CHECKING:
    from distcrawl.core.jobdir import JobDir
    from distcrawl.store.base import Store
    from distcrawl.store.values import Counts, CrawlRecord

LEASE_WAIT = 12.0  # A little over the default CLUSTER_LEASE.
USAGE = "Give SOURCE and TARGET, as in `distcrawl move job redis://server`, or --job and --redis."


@click.command()
@click.argument("words", nargs=-1, metavar="[SOURCE TARGET]")
@target_options
@click.option("--to", type=click.Choice(["redis", "job"]), help="With --job and --redis: the way.")
@click.option("--force", is_flag=True, help="Overwrite a copy of the crawl that is further on.")
def move(
    words: tuple[str, ...],
    redis: str | None,
    job: str | None,
    crawl: str | None,
    to: str | None,
    force: bool,
) -> None:
    """Take a stopped crawl from a JOBDIR to a Redis, or back.

    SOURCE and TARGET are each a JOBDIR or a Redis URL. The source keeps its copy, so this is also
    how to make a backup. Results stay in the folders of the nodes that fetched them.

    \b
    distcrawl move job redis://server       # grow from one PC to many
    distcrawl move redis://server backup    # a backup, or back to one PC
    distcrawl move --job job --redis redis://server --to job
    """
    import asyncio

    if len(words) == 2 and not (redis or job or to):
        source, target = map(places.place_of, words)
    elif job and not words and (url := redis or os.environ.get(places.REDIS_VARIABLE)):
        if not isinstance(folder := places.place_of(job), Path):
            raise CrawlError("--job takes a folder. Give a URL to --redis.")
        way = to or asyncio.run(_choose_way(folder, url, crawl))
        source, target = (folder, url) if way == "redis" else (url, folder)
    else:
        raise CrawlError(USAGE)
    if len({p.resolve() if isinstance(p, Path) else p for p in (source, target)}) == 1:
        raise CrawlError("SOURCE and TARGET are the same. Name another target.")
    try:
        lines = asyncio.run(_move(source, target, crawl, force=force))
    except OSError as error:
        raise CrawlError(f"The move is incomplete: {error}. Mend that, and run it again.") from None
    for line in lines:
        click.echo(printable(line))


async def _choose_way(folder: Path, url: str, name: str | None) -> str:
    from distcrawl.core.jobdir import JobDir

    job = JobDir(folder)
    job.read_state()
    name = places.crawl_name(job, name)
    async with places.open_store(url, name) as store:
        on_redis = await store.describe() is not None
    in_folder = bool(job.state.crawl_id) and not job.state.shared
    if on_redis == in_folder:
        who = f"Both {folder} and" if on_redis else f"Neither {folder} nor"
        raise CrawlError(
            f"{who} {store.location} {'have' if on_redis else 'has'} a current crawl {name}. "
            "Check them and --crawl, or say which way with --to redis or --to job."
        )
    return "job" if on_redis else "redis"


async def _move(source: Place, target: Place, name: str | None, *, force: bool) -> list[str]:
    from distcrawl.cluster.crawl import Crawl
    from distcrawl.core.jobdir import JobDir
    from distcrawl.store.move import copy_crawl

    from_job = places.existing_job(source) if isinstance(source, Path) else None
    to_job = JobDir(target) if isinstance(target, Path) else None
    if to_job:
        to_job.read_state()
    name = places.crawl_name(from_job or to_job, name)
    async with AsyncExitStack() as stack:
        if from_job:
            if not (from_job.store.exists() or places.has_private_redis(from_job)):
                raise CrawlError(
                    f"{source} holds no copy of its crawl. Give the Redis that it ran on as SOURCE."
                )
            _hold(from_job, stack)
        origin = await stack.enter_async_context(places.open_store(from_job or str(source), name))
        if (record := await origin.describe()) is None:
            raise places.no_such_crawl(origin, name)
        await _require_stopped(origin, is_held=from_job is not None)

        if to_job:
            _hold(to_job, stack)
            if to_job.state.crawl_id not in (None, record.id):
                raise CrawlError(f"{target} belongs to another crawl. Choose a new folder.")
        is_file = to_job is not None and not places.has_private_redis(to_job)
        async with places.open_store(to_job or str(target), name) as destination:
            await _require_replaceable(destination, origin, record, name, force=force)
            await _require_stopped(destination, is_held=to_job is not None)
            if not is_file:
                tally = await copy_crawl(origin, destination, record)
        if to_job and is_file:
            tally = await _copy_to_file(origin, to_job.store, record, name)

        was_stale = from_job is not None and from_job.state.shared
        if home := to_job or from_job:
            home.state.crawl, home.state.crawl_id, home.state.shared = name, record.id, not to_job
            home.save_state()
    return [
        f"Moved the crawl {name} from {origin.location} to {destination.location}: "
        f"{tally.fetched:,} fetched, {tally.queued:,} queued, {tally.failed:,} failed.",
        *[f"That is the crawl as it was when it last left {source}."] * was_stale,
        *_next_steps(from_job, to_job, origin, destination, name, Crawl(origin, record).protocol),
    ]


def _hold(job: "JobDir", stack: AsyncExitStack) -> None:
    job.acquire()
    stack.callback(job.release)


async def _require_stopped(store: "Store", *, is_held: bool) -> None:
    """The members of a folder's own store are dead once we hold the folder."""
    import asyncio

    roster = first = await store.list_members()
    if is_held:
        for member in roster.members:
            await store.leave(member)
        return
    started = time.monotonic()
    has_told = False
    while roster.members:
        waited = time.monotonic() - started
        if waited > LEASE_WAIT or not roster.statuses.items() <= first.statuses.items():
            raise CrawlError(
                f"The crawl in {store.location} is running, on "
                f"{', '.join(member.node for member in roster.members)}. Stop its nodes first; "
                "one that was killed counts as running until its CLUSTER_LEASE is over."
            )
        if waited > 1.5 and not has_told:
            click.echo("Waiting to see whether the crawl's silent nodes are dead.", err=True)
            has_told = True
        await asyncio.sleep(0.2)
        roster = await store.list_members()


async def _require_replaceable(
    target: "Store", source: "Store", record: "CrawlRecord", name: str, *, force: bool
) -> None:
    from distcrawl.store.move import is_further_on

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


async def _is_one_store(source: "Store", target: "Store") -> bool:
    """Two URLs can lead to one server, where replacing the target would delete the source."""
    import secrets

    ticket = secrets.token_hex(8)
    await source.take_addresses({ticket: "source"}, LEASE_WAIT)
    return (await target.take_addresses({ticket: "target"}, 0.001))[ticket] > 0


async def _copy_to_file(source: "Store", path: Path, record: "CrawlRecord", name: str) -> "Counts":
    """By way of a draft, so that an older backup lasts until the new one is whole."""
    from distcrawl.store.move import copy_crawl
    from distcrawl.store.sqlite import SqliteStore

    draft = path.with_suffix(".draft")
    for leftover in draft.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    store = SqliteStore(draft, name)
    await store.open()
    try:
        tally = await copy_crawl(source, store, record)
    finally:
        await store.close()
    if Path(f"{path}-wal").exists():  # It would be applied to the new file.
        raise CrawlError(f"Another program has {path} open. Close it, and run the move again.")
    draft.replace(path)
    return tally


def _next_steps(
    from_job: "JobDir | None",
    to_job: "JobDir | None",
    source: "Store",
    target: "Store",
    name: str,
    protocol: str,
) -> list[str]:
    from distcrawl.cluster.config import WEB

    home = to_job or from_job
    spider = "site" if protocol == WEB else protocol
    program = "up" if home and places.has_private_redis(home) else "crawl"
    words = ["distcrawl", program, spider]
    words += ["-a", f"crawl={name}"] * (name != spider)
    words += ["-s", f"JOBDIR={home.folder if home else 'job'}"]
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
