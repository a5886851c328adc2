"""Keeps one scrapyd's share of the nodes running.

Invariant: a job is scheduled only after scrapyd has said that it is neither pending nor running,
so a lost answer never starts a node twice.

A fleet keeps no state of its own. A job's id says which node of which crawl it is, and stays the
same for a replacement, so any later command finds it, and scrapyd's jobs_dir gives the same folder.
"""

import re
import shlex
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.spiderloader import get_spider_loader

from distcrawl.cluster.config import ARGUMENTS, SETTINGS, NodeConfig
from distcrawl.cluster.enrolment import CrawlSpec
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.node.progress import without_secrets
from distcrawl.node.scrapyd import FLEET_ARGUMENT, STARTED
from distcrawl.node.settingscheck import warn_of_misspelt_settings
from distcrawl.ops.launch.crawlfile import CrawlFile, is_crawl_file
from distcrawl.ops.launch.fleet.scrapyd import Egg, Run, Scrapyd, Unreachable, project_settings
from distcrawl.ops.launch.processes import Backoff
from distcrawl.ops.launch.spiderfile import is_spider_file
from distcrawl.store.choose import uses_redis

# In NAME=VALUE: a login before a host, or a value whose name or JSON key says that it is secret.
_SECRET = re.compile(
    r"://(?:[^/:@]*:.+|[^/?#@\s]+)@"
    r"""|[="'](?!mailto:)[\w.%+-]*:(?!//)[^\s"']+@"""
    r"|(?:(?<![a-z])(?:pass|pw|o?auth)|pwd|pass(?:word|wd|phrase)|secret\w*|token|credentials?"
    r"|(?:api|access|private|auth).?key|authorization|cookie)"
    r"""["']?\s*[=:]\s*["']?(?!null\b)[^\s"']""",
    re.IGNORECASE | re.DOTALL,
)

_ENDING = re.compile(
    r"^(?:(?P<clean>Finished|Stopped|Reached max_pages) (?:after|before) "
    r"|(?:Error: |(?=[\w.]+(?:Error|Exception): .*\n\Z))(?P<error>.*))",
    re.MULTILINE,
)
_FOLDER = re.compile(r"^Results: distcrawl export (.*) > ", re.MULTILINE)
LONG_PENDING = 7.0  # scrapyd looks at its queue every 5 s, unless it is told otherwise.
MAX_ERRORS, MAX_DEATHS = 3, 10  # In a row.


@dataclass(frozen=True)
class LaunchSpec:
    """What `fleet start` was asked for. It is checked once here, and not by every machine."""

    spider: str
    crawl: CrawlSpec
    options: NodeConfig
    settings: Settings
    # Seeds, scope, limits and politeness reach the nodes through the store, so these lack them.
    node_arguments: Mapping[str, str]
    node_settings: Mapping[str, str]

    @classmethod
    def parse(cls, spider: str, arguments: Mapping[str, str], typed: Mapping[str, str]) -> Self:
        settings = project_settings()
        known = list(settings)
        if is_crawl_file(spider):
            file = CrawlFile.read(spider, settings, on_this_pc=False)
            spider, arguments = file.spider, {**file.arguments, **arguments}
            typed = {**file.settings, **typed}
        if is_spider_file(spider):
            raise CrawlError(
                f"scrapyd runs only a project's spiders. Put {spider} in a package that "
                "SPIDER_MODULES names, or run it with `distcrawl up` or `distcrawl node`."
            )
        settings.setdict(dict(typed), "cmdline")
        warn_of_misspelt_settings(settings, known)
        loader = get_spider_loader(settings)
        if spider not in loader.list():
            raise CrawlError(
                f"There is no spider {without_secrets([spider])}. "
                f"Choose from: {', '.join(loader.list())}."
            )
        crawler = Crawler(loader.load(spider), settings)
        hooks = getattr(crawler.spidercls.from_crawler(crawler, **arguments), "hooks", None)
        if not isinstance(hooks, SpiderHooks):
            raise CrawlError(f"The spider {spider} is not distcrawl's. Subclass SiteSpider.")
        if not uses_redis(crawler.settings):
            raise CrawlError(
                "A fleet shares its crawl through Redis. Give --redis URL, or set "
                "DISTCRAWL_REDIS_URL here and in each scrapyd's environment."
            )
        if "FEEDS" in typed:
            raise CrawlError(
                "Several nodes cannot share one feed. Leave FEEDS out, and use `distcrawl export`."
            )
        own = {name: arguments[name] for name in arguments if name not in ("seeds", *ARGUMENTS)}
        node_settings = {name: typed[name] for name in typed if name not in SETTINGS}
        _refuse_secrets({**own, **node_settings})
        return cls(
            spider=spider,
            crawl=hooks.spec,
            options=NodeConfig.from_settings(crawler.settings),
            settings=crawler.settings,
            node_arguments=own | {FLEET_ARGUMENT: "1"},
            node_settings=node_settings,
        )


