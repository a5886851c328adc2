"""`fleet start`: put the crawl in the store, start its nodes, and watch them.

The nodes need only the store, so the monitor may end at any moment and be started again.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from distcrawl.cluster.config import checked, number
from distcrawl.cluster.control import EVERY_NODE
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.ending import final_counts, total
from distcrawl.cluster.enrolment import NO_SEEDS, apply_values, enrol
from distcrawl.cluster.seeds import pack_seeds
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.core.notices import notices
from distcrawl.node import summary
from distcrawl.node.terminal import terminal
from distcrawl.ops.launch.fleet.control import on_each
from distcrawl.ops.launch.fleet.egg import build_egg
from distcrawl.ops.launch.fleet.pool import JobIds, ScrapydPool
from distcrawl.ops.launch.fleet.scrapyd import Scrapyd
from distcrawl.ops.launch.fleet.spec import LaunchSpec
from distcrawl.ops.launch.supervisor.processes import on_stop_signals, race
from distcrawl.ops.launch.supervisor.reporting import ClusterProgress
from distcrawl.store.base import CrawlGone, Store, StoreUnavailable
from distcrawl.store.choose import choose_store
from distcrawl.store.values import Counts

POLL = 0.5
TIME_TO_JOIN = 30.0
DETACHED = (
    "The crawl goes on, but nodes that die are not replaced. "
    "`distcrawl fleet start` watches it again, and `distcrawl fleet stop` stops it."
)


async def start(
    targets: Sequence[Scrapyd], spec: LaunchSpec, *, nodes: int, deploy: bool, detach: bool
) -> None:
    interval = checked("PROGRESS_INTERVAL", spec.settings["PROGRESS_INTERVAL"], number(float, 0))
    store = choose_store(spec.settings, Path(), spec.plan.name)
    try:
        for warning in await store.open():
            notices.warning(warning)
        answers = await on_each(targets, Scrapyd.runs)
        if all(isinstance(answer, CrawlError) for answer in answers):
            raise CrawlError(" ".join(map(str, answers)))
        crawl = await _prepare(store, spec)
        ids, egg = JobIds(spec.plan.name, crawl.record.id), build_egg() if deploy else None
        notices.info(
            f"Crawl {ids.crawl} on {store.location}: scope {crawl.config.scope}, "
            f"{crawl.config.delay:g} s between requests to a host. "
            f"Nodes: {nodes} on each of {', '.join(target.name for target in targets)}."
        )
        monitor = Monitor(crawl, [ScrapydPool(target, spec, ids, nodes, egg) for target in targets])
        for line in await monitor.run(detach=detach, interval=interval):
            terminal.say(line)
    finally:
        await store.close()


async def _prepare(store: Store, spec: LaunchSpec) -> Crawl:
    plan = spec.plan
    seeds = await pack_seeds(plan.seeds()) if plan.seeds else None
    if not (seeds or await store.describe()):
        raise CrawlError(f"No seeds, and no crawl {plan.name} in {store.location}. {NO_SEEDS}")
    values = {**plan.values, **spec.options.politeness}
    with TemporaryDirectory() as folder:  # As a node would, but with nothing to remember.
        job = JobDir(Path(folder))
        crawl = await enrol(store, job, plan, seeds, values, spec.options.buckets)
    await apply_values(crawl, values, resumed=not (await store.list_members()).members)
    return crawl


class Monitor:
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

    def _last_lines(self, tally: Counts) -> Iterator[str]:
        errors = [error for pool in self._pools for error in pool.errors]
        if errors and not (self._is_stopping or (self._final and tally.fetched)):
            raise CrawlError(f"No node is left. {errors[-1]}")
        seconds, unit = time.monotonic() - self._started_at, self._crawl.unit
        yield summary.outcome(tally, seconds, is_finished=bool(self._final), unit=unit) + "."
        yield from (pool.where_results_are() for pool in self._pools)
        yield f"Copy those folders to one PC, then: distcrawl export FOLDER... > {unit}s.jsonl"
        if not self._final:
            yield "To resume, run the same command."
        elif tally.queued:
            yield "To go on, run the same command with a larger max_pages."


async def _cancel_pending(pool: ScrapydPool) -> None:
    for node in pool.nodes.values():
        if node.state == "pending" and not pool.last_error:
            await pool.target.cancel(node.job)
