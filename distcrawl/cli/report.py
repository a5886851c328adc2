"""`distcrawl report` and `distcrawl graph`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from distcrawl.errors import CrawlError

_folders = click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))


@click.command()
@_folders
@click.option(
    "-o",
    "--output",
    default="report.html",
    show_default=True,
    metavar="FILE",
    help="Where to write it; - is standard output.",
)
def report(folders: tuple[Path, ...], output: str) -> None:
    """Write a crawl's report as one HTML file. The nodes may be running.

    It has fetched and queued over time, rates, statuses, the largest hosts, broken links and
    groups of duplicates. Give every node's folder, or the one of `distcrawl up`.

    \b
    distcrawl report job
    distcrawl report job1 job2 -o news.html
    """
    from distcrawl.report.facts import gather
    from distcrawl.report.page import render

    with _explaining_errors():
        facts = gather(folders, lambda line: click.echo(line, err=True))
        name = ", ".join(click.format_filename(each.resolve().name) for each in folders)
        _write(output, render(name, facts), folders)


@click.command()
@_folders
@click.option("-o", "--output", default="-", metavar="FILE", help="[default: standard output]")
@click.option(
    "--min-pages",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Draw only links that so many pages have.",
)
def graph(folders: tuple[Path, ...], output: str, min_pages: int) -> None:
    """Write the links between hosts as Graphviz DOT.

    An arrow's label counts the pages that link to its target. A dashed host was not crawled.

    \b
    distcrawl graph job | dot -Tsvg > hosts.svg
    distcrawl graph job1 job2 --min-pages 10 -o hosts.dot
    """
    from distcrawl.report.hostlinks import dot
    from distcrawl.report.sidefiles import HOST_LINKS, rows_beside
    from distcrawl.results.export import journals_in

    with _explaining_errors():
        journals = journals_in(folders)
        if not any(rows_beside(journals, HOST_LINKS)):
            click.echo(
                "Warning: no links are recorded. Only the `site` spider notes them.", err=True
            )
        lines = dot(rows_beside(journals, HOST_LINKS), min_pages)
        _write(output, "".join(f"{line}\n" for line in lines), folders)


def _write(output: str, text: str, folders: tuple[Path, ...]) -> None:
    from distcrawl.results.export import journals_in, refuse_to_overwrite

    refuse_to_overwrite(journals_in(folders), Path(output))
    with click.open_file(output, "wb") as file:
        file.write(text.encode())
    if output != "-":
        click.echo(f"Wrote {click.format_filename(output)}.", err=True)


@contextmanager
def _explaining_errors() -> Iterator[None]:
    import sqlite3

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects.
    except (OSError, sqlite3.Error) as error:
        raise CrawlError(f"Could not finish: {error}. Mend that, and run it again.") from None
