"""The commands that look at a crawl."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from distcrawl.core.notices import printable
from distcrawl.ops.target import (
    DEFAULT_CRAWL,
    crawl_name,
    existing_job,
    folder_argument,
    is_on_default_redis,
    on_crawl,
    one_place,
    open_crawl,
    open_store,
    target_options,
)

if TYPE_CHECKING:
    from distcrawl.cluster.crawl import Crawl

WATCH_INTERVAL = 1.0
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Numbers are set to the right."""
    numeric = [all(isinstance(row[n], int | float) for row in rows) for n in range(len(header))]
    cells = [
        [f"{cell:,}" if isinstance(cell, int | float) else str(cell) for cell in r] for r in rows
    ]
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    for row in (header, *cells):
        columns = zip(row, widths, numeric, strict=True)
        yield "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in columns).rstrip()


def _print(lines: Iterator[str]) -> None:
    click.echo("\n".join(map(printable, lines)))


def _print_json(value: object) -> None:
    import json

    click.echo(json.dumps(value))


def _status_lines(status: dict[str, Any]) -> Iterator[str]:
    from distcrawl.cluster.config import CrawlConfig, show_values
    from distcrawl.core.notices import duration

    rate = f"{status['unit']}s/s"
    headline = f"Crawl {status['crawl']}: {status['state']}"
    if status["seconds_left"] is not None:
        headline += f", {status['pages_per_second']:,} {rate}"
        headline += f", {duration(status['seconds_left'])} left for what is queued now"
    yield headline + " (degraded: Redis has no replica)" * status["degraded"]
    counts = ("fetched", "queued", "failed", "duplicates", "skipped")
    yield ", ".join(f"{name} {status[name]:,}" for name in counts)
    if chosen := CrawlConfig().changed_by(status["values"]):
        yield f"Values: {show_values(chosen)}"
    for host, values in status["host_values"].items():
        yield f"For {host}: {show_values(values)}"
    if status["blocked"]:
        yield f"Blocked: {', '.join(status['blocked'])}"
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
@folder_argument
@target_options
def status(as_json: bool, watch: bool, **target: Any) -> None:
    """Show whether a crawl is working, when it will end, and its nodes.

    \b
    distcrawl status --job job --watch
    distcrawl status --redis redis://server --json
    """
    import asyncio
    import contextlib

    from distcrawl.ops.control.status import crawl_status
    from distcrawl.ops.launch.mesh.folder import ClusterDown
    from distcrawl.store.base import StoreUnavailable

    def print_state(state: dict[str, Any]) -> None:
        if as_json:
            _print_json(state)
        else:
            _print(_status_lines(state))

    async def show(crawl: "Crawl") -> bool:
        """True if there is no more to watch."""
        state = await crawl_status(crawl)
        if watch and not as_json and sys.stdout.isatty():
            click.clear()
        print_state(state)
        return not watch or state["state"] == "finished"

    async def keep_showing(crawl: "Crawl") -> None:
        was_away = False
        while True:
            try:
                if await show(crawl):
                    return
                was_away = False
            except StoreUnavailable as error:
                if not watch:
                    raise
                if not was_away:
                    click.echo(printable(f"{error} Waiting for it."), err=True)
                was_away = True
            await asyncio.sleep(WATCH_INTERVAL)

    try:
        with contextlib.suppress(KeyboardInterrupt):
            on_crawl(target, keep_showing)
    except ClusterDown as down:
        if down.last_status is None:
            raise
        click.echo("The cluster is not running. This is what that node last saw.", err=True)
        print_state(down.last_status)


@click.command()
@click.argument("part", default="", metavar="[PART OF A NAME]")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@_json_option
@target_options
def hosts(part: str, limit: int, as_json: bool, **target: Any) -> None:
    """List the hosts that have work, the longest queue first, and why each waits.

    \b
    distcrawl hosts --job job
    distcrawl hosts .edu --limit 0 --redis redis://server
    """
    from distcrawl.ops.control.hosts import explain_hosts, list_hosts

    async def look(crawl: "Crawl") -> tuple[list[tuple[str, int, str | None, str]], int]:
        rows = [row for row in await list_hosts(crawl) if part.lower() in row.name]
        shown = rows[: limit or None]
        reasons: list[str] = []
        for start in range(0, len(shown), 200):
            reasons += await explain_hosts(crawl, shown[start : start + 200])
        return [(*row, why) for row, why in zip(shown, reasons, strict=True)], len(rows)

    rows, count = on_crawl(target, look)
    header = ("host", "queued", "node", "why")
    if as_json:
        _print_json([dict(zip(header, row, strict=True)) for row in rows])
    elif not rows:
        click.echo("No such host has work." if part else "No host has work.")
    else:
        _print(_table(header, [(name, n, node or "-", why) for name, n, node, why in rows]))
        if count > len(rows):
            click.echo(f"And {count - len(rows):,} more; --limit 0 shows all.")


@click.command()
@click.argument("url")
@click.argument("folders", nargs=-1, type=click.Path(path_type=Path))
@target_options
def why(url: str, folders: tuple[Path, ...], **target: Any) -> None:
    """Say what became of a URL, from the store and from the nodes' FOLDERS.

    \b
    distcrawl why https://a.org/page --job job
    distcrawl why https://a.org/page job1 job2 --redis redis://server
    """
    from distcrawl.ops.control.urls import typed_url
    from distcrawl.ops.control.why import why as explain

    if folders and not (target["job"] or target["redis"]):
        if folders[0].is_dir() and is_on_default_redis(first := existing_job(folders[0])):
            target["crawl"] = crawl_name(first, target["crawl"])
        else:
            target["job"] = str(folders[0])
    every = [*folders, *([Path(target["job"])] if target["job"] else [])]

    async def look(crawl: "Crawl") -> list[str]:
        return [line async for line in explain(crawl, typed_url(url, crawl), every)]

    _print(iter(on_crawl(target, look)))


@click.command("list")
@_json_option
@target_options
def list_(as_json: bool, redis: str | None, job: str | None, crawl: str | None) -> None:
    """List the crawls in a store.

    \b
    distcrawl list --redis redis://server
    """
    import asyncio

    from distcrawl.ops.control.status import crawl_status

    async def look() -> list[dict[str, Any]]:
        place, statuses = one_place(redis, job), []
        names: Sequence[str | None] = [crawl]
        if isinstance(place, str) and not crawl:
            async with open_store(place, DEFAULT_CRAWL) as store:
                names = await store.crawl_names()
        for name in names:
            async with open_crawl(place, name) as opened:
                statuses.append(await crawl_status(opened))
        return statuses

    statuses = asyncio.run(look())
    fields = ("crawl", "state", "fetched", "queued", "failed")
    if as_json:
        _print_json(statuses)
    elif statuses:
        rows = [(*(each[field] for field in fields), len(each["nodes"])) for each in statuses]
        _print(_table((*fields, "nodes"), rows))
    else:
        click.echo("The store holds no crawl.")


COMMANDS = (status, hosts, why, list_)