def _refuse_secrets(sent: Mapping[str, str]) -> None:
    for name, value in sent.items():
        if _SECRET.search(f"{name}={value}"):
            remedy = (
                "set DISTCRAWL_REDIS_URL here and in each scrapyd's environment"
                if name.startswith("REDIS_")
                else "let your settings or spider read it from each scrapyd's environment"
            )
            raise CrawlError(
                f"{name} holds a password or token, which scrapyd would show in its log and on "
                f"each job's command line. Leave it out, and {remedy}."
            )


def slug(name: str) -> str:
    return re.sub(r"[^\w-]", "-", name, flags=re.ASCII)[:40]


class JobIds(NamedTuple):
    crawl: str
    crawl_id: str | None  # None matches any crawl of the name, for when the store is away.

    def of(self, target: Scrapyd, number: int) -> str:
        return f"{slug(self.crawl)}.{self.crawl_id}.{slug(target.name)}.{number}"

    async def runs_on(self, target: Scrapyd) -> dict[str, Run]:
        pattern = rf"{slug(self.crawl)}\.{self.crawl_id or '[0-9a-f]+'}\.{slug(target.name)}\.\d+"
        runs = await target.runs()
        return {job: runs[job] for job in sorted(runs) if re.fullmatch(pattern, job)}


def number_of(job: str) -> int:
    return int(job.rpartition(".")[2])


class JobExit(NamedTuple):
    """With neither `clean` nor `error`, the node was killed, or scrapyd has no log of it."""

    clean: str | None = None  # The first words of its summary.
    error: str | None = None
    folder: str | None = None

    @classmethod
    def from_log(cls, tail: str) -> Self:
        last_run = tail.rpartition(STARTED)[2]
        if not (endings := list(_ENDING.finditer(last_run))):
            return cls()
        folder = _FOLDER.search(last_run)
        return cls(**endings[-1].groupdict(), folder=shlex.split(folder[1])[0] if folder else None)


@dataclass
class PoolNode:
    """One node, through all its runs."""

    number: int
    job: str
    # due, pending, running or, for good, ended. A node is due while it waits to be scheduled.
    state: str = "due"
    since: float = field(default_factory=time.monotonic)
    runs: int = 0
    backoff: Backoff = field(default_factory=lambda: Backoff(first_pause=1.0))
    ending: JobExit | None = None  # Of its last run.
    # What scrapyd had of earlier runs, so that it is not mistaken for this one's.
    old_run: Run | None = None
    old_log: str = ""

    def enter(self, state: str, *, after: float = 0.0) -> None:
        if state != self.state:
            self.state, self.since = state, time.monotonic() + after

    @property
    def age(self) -> float:
        return time.monotonic() - self.since


