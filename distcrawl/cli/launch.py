"""The commands that start nodes and keep them running: `up`, `node` and `fleet`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from distcrawl import ops
from distcrawl.cli.options import PATH, REDIS_HELP, Command, asynchronous, say
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.ops import DEFAULT_CRAWL, REDIS_VARIABLE

if TYPE_CHECKING:
    from distcrawl.ops.launch.fleet.control import Fleet


def _read_targets(_: click.Context, __: click.Parameter, names: Sequence[str]) -> "Fleet":
    from distcrawl.ops.launch.fleet.control import Fleet

    return Fleet(names, say)


targets_option = click.option(
    "--target",
    "targets",
    callback=_read_targets,
    multiple=True,
    metavar="NAME",
    help="Only this target of scrapy.cfg. May be repeated.",
)


def _crawl_options(command: Command) -> Command:
    redis = click.option("--redis", metavar="URL", envvar=REDIS_VARIABLE, help=REDIS_HELP)
    crawl = click.option(
        "--crawl",
        metavar="NAME",
        default=DEFAULT_CRAWL,
        show_default=True,
        help="The crawl's name.",
    )
    return redis(crawl(targets_option(command)))


def _show_notices() -> None:
    from distcrawl.node.log import terminal

    notices.addHandler(terminal)
    notices.setLevel(terminal.level)


def _require_posix(command: str) -> None:
    if os.name != "posix":
        raise CrawlError(f"`{command}` needs Linux or macOS. Use WSL, or `distcrawl crawl`.")


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option(
    "--nodes",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many nodes to run.  [default: one for each core]",
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[SPIDER] [CRAWL_OPTIONS]")
@asynchronous
async def up(nodes: int | None, arguments: tuple[str, ...]) -> None:
    """Crawl with all of this PC's cores, and replace nodes that die.

    SPIDER (site, another name, crawl.toml or my.py) and the -a and -s options are those of
    `distcrawl crawl`. With no REDIS_URL, a private redis-server keeps the crawl in JOBDIR. Ctrl-C
    stops it, and the same command resumes, with any number of nodes.

    \b
    distcrawl up crawl.toml
    distcrawl up -a seeds=seeds.txt -s JOBDIR=job
    distcrawl up --nodes 8 -s JOBDIR=job -s REDIS_URL=redis://server
    distcrawl export job > pages.jsonl
    """
    if "-h" in arguments:  # As an option, click would also find it inside `-ascope=host`.
        click.echo(click.get_current_context().get_help())
        return
    _require_posix("up")
    from distcrawl.ops.launch.up import Supervisor

    _show_notices()
    await Supervisor(nodes or _cores(), arguments).run()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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
    type=PATH,
    help="For this node's results, and its share of the store.",
)
@click.option("--stay", is_flag=True, help="Keep the cluster up once the crawl is finished.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[SPIDER] [CRAWL_OPTIONS]")
@asynchronous
async def node(
    listen: str, join: str | None, folder: Path, stay: bool, arguments: tuple[str, ...]
) -> None:
    """Crawl as one of several equal PCs, with no central store.

    Each keeps the queues of the hosts that it crawls, and a replica of another's. All need the same
    password in DISTCRAWL_SECRET. SPIDER (site, another name, crawl.toml or my.py) and the -a and
    -s options are those of `distcrawl crawl`. Ctrl-C hands this PC's share over, and the same
    command resumes.

    \b
    distcrawl node --listen 10.0.0.1:7000 --dir job -a seeds=seeds.txt
    distcrawl node --listen 10.0.0.2:7000 --dir job --join 10.0.0.1:7000
    distcrawl status --job job
    """
    _require_posix("node")
    from distcrawl.ops.launch.mesh.registry import parse_address
    from distcrawl.ops.launch.mesh.runner import MeshRunner

    _show_notices()
    own, other = parse_address(listen, "--listen"), parse_address(join, "--join") if join else None
    await MeshRunner(own, other, folder, arguments, stay=stay).run(["distcrawl", *sys.argv[1:]])


@click.group()
def fleet() -> None:
    """Run one crawl on the scrapyds that scrapy.cfg names.

    Each [deploy:NAME] section is a target. If there is none, [deploy] is.

    \b
    distcrawl fleet start --nodes 4 --redis redis://server -a seeds=seeds.txt
    distcrawl fleet status --redis redis://server
    distcrawl fleet stop --redis redis://server
    """
    _show_notices()


@fleet.command()
@targets_option
@asynchronous
async def deploy(targets: "Fleet") -> None:
    """Send the code to each target."""
    await targets.deploy()


@fleet.command()
@click.argument("spider", default=DEFAULT_CRAWL)
@click.option(
    "--nodes",
    type=click.IntRange(min=1),
    default=1,
    show_default=True,
    metavar="N",
    help="How many nodes to run on each target.",
)
@click.option("-a", "arguments", multiple=True, metavar="NAME=VALUE", help="A spider argument.")
@click.option("-s", "settings", multiple=True, metavar="NAME=VALUE", help="A setting.")
@click.option(
    "--redis",
    metavar="URL",
    help=f"A Redis with no password. Without it, each PC uses its own ${REDIS_VARIABLE}.",
)
@click.option("--crawl", metavar="NAME", help="Short for -a crawl=NAME.")
@targets_option
@click.option("--no-deploy", is_flag=True, help="Run the code that the targets have.")
@click.option("--detach", is_flag=True, help="Return once the nodes run, and replace none.")
@asynchronous
async def start(
    spider: str,
    nodes: int,
    arguments: tuple[str, ...],
    settings: tuple[str, ...],
    redis: str | None,
    crawl: str | None,
    targets: "Fleet",
    no_deploy: bool,
    detach: bool,
) -> None:
    """Deploy, start nodes, and replace those that die.

    SPIDER is a name or a crawl file. The seeds are read here, and reach the nodes through Redis.
    Ctrl-C ends only the watching. The same command watches a running crawl again, or resumes a
    stopped one.
    """
    from distcrawl.ops.launch.fleet.pool import LaunchSpec

    spec = LaunchSpec.parse(
        spider, _pairs(arguments, crawl=crawl), _pairs(settings, REDIS_URL=redis)
    )
    await targets.start(spec, nodes=nodes, deploy=not no_deploy, detach=detach)


@fleet.command()
@_crawl_options
@asynchronous
async def status(redis: str | None, crawl: str, targets: "Fleet") -> None:
    """Show the crawl's counts and each node's state."""
    await targets.status(crawl, ops.target.open_crawl(redis, crawl) if redis else None)


@fleet.command()
@_crawl_options
@asynchronous
async def stop(redis: str | None, crawl: str, targets: "Fleet") -> None:
    """Stop the crawl's nodes cleanly. `start` resumes."""
    await targets.stop(crawl, ops.target.open_crawl(redis, crawl) if redis else None)


def _pairs(words: tuple[str, ...], **shorthands: str | None) -> dict[str, str]:
    if not all("=" in word for word in words):
        raise CrawlError("-a and -s take NAME=VALUE, such as -a seeds=seeds.txt")
    pairs = dict(word.split("=", 1) for word in words)
    return pairs | {name: value for name, value in shorthands.items() if value}
