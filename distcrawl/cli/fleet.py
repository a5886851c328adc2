"""`distcrawl fleet`."""

import click

from distcrawl.core.errors import CrawlError
from distcrawl.ops.target import DEFAULT_CRAWL, REDIS_VARIABLE

targets_option = click.option(
    "--target",
    "names",
    multiple=True,
    metavar="NAME",
    help="Only this target of scrapy.cfg. May be repeated.",
)
redis_option = click.option(
    "--redis",
    metavar="URL",
    envvar=REDIS_VARIABLE,
    help=f"The Redis that holds the crawl.  [default: ${REDIS_VARIABLE}]",
)
crawl_option = click.option(
    "--crawl", metavar="NAME", default=DEFAULT_CRAWL, show_default=True, help="The crawl's name."
)


@click.group()
def fleet() -> None:
    """Run one crawl on the scrapyds that scrapy.cfg names.

    Each [deploy:NAME] section is a target. If there is none, [deploy] is.

    \b
    distcrawl fleet start --nodes 4 --redis redis://server -a seeds=seeds.txt
    distcrawl fleet status --redis redis://server
    distcrawl fleet stop --redis redis://server
    """
    from distcrawl.core.notices import notices
    from distcrawl.node.terminal import terminal

    notices.addHandler(terminal)
    notices.setLevel(terminal.level)


@fleet.command()
@targets_option
def deploy(names: tuple[str, ...]) -> None:
    """Send the code to each target."""
    import asyncio

    from distcrawl.ops.launch.fleet import control
    from distcrawl.ops.launch.fleet.scrapyd import read_targets

    asyncio.run(control.deploy(read_targets(names)))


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
def start(
    spider: str,
    nodes: int,
    arguments: tuple[str, ...],
    settings: tuple[str, ...],
    redis: str | None,
    crawl: str | None,
    names: tuple[str, ...],
    no_deploy: bool,
    detach: bool,
) -> None:
    """Deploy, start nodes, and replace those that die.

    The seeds are read here, and reach the nodes through Redis. Ctrl-C ends only the watching.
    The same command watches a running crawl again, or resumes a stopped one.
    """
    import asyncio

    from distcrawl.ops.launch.fleet.scrapyd import read_targets
    from distcrawl.ops.launch.fleet.spec import LaunchSpec
    from distcrawl.ops.launch.fleet.start import start

    targets = read_targets(names)
    spec = LaunchSpec.parse(
        spider, _pairs(arguments, crawl=crawl), _pairs(settings, REDIS_URL=redis)
    )
    asyncio.run(start(targets, spec, nodes=nodes, deploy=not no_deploy, detach=detach))


@fleet.command()
@redis_option
@crawl_option
@targets_option
def status(redis: str | None, crawl: str, names: tuple[str, ...]) -> None:
    """Show the crawl's counts and each node's state."""
    import asyncio

    from distcrawl.ops.launch.fleet import control
    from distcrawl.ops.launch.fleet.scrapyd import read_targets

    asyncio.run(control.status(read_targets(names), redis, crawl))


@fleet.command()
@redis_option
@crawl_option
@targets_option
def stop(redis: str | None, crawl: str, names: tuple[str, ...]) -> None:
    """Stop the crawl's nodes cleanly. `start` resumes."""
    import asyncio

    from distcrawl.ops.launch.fleet import control
    from distcrawl.ops.launch.fleet.scrapyd import read_targets

    asyncio.run(control.stop(read_targets(names), redis, crawl))


def _pairs(words: tuple[str, ...], **shorthands: str | None) -> dict[str, str]:
    if not all("=" in word for word in words):
        raise CrawlError("-a and -s take NAME=VALUE, such as -a seeds=seeds.txt")
    pairs = dict(word.split("=", 1) for word in words)
    return pairs | {name: value for name, value in shorthands.items() if value}
