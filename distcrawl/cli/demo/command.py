"""`distcrawl demo`: a first crawl that needs no network."""

from pathlib import Path

import click


@click.command(context_settings={"ignore_unknown_options": True})
@click.option(
    "--job",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to keep the results.  [default: a new folder under crawls/]",
)
@click.option("--console", is_flag=True, help="Crawl more sites, and watch it in a browser.")
@click.argument(
    "crawl_options", nargs=-1, type=click.UNPROCESSED, metavar="[gnutella] [CRAWL_OPTIONS]"
)
def demo(job: Path | None, console: bool, crawl_options: tuple[str, ...]) -> None:
    """Crawl three sample sites, served on this PC; or, after `gnutella`, a simulated network.

    CRAWL_OPTIONS, such as `-a max_pages=5` or `-O pages.csv`, go to the crawl.

    \b
    distcrawl demo
    distcrawl demo gnutella
    """
    if crawl_options[:1] == ("gnutella",):
        if console:
            raise click.UsageError("--console shows the web demo. Leave out one of the two.")

        from distcrawl.cli.demo.gnutella import tour

        raise SystemExit(tour.run(job, crawl_options[1:]))

    if console:
        import asyncio

        from distcrawl.cli.demo import console as demo

        return asyncio.run(demo.run(job, crawl_options))

    from distcrawl.cli.demo.tour import run

    raise SystemExit(run(job, crawl_options))
