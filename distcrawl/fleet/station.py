"""Keeping one scrapyd's share of the nodes running.

Invariant: a job is scheduled only after scrapyd has said that it is neither pending nor running,
so a lost answer never gives a node a twin.
"""

import shlex
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from distcrawl.errors import CrawlError
from distcrawl.fleet.egg import Egg
from distcrawl.fleet.jobs import Ending, JobIds, number_of, slug
from distcrawl.fleet.order import Order
from distcrawl.fleet.scrapyd import Run, Scrapyd, Unreachable
from distcrawl.notices import notices

LONG_PENDING = 7.0  # scrapyd looks at its queue every 5 s, unless it is told otherwise.
HEALTHY_RUN = 30.0  # A death after a run of this length is new trouble.
LONGEST_PAUSE = 30.0
MOST_ERRORS, MOST_DEATHS = 3, 10  # In a row.


@dataclass
class Slot:
    """One node, through all its runs."""

    number: int
    job: str
    # due, pending, running or, for good, ended. A node is due while it waits to be scheduled.
    state: str = "due"
    since: float = field(default_factory=time.monotonic)
    runs: int = 0
    strikes: int = 0
    ending: Ending | None = None  # Of its last run.
    # What scrapyd had of earlier runs, so that it is not taken for news of this one.
    old_run: Run | None = None
    old_log: str = ""

    def enter(self, state: str, *, after: float = 0.0) -> None:
        if state != self.state:
            self.state, self.since = state, time.monotonic() + after

    @property
    def age(self) -> float:
        return time.monotonic() - self.since


class Station:
    def __init__(
        self, target: Scrapyd, order: Order, ids: JobIds, nodes: int, egg: Egg | None
    ) -> None:
        self.target = target
        self.slots = {n: Slot(n, ids.of(target, n)) for n in range(1, nodes + 1)}
        self.trouble: CrawlError | None = None  # Why the last round failed, if it did.
        self.is_full = False  # Jobs are left pending.
        self.errors: list[str] = []  # Why nodes were given up.
        self._order = order
        self._ids = ids
        self._egg = egg
        base = order.node_settings.get("JOBDIR") or f"crawls/{slug(ids.crawl)}-{ids.crawl_id}"
        self._folder = PurePosixPath(base, slug(target.name))

    def count(self, *states: str) -> int:
        return sum(slot.state in states for slot in self.slots.values())

    def where_results_are(self) -> str:
        """The nodes know best, since scrapyd's jobs_dir wins over JOBDIR."""
        folders = set()
        for slot in self.slots.values():
            if slot.ending and slot.ending.folder:
                folders.add(slot.ending.folder.removesuffix(f"/node-{slot.number}"))
        if folders:
            return f"Results on {self.target.name}: {shlex.join(sorted(folders))}"
        return f"Results on {self.target.name}, if any: {shlex.quote(str(self._folder))}"

    async def tend(self, may_start: Callable[[], Awaitable[bool]]) -> None:
        """One round: see what became of the nodes, and schedule those that are due."""
        try:
            runs = await self._ids.runs_on(self.target)
            await self._observe(runs)
            for slot in self.slots.values():
                if slot.state == "due" and slot.age >= 0 and await may_start():
                    await self._schedule(slot, runs.get(slot.job))
        except Unreachable as error:
            if not self.trouble:
                notices.warning(f"{error} Its nodes will be started when it is back.")
            self.trouble = error
        except CrawlError as error:
            self.trouble = error
            self._give_up(str(error), *self.slots.values())
        else:
            if isinstance(self.trouble, Unreachable):
                notices.info(f"{self.target.name} is back.")
            self.trouble = None

    async def _observe(self, runs: dict[str, Run]) -> None:
        for job, run in runs.items():
            if run.state != "finished":  # Perhaps from another `fleet start`.
                number = number_of(job)
                self.slots.setdefault(number, Slot(number, job)).enter(run.state)
        for slot in self.slots.values():
            latest = runs.get(slot.job)
            if slot.state in ("pending", "running") and (not latest or latest.state == "finished"):
                await self._mourn(slot, is_forgotten=latest in (None, slot.old_run))
        waiting = [slot for slot in self.slots.values() if slot.state == "pending"]
        if not self.is_full and any(slot.age > LONG_PENDING for slot in waiting):
            self.is_full = True
            notices.warning(
                f"{self.target.name} leaves {len(waiting)} of {len(self.slots)} nodes pending. "
                "Raise max_proc in its scrapyd.conf, or ask for fewer with --nodes."
            )

    async def _mourn(self, slot: Slot, *, is_forgotten: bool) -> None:
        """A scrapyd that restarts stops its jobs cleanly and forgets them. They are wanted back."""
        log = await self.target.log_tail(self._order.spider, slot.job)
        is_news = not is_forgotten and log != slot.old_log
        slot.ending = ending = Ending.from_log(log) if is_news else Ending()
        name = f"{self.target.name}'s node {slot.number}"
        where = self.target.log_url(self._order.spider, slot.job)
        if ending.clean:
            return slot.enter("ended")
        was_healthy = slot.state == "running" and slot.age > HEALTHY_RUN and not ending.error
        slot.strikes = 1 if was_healthy else slot.strikes + 1
        # A replacement may have met a store that was away for a moment.
        if ending.error and (slot.runs <= 1 or slot.strikes >= MOST_ERRORS):
            return self._give_up(f"{name} failed: {ending.error}", slot)
        if slot.strikes >= MOST_DEATHS:
            return self._give_up(f"{name} died {MOST_DEATHS} times in a row. See {where}", slot)
        if not is_forgotten:
            notices.warning(f"{name} died, and will be replaced. Its log is {where}")
        return slot.enter("due", after=min(2.0 ** (slot.strikes - 1), LONGEST_PAUSE))

    def _give_up(self, error: str, *slots: Slot) -> None:
        if any(slot.state != "ended" for slot in slots):
            self.errors.append(error)
            notices.warning(f"Not trying again: {error}")
        for slot in slots:
            slot.enter("ended")

    async def _schedule(self, slot: Slot, old_run: Run | None) -> None:
        order, arguments = self._order, dict(self._order.node_arguments)
        if self._egg:
            arguments["_version"] = self._egg.version
            if not await self.target.has(self._egg):
                await self.target.deploy(self._egg)
        slot.old_run = old_run
        slot.old_log = await self.target.log_tail(order.spider, slot.job)
        settings = {**order.node_settings, "JOBDIR": str(self._folder / f"node-{slot.number}")}
        await self.target.schedule(slot.job, order.spider, arguments, settings)
        slot.runs += 1
        slot.enter("pending")
