"""`distcrawl fleet`: deploy, start, status and stop. Each does what it can where a target is down.

The nodes need only the store, so `start` may end at any moment and be run again.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from distcrawl.cluster.control import EVERY_NODE
from distcrawl.cluster.crawl import Crawl, final_counts, total
from distcrawl.cluster.enrolment import NO_SEEDS, apply_values, enrol
from distcrawl.cluster.seeds import pack_seeds
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.core.notices import notices
from distcrawl.node import progress
from distcrawl.node.log import terminal
from distcrawl.ops.launch.fleet.pool import JobExit, JobIds, LaunchSpec, ScrapydPool, number_of
from distcrawl.ops.launch.fleet.scrapyd import Run, Scrapyd, build_egg, read_targets
from distcrawl.ops.launch.pool import ClusterProgress, progress_interval, scope_and_delay
from distcrawl.ops.launch.processes import on_stop_signals, race
from distcrawl.ops.status import running_nodes
from distcrawl.store.base import CrawlGone, Store, StoreUnavailable
from distcrawl.store.choose import choose_store
from distcrawl.store.values import Counts

POLL = 0.5
TIME_TO_JOIN = 30.0
DETACHED = (
    "The crawl goes on, but nodes that die are not replaced. "
    "`distcrawl fleet start` watches it again, and `distcrawl fleet stop` stops it."
)


Item = TypeVar("Item")
Answer = TypeVar("Answer")
Opener = AbstractAsyncContextManager[Crawl]

TIME_TO_STOP = 60.0
STOP_POLL = 0.2


async def on_each(
    items: Sequence[Item], act: Callable[[Item], Awaitable[Answer]]
) -> list[Answer | CrawlError]:
    async def attempt(item: Item) -> Answer | CrawlError:
        try:
            return await act(item)
        except CrawlError as error:
            return error

    return await asyncio.gather(*map(attempt, items))


class Fleet:
    """The chosen targets of scrapy.cfg. `say` is given each line for the user."""

    def __init__(self, names: Sequence[str], say: Callable[[str], None]) -> None:
        self._targets = read_targets(names)
        self._say = say

    async def deploy(self) -> None:
        egg = build_egg()

        async def deploy_to(target: Scrapyd) -> list[str]:
            await target.deploy(egg)
            return [f"{target.name}: deployed {target.project}, version {egg.version}."]

        await self._report(deploy_to)

    async def start(self, spec: LaunchSpec, *, nodes: int, deploy: bool, detach: bool) -> None:
        interval = progress_interval(spec.settings)
        store = choose_store(spec.settings, Path(), spec.crawl.name)
        try:
            for warning in await store.open():
                notices.warning(warning)
            answers = await on_each(self._targets, Scrapyd.runs)
            if all(isinstance(answer, CrawlError) for answer in answers):
                raise CrawlError(" ".join(map(str, answers)))
            crawl = await _prepare(store, spec)
            ids, egg = JobIds(spec.crawl.name, crawl.record.id), build_egg() if deploy else None
            notices.info(
                f"Crawl {ids.crawl} on {store.location}: {scope_and_delay(crawl)}. "
                f"Nodes: {nodes} on each of {', '.join(target.name for target in self._targets)}."
            )
            monitor = Monitor(
                crawl, [ScrapydPool(target, spec, ids, nodes, egg) for target in self._targets]
            )
            for line in await monitor.run(detach=detach, interval=interval):
                terminal.say(line)
        finally:
            await store.close()

    async def status(self, name: str, opener: Opener | None) -> None:
        async def show(crawl: Crawl) -> None:
            members = len(await running_nodes(crawl))
            final = None if members else (await final_counts(crawl))[0]
            counts = final or await total(crawl)
            state = "running" if members else "finished" if final else "stopped"
            self._say(
                f"Crawl {name} on {crawl.store.location}: {state}, "
                f"fetched {counts.fetched:,}, queued {counts.queued:,}, failed {counts.failed:,}, "
                f"duplicates {counts.duplicates:,}, nodes {members}"
            )

        async def nodes_on(target: Scrapyd) -> list[str]:
            runs = await ids.runs_on(target)
            return [
                f"{target.name} node {number_of(job)}: {await _describe(target, job, runs[job])}"
                for job in sorted(runs, key=number_of)
            ] or [f"{target.name}: no nodes"]

        ids = await _with_crawl(name, opener, show, "Only the nodes are shown.")
        await self._report(nodes_on)

    async def stop(self, name: str, opener: Opener | None) -> None:
        async def announce_stop(crawl: Crawl) -> None:
            await crawl.announce("stop", EVERY_NODE)

        otherwise = "A `fleet start` that still watches may replace nodes, so end it too."
        ids = await _with_crawl(name, opener, announce_stop, otherwise)
        await self._report(lambda target: _stop_nodes(target, ids))

    async def _report(self, act: Callable[[Scrapyd], Awaitable[list[str]]]) -> None:
        answers = await on_each(self._targets, act)
        for answer in answers:
            for line in [] if isinstance(answer, CrawlError) else answer:
                self._say(line)
        if errors := [str(answer) for answer in answers if isinstance(answer, CrawlError)]:
            raise CrawlError(" ".join(errors))


async def _with_crawl(
    name: str, opener: Opener | None, act: Callable[[Crawl], Awaitable[None]], otherwise: str
) -> JobIds:
    try:
        if not opener:
            raise CrawlError("Neither --redis URL nor DISTCRAWL_REDIS_URL is given.")
        async with opener as crawl:
            await act(crawl)
            return JobIds(name, crawl.record.id)
    except CrawlError as error:
        notices.warning(f"{error} {otherwise}")
        return JobIds(name, None)


async def _describe(target: Scrapyd, job: str, run: Run) -> str:
    when = run.since.partition(".")[0]
    if run.state == "pending":
        return "pending (if it stays so, raise max_proc in scrapyd.conf)"
    if run.state == "running":
        return f"running since {when}, process {run.pid}"
    ending = JobExit.from_log(await target.log_tail(run.spider, job))
    if ending.clean:
        return f"{ending.clean.lower()} at {when}" + (f", in {ending.folder}" * bool(ending.folder))
    if ending.error:
        return f"failed at {when}: {ending.error}"
    return f"died at {when}; see {target.log_url(run.spider, job)}"


async def _stop_nodes(target: Scrapyd, ids: JobIds) -> list[str]:
    """Each run is cancelled once, since Scrapy takes a second signal for "do not clean up"."""
    cancelled: set[str] = set()
    deadline = time.monotonic() + TIME_TO_STOP
    while True:
        runs = await ids.runs_on(target)
        if not (live := [job for job, run in runs.items() if run.state != "finished"]):
            return [f"{target.name}: stopped {len(cancelled)} node{'s' * (len(cancelled) != 1)}."]
        if time.monotonic() > deadline:
            raise CrawlError(f"{target} still runs {', '.join(live)}. Stop again to force it.")
        for job in live:
            if job not in cancelled or runs[job].state == "pending":
                await target.cancel(job)
                cancelled.add(job)
        await asyncio.sleep(STOP_POLL)


async def _prepare(store: Store, spec: LaunchSpec) -> Crawl:
    wanted = spec.crawl
    seeds = await pack_seeds(wanted.seeds(None)) if wanted.seeds else None
    if not (seeds or await store.describe()):
        raise CrawlError(f"No seeds, and no crawl {wanted.name} in {store.location}. {NO_SEEDS}")
    values = {**wanted.values, **spec.options.chosen}
    with TemporaryDirectory() as folder:  # As a node would, but with nothing to remember.
        job = JobDir(Path(folder))
        crawl = await enrol(
            store, job, wanted, seeds, {**wanted.defaults, **values}, spec.options.buckets
        )
    await apply_values(crawl, values, resumed=not (await store.list_members()).members)
    return crawl


class Monitor:
    """Reconciles each target's pool, and decides when `fleet start` is over."""

    def __init__(self, crawl: Crawl, pools: Sequence[ScrapydPool]) -> None:
        self._crawl = crawl
        self._pools = pools
        self._is_stopping = False
        self._final: Counts | None = None
        self._leaving = asyncio.Event()
        self._started_at = time.monotonic()

    async def run(self, *, detach: bool, interval: float) -> list[str]:
        """Watch the pools until the crawl is over or the user leaves. Return the summary."""
        on_stop_signals(self._leaving.set, self._leaving.set)
        work = [self._follow(detach), self._leaving.wait(), *map(self._reconcile, self._pools)]
        if interval and not detach:
            work.append(ClusterProgress(self._crawl.store, interval, self._crawl.unit).show())
        await race(*work)
        if self._leaving.is_set():
            has_nodes = any(pool.count("pending", "running") for pool in self._pools)
            return [DETACHED if has_nodes else "No node runs. To go on, run the same command."]
        await on_each(self._pools, _cancel_pending)
        return list(self._last_lines(self._final or await total(self._crawl)))

    async def _reconcile(self, pool: ScrapydPool) -> None:
        while True:
            await pool.reconcile(self._may_start)
            await asyncio.sleep(POLL)

    async def _may_start(self) -> bool:
        """Not after `fleet stop`, nor while a node would only fail for want of the store."""
        try:
            await self._read_messages()
        except CrawlError:
            return False
        return not (self._is_stopping or self._final)

    async def _read_messages(self) -> None:
        await self._crawl.read_log()
        self._is_stopping = self._is_stopping or self._crawl.tells_to_stop(EVERY_NODE)

    async def _follow(self, detach: bool) -> None:
        """Return when nothing is left to watch."""
        while True:
            await asyncio.sleep(POLL)
            with suppress(StoreUnavailable):  # The nodes wait for it too.
                members = await self._count_members()
                if not (members or self._count("running")) and await self._is_over():
                    return
                if detach and self._has_started(members):
                    self._leaving.set()

    async def _count_members(self) -> int:
        store = self._crawl.store
        if await store.describe() != self._crawl.record:
            raise CrawlGone(
                f"{store.location} has lost this crawl, so it is incomplete. "
                "Restore the store's data, or start again."
            )
        await self._read_messages()
        return len((await store.list_members()).members)

    async def _is_over(self) -> bool:
        """Ask only after a node has ended: it may find work in a crawl that looks finished."""
        if any(node.ending for pool in self._pools for node in pool.nodes.values()):
            await self._crawl.read_log()
            self._final, _unfinished = await final_counts(self._crawl)
        is_awaited = any(pool.count("due", "pending", "running") for pool in self._pools)
        return bool(self._final) or self._is_stopping or not is_awaited

    def _count(self, *states: str) -> int:
        """Count nodes in these states, on the scrapyds that answer."""
        return sum(pool.count(*states) for pool in self._pools if not pool.last_error)

    def _has_started(self, members: int) -> bool:
        """Whether each node that can has joined, so that no error can still come."""
        if time.monotonic() - self._started_at > TIME_TO_JOIN:
            return True
        stuck = sum(s.count("pending") for s in self._pools if s.is_full and not s.last_error)
        return members >= max(self._count("due", "pending", "running") - stuck, 1)

    def _last_lines(self, counts: Counts) -> Iterator[str]:
        errors = [error for pool in self._pools for error in pool.errors]
        if errors and not (self._is_stopping or (self._final and counts.fetched)):
            raise CrawlError(f"No node is left. {errors[-1]}")
        seconds, unit = time.monotonic() - self._started_at, self._crawl.unit
        yield progress.outcome(counts, seconds, is_finished=bool(self._final), unit=unit) + "."
        yield from (pool.where_results_are() for pool in self._pools)
        yield f"Copy those folders to one PC, then: distcrawl export FOLDER... > {unit}s.jsonl"
        if not self._final:
            yield "To resume, run the same command."
        elif counts.queued:
            yield "To go on, run the same command with a larger max_pages."


async def _cancel_pending(pool: ScrapydPool) -> None:
    for node in pool.nodes.values():
        if node.state == "pending" and not pool.last_error:
            await pool.target.cancel(node.job)
