"""`distcrawl up`: takes its folder, starts Redis and the nodes, and reports how the crawl ended."""

import asyncio
import shutil
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.enrolment import NO_SEEDS, crawl_gone, elsewhere
from distcrawl.core import jobdir as folder
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, hold, new_folder_name
from distcrawl.core.notices import notices
from distcrawl.node import progress
from distcrawl.node.log import terminal
from distcrawl.ops import laststatus
from distcrawl.ops.launch.pool import (
    Arguments,
    ClusterProgress,
    CrawlSummary,
    ProcessPool,
    progress_interval,
    scope_and_delay,
)
from distcrawl.ops.launch.processes import PrivateRedis, on_stop_signals, redis_program
from distcrawl.ops.status import crawl_status
from distcrawl.store.base import Store
from distcrawl.store.choose import choose_store, uses_redis
from distcrawl.store.redis import RedisStore


class Supervisor:
    _store: Store

    def __init__(self, nodes: int, words: Sequence[str]) -> None:
        self._nodes = nodes
        self._words = words
        self._arguments = arguments = Arguments.parse(words)
        self._settings = settings = arguments.settings
        self._interval = progress_interval(settings)
        self._is_private = not uses_redis(settings)
        self._job = JobDir(Path(settings["JOBDIR"] or new_folder_name(arguments.crawl)))
        self._server: PrivateRedis | None = None
        self._pool: ProcessPool | None = None
        self._summary = CrawlSummary()

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            self._opening = asyncio.create_task(self._open(stack))
            on_stop_signals(self._stop, lambda: self._pool.kill() if self._pool else None)
            await asyncio.wait([self._opening])
            if self._opening.cancelled():
                terminal.say(progress.NEVER_BEGAN)
                return
            await self._crawl(self._opening.result())
            for _ in range(2):  # After a restart of Redis, the first call only finds that out.
                with suppress(CrawlError):
                    finished = await self._summary.read(crawl := await self._read_crawl())
                    if self._is_private:
                        status = await crawl_status(crawl)
                        laststatus.save(self._job.folder, status, finished=finished)
                    break
        command = ["distcrawl", "up", "--nodes", str(self._nodes), *self._words]
        if not self._settings["JOBDIR"]:
            command += ["-s", f"JOBDIR={self._job.folder}"]
        self._summary.report(self._job, command, shared=not self._is_private)

    def _stop(self) -> None:
        self._opening.cancel()
        if self._pool:
            self._pool.stop()

    async def _open(self, stack: AsyncExitStack) -> ProcessPool:
        job, name = self._job, self._arguments.crawl
        words = [*self._arguments.words, "-s", "PROGRESS_INTERVAL=0"]
        if self._is_private:
            redis_program()
        else:
            await self._connect(choose_store(self._settings, job.store, name), stack)
        is_new = not job.folder.exists()
        inherited = [await stack.enter_async_context(hold(job))]
        if is_new:
            stack.callback(self._remove_if_unused, job.folder)
        self._require_own_folder()
        if self._is_private:
            if not folder.redis_folder(job).exists():
                stack.callback(self._remove_if_unused, folder.redis_folder(job))
            self._server = await stack.enter_async_context(PrivateRedis(job, inherited[0]))
            await self._connect(RedisStore(self._server.url, name), stack)
            words += ["-s", f"REDIS_URL={self._server.url}"]
            inherited.append(self._server.keepalive_fd)
        self._record = record = await self._store.describe()
        if job.state.crawl_id and (record is None or record.id != job.state.crawl_id):
            raise crawl_gone(self._store, job)
        if record is None and self._is_private and self._arguments.lacks_seeds:
            raise CrawlError(f"No seeds, and no crawl to resume. {NO_SEEDS}")
        laststatus.discard(job.folder)
        await self._remove_former_nodes()
        self._pool = ProcessPool(self._store, words, inherited)
        return self._pool

    async def _connect(self, store: Store, stack: AsyncExitStack) -> None:
        stack.push_async_callback(store.close)
        await store.open()  # The nodes give its warnings.
        self._store = store

    def _require_own_folder(self) -> None:
        job, state = self._job, self._job.state
        if not state.crawl_id:
            return
        if error := elsewhere(job, self._arguments.crawl, shared=not self._is_private):
            raise error
        if self._is_private and not folder.is_supervised(job):
            raise CrawlError(
                f"{job.folder} holds the crawl of a single node. Resume it with `distcrawl crawl`, "
                f"or run `distcrawl move {job.folder} REDIS_URL` and give `up` that REDIS_URL."
            )

    def _remove_if_unused(self, made: Path) -> None:
        """A mistake in the arguments leaves nothing behind."""
        if not (self._job.state.crawl_id or any(self._job.folder.glob("*/node.json"))):
            shutil.rmtree(made, ignore_errors=True)

    async def _remove_former_nodes(self) -> None:
        """The folder's earlier nodes have ended, so nobody need wait for their leases."""
        former = folder.former_nodes(self._job)
        for member in (await self._store.list_members()).members:
            if member.node in former:
                await self._store.leave(member)

    async def _crawl(self, pool: ProcessPool) -> None:
        folders = [folder.node_folder(self._job, n + 1) for n in range(self._nodes)]
        tasks = [asyncio.create_task(self._show(pool))]
        if self._server:
            tasks.append(asyncio.create_task(self._keep_server(self._server, pool)))
        try:
            await pool.run(folders, resuming=self._record is not None)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if pool.errors:  # The nodes mostly agree, and the longest has the most detail.
            raise CrawlError(max(pool.errors, key=len))

    async def _keep_server(self, server: PrivateRedis, pool: ProcessPool) -> None:
        try:
            while True:
                await asyncio.sleep(0.25)
                if server.has_ended:
                    await server.restart()
        except CrawlError as error:
            pool.fail(str(error))

    async def _show(self, pool: ProcessPool) -> None:
        await pool.joined.wait()
        with suppress(CrawlError):  # The nodes report the store's errors.
            crawl = await self._read_crawl()
            place = "" if self._is_private else f" on {self._store.location}"
            nodes = "1 node" if self._nodes == 1 else f"{self._nodes} nodes"
            notices.info(
                f"Crawl {self._arguments.crawl}{place} with {nodes}: {scope_and_delay(crawl)}. "
                f"Results and logs go to {self._job.folder}."
            )
        if self._interval:
            await ClusterProgress(self._store, self._interval, self._summary.unit).show()

    async def _read_crawl(self) -> Crawl:
        """Read the crawl, and name it in node.json for other commands and the next run."""
        job = self._job
        if (record := await self._store.describe()) is None:
            raise crawl_gone(self._store, job)
        if not job.state.crawl_id:
            job.state.crawl, job.state.crawl_id = self._arguments.crawl, record.id
            job.state.shared = not self._is_private
            job.save_state()
        crawl = Crawl(self._store, record)
        self._summary.unit = crawl.unit
        await crawl.read_log()
        return crawl
