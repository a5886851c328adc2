"""The nodes of one machine: their arguments, their processes, and the progress and summary lines.

The pool keeps them running until the crawl ends, one of them fails, or they are stopped.
"""

import argparse
import asyncio
import json
import os
import signal
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from scrapy.commands import crawl
from scrapy.settings import Settings
from scrapy.utils.conf import arglist_to_dict

from distcrawl.cluster.config import checked, number
from distcrawl.cluster.counts import as_listed
from distcrawl.cluster.crawl import Crawl, final_counts, total
from distcrawl.cluster.status import Status
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import TIME_TO_STOP, JobDir
from distcrawl.core.notices import HAS_JOINED, notices
from distcrawl.node import progress
from distcrawl.node.defaults import launcher_settings
from distcrawl.node.log import terminal
from distcrawl.node.progress import Display, without_secrets
from distcrawl.ops.launch import node
from distcrawl.ops.launch.crawlfile import CrawlFile, is_crawl_file
from distcrawl.ops.launch.processes import Backoff, shielded
from distcrawl.ops.launch.spiderfile import is_spider_file, load_spider
from distcrawl.store.base import Store, StoreUnavailable
from distcrawl.store.values import Counts

DEFAULT_SPIDER = "site"
EXAMPLE = "distcrawl up --nodes 4 -a seeds=seeds.txt -s JOBDIR=job"

MAX_LINE = 1 << 16

_FINISH_LINES = ("Finished after", "Reached max_pages after")
_LAST_LINES = (*_FINISH_LINES, "Stopped after", "Stopped before")
MAX_FAILED_STARTS = 3
LINES_REMEMBERED = 1000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CrawlError(f"{message}. For example: {self.epilog}")


@dataclass(frozen=True)
class Arguments:
    """What a launcher must know of the crawl's arguments. The nodes check the rest."""

    words: list[str]  # For `scrapy crawl`, the spider included.
    settings: Settings
    crawl: str
    lacks_seeds: bool

    @classmethod
    def parse(
        cls, words: Sequence[str], *, example: str = EXAMPLE, has_one_node: bool = False
    ) -> Self:
        os.environ.setdefault("SCRAPY_SETTINGS_MODULE", "distcrawl.settings")
        command, parser = crawl.Command(), _Parser(add_help=False, epilog=example)
        settings = command.settings = launcher_settings()
        command.add_options(parser)
        options, rest = parser.parse_known_args(words)
        if len(rest) > 1 or any(word.startswith("-") or "://" in word for word in rest):
            parser.error(f"Name one spider or none, not {without_secrets(rest)}")
        spider = rest[0] if rest else DEFAULT_SPIDER
        words = list(words) if rest else [spider, *words]
        if is_crawl_file(spider):  # Read once, so that a node's replacement runs the same crawl.
            file = CrawlFile.read(spider, settings)
            words.remove(spider)
            spider, words = file.spider, [*file.words, *words]
            options = parser.parse_known_args(words)[0]
        try:
            settings.setdict(arglist_to_dict(options.set), priority="cmdline")
            values = arglist_to_dict(options.spargs)
        except ValueError:
            parser.error("-a and -s take NAME=VALUE")
        if not has_one_node and (options.output or options.overwrite_output or settings["FEEDS"]):
            raise CrawlError(
                "Several nodes cannot share one feed, so -o, -O and FEEDS are refused. "
                "Leave them out, and then run: distcrawl export JOBDIR > pages.jsonl"
            )
        name = load_spider(spider).name if is_spider_file(spider) else spider
        return cls(
            words=words,
            settings=settings,
            crawl=values.get("crawl") or name,
            # Another spider may have seeds of its own.
            lacks_seeds=spider == DEFAULT_SPIDER and not values.get("seeds"),
        )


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
                env=os.environ | {"PYTHONPATH": search_path},
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                limit=MAX_LINE,
                pass_fds=inherited,
                process_group=group,
            )
        assert process.stdin
        process.stdin.write(json.dumps(words).encode() + b"\n")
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
            elif HAS_JOINED in line and not self.has_joined:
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
            # Once any node has joined, one that cannot may have met a short outage of the store.
            if child.error and (child.has_joined or not (backoff.failures or self.joined.is_set())):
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


def progress_interval(settings: Settings) -> float:
    return float(checked("PROGRESS_INTERVAL", settings["PROGRESS_INTERVAL"], number(float, 0)))


def scope_and_delay(crawl: Crawl) -> str:
    return f"scope {crawl.config.scope}, {crawl.config.delay:g} s between requests to a host"


class ClusterProgress(Display):
    def __init__(self, store: Store, interval: float, unit: str) -> None:
        super().__init__(interval=interval, live=sys.stderr.isatty())
        self.unit = unit
        self._store = store
        self._statuses: list[Status] = []

    async def _figures(self) -> dict[str, str]:
        try:
            membership = await self._store.list_members()
            if not self._statuses and (record := await self._store.describe()):
                # No node has reported yet.
                self._statuses = [Status(await total(Crawl(self._store, record)))]
        except CrawlError:
            return self._figures_of([]) | {"state": "waiting for the store"}
        if membership.statuses:  # The counts stay up when the last node has left.
            self._statuses = [Status.unpack(packed) for packed in membership.statuses.values()]
        return self._figures_of(self._statuses) | {"nodes": f"{len(membership.members)}"}


class CrawlSummary:
    """The crawl's last known counts. The store may be down by the time that they are printed."""

    def __init__(self) -> None:
        self.is_finished = False
        self.unit = "page"
        self._counts: Counts | None = None
        self._started_at = time.monotonic()

    async def read(self, crawl: Crawl) -> bool:
        """Read the counts from the store. Return whether the crawl is finished."""
        await crawl.read_log()
        final, _unfinished = await final_counts(crawl)
        self.is_finished, self.unit = final is not None, crawl.unit
        self._counts = await as_listed(crawl, final or await total(crawl))
        return self.is_finished

    def report(self, job: JobDir, command: Sequence[str], *, shared: bool, note: str = "") -> None:
        """Print the summary. `command` resumes the crawl; `shared` says that others take part."""
        if not job.state.crawl_id:
            terminal.say(progress.NEVER_BEGAN)
            return
        counts, seconds = self._counts, time.monotonic() - self._started_at
        headline = progress.outcome(counts, seconds, is_finished=self.is_finished, unit=self.unit)
        steps = progress.next_steps(
            job.folder,
            counts,
            is_finished=self.is_finished,
            command=progress.without_secrets(command),
            others=" (add the other PCs' folders)" if shared else "",
            unit=self.unit,
        )
        headline += " in the cluster." if shared and counts else "."
        for line in filter(None, (headline, note, *steps)):
            terminal.say(line)
