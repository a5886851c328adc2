"""What the launchers share in running processes: signals, restart backoff and redis-server."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import TIME_TO_STOP, JobDir, hold, redis_folder
from distcrawl.core.notices import notices
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis import RedisStore

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
REPEAT_WINDOW = 1.0  # Wrappers such as `timeout` deliver one signal twice.
HEALTHY_RUN = 30.0  # A process that ran this long starts a new count of failures.
MAX_BACKOFF = 30.0

_WATCHDOG = ("/bin/sh", "-c", 'trap "" INT TERM HUP; read line; kill -s "$0" "$1"')

MAX_SOCKET_FOLDER = 70  # A socket's whole path may have about 100 bytes.


def on_stop_signals(stop: Callable[[], object], kill: Callable[[], object]) -> None:
    """Call `stop` at the first SIGINT or SIGTERM, and `kill` at each later one."""
    first: float | None = None

    def handle() -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            stop()
        elif time.monotonic() - first > REPEAT_WINDOW:
            kill()

    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, handle)


async def race(*jobs: Coroutine[Any, Any, object]) -> list[bool]:
    """Run the jobs until one ends, then cancel the rest, the last first. Return which had ended."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in reversed(tasks):
            task.cancel()
            await asyncio.wait([task])
    for task in done:
        task.result()
    return [task in done for task in tasks]


@contextmanager
def shielded(*, in_own_group: bool) -> Iterator[int | None]:
    """Keep Ctrl-C from processes that start in this block. Yields their `process_group`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, () if in_own_group else STOP_SIGNALS)
    try:
        yield 0 if in_own_group else None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@dataclass
class Backoff:
    """Counts a process's failures in a row, and doubles the pause before each restart."""

    first_pause: float = 0.25
    failures: int = 0

    def after_failure(self, uptime: float) -> float:
        self.failures = 1 if uptime > HEALTHY_RUN else self.failures + 1
        return min(self.first_pause * 2.0 ** min(self.failures - 1, 32), MAX_BACKOFF)


def redis_program(remedy: str = ", or use one that runs with -s REDIS_URL=redis://...") -> str:
    if program := shutil.which("redis-server"):
        return os.path.abspath(program)  # noqa: PTH100 (a link's name tells Redis what to be)
    raise CrawlError(
        "redis-server is not on the PATH. Install Redis 7 or later (apt install redis-server, "
        f"or brew install redis){remedy}"
    )


def quoted(value: str | Path) -> str:
    """Write any text as one value of a Redis configuration."""
    return '"' + "".join(f"\\x{byte:02x}" for byte in os.fsencode(value)) + '"'


class RedisProcess(ABC):
    """A redis-server that keeps its data and its log in `folder`, and never outlives its users.

    A watchdog ends it when its `keepalive` pipe closes, which needs no clean exit. With no such
    pipe it stays in this process's group, and is killed when this process ends.
    """

    def __init__(self, folder: Path, lock_fd: int, keepalive: int | None = None) -> None:
        self._folder = folder
        self._log = folder / "redis.log"
        self._lock_fd = lock_fd
        self._keepalive = keepalive
        self._backoff = Backoff()
        self._processes = ExitStack()

    @abstractmethod
    def _configure(self) -> str:
        """Return the configuration. It goes to standard input, since it may hold secrets."""

    @abstractmethod
    async def _is_ready(self) -> bool: ...

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    async def start(self) -> None:
        """Wait with no time limit, since a large crawl takes long to load."""
        self.kill()
        try:
            self._spawn()
        except OSError as error:
            raise CrawlError(
                f"Cannot start Redis in {self._folder}: {error.strerror}. "
                "Mend that, and run the same command."
            ) from None
        self._started_at = time.monotonic()
        while not self.has_ended:
            if await self._is_ready():
                return
            await asyncio.sleep(0.02)
        last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        if "Bad directive" in last_line:
            raise CrawlError(
                f"{redis_program()} is too old, or was built without TLS. Install Redis 7 or "
                "later from a package, or build it with BUILD_TLS=yes."
            )
        raise CrawlError(
            f"redis-server did not start (status {self._process.returncode}: {last_line[:300]}). "
            f"See {self._log}, mend that, and run the same command."
        )

    async def restart(self, max_failures: int | None = None) -> None:
        self.kill()
        pause = self._backoff.after_failure(time.monotonic() - self._started_at)
        if self._backoff.failures == max_failures:
            raise CrawlError(
                f"Redis keeps ending. See {self._log}, mend that, and run the same command."
            )
        notices.warning(f"Redis ended, and is being started again. Its log is {self._log}.")
        await asyncio.sleep(pause)
        await self.start()

    def kill(self) -> None:
        self._processes.close()

    def _spawn(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        configuration, pipe = self._configure(), self._keepalive
        with self._log.open("ab") as log, shielded(in_own_group=pipe is not None) as group:

            def run(*command: str, stdin: int = subprocess.PIPE) -> "subprocess.Popen[bytes]":
                process = subprocess.Popen(
                    command,
                    cwd=self._folder,
                    stdin=stdin,
                    stdout=log,
                    stderr=log,
                    pass_fds=[self._lock_fd],
                    process_group=group,
                )
                self._processes.enter_context(process)
                self._processes.callback(process.kill)
                return process

            self._process = run(redis_program(), "-")
            ending = "KILL" if pipe is None else "TERM"
            run(*_WATCHDOG, ending, str(self._process.pid), stdin=pipe or subprocess.PIPE)
        assert self._process.stdin
        with self._process.stdin as stdin:
            stdin.write(configuration.encode())


class PrivateRedis(RedisProcess):
    """The Redis of `distcrawl up`, on a Unix socket in a folder that only its user can enter.

    Invariant: it stops when the last process that holds `keepalive_fd` has ended, and gets no
    signal that was meant for them. So nodes that are stopping can still commit.
    """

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
        is_short = len(os.fsencode(tempfile.gettempdir())) <= MAX_SOCKET_FOLDER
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
