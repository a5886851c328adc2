"""The private Redis of `distcrawl up`, on a Unix socket in a folder that only its user can enter.

Invariant: it stops when the last process that holds `keepalive_fd` has ended, and gets no signal
that was meant for them. So nodes that are stopping can still commit.
"""

import asyncio
import os
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import TIME_TO_STOP, JobDir, hold, redis_folder
from distcrawl.ops.launch.supervisor.processes import RedisProcess, quoted
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis import RedisStore

LONGEST_SOCKET_FOLDER = 70  # A socket's whole path may have about 100 bytes.


class PrivateRedis(RedisProcess):
    url: str

    def __init__(self, job: JobDir, lock_fd: int) -> None:
        self._job = job
        self._pipe = _, self.keepalive_fd = os.pipe()  # Nothing is ever written to it.
        super().__init__(redis_folder(job), lock_fd, keepalive=self._pipe[0])

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            for end in self._pipe:
                stack.callback(os.close, end)
            try:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self._socket = self._place_socket(stack)
            except OSError as error:
                raise self._job.unwritable(error) from None
            self.url = _url_of(self._socket)
            stack.callback(self.kill)
            await self.start()
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._cleanup:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, TIME_TO_STOP)

    def _place_socket(self, stack: AsyncExitStack) -> Path:
        """Put it outside JOBDIR, whose path may be too long. A link leads other commands to it."""
        link = _socket_link(self._job)
        with suppress(OSError):  # What a killed supervisor left.
            if (old := link.readlink()).is_socket() and not _answers(old):
                old.unlink()
            old.parent.rmdir()
        link.unlink(missing_ok=True)
        is_short = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_SOCKET_FOLDER
        folder = tempfile.TemporaryDirectory(prefix="distcrawl-", dir=None if is_short else "/tmp")
        path = Path(stack.enter_context(folder), "socket")
        link.symlink_to(path)
        stack.callback(link.unlink, missing_ok=True)
        return path

    def _configure(self) -> str:
        return f"""
            port 0
            unixsocket {quoted(self._socket)}
            unixsocketperm 700
            appendonly yes
            save ""
        """

    async def _is_ready(self) -> bool:
        store = RedisStore(self.url, "")
        with suppress(StoreUnavailable):
            await store.open()
            await store.close()
            return True
        return False


@asynccontextmanager
async def private_redis_url(job: JobDir) -> AsyncIterator[str]:
    """Yield the URL of the running supervisor's Redis, or else start one for the block."""
    try:
        job.acquire()
        job.release()
    except CrawlError:  # A copy of a folder has the socket's link too, but not the lock.
        if redis_answers(job):
            yield _url_of(_socket_link(job).resolve())
            return
    async with hold(job) as lock_fd, PrivateRedis(job, lock_fd) as server:
        yield server.url


def redis_answers(job: JobDir) -> bool:
    """This takes no lock, so it can be polled while a supervisor starts."""
    path = _socket_link(job).resolve()
    return path.is_socket() and _answers(path)


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _socket_link(job: JobDir) -> Path:
    return redis_folder(job) / "socket"


def _url_of(path: Path) -> str:
    return f"unix://{quote(str(path))}"
