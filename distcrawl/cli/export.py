"""`distcrawl export`."""

import sys
from functools import partial
from pathlib import Path

import click


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--duplicates", is_flag=True, help="List the dropped near-duplicates instead.")
@click.option("--failures", is_flag=True, help="List the URLs that failed instead.")
@click.option("--skipped", is_flag=True, help="List the URLs that were passed over instead.")
@click.option("--gone", is_flag=True, help="List the pages that a recrawl found gone instead.")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["jsonl", "csv", "parquet"]),
    help="[default: by the file's extension, or jsonl]",
)
@click.option(
    "-o", "--output", metavar="FILE", type=click.Path(path_type=Path), help="Write to this file."
)
def export(
    folders: tuple[Path, ...],
    duplicates: bool,
    failures: bool,
    skipped: bool,
    gone: bool,
    format_name: str | None,
    output: Path | None,
) -> None:
    """Give a crawl's pages, each URL once, in its newest version. The nodes may be running.

    \b
    distcrawl export job > pages.jsonl
    distcrawl export job -o pages.csv
    distcrawl export job1 job2 --failures
    """
    import sqlite3
    from contextlib import closing, nullcontext

    from distcrawl.core.errors import CrawlError
    from distcrawl.store.results.export import Selection, journals_in
    from distcrawl.store.results.formats import choose_writer, replacing
    from distcrawl.store.results.journal import Kind
    from distcrawl.store.results.ownfiles import refuse_to_overwrite

    flags = {
        Kind.DUPLICATE: duplicates,
        Kind.FAILURE: failures,
        Kind.SKIP: skipped,
        Kind.GONE: gone,
    }
    kind, *others = [kind for kind, chosen in flags.items() if chosen] or [Kind.PAGE]
    if others:
        raise CrawlError("Give only one of --duplicates, --failures, --skipped and --gone.")
    write, warn = choose_writer(format_name, output), partial(click.echo, err=True)
    journals = journals_in(folders)
    if output:
        refuse_to_overwrite(output, [journal.parent for journal in journals])
    try:
        with (
            replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
            closing(Selection(journals, kind, warn)) as records,
        ):
            write(records, file, warn)
            file.flush()
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects.
    except (OSError, sqlite3.Error) as error:
        raise CrawlError(
            f"The export is incomplete: {error}. Mend that, and run it again."
        ) from None
