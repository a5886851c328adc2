"""An extension that kills its node at a step of a commit.

The step is named by DIE_AT in the environment, or at any later time by the file JOBDIR/die-at.
"""

import os
import signal
from pathlib import Path

from distcrawl.store.redis import RedisStore
from distcrawl.store.results.journal import AppendFile, Results
from distcrawl.store.sqlite import SqliteStore

STEPS = (
    "before add",
    "after add",
    "before sync",
    "within sync",
    "after sync",
    "after ack",
    "after take",
)


class DieAtStep:
    def __init__(self, order):
        self._order = order
        for store in (RedisStore, SqliteStore):
            for name in ("add", "ack", "take"):
                self._surround(store, name)
        self._surround(Results, "sync")
        flush = AppendFile.flush

        def flush_or_tear(file):
            if file._lines and self._is_due("within sync"):
                file._file.write(b"".join(file._lines)[:-20])
                self._die()
            flush(file)

        AppendFile.flush = flush_or_tear

    @classmethod
    def from_crawler(cls, crawler):
        return cls(Path(crawler.settings["JOBDIR"], "die-at"))

    def _surround(self, owner, name):
        method = getattr(owner, name)

        async def surrounded(*arguments, **options):
            if self._is_due(f"before {name}"):
                self._die()
            result = await method(*arguments, **options)
            if self._is_due(f"after {name}"):
                self._die()
            return result

        setattr(owner, name, surrounded)

    def _is_due(self, step):
        return step == (self._order.read_text() if self._order.exists() else os.getenv("DIE_AT"))

    def _die(self):
        self._order.unlink(missing_ok=True)
        os.kill(os.getpid(), signal.SIGKILL)
