"""`distcrawl node` and `distcrawl refetch`."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from distcrawl.core.notices import printable
from distcrawl.ops.target import on_crawl, target_options


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option(
    "--listen",
    required=True,
    metavar="HOST:PORT",
    help="This PC's address. PORT, PORT+1 and those plus 10,000 are used.",
)
@click.option("--join", metavar="HOST:PORT", help="Any node that runs. The first needs none.")
@click.option(
    "--dir",
    "folder",
    required=True,
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="For this node's results, and its share of the store.",
)
@click.option("--stay", is_flag=True, help="Keep the cluster up once the crawl is finished.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[SPIDER] [CRAWL_OPTIONS]")
def node(
    listen: str, join: str | None, folder: Path, stay: bool, arguments: tuple[str, ...]
) -> None:
    """Crawl as one of several equal PCs, with no central store.

    Each keeps the queues of the hosts that it crawls, and a replica of another's. All need the same
    password in DISTCRAWL_SECRET. SPIDER (site, unless named) and the -a and -s options are those
    of `distcrawl crawl`. Ctrl-C hands this PC's share over, and the same command resumes.

    \b
    distcrawl node --listen 10.0.0.1:7000 --dir job -a seeds=seeds.txt
    distcrawl node --listen 10.0.0.2:7000 --dir job --join 10.0.0.1:7000
    distcrawl status --job job
    """
    if os.name != "posix":
        raise click.ClickException("`node` needs Linux or macOS. Use WSL, or `distcrawl crawl`.")

    import asyncio

    from distcrawl.core.notices import notices
    from distcrawl.node.terminal import terminal
    from distcrawl.ops.launch.mesh.connections import parse_address
    from distcrawl.ops.launch.mesh.runner import MeshRunner

    notices.addHandler(terminal)
    notices.setLevel(terminal.level)
    own, other = parse_address(listen, "--listen"), parse_address(join, "--join") if join else None
    runner = MeshRunner(own, other, folder, arguments, stay=stay)
    asyncio.run(runner.run(["distcrawl", *sys.argv[1:]]))


@click.command()
@click.argument("lost", metavar="NODE")
@target_options
def refetch(lost: str, **target: Any) -> None:
    """Queue again the pages of a `distcrawl node` whose folder is gone for good.

    NODE is the --listen address that it had, or its name. The other nodes must be running; once
    the crawl is finished, start one of them with --stay.

    \b
    distcrawl refetch 10.0.0.1:7000 --job job
    """
    from distcrawl.ops.launch.mesh.refetch import refetch_pages
    from distcrawl.store.redis.fetchlog import FetchLogStore

    click.echo(printable(on_crawl(target, partial(refetch_pages, lost=lost), FetchLogStore)))
