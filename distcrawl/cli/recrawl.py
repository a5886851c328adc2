"""`distcrawl recrawl`."""

import os
import re
import shlex
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from distcrawl.core.errors import CrawlError
from distcrawl.ops.target import (
    DEFAULT_CRAWL,
    REDIS_VARIABLE,
    Place,
    existing_job,
    has_private_redis,
    is_on_default_redis,
    one_place,
    open_crawl,
    place_of,
    target_options,
)

if TYPE_CHECKING:
    from distcrawl.core.jobdir import JobDir
    from distcrawl.ops.recrawl import Choice
    from distcrawl.ops.visits import History

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

_warn = partial(click.echo, err=True)


@click.command()
@click.argument("words", nargs=-1, metavar="JOBDIR...")
@target_options
@click.option("--older-than", metavar="AGE", help="Only pages last checked so long ago: 12h, 7d.")
@click.option("--match", metavar="REGEX", help="Only pages whose URL has a match.")
@click.option("--run", is_flag=True, help="Then fetch them, as a node in the first JOBDIR.")
@click.option("-s", "settings", multiple=True, metavar="NAME=VALUE", help="A setting for --run.")
@click.option("--report", is_flag=True, help="Queue nothing; count what the last recrawl found.")
@click.option("--list", "listing", is_flag=True, help="Like --report, as JSON Lines of each URL.")
def recrawl(
    words: tuple[str, ...],
    redis: str | None,
    job: str | None,
    crawl: str | None,
    older_than: str | None,
    match: str | None,
    run: bool,
    settings: tuple[str, ...],
    report: bool,
    listing: bool,
) -> None:
    """Queue a crawl's pages again, to find what is new, changed and gone.

    The pages are read from the nodes' folders, so name all of them.

    \b
    distcrawl recrawl job --run
    distcrawl recrawl job --older-than 7d --match /news/
    distcrawl recrawl --redis redis://server job1 job2
    distcrawl recrawl job --report
    """
    import asyncio

    from distcrawl.ops.visits import History
    from distcrawl.store.results.export import journals_in

    folders = _folders(words or ((job,) if job else ()))
    journals = journals_in(folders)
    if report or listing:
        if older_than or match or run or settings:
            raise CrawlError("--report and --list only read. Leave out the other options.")
        with closing(History(journals, _warn)) as history:
            _report(history, listing=listing)
        return
    if settings and not run:
        raise CrawlError("-s is for the node that --run starts. Add --run.")
    choice, first = _choice(older_than, match), existing_job(folders[0])
    is_implied = not (redis or job or is_on_default_redis(first))
    place = first.folder if is_implied else one_place(redis, job)
    name = crawl or first.state.crawl
    arguments = _crawl_arguments(place, first, name)
    if run and not arguments:
        raise CrawlError("`distcrawl up` runs this crawl. Leave out --run, and then start that.")
    with closing(History(journals, _warn)) as history:
        nodes = [existing_job(journal.parent) for journal in journals]
        needs_node = asyncio.run(_queue(place, name, nodes, history, choice))
    if needs_node and run:
        if isinstance(place, str):
            os.environ[REDIS_VARIABLE] = place  # Not an argument, which `ps` would show.
        own = [word for setting in settings for word in ("-s", setting)]
        os.execv(sys.executable, [sys.executable, "-m", "distcrawl", *arguments, *own])
    if needs_node:
        store = " -s REDIS_URL=..." if isinstance(place, str) else ""
        example = f", such as: distcrawl {shlex.join(arguments)}{store}" if arguments else "."
        click.echo(f"To fetch them, run the command that started the crawl{example}")


def _folders(words: tuple[str, ...]) -> list[Path]:
    folders = [place for place in map(place_of, words) if isinstance(place, Path)]
    if not folders or len(folders) < len(words):
        raise CrawlError(
            "Name the nodes' folders, which hold the pages: distcrawl recrawl [--redis URL] JOBDIR"
        )
    return folders


def _choice(older_than: str | None, match: str | None) -> "Choice":
    from distcrawl.ops.recrawl import Choice

    try:
        pattern = re.compile(match or "")
    except (re.error, OverflowError) as error:
        raise CrawlError(f"--match is no regular expression ({error}). Correct it.") from None
    if older_than is None:
        return Choice(pattern, None)
    if not (age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", older_than)):
        raise CrawlError(
            f"--older-than {older_than} is no age. Give a number with s, m, h, d or w, as in 7d."
        )
    return Choice(pattern, time.time() - float(age[1]) * SECONDS[age[2]])


def _crawl_arguments(place: Place, job: "JobDir", name: str | None) -> list[str]:
    """Empty for a folder of `distcrawl up`, which is no node's own."""
    if not job.journal.exists() or (
        isinstance(place, Path) and has_private_redis(existing_job(place))
    ):
        return []
    named = [] if name == DEFAULT_CRAWL else ["-a", f"crawl={name}"]
    return ["crawl", "site", *named, "-s", f"JOBDIR={job.folder}"]


async def _queue(
    place: Place, name: str | None, nodes: list["JobDir"], history: "History", choice: "Choice"
) -> bool:
    """Says whether there is work that no node is running for."""
    from distcrawl.cluster.ending import total
    from distcrawl.ops.recrawl import queue_again

    async with open_crawl(place, name) as crawl:
        for node in nodes:
            if node.state.crawl_id != crawl.record.id:
                raise CrawlError(f"{node.folder} belongs to another crawl. Leave it out.")
        if not (known := len(history)):
            raise CrawlError(
                "These folders hold no pages of the site spider, so there is nothing to recrawl. "
                "Name all the nodes' folders."
            )
        before = await total(crawl)
        queued = await queue_again(crawl, history, choice)
        is_running = bool((await crawl.store.list_members()).members)
    if crawl.store.shared and known < before.fetched:
        _warn(
            f"The crawl has {before.fetched:,} pages, and these folders only {known:,} URLs. "
            "For the rest, run this with the other nodes' folders too."
        )
    if queued.continues:
        click.echo("The last recrawl is not finished, so this one joins it.")
    click.echo(f"{queued.urls:,} of {known:,} URLs are queued again.")
    if is_running and queued.urls:
        click.echo("The running nodes will fetch them; if they stop first, resume the crawl.")
    return bool(queued.urls or queued.continues) and not is_running


def _report(history: "History", *, listing: bool) -> None:
    from distcrawl.frontier.recrawl import show_changes
    from distcrawl.store.results.formats import write_lines

    if not history.last_round:
        raise CrawlError(
            "No recrawl has fetched a page in these folders yet. "
            "Queue one with `distcrawl recrawl`, and then run the crawl."
        )
    if listing:
        write_lines(history.changes(), sys.stdout.buffer, _warn)
    else:
        click.echo(f"Recrawl {history.last_round}: {show_changes(history.counts())}.")
