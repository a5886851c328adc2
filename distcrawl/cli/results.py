"""The commands that read results: a crawl's folders, or pages from elsewhere."""

import sys
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import click

from distcrawl import ops
from distcrawl.cli.options import PATH, Command, file_errors, named_values, say, warn
from distcrawl.core.errors import CrawlError
from distcrawl.web.neardup import ALGORITHMS, DEFAULT_ALGORITHM

_ONLY_TEXT = (
    '{} has "text" and no "html", so its metadata and structure cannot be read. Give the pages '
    "themselves, as in the WARC of a crawl with WARC_ENABLED=True. This is said only once."
)


def _as_folders(context: click.Context, _: click.Parameter, words: Sequence[str]) -> Sequence[Path]:
    from distcrawl.store.results.sources import local_folders

    return tuple(context.with_resource(local_folders(words, warn)))


_folders = click.argument(
    "folders", nargs=-1, required=True, callback=_as_folders, metavar="FOLDER... | RESULTS_URL"
)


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
@click.option("--links", is_flag=True, help="List the links that the pages hold instead.")
@click.option(
    "--since",
    metavar="TIME",
    help="Only pages that are new, changed or gone since then: 2026-12-01T00:00:00Z, a date, 36h.",
)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["jsonl", "csv", "parquet"]),
    help="[default: by the file's extension, or jsonl]",
)
@click.option("-o", "--output", metavar="FILE", type=PATH, help="Write to this file.")
def export(
    folders: tuple[Path, ...],
    since: str | None,
    format_name: str | None,
    output: Path | None,
    **lists: bool,
) -> None:
    """Give a crawl's pages, each URL once, in its newest version. The nodes may be running.

    \b
    distcrawl export job > pages.jsonl
    distcrawl export job -o pages.csv
    distcrawl export job --since 1d
    distcrawl export job1 job2 --failures
    distcrawl export job --links -o links.csv
    distcrawl export s3://bucket/prefix
    """
    from distcrawl.store.results.changes import Changes, moment_of
    from distcrawl.store.results.export import Selection, journals_in
    from distcrawl.store.results.formats import choose_writer
    from distcrawl.store.results.journal import Kind
    from distcrawl.store.results.linkgraph import LinkGraph

    kind, *others = [Kind(name) for name, chosen in lists.items() if chosen] or [Kind.PAGE]
    if others:
        raise CrawlError(
            "Give only one of --duplicates, --failures, --skipped, --gone and --links."
        )
    if since is not None and any(lists.values()):
        raise CrawlError("--since gives pages, the gone ones too. Leave out the other list.")
    moment = None if since is None else moment_of(since)
    write, journals = choose_writer(format_name, output), journals_in(folders)
    with (
        file_errors("The export is incomplete"),
        _open_output(output, folders) as file,
        closing(
            Changes(journals, moment, warn)
            if moment is not None
            else LinkGraph(journals, warn)
            if kind == Kind.LINKS
            else Selection(journals, kind, warn)
        ) as records,
    ):
        if kind == Kind.LINKS and not records:
            warn("Warning: no links are recorded. The `site` spider does that, by RECORD_LINKS.")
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
    Give every node's folder, the one of `distcrawl up`, or the crawl's RESULTS_URL.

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

    Each file is a page of HTML, a WARC, or JSON Lines of `url` and `html` (or `text`, as in an
    export): plain, gzip, bzip2, xz or zstd. `-` is standard input. For each page, prints `url`,
    `duplicate_of` (an earlier page, or null) and `similarity`.
    """
    with file_errors("The answers are incomplete"):
        _run(_dedup(files, algorithm, threshold))


def _run(work: Coroutine[Any, Any, None]) -> None:
    import asyncio

    with asyncio.Runner() as runner:
        # `run` would hold Ctrl-C back until the task yields, which reading a file never does.
        runner.get_loop().run_until_complete(work)


async def _dedup(files: Sequence[BinaryIO], algorithm: str, threshold: float | None) -> None:
    from distcrawl.cli.inputs import InputProgress, print_record
    from distcrawl.web.neardup.detector import Detector, duplicate_fields

    pages = duplicates = 0
    with InputProgress() as progress:
        async for url, verdict in ops.dedup.find_duplicates(
            progress.documents(files), Detector(algorithm, threshold), progress.warn
        ):
            print_record({"url": url, **duplicate_fields(verdict)})
            pages += 1
            duplicates += verdict is not None
            progress.show(f"{pages:,} pages, {duplicates:,} near-duplicates")
    sys.stdout.buffer.flush()
    warn(f"Pages: {pages:,}. Near-duplicates: {duplicates:,}.")


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.File("rb", lazy=True))
@click.option(
    "-s",
    "--set",
    "values",
    multiple=True,
    callback=named_values,
    metavar="NAME=VALUE",
    help="TEXT_FORMAT, CONTENT_SELECTOR, EXCLUDE_SELECTOR, FIELDS, FILE_TYPES or STRIP_PARAMETERS.",
)
def extract(files: Sequence[BinaryIO], values: dict[str, str]) -> None:
    """Print the records that a crawl would make of pages that you already have.

    Each file is a page of HTML, a WARC, or JSON Lines of `url` and `html`: plain, gzip, bzip2, xz
    or zstd. `-` is standard input. Each page gives one record, in order. If it cannot be read,
    `text_error` says why.

    \b
    distcrawl extract pages.jsonl > records.jsonl
    distcrawl extract job/warc/*.warc.gz -s TEXT_FORMAT=markdown
    distcrawl extract old.warc -s FILE_TYPES=application/pdf
    """
    with file_errors("The records are incomplete"):
        _run(_extract(files, values))


async def _extract(files: Sequence[BinaryIO], values: dict[str, str]) -> None:
    from distcrawl.cli.inputs import InputProgress, print_record
    from distcrawl.ops.extract import Extraction

    pages = unread = only_text = 0
    async with Extraction(values) as extraction:
        with InputProgress() as progress:
            for document in progress.documents(files, extraction.accepts):
                record = await extraction.record_of(document)
                print_record(record)
                pages += 1
                only_text += document.is_only_text
                if document.is_only_text and only_text == 1:
                    progress.warn(_ONLY_TEXT.format(document.url))
                if reason := record.get("text_error"):
                    unread += 1
                    progress.warn(f"{document.url} was not read: {reason}.")
                progress.show(f"{pages:,} pages")
    sys.stdout.buffer.flush()
    warn(f"Pages: {pages:,}." + f" Not read: {unread:,}." * bool(unread))
