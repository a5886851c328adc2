"""The `distcrawl` command. Commands import what they need when they run, so --help is quick."""

import gc
import os
import sys
from pathlib import Path
from typing import Any

import click

from distcrawl import __version__
from distcrawl.cli import audit, control, launch, results, status
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable

_OUR_SETTINGS = "distcrawl.settings"


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CrawlError as error:
            raise click.ClickException(printable(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="distcrawl")
def main() -> None:
    """A fast, polite, crash-proof web crawler for one PC or many.

    \b
    distcrawl demo
    distcrawl crawl site -a seeds=seeds.txt -s JOBDIR=job
    distcrawl export job > pages.jsonl
    """


@main.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def crawl(arguments: tuple[str, ...]) -> None:
    """Run a crawl: of URLs, `site` with options, a crawl.toml or my.py."""
    if os.environ.setdefault("SCRAPY_SETTINGS_MODULE", _OUR_SETTINGS) == _OUR_SETTINGS:
        gc.disable()  # Imports leave no garbage. Our command turns it on again; Scrapy's would not.
        from distcrawl.cli.scrapy_commands.crawl import Command
        from distcrawl.node.internals import offer_only

        offer_only("crawl", Command())
    from scrapy.cmdline import execute

    execute([sys.argv[0], "crawl", *arguments])


@main.command(context_settings={"ignore_unknown_options": True})
@click.option(
    "--job",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to keep the results.  [default: a new folder under crawls/]",
)
@click.option("--console", is_flag=True, help="Crawl more sites, and watch it in a browser.")
@click.argument(
    "crawl_options", nargs=-1, type=click.UNPROCESSED, metavar="[gnutella | site] [CRAWL_OPTIONS]"
)
def demo(job: Path | None, console: bool, crawl_options: tuple[str, ...]) -> None:
    """Crawl three sample sites, served on this PC; or, after `gnutella`, a simulated network.

    CRAWL_OPTIONS, such as `-a max_pages=5` or `-O pages.csv`, go to the crawl. `demo site`
    crawls nothing: it writes the tutorial's practice site to the folder ./site.

    \b
    distcrawl demo
    distcrawl demo gnutella
    distcrawl demo site
    """
    if crawl_options[:1] == ("site",):
        from distcrawl.cli.demo.bookshop import write_site

        if job or console or crawl_options[1:]:
            raise click.UsageError("`demo site` takes no options.")
        click.echo(write_site(Path("site")))
        return
    if crawl_options and crawl_options[0] != "gnutella" and not crawl_options[0].startswith("-"):
        raise click.UsageError("There is no such demo. Give `site`, `gnutella` or neither.")
    import asyncio

    from distcrawl.cli.demo import crawls

    if crawl_options[:1] == ("gnutella",):
        if console:
            raise click.UsageError("--console shows the web demo. Leave out one of the two.")
        sys.exit(crawls.demo_gnutella(job, crawl_options[1:]))
    if console:
        asyncio.run(crawls.demo_console(job, crawl_options))
    else:
        sys.exit(crawls.demo_web(job, crawl_options))


for command in (
    *(status.status, status.hosts, status.why, status.list_, status.console),
    *(control.pause, control.resume, control.stop, control.drain, control.add, control.set_),
    *(control.block, control.unblock, control.forget, control.delete, control.retry),
    *(control.refetch, control.move, control.recrawl),
    *(results.export, results.report, results.graph, results.compare, results.dedup),
    *(results.extract, audit.audit),
    *(launch.up, launch.node, launch.fleet),
):
    main.add_command(command)
