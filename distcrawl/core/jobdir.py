"""A JOBDIR. One process holds it at a time, and it remembers which crawl it serves.

That of `distcrawl up` holds node-1, node-2 and so on, and perhaps the data of a private Redis. In
its own node.json, `shared` means that the crawl lives on a Redis outside the folder.
"""

import asyncio
import fcntl
import os
import re
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import orjson
import xxhash
from filelock import FileLock, Timeout

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices

FORMAT = 1
# The names of JobState's fields in node.json, in their order.
STORED = (
    "format",
    "salt",
    "crawl",
    "crawl_id",
    "shared",
    "values",
    "seeds_stamp",
    "has_unkept_pages",
    "names",
    "nodes",
    "refetched_nodes",
)

TIME_TO_STOP = 60.0
LOGIN = re.compile(r"(?<=://)[^/]*@")  # In a feed's URI. It is never stored.


@dataclass
class JobState:
    format: int = FORMAT
    salt: str = field(default_factory=lambda: secrets.token_hex(8))
    crawl: str | None = None
    crawl_id: str | None = None
    shared: bool = False  # Whether the crawl was last seen on a Redis.
    values: dict[str, Any] = field(default_factory=dict)  # Given last, and taken by the crawl.
    seeds_stamp: str | None = None
    has_unkept_pages: bool = False  # A pipeline failed; the next start tries its pages again.
    names: list[str] = field(default_factory=list)  # This node's. A moved folder has had several.
    nodes: list[str] = field(default_factory=list)  # All that have run the crawl, as last heard.
    refetched_nodes: list[str] = field(default_factory=list)  # Their pages were queued again.


def new_folder_name(crawl: str) -> Path:
    return Path("crawls", f"{_slug(crawl)}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


def default_folders(crawl: str) -> list["JobDir"]:
    """Those that nodes with no JOBDIR have made for a crawl of this name."""
    journals = Path("crawls").glob(f"{_slug(crawl)}-*/journal.jsonl")
    return [JobDir(journal.parent) for journal in sorted(journals)]


def _slug(crawl: str) -> str:
    return "".join(c if c.isalnum() else "-" for c in crawl)[:40]


def write_whole(path: Path, content: bytes) -> None:
    """A crash leaves the old content or the new."""
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class JobDir:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = folder / "store.sqlite"
        self.journal = folder / "journal.jsonl"
        self.log = folder / "crawl.log"
        self.feeds = folder / "feeds.json"
        self.links = folder / "links.sqlite"
        self.uploaded = folder / "uploaded.json"
        self.marks = folder / "in-hand"
        self._state_file = folder / "node.json"
        self._pid_file = folder / "pid"
        self._lock = FileLock(folder / "lock", blocking=False)
        self.state = JobState()

    @property
    def node(self) -> str:
        """The same after a restart, but not for a copy of the folder, which is another node."""
        digest = xxhash.xxh3_64_hexdigest(os.fsencode(f"{self.state.salt}{self.folder.resolve()}"))
        return f"{socket.gethostname()}-{digest[:8]}"

    def acquire(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            self._pid_file.write_text(str(os.getpid()))
            self.read_state()
        except Timeout:
            holder = self._pid_file.read_text() if self._pid_file.exists() else "?"
            raise CrawlError(
                f"{self.folder} is in use by process {holder}. "
                f"Stop it, or give each node its own folder: -s JOBDIR={self.folder}2"
            ) from None
        except OSError as error:
            raise self.unwritable(error) from None

    def has_read(self, seeds_stamp: str) -> bool:
        """Whether its crawl was last run with the same seeds file. Needs no lock."""
        with suppress(OSError):
            self.read_state()
        return bool(self.state.crawl_id) and self.state.seeds_stamp == seeds_stamp

    def feed_key(self, template: str) -> str:
        """A feed's name in feeds.json."""
        place = template if ":" in template else os.path.relpath(template, self.folder)
        return xxhash.xxh3_64_hexdigest(os.fsencode(LOGIN.sub("", place)))

    def has_feed(self, template: str) -> bool:
        with suppress(OSError):
            return self.feed_key(template).encode() in self.feeds.read_bytes()
        return False

    def release(self) -> None:
        self._lock.release(force=True)

    def read_state(self) -> None:
        if not self._state_file.exists():
            return
        try:
            saved = orjson.loads(self._state_file.read_bytes())
            if saved["format"] > FORMAT:
                raise CrawlError(
                    f"{self.folder} has format {saved['format']}, newer than this distcrawl's "
                    f"{FORMAT}. Upgrade distcrawl."
                )
            self.state = JobState(*map(saved.get, STORED, astuple(JobState())))
        except (ValueError, TypeError, KeyError):
            raise CrawlError(
                f"{self._state_file} is damaged. Delete it and run the same command again."
            ) from None

    def save_state(self) -> None:
        try:
            write_whole(
                self._state_file, orjson.dumps(dict(zip(STORED, astuple(self.state), strict=True)))
            )
        except OSError as error:
            raise self.unwritable(error) from None

    def unwritable(self, error: OSError) -> CrawlError:
        return CrawlError(
            f"Cannot write to JOBDIR {self.folder}: {error.strerror}. "
            "Mend that, or choose another folder with -s JOBDIR=..."
        )


def node_folder(job: JobDir, number: int) -> Path:
    return job.folder / f"node-{number}"


def redis_folder(job: JobDir) -> Path:
    return job.folder / "redis"


def is_supervised(job: JobDir) -> bool:
    """Whether the folder keeps its own copy of a crawl in a private Redis, and not in SQLite."""
    has_nodes = node_folder(job, 1).is_dir()
    return (redis_folder(job) / "redis.log").exists() or (has_nodes and not job.store.exists())


def former_nodes(job: JobDir) -> set[str]:
    """The names of the nodes that have run here."""
    nodes = [JobDir(folder) for folder in job.folder.glob("node-*/")]
    for node in nodes:
        node.read_state()
    return {node.node for node in nodes}


@asynccontextmanager
async def hold(job: JobDir) -> AsyncIterator[int]:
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
