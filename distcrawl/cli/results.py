"""The commands that read results: a crawl's folders, or pages from elsewhere."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import BinaryIO

import click

from distcrawl import ops
from distcrawl.cli.options import PATH, Command, file_errors, say, warn
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable
from distcrawl.web.neardup import ALGORITHMS, DEFAULT_ALGORITHM

_folders = click.argument("folders", nargs=-1, required=True, type=PATH)


@click.command()
@_folders
@click.option(
    "--duplicates", "duplicate", is_flag=True, help="List the dropped near-duplicates instead."
)
@click.option("--failures", "failure", is_flag=True, help="List the URLs that failed instead.")
@click.option(
    "--skipped", "skip", is_flag=True, help="List the URLs that were passed over instead."
)
@click.option("--gone", is_flag=True, help="List the pages that a recrawl found gone instead.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["jsonl", "csv", "parquet"]),
    help="[default: by the file's extension, or jsonl]",
)
@click.option("-o", "--output", metavar="FILE", type=PATH, help="Write to this file.")
def export(
    folders: tuple[Path, ...], format_name: str | None, output: Path | None, **lists: bool
) -> None:
    """Give a crawl's pages, each URL once, in its newest version. The nodes may be running.

    \b
    distcrawl export job > pages.jsonl
    distcrawl export job -o pages.csv
    distcrawl export job1 job2 --failures
    """
    from distcrawl.store.results.export import Selection, journals_in
    from distcrawl.store.results.formats import choose_writer
    from distcrawl.store.results.journal import Kind

    kind, *others = [Kind(name) for name, chosen in lists.items() if chosen] or [Kind.PAGE]
    if others:
        raise CrawlError("Give only one of --duplicates, --failures, --skipped and --gone.")
    write, journals = choose_writer(format_name, output), journals_in(folders)
    with (
        file_errors("The export is incomplete"),
        _open_output(output, folders) as file,
        closing(Selection(journals, kind, warn)) as records,
    ):
        write(records, file, warn)
        file.flush()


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
    groups of duplicates; for Gnutella, agents, roles, degrees, files and a picture of the network.
    Give every node's folder, or the one of `distcrawl up`.

    \b
    distcrawl report job
    distcrawl report job1 job2 -o news.html
    """
    from distcrawl.ops.report.web import render_report

    with file_errors("Could not finish"):
        name = ", ".join(click.format_filename(each.resolve().name) for each in folders)
        _write(output, render_report(name, folders, warn), folders)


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
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["dot", "graphml"]),
    help="[default: graphml for FILE.graphml, else dot]",
)
def graph(folders: tuple[Path, ...], output: str, min_pages: int, format_name: str | None) -> None:
    """Write the links between hosts, or between Gnutella peers, as Graphviz DOT or GraphML.

    An arrow's label counts the pages that link to its target. A dashed host was not crawled.

    \b
    distcrawl graph job | dot -Tsvg > hosts.svg
    distcrawl graph job1 job2 --min-pages 10 -o hosts.dot
    distcrawl graph job -o peers.graphml
    """
    from distcrawl.ops.report.graphs import render_graph

    is_xml = (format_name or Path(output).suffix[1:].lower()) == "graphml"
    with file_errors("Could not finish"):
        lines = render_graph(folders, warn, min_pages=min_pages, is_xml=is_xml)
        _write(output, "".join(f"{line}\n" for line in lines), folders)


def _open_output(path: Path | None, folders: Sequence[Path]) -> AbstractContextManager[BinaryIO]:
    from distcrawl.store.results.export import journals_in
    from distcrawl.store.results.formats import replacing
    from distcrawl.store.results.ownfiles import refuse_to_overwrite

    if path is None:
        return nullcontext(sys.stdout.buffer)
    refuse_to_overwrite(path, [journal.parent for journal in journals_in(folders)])
    return replacing(path)


def _write(output: str, text: str, folders: Sequence[Path]) -> None:
    with _open_output(None if output == "-" else Path(output), folders) as file:
        file.write(text.encode())
        file.flush()
    if output != "-":
        warn(f"Wrote {click.format_filename(output)}.")


def _threshold(text: str) -> float:
    from distcrawl.cluster.config import number

    return float(number(float, 0.01, 1)(text))


def detector_options(command: Command) -> Command:
    algorithm = click.option(
        "--algorithm", type=click.Choice(ALGORITHMS), default=DEFAULT_ALGORITHM, show_default=True
    )
    threshold = click.option(
        "--threshold",
        type=_threshold,
        metavar="NUMBER",
        help="The least similarity of a duplicate, from 0.01 to 1.  [default: the algorithm's]",
    )
    return algorithm(threshold(command))


@click.command()
@click.argument("a")
@click.argument("b")
@detector_options
def compare(a: str, b: str, algorithm: str, threshold: float | None) -> None:
    """Show, layer by layer, whether a crawl that had kept A would drop B.

    A and B are HTML files or URLs. Two files count as pages of two sites.
    """
    from distcrawl.web.neardup.detector import Detector

    say(*ops.dedup.compare(a, b, Detector(algorithm, threshold)))


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.File("rb", lazy=True))
@detector_options
def dedup(files: Sequence[BinaryIO], algorithm: str, threshold: float | None) -> None:
    """Find the near-duplicates among pages that you already have.

    Each file is a WARC, or JSON Lines of `url` and `html` (or `text`, as in an export): plain,
    gzip, bzip2, xz or zstd. `-` is standard input. For each page, prints `url`, `duplicate_of`
    (an earlier page, or null) and `similarity`.
    """
    import asyncio

    with file_errors("The answers are incomplete"), asyncio.Runner() as runner:
        # `run` would hold Ctrl-C back until the task yields, which reading a file never does.
        runner.get_loop().run_until_complete(_dedup(files, algorithm, threshold))


async def _dedup(files: Sequence[BinaryIO], algorithm: str, threshold: float | None) -> None:
    import orjson
    from rich.console import Console
    from rich.progress import Progress

    from distcrawl.web.neardup.detector import Detector, duplicate_fields

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    # Results that scroll by on the same terminal would tear the bar.
    shows_bar = console.is_terminal and not sys.stdout.isatty()
    pages = duplicates = 0
    with Progress(console=console, disable=not shows_bar, redirect_stdout=False) as progress:
        bar = progress.add_task("")

        def documents() -> Iterator[ops.dedup.Document]:
            for file in files:
                size = Path(file.name).stat().st_size if Path(file.name).is_file() else None
                progress.reset(bar, total=size)
                with file as opened:
                    for document in ops.dedup.documents_in(opened, file.name):
                        progress.update(bar, completed=opened.tell() if size else None)
                        yield document

        async for url, verdict in ops.dedup.find_duplicates(
            documents(),
            Detector(algorithm, threshold),
            lambda warning: console.print(printable(f"Warning: {warning}")),
        ):
            line = {"url": url, **duplicate_fields(verdict)}
            sys.stdout.buffer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            pages += 1
            duplicates += verdict is not None
            count = f"{pages:,} pages, {duplicates:,} near-duplicates"
            progress.update(bar, description=count)
    sys.stdout.buffer.flush()
    console.print(f"Pages: {pages:,}. Near-duplicates: {duplicates:,}.")
