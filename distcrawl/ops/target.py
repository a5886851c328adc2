"""The crawl that a control command acts on: `--redis URL` or `--job DIR`, and `--crawl NAME`."""

import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from distcrawl.core.errors import CrawlError

if TYPE_CHECKING:
    from distcrawl.cluster.crawl import Crawl
    from distcrawl.core.jobdir import JobDir
    from distcrawl.store.base import Store
    from distcrawl.store.redis import RedisStore

Command = TypeVar("Command", bound=Callable[..., None])
Result = TypeVar("Result")
Place = str | Path  # A Redis URL or a JOBDIR.

DEFAULT_CRAWL = "site"
REDIS_VARIABLE = "DISTCRAWL_REDIS_URL"


def target_options(command: Command) -> Command:
    """Adds the parameters `redis`, `job` and `crawl`."""
    for name, metavar, text in (
        ("--crawl", "NAME", f"The crawl's name.  [default: the JOBDIR's, or {DEFAULT_CRAWL}]"),
        ("--job", "DIR", "The JOBDIR that holds the crawl."),
        ("--redis", "URL", f"The Redis that holds the crawl.  [default: ${REDIS_VARIABLE}]"),
    ):
        command = click.option(name, metavar=metavar, help=text)(command)
    return command


def folder_argument(command: Command) -> Command:
    """For a command with no other argument: a plain JOBDIR, which `on_crawl` takes as --job."""
    return click.argument("places", nargs=-1, metavar="[JOBDIR]")(command)


def place_of(word: str) -> Place:
    """What looks like an address is never taken for a folder, whose name would be printed."""
    return word if re.match(r"[^/\\]{2,}:", word) else Path(word)


def one_place(redis: str | None, job: str | None, *words: str) -> Place:
    """`words` are plain arguments, each a folder or a URL."""
    places = [place_of(word) for word in (job, *words) if word] + ([redis] if redis else [])
    if len(places) > 1:
        raise CrawlError("Name one place for the crawl: either --job DIR or --redis URL.")
    if place := places[0] if places else os.environ.get(REDIS_VARIABLE):
        return place
    raise CrawlError("Say where the crawl is, with --job DIR or --redis URL.")


def existing_job(folder: Path) -> "JobDir":
    """Its state is read, and nothing is written."""
    from distcrawl.core.jobdir import JobDir

    job = JobDir(folder)
    try:
        job.read_state()
    except OSError as error:
        raise CrawlError(f"Cannot read {folder}: {error.strerror}. Give a JOBDIR.") from None
    if not job.state.crawl_id:
        problem = "holds no crawl" if folder.is_dir() else "is not a folder"
        raise CrawlError(f"{folder} {problem}. Give the JOBDIR of a crawl.")
    return job


def crawl_name(job: "JobDir | None", given: str | None) -> str:
    own = job.state.crawl if job else None
    if job and own and given not in (None, own):
        raise CrawlError(
            f"{job.folder} belongs to the crawl {own}, not {given}. "
            "Leave out --crawl, or choose another JOBDIR."
        )
    return given or own or DEFAULT_CRAWL


def is_on_default_redis(job: "JobDir") -> bool:
    """Whether naming this node's folder means the Redis that the environment gives."""
    from distcrawl.ops.launch.mesh.folder import NodeFolder

    return bool(job.state.shared and os.environ.get(REDIS_VARIABLE)) and not NodeFolder(job).exists


def has_private_redis(job: "JobDir") -> bool:
    from distcrawl.core.jobdir import is_supervised

    return is_supervised(job)


@asynccontextmanager
async def open_store(
    place: "str | JobDir", name: str, kind: "type[RedisStore] | None" = None
) -> AsyncIterator["Store"]:
    """For a folder: its SQLite, the private Redis of `distcrawl up`, or its node's cluster."""
    from distcrawl.ops.launch.mesh.folder import NodeFolder
    from distcrawl.store.redis import RedisStore
    from distcrawl.store.sqlite import SqliteStore

    async with AsyncExitStack() as stack:
        store: Store
        if isinstance(place, str):
            store = (kind or RedisStore)(place, name)
        elif (folder := NodeFolder(place)).exists:
            store = (kind or RedisStore)(await folder.running_store_url(), name)
            store.location = str(place.folder)
        elif has_private_redis(place):
            from distcrawl.ops.launch.supervisor.server import private_redis_url

            store = RedisStore(await stack.enter_async_context(private_redis_url(place)), name)
            store.location = str(place.folder)
        else:
            store = SqliteStore(place.store, name)
            store.location = str(place.folder)
        stack.push_async_callback(store.close)
        await store.open()
        yield store


@asynccontextmanager
async def open_crawl(
    place: Place, name: str | None, kind: "type[RedisStore] | None" = None
) -> AsyncIterator["Crawl"]:
    """A running or stopped crawl, with its message log read."""
    from distcrawl.cluster.crawl import Crawl
    from distcrawl.ops.launch.mesh.folder import NodeFolder

    job = existing_job(place) if isinstance(place, Path) else None
    name = crawl_name(job, name)
    is_jobdir = job is not None and not NodeFolder(job).exists
    if job and is_jobdir and job.state.shared:
        named = "" if name == DEFAULT_CRAWL else f" --crawl {name}"
        raise CrawlError(
            f"The crawl of {job.folder} lives on a Redis. Use --redis URL{named}, "
            "or the JOBDIR that `distcrawl up` was given."
        )
    if job and is_jobdir and not (job.store.exists() or has_private_redis(job)):
        raise CrawlError(f"{job.store} is missing. Restore it from a backup.")
    async with open_store(job or str(place), name, kind) as store:
        if (record := await store.describe()) is None:
            raise no_such_crawl(store, name, await store.crawl_names())
        crawl = Crawl(store, record)
        await crawl.read_log()
        yield crawl


def on_crawl(
    target: Mapping[str, Any],
    act: Callable[["Crawl"], Awaitable[Result]],
    kind: "type[RedisStore] | None" = None,
) -> Result:
    """`target` holds the parameters of `target_options`."""
    import asyncio

    async def run() -> Result:
        place = one_place(target["redis"], target["job"], *target.get("places", ()))
        async with open_crawl(place, target["crawl"], kind) as crawl:
            return await act(crawl)

    return asyncio.run(run())


def no_such_crawl(store: "Store", name: str, others: Sequence[str] = ()) -> CrawlError:
    remedy = (
        f"Give --crawl with one of: {', '.join(others[:10])}." if others else "Check the place."
    )
    return CrawlError(f"{store.location} holds no crawl {name}. {remedy}")
