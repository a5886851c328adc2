"""`distcrawl export`."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--duplicates", is_flag=True, help="List the dropped near-duplicates instead.")
@click.option("--failures", is_flag=True, help="List the URLs that failed instead.")
@click.option("--skipped", is_flag=True, help="List the URLs that were passed over instead.")
def export(folders: tuple[Path, ...], duplicates: bool, failures: bool, skipped: bool) -> None:
    """Print a crawl's pages as JSON Lines, each URL once. The nodes may be running.

    \b
    distcrawl export job > pages.jsonl
    distcrawl export job1 job2 --failures
    """
    import sqlite3

    import orjson

    from distcrawl.errors import CrawlError
    from distcrawl.results import export as results
    from distcrawl.results.journal import Kind

    flags = {Kind.DUPLICATE: duplicates, Kind.FAILURE: failures, Kind.SKIP: skipped}
    kind, *others = [kind for kind, chosen in flags.items() if chosen] or [Kind.PAGE]
    if others:
        raise CrawlError("Give only one of --duplicates, --failures and --skipped.")
    try:
        for record in results.export(folders, kind, lambda line: click.echo(line, err=True)):
            sys.stdout.buffer.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects.
    except (OSError, sqlite3.Error) as error:
        raise CrawlError(
            f"The export is incomplete: {error}. Mend that, and run it again."
        ) from None
