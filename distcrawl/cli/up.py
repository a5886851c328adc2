"""`distcrawl up`."""

import os

import click


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.option(
    "--nodes",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many nodes to run.  [default: one for each core]",
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[SPIDER] [CRAWL_OPTIONS]")
@click.pass_context
def up(context: click.Context, nodes: int | None, arguments: tuple[str, ...]) -> None:
    """Crawl with all of this PC's cores, and replace nodes that die.

    SPIDER (site, unless named) and the -a and -s options are those of `distcrawl crawl`. With no
    REDIS_URL, a private redis-server keeps the crawl in JOBDIR. Ctrl-C stops it, and the same
    command resumes, with any number of nodes.

    \b
    distcrawl up -a seeds=seeds.txt -s JOBDIR=job
    distcrawl up --nodes 8 -s JOBDIR=job -s REDIS_URL=redis://server
    distcrawl export job > pages.jsonl
    """
    if "-h" in arguments:  # As an option, click would also find it inside `-ascope=host`.
        return click.echo(context.get_help())
    if os.name != "posix":
        raise click.ClickException("`up` needs Linux or macOS. Use WSL, or `distcrawl crawl`.")

    import asyncio

    from distcrawl.core.notices import notices
    from distcrawl.node.terminal import terminal
    from distcrawl.ops.launch.supervisor.run import Supervisor

    notices.addHandler(terminal)
    notices.setLevel(terminal.level)
    return asyncio.run(Supervisor(nodes or _cores(), arguments).run())


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
