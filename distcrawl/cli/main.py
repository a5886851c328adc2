"""The `distcrawl` command. Commands import what they need when they run, so --help is quick."""

import gc
import os
import sys
from typing import Any

import click

from distcrawl import __version__
from distcrawl.cli import look, steer
from distcrawl.cli.compare import compare
from distcrawl.cli.console import console
from distcrawl.cli.dedup import dedup
from distcrawl.cli.demo.command import demo
from distcrawl.cli.export import export
from distcrawl.cli.fleet import fleet
from distcrawl.cli.move import move
from distcrawl.cli.node import node, refetch
from distcrawl.cli.recrawl import recrawl
from distcrawl.cli.report import graph, report
from distcrawl.cli.retry import retry
from distcrawl.cli.up import up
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
    """Run `scrapy crawl` with distcrawl's settings, from any folder."""
    if os.environ.setdefault("SCRAPY_SETTINGS_MODULE", _OUR_SETTINGS) == _OUR_SETTINGS:
        gc.disable()  # Imports leave no garbage. Our command turns it on again; Scrapy's would not.
    from scrapy.cmdline import execute

    execute([sys.argv[0], "crawl", *arguments])


for command in (
    compare,
    console,
    dedup,
    demo,
    export,
    fleet,
    graph,
    move,
    node,
    refetch,
    report,
    recrawl,
    retry,
    up,
    *look.COMMANDS,
    *steer.COMMANDS,
):
    main.add_command(command)
