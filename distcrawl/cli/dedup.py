"""`distcrawl dedup`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import click

from distcrawl.neardup import ALGORITHMS, DEFAULT_ALGORITHM


def detector_options(command: Callable[..., None]) -> Callable[..., None]:
    algorithm = click.option(
        "--algorithm", type=click.Choice(ALGORITHMS), default=DEFAULT_ALGORITHM, show_default=True
    )
    threshold = click.option(
        "--threshold",
        type=click.FloatRange(0.01, 1),
        help="The least similarity of a duplicate. By default, the algorithm's own.",
    )
    return algorithm(threshold(command))


@click.command()
@click.argument("file", type=click.File("rb"))
@detector_options
def dedup(file: BinaryIO, algorithm: str, threshold: float | None) -> None:
    """Find the near-duplicates among pages that you already have.

    FILE is a WARC, or JSON Lines of `url` and `html`: plain, gzip, bzip2, xz or zstd. `-` is
    standard input. For each page, prints `url`, `duplicate_of` (an earlier page, or null) and
    `similarity`.
    """
    import asyncio

    asyncio.run(_dedup(file, algorithm, threshold))


async def _dedup(file: BinaryIO, algorithm: str, threshold: float | None) -> None:
    import orjson
    from rich.console import Console
    from rich.progress import Progress

    from distcrawl.neardup.detector import Detector, marks
    from distcrawl.neardup.offline import find_duplicates
    from distcrawl.neardup.sources import documents_in
    from distcrawl.notices import printable

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    # Results that scroll by on the same terminal would tear the bar.
    shows_bar = console.is_terminal and not sys.stdout.isatty()
    size = Path(file.name).stat().st_size if Path(file.name).is_file() else None
    pages = duplicates = 0
    with Progress(console=console, disable=not shows_bar, redirect_stdout=False) as progress:
        bar = progress.add_task("", total=size)
        async for url, verdict in find_duplicates(
            documents_in(file, file.name),
            Detector(algorithm, threshold),
            lambda warning: console.print(printable(f"Warning: {warning}")),
        ):
            line = {"url": url, **marks(verdict)}
            sys.stdout.buffer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            pages += 1
            duplicates += verdict is not None
            count = f"{pages:,} pages, {duplicates:,} near-duplicates"
            progress.update(bar, description=count, completed=file.tell() if size else None)
    sys.stdout.buffer.flush()
    console.print(f"Pages: {pages:,}. Near-duplicates: {duplicates:,}.")
