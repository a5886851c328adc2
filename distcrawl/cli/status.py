"""The commands that look at a crawl."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from distcrawl import ops
from distcrawl.cli.options import (
    asynchronous,
    on_crawl,
    place_argument,
    say,
    target_options,
    warn,
)
from distcrawl.core.notices import duration, printable

if TYPE_CHECKING:
    from distcrawl.cluster.crawl import Crawl

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Numbers are aligned to the right."""
    numeric = [all(isinstance(row[n], int | float) for row in rows) for n in range(len(header))]
    cells = [
        [f"{cell:,}" if isinstance(cell, int | float) else str(cell) for cell in r] for r in rows
    ]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    for row in (header, *cells):
        columns = zip(row, widths, numeric, strict=True)
        yield "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in columns).rstrip()


def _status_lines(status: dict[str, Any], folders: Sequence[Path]) -> Iterator[str]:
    from distcrawl.cluster.config import CrawlConfig, show_values

    rate = f"{status['unit']}s/s"
    headline = f"Crawl {status['crawl']}: {status['state']}"
    if status["seconds_left"] is not None:
        headline += f", {status['pages_per_second']:,} {rate}"
        headline += f", {duration(status['seconds_left'])} left for what is queued now"
        headline += f" (at the rate of {status['slowest_host']})" * bool(status["slowest_host"])
    yield headline + " (degraded: Redis has no replica)" * status["degraded"]
    counts = ("fetched", "queued", "failed", "duplicates", "skipped")
    yield ", ".join(f"{name} {status[name]:,}" for name in counts)
    if chosen := CrawlConfig().changed_by(status["values"]):
        yield f"Values: {show_values(chosen)}"
    for host, values in status["host_values"].items():
        yield f"For {host}: {show_values(values)}"
    if status["blocked"]:
        yield f"Blocked: {', '.join(status['blocked'])}"
    for node in status["nodes"]:
        if outage := node.get("outage"):
            yield f"{node['node']} waits for its network ({printable(outage)}). Nothing is lost."
    if count := sum(node.get("backing_off", 0) for node in status["nodes"]):
        yield f"Hosts backing off: {count:,}. `distcrawl hosts` says why, and until when."
    yield from ops.status.advice(status, folders)
    if status["nodes"]:
        yield ""
        fields = ("hosts", "in_flight", "fetched", "pages_per_second")
        rows = [
            (n["node"], n["state"], round(100 * n["share"]), *(n[field] for field in fields))
            for n in status["nodes"]
        ]
        header = ("node", "state", "share %", "hosts", "in flight", "fetched", rate)
        yield from _table(header, rows)


@click.command()
@_json_option
@click.option("--watch", is_flag=True, help="Again each second, until the crawl is finished.")
@place_argument
@target_options
def status(
    as_json: bool,
    watch: bool,
    places: tuple[str, ...],
    redis: str | None,
    job: str | None,
    crawl: str | None,
) -> None:
    """Show whether a crawl is working, when it will end, and its nodes.

    \b
    distcrawl status --job job --watch
    distcrawl status --redis redis://server --json
    """
    import asyncio

    from distcrawl.ops.launch.mesh.folder import ClusterDown

    place = ops.target.one_place(redis, job, *places)

    def show(state: dict[str, Any]) -> None:
        folders = [place] if isinstance(place, Path) else []
        say(*[json.dumps(state)] if as_json else _status_lines(state, folders))

    async def run() -> None:
        async with ops.target.open_crawl(place, crawl) as opened:
            if not watch:
                show(await ops.status.crawl_status(opened))
                return
            async for state in ops.status.follow_status(opened, warn):
                if not as_json and sys.stdout.isatty():
                    click.clear()
                show(state)

    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(run())
    except ClusterDown as down:
        if down.last_status is None:
            raise
        warn("The cluster is not running. This is what that node last saw.")
        show(down.last_status)


