"""`distcrawl node`: runs one machine's crawler beside its servers, and stops them in order."""

import asyncio
import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from distcrawl.cluster.config import NodeConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.enrolment import NO_SEEDS
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir, hold
from distcrawl.core.notices import notices
from distcrawl.node.log import log_to_file
from distcrawl.ops import laststatus
from distcrawl.ops.launch.mesh.folder import NodeFolder
from distcrawl.ops.launch.mesh.member import (
    LEASES_BEFORE_FAILOVER,
    TICK,
    MeshMember,
    StartOptions,
    report_membership,
    within,
)
from distcrawl.ops.launch.mesh.registry import Address, State, not_admitted, read_secret, store_url
from distcrawl.ops.launch.pool import Arguments, CrawlSummary, ProcessPool
from distcrawl.ops.launch.processes import on_stop_signals, race, redis_program
from distcrawl.ops.status import crawl_status
from distcrawl.store.base import StoreUnavailable
from distcrawl.store.redis import RedisStore, fetchlog

EXAMPLE = "distcrawl node --listen 10.0.0.5:7000 --dir job -a seeds=seeds.txt"
ADMISSION_TIMEOUT = 60.0
MAX_REJECTIONS = 3
QUIET_WAIT = 10.0
LOOK_FOR_WORK = 3.0


