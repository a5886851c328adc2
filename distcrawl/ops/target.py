"""The crawl that a control command acts on: `--redis URL` or `--job DIR`, and `--crawl NAME`."""

import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, is_supervised
from distcrawl.ops import DEFAULT_CRAWL, REDIS_VARIABLE, laststatus
from distcrawl.ops.launch.mesh.folder import NodeFolder
from distcrawl.ops.launch.processes import private_redis_url
from distcrawl.ops.status import crawl_status
from distcrawl.store.base import Store
from distcrawl.store.redis.fetchlog import FetchLogStore
from distcrawl.store.sqlite import SqliteStore

Place = str | Path  # A Redis URL or a JOBDIR.


def place_of(word: str) -> Place:
    """What looks like an address is never taken for a folder, whose name would be printed."""
    return word if re.match(r"[^/\\]{2,}:", word) else Path(word)


def is_store_url(word: str) -> bool:
    return isinstance(place_of(word), str) and not word.lower().startswith(("s3:", "file:"))


def one_place(redis: str | None, job: str | None, *words: str) -> Place:
    """`words` are plain arguments, each a folder or a URL."""
    places = [place_of(word) for word in (job, *words) if word] + ([redis] if redis else [])
    if len(places) > 1:
        raise CrawlError("Name one place for the crawl: either --job DIR or --redis URL.")
    if place := places[0] if places else os.environ.get(REDIS_VARIABLE):
        return place
    raise CrawlError("Say where the crawl is, with --job DIR or --redis URL.")


def existing_job(folder: Path) -> JobDir:
    """Read the folder's state. Nothing is written."""
    job = JobDir(folder)
    try:
        job.read_state()
    except OSError as error:
        raise CrawlError(f"Cannot read {folder}: {error.strerror}. Give a JOBDIR.") from None
    if not job.state.crawl_id:
        problem = "holds no crawl" if folder.is_dir() else "is not a folder"
        raise CrawlError(f"{folder} {problem}. Give the JOBDIR of a crawl.")
    return job


def first_job(sources: Sequence[str], folders: Sequence[Path], job: str | None) -> JobDir | None:
    """The first folder that the user named, and that is no temporary copy of a RESULTS_URL."""
    named = [folder for folder in folders if folder in map(Path, sources)]
    if job and isinstance(place := place_of(job), Path):
        named.append(place)
    return existing_job(named[0]) if named else None


def crawl_name(job: JobDir | None, given: str | None) -> str:
    own = job.state.crawl if job else None
    if job and own and given not in (None, own):
        raise CrawlError(
            f"{job.folder} belongs to the crawl {own}, not {given}. "
            "Leave out --crawl, or choose another JOBDIR."
        )
    return given or own or DEFAULT_CRAWL


def is_on_default_redis(job: JobDir) -> bool:
    """Whether naming this node's folder means the Redis that the environment gives."""
    return bool(job.state.shared and os.environ.get(REDIS_VARIABLE)) and not NodeFolder(job).exists


@asynccontextmanager
async def open_store(place: str | JobDir, name: str) -> AsyncIterator[Store]:
    """A folder's store is its node's cluster, the Redis of `distcrawl up`, or its SQLite file."""
    async with AsyncExitStack() as stack:
        store: Store
        if isinstance(place, str):
            store = FetchLogStore(place, name)
        elif (folder := NodeFolder(place)).exists:
            store = FetchLogStore(await folder.running_store_url(), name)
        elif is_supervised(place):
            store = FetchLogStore(await stack.enter_async_context(private_redis_url(place)), name)
        else:
            store = SqliteStore(place.store, name)
        if isinstance(place, JobDir):
            store.location = str(place.folder)
        stack.push_async_callback(store.close)
        await store.open()
        yield store


@asynccontextmanager
async def open_crawl(place: Place, name: str | None) -> AsyncIterator[Crawl]:
    """Open a running or stopped crawl, and read its message log."""
    job = existing_job(place) if isinstance(place, Path) else None
    name = crawl_name(job, name)
    is_jobdir = job is not None and not NodeFolder(job).exists
    if job and is_jobdir and job.state.shared:
        named = "" if name == DEFAULT_CRAWL else f" --crawl {name}"
        raise CrawlError(
            f"The crawl of {job.folder} lives on a Redis. Use --redis URL{named}, "
            "or the JOBDIR that `distcrawl up` was given."
        )
    if job and is_jobdir and not (job.store.exists() or is_supervised(job)):
        raise CrawlError(f"{job.store} is missing. Restore it from a backup.")
    async with open_store(job or str(place), name) as store:
        if (record := await store.describe()) is None:
            others = ", ".join((await store.crawl_names())[:10])
            remedy = f"Give --crawl with one of: {others}." if others else "Check the place."
            raise CrawlError(f"{store.location} holds no crawl {name}. {remedy}")
        crawl = Crawl(store, record)
        await crawl.read_log()
        yield crawl
        if job and is_jobdir and is_supervised(job) and laststatus.read(job.folder):
            status = await crawl_status(crawl)  # The command may have changed it.
            laststatus.save(job.folder, status, finished=status["state"] == "finished")


async def crawl_names(place: Place, name: str | None) -> Sequence[str | None]:
    """The crawls that `distcrawl list` shows: the one that is named, or all in a Redis."""
    if name or isinstance(place, Path):
        return [name]
    async with open_store(place, DEFAULT_CRAWL) as store:
        return await store.crawl_names()
