"""A node in a child process, so that the caller's event loop, logging and signals stay its own.

Invariant: the node never outlives the caller for longer than a clean stop takes, since it stops
when its standard input ends.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from distcrawl.api.records import logger
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import TIME_TO_STOP
from distcrawl.core.notices import HAS_JOINED

MAX_LINE = 1 << 16


class NodeProcess:
    """A thread feeds it, passes its lines to the logger `distcrawl`, and waits for its end."""

    _running: ClassVar[set["NodeProcess"]] = set()

    def __init__(self, folder: Path, crawl: bytes) -> None:
        self.has_joined = False  # Then its journal is open and sound.
        self.ended = threading.Event()
        self._folder = folder
        self._is_stopping = False
        self._error = self._last_line = ""
        self._parent = os.getpid()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "distcrawl.api.node"],
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C is the caller's.
            )
        except OSError as error:
            raise CrawlError(f"Cannot start a node with {sys.executable}: {error}.") from None
        self._running.add(self)
        threading.Thread(target=self._attend, args=(crawl,), daemon=True).start()

    @classmethod
    def is_stopping_in(cls, folder: Path) -> bool:
        return any(node._is_stopping and node._folder == folder for node in list(cls._running))

    @classmethod
    def end_all(cls) -> None:
        for node in list(cls._running):
            node.stop()
            node.wait()

    def stop(self) -> None:
        """Returns at once."""
        if not self._is_stopping and self._parent == os.getpid():  # A fork has copies of us.
            self._is_stopping = True
            self._process.terminate()

    def wait(self) -> None:
        if self._parent == os.getpid() and not self.ended.wait(TIME_TO_STOP):
            self._process.kill()

    def check(self) -> None:
        """Once it has ended."""
        if (status := self._process.returncode) < 0:
            raise CrawlError(
                f"The node was ended by signal {-status} ({signal.strsignal(-status)}). "
                "Nothing is lost: the same call resumes."
            )
        if status:
            raise CrawlError(self._error or f"The node failed: {self._last_line[:500]}")

    def _attend(self, crawl: bytes) -> None:
        process = self._process
        assert process.stdin and process.stdout
        try:
            with suppress(OSError), process:  # It may have ended before it read the crawl.
                process.stdin.write(crawl + b"\n")
                process.stdin.flush()
                while line := process.stdout.readline(MAX_LINE):
                    self._note(line.decode(errors="replace").rstrip())
                process.wait()  # Before its input is closed, which would stop it.
        finally:
            process.wait()
            self._running.discard(self)
            self.ended.set()

    def _note(self, line: str) -> None:
        self._last_line = line or self._last_line
        self.has_joined |= HAS_JOINED in line
        if line.startswith("Error: "):
            self._error = line.removeprefix("Error: ")
        elif line.startswith("Warning: "):
            logger.warning("%s", line.removeprefix("Warning: "))
        elif not line.startswith(("To resume: ", "To go on, ")):  # Those name a command.
            logger.info("%s", line)


atexit.register(NodeProcess.end_all)
