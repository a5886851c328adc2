"""`fleet deploy`, `status` and `stop`. Each does what it can where a target is down."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import click

from distcrawl.cluster.control import EVERY_NODE
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.ending import final_counts, total
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices, printable
from distcrawl.ops.launch.fleet.egg import build_egg
from distcrawl.ops.launch.fleet.pool import JobExit, JobIds, number_of
from distcrawl.ops.launch.fleet.scrapyd import Run, Scrapyd
from distcrawl.ops.target import open_crawl

Place = TypeVar("Place")
Answer = TypeVar("Answer")

TIME_TO_STOP = 60.0
POLL = 0.2


async def on_each(
    places: Sequence[Place], act: Callable[[Place], Awaitable[Answer]]
) -> list[Answer | CrawlError]:
    async def attempt(place: Place) -> Answer | CrawlError:
        try:
            return await act(place)
        except CrawlError as error:
            return error

    return await asyncio.gather(*map(attempt, places))


async def deploy(targets: Sequence[Scrapyd]) -> None:
    egg = build_egg()

    async def deploy_to(target: Scrapyd) -> list[str]:
        await target.deploy(egg)
        return [f"{target.name}: deployed {target.project}, version {egg.version}."]

    _report(await on_each(targets, deploy_to))


async def status(targets: Sequence[Scrapyd], redis: str | None, name: str) -> None:
    async def show(crawl: Crawl) -> None:
        members = len((await crawl.store.list_members()).members)
        final = None if members else (await final_counts(crawl))[0]
        tally = final or await total(crawl)
        state = "running" if members else "finished" if final else "stopped"
        click.echo(
            f"Crawl {printable(name)} on {crawl.store.location}: {state}, "
            f"fetched {tally.fetched:,}, queued {tally.queued:,}, failed {tally.failed:,}, "
            f"duplicates {tally.duplicates:,}, nodes {members}"
        )

    async def nodes_on(target: Scrapyd) -> list[str]:
        runs = await ids.runs_on(target)
        return [
            f"{target.name} node {number_of(job)}: {await _describe(target, job, runs[job])}"
            for job in sorted(runs, key=number_of)
        ] or [f"{target.name}: no nodes"]

    ids = await _with_crawl(redis, name, show, "Only the nodes are shown.")
    _report(await on_each(targets, nodes_on))


async def stop(targets: Sequence[Scrapyd], redis: str | None, name: str) -> None:
    async def announce_stop(crawl: Crawl) -> None:
        await crawl.announce("stop", EVERY_NODE)

    otherwise = "A `fleet start` that still watches may replace nodes, so end it too."
    ids = await _with_crawl(redis, name, announce_stop, otherwise)
    _report(await on_each(targets, lambda target: _stop_nodes(target, ids)))


async def _with_crawl(
    redis: str | None, name: str, act: Callable[[Crawl], Awaitable[None]], otherwise: str
) -> JobIds:
    try:
        if not redis:
            raise CrawlError("Neither --redis URL nor DISTCRAWL_REDIS_URL is given.")
        async with open_crawl(redis, name) as crawl:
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
        await asyncio.sleep(POLL)


def _report(answers: Sequence[list[str] | CrawlError]) -> None:
    for answer in answers:
        for line in [] if isinstance(answer, CrawlError) else answer:
            click.echo(printable(line))
    if errors := [str(answer) for answer in answers if isinstance(answer, CrawlError)]:
        raise CrawlError(" ".join(errors))
