"""A node's folder. One process holds it at a time, and it remembers which crawl it serves."""

import os
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import orjson
import xxhash
from filelock import FileLock, Timeout

from distcrawl.core.errors import CrawlError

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
)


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


def new_folder_name(crawl: str) -> Path:
    name = "".join(c if c.isalnum() else "-" for c in crawl)[:40]
    return Path("crawls", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")


def write_whole(path: Path, content: bytes) -> None:
    """A crash leaves the old content or the new."""
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.store = folder / "store.sqlite"
        self.journal = folder / "journal.jsonl"
        self.log = folder / "crawl.log"
        self.feeds = folder / "feeds.json"
        self.links = folder / "links.sqlite"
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

    def release(self) -> None:
        self._lock.release()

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