class ScrapydPool:
    def __init__(
        self, target: Scrapyd, spec: LaunchSpec, ids: JobIds, nodes: int, egg: Egg | None
    ) -> None:
        self.target = target
        self.nodes = {n: PoolNode(n, ids.of(target, n)) for n in range(1, nodes + 1)}
        self.last_error: CrawlError | None = None  # Why the last round failed, if it did.
        self.is_full = False  # Jobs are left pending.
        self.errors: list[str] = []  # Why nodes were given up.
        self._spec = spec
        self._ids = ids
        self._egg = egg
        base = spec.node_settings.get("JOBDIR") or f"crawls/{slug(ids.crawl)}-{ids.crawl_id}"
        self._folder = PurePosixPath(base, slug(target.name))

    def count(self, *states: str) -> int:
        return sum(node.state in states for node in self.nodes.values())

    def where_results_are(self) -> str:
        """Prefer the folders that the nodes' logs name, since jobs_dir overrides JOBDIR."""
        folders = set()
        for node in self.nodes.values():
            if node.ending and node.ending.folder:
                folders.add(node.ending.folder.removesuffix(f"/node-{node.number}"))
        if folders:
            return f"Results on {self.target.name}: {shlex.join(sorted(folders))}"
        return f"Results on {self.target.name}, if any: {shlex.quote(str(self._folder))}"

    async def reconcile(self, may_start: Callable[[], Awaitable[bool]]) -> None:
        """One round: see what became of the nodes, and schedule those that are due."""
        try:
            runs = await self._ids.runs_on(self.target)
            await self._observe(runs)
            for node in self.nodes.values():
                if node.state == "due" and node.age >= 0 and await may_start():
                    await self._schedule(node, runs.get(node.job))
        except Unreachable as error:
            if not self.last_error:
                notices.warning(f"{error} Its nodes will be started when it is back.")
            self.last_error = error
        except CrawlError as error:
            self.last_error = error
            self._give_up(str(error), *self.nodes.values())
        else:
            if isinstance(self.last_error, Unreachable):
                notices.info(f"{self.target.name} is back.")
            self.last_error = None

    async def _observe(self, runs: dict[str, Run]) -> None:
        for job, run in runs.items():
            if run.state != "finished":  # Perhaps from another `fleet start`.
                number = number_of(job)
                self.nodes.setdefault(number, PoolNode(number, job)).enter(run.state)
        for node in self.nodes.values():
            latest = runs.get(node.job)
            if node.state in ("pending", "running") and (not latest or latest.state == "finished"):
                await self._handle_exit(node, is_forgotten=latest in (None, node.old_run))
        waiting = [node for node in self.nodes.values() if node.state == "pending"]
        if not self.is_full and any(node.age > LONG_PENDING for node in waiting):
            self.is_full = True
            notices.warning(
                f"{self.target.name} leaves {len(waiting)} of {len(self.nodes)} nodes pending. "
                "Raise max_proc in its scrapyd.conf, or ask for fewer with --nodes."
            )

    async def _handle_exit(self, node: PoolNode, *, is_forgotten: bool) -> None:
        """Replace a node that died, or that a restarting scrapyd has stopped and forgotten."""
        log = await self.target.log_tail(self._spec.spider, node.job)
        is_new_log = not is_forgotten and log != node.old_log
        node.ending = ending = JobExit.from_log(log) if is_new_log else JobExit()
        name = f"{self.target.name}'s node {node.number}"
        where = self.target.log_url(self._spec.spider, node.job)
        if ending.clean:
            return node.enter("ended")
        uptime = node.age if node.state == "running" and not ending.error else 0.0
        pause = node.backoff.after_failure(uptime)
        # A replacement may have met a store that was away for a moment.
        if ending.error and (node.runs <= 1 or node.backoff.failures >= MAX_ERRORS):
            return self._give_up(f"{name} failed: {ending.error}", node)
        if node.backoff.failures >= MAX_DEATHS:
            return self._give_up(f"{name} died {MAX_DEATHS} times in a row. See {where}", node)
        if not is_forgotten:
            notices.warning(f"{name} died, and will be replaced. Its log is {where}")
        return node.enter("due", after=pause)

    def _give_up(self, error: str, *nodes: PoolNode) -> None:
        if any(node.state != "ended" for node in nodes):
            self.errors.append(error)
            notices.warning(f"Not trying again: {error}")
        for node in nodes:
            node.enter("ended")

    async def _schedule(self, node: PoolNode, old_run: Run | None) -> None:
        spec, arguments = self._spec, dict(self._spec.node_arguments)
        if self._egg:
            arguments["_version"] = self._egg.version
            if not await self.target.has(self._egg):
                await self.target.deploy(self._egg)
        node.old_run = old_run
        node.old_log = await self.target.log_tail(spec.spider, node.job)
        settings = {**spec.node_settings, "JOBDIR": str(self._folder / f"node-{node.number}")}
        await self.target.schedule(node.job, spec.spider, arguments, settings)
        node.runs += 1
        node.enter("pending")