@click.command()
@click.argument("part", default="", metavar="[PART OF A NAME OR REASON]")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@_json_option
@on_crawl
async def hosts(crawl: "Crawl", part: str, limit: int, as_json: bool) -> Iterable[str]:
    """List the hosts that have URLs waiting, the longest queue first, and why each waits.

    \b
    distcrawl hosts --job job
    distcrawl hosts slowly --job job
    distcrawl hosts .edu --limit 0 --redis redis://server
    """
    everyone = await ops.hosts.list_hosts(crawl)
    if not (matches := ops.hosts.named_by(part, everyone)):
        matches = ops.hosts.waiting_for(
            part, everyone, await ops.hosts.explain_hosts(crawl, everyone)
        )
    shown = matches[: limit or None]
    rows = list(zip(shown, await ops.hosts.explain_hosts(crawl, shown), strict=True))
    if as_json:
        fields = ("host", *ops.hosts.HostRow._fields[1:], *ops.hosts.HostState._fields)
        return [json.dumps([dict(zip(fields, row + state, strict=True)) for row, state in rows])]
    if not rows:
        return ["No such host has work." if part else "No host has work."]
    cells = [
        (row.name, row.queued, row.held_back, row.node or "-", state.why) for row, state in rows
    ]
    lines = list(_table(("host", "queued", "held back", "node", "why"), cells))
    if len(matches) > len(rows):
        lines.append(f"And {len(matches) - len(rows):,} more; --limit 0 shows all.")
    return lines


@click.command()
@click.argument("url")
@click.argument("sources", nargs=-1, metavar="[FOLDER... | RESULTS_URL]")
@target_options
@asynchronous
async def why(
    url: str, sources: tuple[str, ...], redis: str | None, job: str | None, crawl: str | None
) -> None:
    """Say what became of a URL, from the store and from the nodes' folders or the RESULTS_URL.

    \b
    distcrawl why https://a.org/page --job job
    distcrawl why https://a.org/page job1 job2 --redis redis://server
    distcrawl why https://a.org/page s3://bucket/prefix --redis redis://server
    """
    from distcrawl.store.results.objects import is_url
    from distcrawl.store.results.sources import local_folders

    target = ops.target
    with local_folders(sources, warn, expects_all=False) as folders:
        if folders and not (job or redis):
            first = target.first_job(sources, folders, None)
            if first and not target.is_on_default_redis(first):
                job = str(first.folder)
            elif os.environ.get(ops.REDIS_VARIABLE):
                crawl = target.crawl_name(first or target.existing_job(folders[0]), crawl)
            else:
                say(*ops.why.why_by_results(url, folders))
                return
        elif folders and is_url(sources[0]):
            crawl = crawl or target.existing_job(folders[0]).state.crawl
        async with target.open_crawl(target.one_place(redis, job), crawl) as opened:
            url = ops.why.typed_url(url, opened)
            folders += [Path(job)] if job else []
            say(*[line async for line in ops.why.why(opened, url, folders)])


@click.command("list")
@_json_option
@target_options
@asynchronous
async def list_(as_json: bool, redis: str | None, job: str | None, crawl: str | None) -> None:
    """List the crawls in a store.

    \b
    distcrawl list --redis redis://server
    """
    place, statuses = ops.target.one_place(redis, job), []
    for name in await ops.target.crawl_names(place, crawl):
        async with ops.target.open_crawl(place, name) as opened:
            statuses.append(await ops.status.crawl_status(opened))
    fields = ("crawl", "state", "fetched", "queued", "failed")
    if as_json:
        say(json.dumps(statuses))
    elif statuses:
        rows = [(*(each[field] for field in fields), len(each["nodes"])) for each in statuses]
        say(*_table((*fields, "nodes"), rows))
    else:
        say("The store holds no crawl.")


@click.command()
@place_argument
@target_options
@click.option(
    "--listen",
    default="127.0.0.1:8642",
    show_default=True,
    metavar="[HOST:]PORT",
    help="Where to serve the page. Port 0 takes a free one.",
)
@asynchronous
async def console(
    places: tuple[str, ...], listen: str, redis: str | None, job: str | None, crawl: str | None
) -> None:
    """Watch and steer a crawl from a browser, and serve /metrics.

    It prints a URL with a token, which is new each time unless DISTCRAWL_CONSOLE_TOKEN is set.
    Ctrl-C ends the console, and the crawl goes on. With --redis, the nodes' folders may be named,
    for the charts' history and for what became of a URL.

    \b
    distcrawl console job
    distcrawl console --redis redis://server --crawl news --listen 9000
    distcrawl console job1 job2 --redis redis://server
    """
    from distcrawl.console.server import serve_place

    target = ops.target
    folders = [each for each in map(target.place_of, places) if isinstance(each, Path)]
    if (
        folders
        and len(folders) == len(places)
        and not job
        and (
            redis
            or (folders[0].is_dir() and target.is_on_default_redis(target.existing_job(folders[0])))
        )
    ):
        place = target.one_place(redis, None)
        crawl = target.crawl_name(target.existing_job(folders[0]), crawl)
    else:
        place = target.one_place(redis, job, *places)
        folders = [place] if isinstance(place, Path) else []
    await serve_place(place, crawl, folders, listen, click.echo)
