"""The commands that change a crawl."""

import os
import re
import shlex
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from distcrawl import ops
from distcrawl.cli.options import (
    asynchronous,
    file_errors,
    named_values,
    on_crawl,
    place_argument,
    regex,
    say,
    target_options,
    warn,
)
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable
from distcrawl.ops import REDIS_VARIABLE

if TYPE_CHECKING:
    from distcrawl.cluster.crawl import Crawl


@click.command()
@place_argument
@on_crawl
async def pause(crawl: "Crawl") -> Iterable[str]:
    """Send no more requests, on any node, until `resume`.

    \b
    distcrawl pause --job job
    """
    return (await ops.control.pause(crawl)).lines()


@click.command()
@place_argument
@on_crawl
async def resume(crawl: "Crawl") -> Iterable[str]:
    """End a pause. A stopped crawl is resumed by its own command instead.

    \b
    distcrawl resume --redis redis://server
    """
    return (await ops.control.resume(crawl)).lines()


@click.command()
@place_argument
@on_crawl
async def stop(crawl: "Crawl") -> Iterable[str]:
    """Make every node commit and exit, as Ctrl-C would.

    \b
    distcrawl stop --redis redis://server --crawl news
    """
    return (await ops.control.stop(crawl)).lines()


@click.command()
@click.argument("node")
@on_crawl
async def drain(crawl: "Crawl", node: str) -> Iterable[str]:
    """Make one node hand its hosts over and exit. Part of its name will do.

    \b
    distcrawl drain pc7 --redis redis://server
    """
    return (await ops.control.drain(crawl, node)).lines()


@click.command()
@click.argument("seeds", nargs=-1, required=True, metavar="URL... | FILE")
@on_crawl
async def add(crawl: "Crawl", seeds: tuple[str, ...]) -> Iterable[str]:
    """Add seeds, which widen the scope too.

    \b
    distcrawl add https://a.org/ https://b.org/ --job job
    distcrawl add more-seeds.csv --redis redis://server
    """
    urls = ops.why.read_seeds(seeds, crawl, lambda line: warn(f"Warning: {line}"))
    return (await ops.control.add_seeds(crawl, urls)).lines()


@click.command("set")
@click.argument("values", nargs=-1, required=True, callback=named_values, metavar="NAME=VALUE...")
@click.option("--host", help="For this host only. The value `default` ends that.")
@on_crawl
async def set_(crawl: "Crawl", values: dict[str, str], host: str | None) -> Iterable[str]:
    """Change the crawl's delay, concurrency, limits, allow or deny.

    \b
    distcrawl set delay=2 max_pages=100000 --job job
    distcrawl set deny='/cart|/login' --redis redis://server
    distcrawl set delay=0.2 concurrency=4 --host my.site --job job
    """
    return (await ops.control.set_values(crawl, values, host)).lines()


@click.command()
@click.argument("host")
@on_crawl
async def block(crawl: "Crawl", host: str) -> Iterable[str]:
    """Send nothing more to a host. Its URLs are kept for `unblock`.

    \b
    distcrawl block www.a.org --job job
    """
    return (await ops.control.block(crawl, host)).lines()


@click.command()
@click.argument("host")
@on_crawl
async def unblock(crawl: "Crawl", host: str) -> Iterable[str]:
    """Crawl a blocked host again.

    \b
    distcrawl unblock www.a.org --job job
    """
    return (await ops.control.unblock(crawl, host)).lines()


@click.command()
@click.argument("url")
@on_crawl
async def forget(crawl: "Crawl", url: str) -> Iterable[str]:
    """Let a visited URL be fetched again, once it is linked to or added.

    \b
    distcrawl forget https://a.org/news --job job
    """
    return (await ops.control.forget(crawl, url)).lines()


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@target_options
@asynchronous
async def delete(yes: bool, redis: str | None, job: str | None, crawl: str | None) -> None:
    """Remove a stopped crawl from its store. The nodes' results stay.

    \b
    distcrawl delete --redis redis://server --crawl old --yes
    """
    if not (yes or sys.stdin.isatty() or crawl):
        raise CrawlError("Deleting cannot be undone. Name the crawl with --crawl, or add --yes.")
    async with ops.target.open_crawl(ops.target.one_place(redis, job), crawl) as opened:
        what = f"the crawl {opened.name} from {opened.store.location}"
        if sys.stdin.isatty() and not yes:
            click.confirm(printable(f"Delete {what}, for good?"), abort=True)
        await ops.control.delete(opened)
    say(f"Deleted {what}. Its results stay in the nodes' folders.")


@click.command()
@place_argument
@click.option(
    "--reason", metavar="REGEX", callback=regex, help="Only failures whose reason has a match."
)
@on_crawl
async def retry(crawl: "Crawl", reason: re.Pattern[str]) -> Iterable[str]:
    """Queue a crawl's failed URLs again. The crawl may be running.

    \b
    distcrawl export job --failures
    distcrawl retry job
    distcrawl retry --redis redis://server --reason 'HTTP 5'
    """
    return [await ops.control.retry(crawl, reason)]


@click.command()
@click.argument("lost", metavar="NODE")
@on_crawl
async def refetch(crawl: "Crawl", lost: str) -> Iterable[str]:
    """Queue again the pages of a node whose folder is gone for good.

    NODE is its name, as `export` gives it when the other folders are read. For `distcrawl node`,
    its --listen address will do; there the others must be running, so once the crawl is finished,
    start one of them with --stay.

    \b
    distcrawl refetch pc7-1a2b3c4d --redis redis://server
    distcrawl refetch 10.0.0.1:7000 --job job
    """
    return [await ops.refetch.refetch(crawl, lost, warn)]


