"""One run at a time in a supervisor's JOBDIR."""

import asyncio
import fcntl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from distcrawl.errors import CrawlError
from distcrawl.job import Job
from distcrawl.notices import notices

TIME_TO_STOP = 60.0


@asynccontextmanager
async def hold(job: Job) -> AsyncIterator[int]:
    """Take the folder, and give a descriptor for every child to inherit.

    Its lock lasts until the last of them has ended, so that no two runs ever overlap, even when a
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