class MeshRunner:
    def __init__(
        self, listen: Address, join: Address | None, path: Path, words: Sequence[str], *, stay: bool
    ) -> None:
        self._arguments = arguments = Arguments.parse(words, example=EXAMPLE, has_one_node=True)
        if own := [w for w in words if w.removeprefix("-s").startswith(("JOBDIR=", "REDIS_"))]:
            name = own[0].removeprefix("-s").partition("=")[0]
            raise CrawlError(f"Leave out {name}: a node keeps its results and its store in --dir.")
        options = NodeConfig.from_settings(arguments.settings)
        self._options = StartOptions(
            None if join in listen.servers else join,
            read_secret(),
            arguments.crawl,
            options.buckets,
            options.lease,
            options.weight,
        )
        self._listen = listen
        self._stay = stay
        self._folder = NodeFolder(JobDir(path))
        self._url = store_url(listen.servers, self._options.secret)
        self._pool: ProcessPool | None = None
        self._error: CrawlError | None = None
        self._summary = CrawlSummary()
        self._is_leaving = False

    async def run(self, command: Sequence[str]) -> None:
        folder, job = self._folder, self._folder.job
        redis_program(remedy=".")
        is_new = not job.folder.exists()
        if self._arguments.lacks_seeds and not (self._options.join or folder.exists):
            raise CrawlError(f"No seeds, and no --join. {NO_SEEDS}")
        async with hold(job) as self._lock_fd:
            self._identity = folder.identity_for(self._listen)
            self._serving = asyncio.create_task(self._serve())
            on_stop_signals(self._stop, self._kill)
            try:
                with (
                    suppress(asyncio.CancelledError),
                    log_to_file(folder.log, self._arguments.settings),
                ):
                    logging.getLogger("distcrawl").setLevel(logging.INFO)
                    await self._serving
            finally:
                folder.crawler.read_state()
                has_crawled = job.state.crawl_id or folder.crawler.state.crawl_id
                if not (has_crawled or (self._identity.machine and self._identity.peers)):
                    folder.clear()
                    if is_new:
                        shutil.rmtree(job.folder, ignore_errors=True)
        if self._error:
            raise self._error
        note = "This node holds no share of the store now; the others have it all."
        self._summary.report(job, command, shared=True, note="" if self._identity.machine else note)

    def _stop(self) -> None:
        self._is_leaving = True
        if self._pool:
            self._pool.stop()

    def _kill(self) -> None:
        if self._pool:
            self._pool.kill()
        self._serving.cancel()

    async def _is_finished(self) -> bool:
        """Ask the store, and save the crawl's status. Without an answer, the last one stands."""
        for _ in range(2):  # After a server has failed, the first call only finds that out.
            with suppress(CrawlError, TimeoutError):
                async with asyncio.timeout(self._options.lease):
                    if record := await self._store.describe():
                        finished = await self._summary.read(crawl := Crawl(self._store, record))
                        status = await crawl_status(crawl)
                        laststatus.save(self._folder.job.folder, status, finished=finished)
                break
        return self._summary.is_finished

    async def _serve(self) -> None:
        rejections = 0
        while True:
            member = MeshMember(self._folder, self._identity, self._options, self._lock_fd)
            self._store = RedisStore(self._url, self._options.crawl)
            self._store.location = f"the cluster of {self._listen}"
            reporting = report_membership(member, self._folder.job.folder)
            try:  # In this order, the crawler stops before its store does.
                _, is_done, _ = await race(member.run(), self._work(member), reporting)
            finally:
                await self._store.close()
            if self._is_leaving or is_done:
                return
            rejections = rejections + 1 if member.state == State.JOINING else 0
            if rejections == MAX_REJECTIONS:
                raise not_admitted(self._listen)
            notices.warning("This node was given up while it was out of touch. It joins anew.")

    async def _work(self, member: MeshMember) -> None:
        while await self._await_store(member):
            await self._crawl(member)
            if self._is_leaving or not self._summary.is_finished:
                continue
            if await self._is_finished() and not await self._await_more_work(member):
                break
        if self._is_leaving and member.entry:
            if member.state != State.JOINING and member.others():
                member.state = State.STOPPING
            await self._is_finished()  # While the store is still up.
            await member.hand_over()
        if member.entry and not member.others_work():
            await member.await_exit_barrier()

    async def _await_store(self, member: MeshMember) -> bool:
        """Wait until the crawler can start. False if the node is to leave instead."""
        started, has_warned = time.monotonic(), False
        while not self._is_leaving:
            if member.entry and member.registry and member.knows_every_slot:
                with suppress(StoreUnavailable):
                    await self._store.open()
                    await self._store.counts(range(member.registry.config.buckets))
                    may_come = self._arguments.lacks_seeds and member.founder_works()
                    if not may_come or await self._store.describe():
                        return not self._is_leaving
                    started = time.monotonic()  # The first node is still reading the seeds.
            if not member.views:
                started = time.monotonic()
            elif not self._folder.job.state.crawl_id:
                if time.monotonic() - started > ADMISSION_TIMEOUT:
                    raise not_admitted(self._listen)
            elif time.monotonic() - started > QUIET_WAIT and not has_warned:
                notices.info(
                    f"Waiting for {member.awaited_peers()}. A majority goes on without the rest "
                    f"after about {LEASES_BEFORE_FAILOVER * self._options.lease:g} s."
                )
                has_warned = True
            await asyncio.sleep(TICK / 3)
        return False

    async def _crawl(self, member: MeshMember) -> None:
        """Run the crawler. Then the node leaves, unless the crawl ended or the store was down."""
        assert member.registry
        buckets = member.registry.config.buckets
        settings = {"REDIS_URL": self._url, "CLUSTER_BUCKETS": buckets, fetchlog.SETTING: True}
        words = [*self._arguments.words, *(f"-s{name}={value}" for name, value in settings.items())]
        self._pool = pool = ProcessPool(self._store, words, [self._lock_fd], in_own_group=False)
        running = asyncio.create_task(pool.run([self._folder.crawler.folder], resuming=False))
        has_joined = False
        try:
            while not running.done():
                await asyncio.wait([running], timeout=TICK / 3)
                if pool.joined.is_set() and not has_joined:
                    has_joined = True
                    self._note_joined(member)
                if self._is_leaving and member.state != State.JOINING:
                    member.state = State.STOPPING
        finally:
            pool.stop()
            await running
        self._summary.is_finished = pool.saw_finish
        if pool.errors and not has_joined:
            try:  # These connections are older than the crawler, so a lost server shows here.
                await self._store.counts(range(buckets))
            except StoreUnavailable:
                return
        if pool.errors:
            self._error = CrawlError(pool.errors[0])
        if pool.errors or not pool.saw_finish:  # As after `drain` or `stop`.
            self._is_leaving = True

    def _note_joined(self, member: MeshMember) -> None:
        job, crawler = self._folder.job, self._folder.crawler
        crawler.read_state()
        job.state.crawl, job.state.crawl_id = crawler.state.crawl, crawler.state.crawl_id
        job.state.shared = True
        job.save_state()
        member.note_crawling()
        laststatus.discard(job.folder)
        notices.info(
            f"Crawl {self._options.crawl}, as the node {crawler.node} at {self._listen}. "
            f"Results and logs go to {job.folder}. Add a PC with --join {self._listen}."
        )

    async def _await_more_work(self, member: MeshMember) -> bool:
        """Keep the servers up until all nodes have seen the end. True if new work came."""
        if self._stay:
            notices.info("The crawl is finished. The node stays, for control commands.")
        member.state = State.CRAWLING if self._stay else State.FINISHED

        def is_over() -> bool:
            return self._is_leaving or not (self._stay or member.others_work())

        while not await within(LOOK_FOR_WORK, is_over):
            if not await self._is_finished():
                member.state = State.CRAWLING
                return True
        return False