@click.command()
@click.argument("words", nargs=-1, metavar="[SOURCE TARGET]")
@target_options
@click.option("--to", type=click.Choice(["redis", "job"]), help="With --job and --redis: the way.")
@click.option("--force", is_flag=True, help="Overwrite a copy of the crawl that is further on.")
@asynchronous
async def move(
    words: tuple[str, ...],
    to: str | None,
    force: bool,
    redis: str | None,
    job: str | None,
    crawl: str | None,
) -> None:
    """Take a stopped crawl from a JOBDIR to a Redis, or back.

    SOURCE and TARGET are each a JOBDIR or a Redis URL. The source keeps its copy, so this is also
    how to make a backup. Results stay in the folders of the nodes that fetched them.

    \b
    distcrawl move job redis://server       # grow from one PC to many
    distcrawl move redis://server backup    # a backup, or back to one PC
    distcrawl move --job job --redis redis://server --to job
    """
    if len(words) == 2 and not (redis or job or to):
        source, target = map(ops.target.place_of, words)
    elif job and not words and (url := redis or os.environ.get(REDIS_VARIABLE)):
        if not isinstance(folder := ops.target.place_of(job), Path):
            raise CrawlError("--job takes a folder. Give a URL to --redis.")
        to = to or await ops.move.choose_direction(folder, url, crawl)
        source, target = (folder, url) if to == "redis" else (url, folder)
    else:
        raise CrawlError(
            "Give SOURCE and TARGET, as in `distcrawl move job redis://server`, "
            "or --job and --redis."
        )
    with file_errors("The move is incomplete"):
        lines = await ops.move.move(source, target, crawl, warn, force=force)
    say(*lines)


@click.command()
@click.argument("words", nargs=-1, metavar="JOBDIR... | RESULTS_URL")
@target_options
@click.option("--older-than", metavar="AGE", help="Only pages last checked so long ago: 12h, 7d.")
@click.option("--match", metavar="REGEX", callback=regex, help="Only pages whose URL has a match.")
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
    match: re.Pattern[str],
    run: bool,
    settings: tuple[str, ...],
    report: bool,
    listing: bool,
) -> None:
    """Queue a crawl's pages again, to find what is new, changed and gone.

    The pages are read from the nodes' folders, so name all of them, or from the RESULTS_URL.

    \b
    distcrawl recrawl job --run
    distcrawl recrawl job --older-than 7d --match /news/
    distcrawl recrawl --redis redis://server job1 job2
    distcrawl recrawl --redis redis://server s3://bucket/prefix
    distcrawl recrawl job --report
    """
    import asyncio

    from distcrawl.store.results.export import journals_in
    from distcrawl.store.results.sources import local_folders

    sources = words or tuple(filter(None, [job]))
    if not sources or any(map(ops.target.is_store_url, sources)):
        raise CrawlError(
            "Name the nodes' folders, which hold the pages: distcrawl recrawl [--redis URL] JOBDIR"
        )
    context = click.get_current_context()
    folders = context.with_resource(local_folders(sources, warn, expects_all=report or listing))
    journals = journals_in(folders)
    if report or listing:
        if older_than or match.pattern or run or settings:
            raise CrawlError("--report and --list only read. Leave out the other options.")
        _show_changes(journals, listing=listing)
        return
    if settings and not run:
        raise CrawlError("-s is for the node that --run starts. Add --run.")
    wanted = ops.recrawl.PageFilter(match, _time_ago(older_than))
    first = ops.target.first_job(sources, folders, job)
    if first and not (redis or job or ops.target.is_on_default_redis(first)):
        place: ops.target.Place = first.folder
    else:
        place = ops.target.one_place(redis, job)
    name = crawl or (first or ops.target.existing_job(folders[0])).state.crawl
    arguments = ops.recrawl.crawl_arguments(place, first, name)
    if run and not arguments:
        raise CrawlError("`distcrawl up` runs this crawl. Leave out --run, and then start that.")
    with closing(ops.recrawl.VisitHistory(journals, warn)) as history:
        if not asyncio.run(ops.recrawl.queue_again(place, name, history, wanted, say, warn)):
            return
    if run:
        if isinstance(place, str):
            os.environ[REDIS_VARIABLE] = place  # Not an argument, which `ps` would show.
        own = [word for setting in settings for word in ("-s", setting)]
        context.close()  # It removes the copy of a RESULTS_URL.
        os.execv(sys.executable, [sys.executable, "-m", "distcrawl", *arguments, *own])
    store = " -s REDIS_URL=..." if isinstance(place, str) else ""
    example = f", such as: distcrawl {shlex.join(arguments)}{store}" if arguments else "."
    click.echo(f"To fetch them, run the command that started the crawl{example}")


def _time_ago(age: str | None) -> float | None:
    from distcrawl.store.results.changes import seconds_in

    if age is None:
        return None
    if (seconds := seconds_in(age)) is None:
        raise CrawlError(
            f"--older-than {age} is no age. Give a number with s, m, h, d or w, as in 7d."
        )
    return time.time() - seconds


def _show_changes(journals: Sequence[Path], *, listing: bool) -> None:
    from distcrawl.frontier.recrawl import show_changes
    from distcrawl.store.results.formats import write_lines

    with closing(ops.recrawl.VisitHistory(journals, warn)) as history:
        if not history.last_round:
            raise CrawlError(
                "No recrawl has fetched a page in these folders yet. "
                "Queue one with `distcrawl recrawl`, and then run the crawl."
            )
        if listing:
            write_lines(history.changes(), sys.stdout.buffer, warn)
        else:
            say(f"Recrawl {history.last_round}: {show_changes(history.counts())}.")
