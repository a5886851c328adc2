"""`distcrawl console`."""

import click

from distcrawl.ops.target import one_place, target_options


@click.command()
@click.argument("places", nargs=-1, metavar="[JOBDIR]")
@target_options
@click.option(
    "--listen",
    default="127.0.0.1:8642",
    show_default=True,
    metavar="[HOST:]PORT",
    help="Where to serve the page. Port 0 takes a free one.",
)
def console(
    places: tuple[str, ...], redis: str | None, job: str | None, crawl: str | None, listen: str
) -> None:
    """Watch and steer a crawl from a browser, and serve /metrics.

    It prints a URL with a token, which is new each time unless DISTCRAWL_CONSOLE_TOKEN is set.
    Ctrl-C ends the console, and the crawl goes on.

    \b
    distcrawl console job
    distcrawl console --redis redis://server --crawl news --listen 9000
    """
    import asyncio

    from distcrawl.console.place import serve_place

    asyncio.run(serve_place(one_place(redis, job, *places), crawl, listen, click.echo))
