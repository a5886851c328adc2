"""The JOBDIR of `distcrawl up`: node-1, node-2 and so on, and perhaps the private Redis's data.

Its own node.json names the crawl. There, `shared` means that the crawl is on an outside Redis.
"""

import asyncio
import fcntl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import Job
from distcrawl.core.notices import notices

TIME_TO_STOP = 60.0


def node_folder(job: Job, number: int) -> Path:
    return job.folder / f"node-{number}"


def redis_folder(job: Job) -> Path:
    return job.folder / "redis"


def is_supervised(job: Job) -> bool:
    """Whether the folder keeps its own copy of a crawl in a private Redis, and not in SQLite."""
    has_nodes = node_folder(job, 1).is_dir()
    return (redis_folder(job) / "redis.log").exists() or (has_nodes and not job.store.exists())


def former_nodes(job: Job) -> set[str]:
    """The names of the nodes that have run here."""
    nodes = [Job(folder) for folder in job.folder.glob("node-*/")]
    for node in nodes:
        node.read_state()
    return {node.node for node in nodes}


@asynccontextmanager
async def hold(job: Job) -> AsyncIterator[int]:
    """Lock the folder, and yield a descriptor for every child to inherit.

    The lock lasts until the last of them has ended, so that no two runs ever overlap, even when a
    supervisor was killed and its children are still stopping.
    """
    job.acquire()
    try:
        with (job.folder / "children.lock").open("w") as file:
            if not _lock(file.fileno()):
                notices.info("Waiting for the last run's processes to stop.")
            deadline = time.monotonic() + TIME_TO_STOP
            while not _lock(file.fileno()):
                if time.monotonic() > deadline:
                    raise CrawlError(
                        f"Processes of an earlier run still use {job.folder}. "
                        f"End them; `lsof {file.name}` lists them."
                    )
                await asyncio.sleep(0.05)
            yield file.fileno()
    finally:
        job.release()


def _lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
