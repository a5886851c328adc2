"""Keeps a machine's nodes running until the crawl ends, one of them fails, or they are stopped."""

import asyncio
import json
import os
import signal
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import TIME_TO_STOP
from distcrawl.core.notices import notices
from distcrawl.node.terminal import terminal
from distcrawl.ops.launch.supervisor import node
from distcrawl.ops.launch.supervisor.processes import Backoff, shielded
from distcrawl.store.base import Store, StoreUnavailable

LONGEST_LINE = 1 << 16

_FIRST_LINE = "Results and log go to"
_FINISH_LINES = ("Finished after", "Reached max_pages after")
_LAST_LINES = (*_FINISH_LINES, "Stopped after", "Stopped before")
MAX_FAILED_STARTS = 3
LINES_REMEMBERED = 1000


class NodeProcess:
    """One run of one node, and what its output says about it."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.has_joined = False
        self.saw_finish = False  # Of the whole crawl.
        self.error: str | None = None  # What the node gave as the reason for its exit.
        self._process = process
        self._last_line = ""

    @classmethod
    async def start(
        cls, folder: Path, words: Sequence[str], inherited: Sequence[int], *, in_own_group: bool
    ) -> Self:
        """The node is shielded from Ctrl-C, so that it is stopped only once, through `stop`."""
        search_path = os.pathsep.join(sys.path)  # The supervisor's, whatever the current folder.
        with shielded(in_own_group=in_own_group) as group:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", node.__name__, folder),
                env=os.environ | {node.ARGUMENTS: json.dumps(words), "PYTHONPATH": search_path},
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                limit=LONGEST_LINE,
                pass_fds=inherited,
                process_group=group,
            )
        return cls(process)

    def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()

    async def follow(self, say: Callable[[str], None], on_joined: Callable[[], None]) -> int:
        """Forward the output, except the opening and closing lines. Return the exit status."""
        is_closing = False
        async for line in self._lines():
            self._last_line = line
            is_closing = is_closing or line.startswith(_LAST_LINES)
            self.saw_finish |= line.startswith(_FINISH_LINES)
            if line.startswith("Error: "):
                self.error = line.removeprefix("Error: ")
            elif _FIRST_LINE in line and not self.has_joined:
                self.has_joined = True
                on_joined()
            elif not is_closing:
                say(line)
        return await self._process.wait()

    def exit_reason(self) -> str:
        status = self._process.returncode
        assert status is not None
        if status < 0:
            return f"signal {-status}, {signal.strsignal(-status)}"
        return self.error or f"status {status}: {self._last_line[:200]}"

    async def _lines(self) -> AsyncIterator[str]:
        output = self._process.stdout
        assert output
        while not output.at_eof():
            with suppress(ValueError):  # An overlong line is dropped.
                if line := (await output.readline()).decode(errors="replace").rstrip():
                    yield line


class ProcessPool:
    def __init__(
        self,
        store: Store,
        words: Sequence[str],
        inherited: Sequence[int],
        *,
        in_own_group: bool = True,
    ) -> None:
        self.joined = asyncio.Event()  # Set when any node has joined the crawl.
        self.saw_finish = False  # Any node has seen the crawl finish.
        self.errors: list[str] = []
        self._store = store
        self._words = words
        self._inherited = inherited
        self._in_own_group = in_own_group
        self._children: set[NodeProcess] = set()
        self._stopping = asyncio.Event()
        self._said: deque[str] = deque(maxlen=LINES_REMEMBERED)

    async def run(self, folders: Sequence[Path], *, resuming: bool) -> None:
        """On a resume one node starts alone, so that its settings are stored for the others."""
        first, *others = folders
        async with asyncio.TaskGroup() as group:
            leader = group.create_task(self._supervise(first))
            while resuming and not (self.joined.is_set() or leader.done()):
                await asyncio.sleep(0.02)
            for folder in others:
                group.create_task(self._supervise(folder))

    def stop(self) -> None:
        self._stopping.set()
        for child in self._children:
            child.stop()
        asyncio.get_running_loop().call_later(TIME_TO_STOP, self.kill)

    def kill(self) -> None:
        for child in self._children:
            child.kill()

    def fail(self, error: str) -> None:
        self.errors.append(error)
        self.stop()

    async def _supervise(self, folder: Path) -> None:
        backoff, failed_starts = Backoff(), 0
        while not self._stopping.is_set():
            started = time.monotonic()
            child, status = await self._run_once(folder)
            if status == 0:
                self.saw_finish |= child.saw_finish
                return
            # A replacement may have met a store that was away for a moment.
            if child.error and (child.has_joined or not backoff.failures):
                self.fail(child.error)
            if self._stopping.is_set():
                return
            failed_starts = 0 if child.has_joined else failed_starts + (status > 0)
            if failed_starts == MAX_FAILED_STARTS:
                cause = f"{folder} cannot start ({child.exit_reason()}). Mend that, and resume."
                self.fail(child.error or cause)
                return
            if not child.error:
                notices.warning(f"{folder.name} died ({child.exit_reason()}). Replacing it.")
            await self._pause(backoff.after_failure(time.monotonic() - started))
            while not (self._stopping.is_set() or await self._store_answers()):
                await self._pause(backoff.first_pause)

    async def _run_once(self, folder: Path) -> tuple[NodeProcess, int]:
        child = await NodeProcess.start(
            folder, self._words, self._inherited, in_own_group=self._in_own_group
        )
        self._children.add(child)
        if self._stopping.is_set():
            child.stop()
        try:
            return child, await child.follow(self._say_once, self.joined.set)
        finally:
            child.stop()
            self._children.remove(child)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)

    async def _store_answers(self) -> bool:
        try:
            await self._store.describe()
        except CrawlError as error:  # A refusal is for the node to report.
            return not isinstance(error, StoreUnavailable)
        return True

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.append(line)
            terminal.say(line)
