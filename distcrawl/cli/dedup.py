"""`distcrawl dedup`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import click

from distcrawl.web.neardup import ALGORITHMS, DEFAULT_ALGORITHM


def _threshold(text: str) -> float:
    from distcrawl.cluster.config import number

    return float(number(float, 0.01, 1)(text))


def detector_options(command: Callable[..., None]) -> Callable[..., None]:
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
@click.argument("files", nargs=-1, required=True, type=click.File("rb", lazy=True))
@detector_options
def dedup(files: Sequence[BinaryIO], algorithm: str, threshold: float | None) -> None:
    """Find the near-duplicates among pages that you already have.

    Each file is a WARC, or JSON Lines of `url` and `html` (or `text`, as in an export): plain,
    gzip, bzip2, xz or zstd. `-` is standard input. For each page, prints `url`, `duplicate_of`
    (an earlier page, or null) and `similarity`.
    """
    import asyncio

    from distcrawl.core.errors import CrawlError

    try:
        with asyncio.Runner() as runner:
            # `run` would hold Ctrl-C back until the task yields, which reading a file never does.
            runner.get_loop().run_until_complete(_dedup(files, algorithm, threshold))
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects.
    except OSError as error:
        raise CrawlError(
            f"The answers are incomplete: {error}. Mend that, and run it again."
        ) from None


async def _dedup(files: Sequence[BinaryIO], algorithm: str, threshold: float | None) -> None:
    import orjson
    from rich.console import Console
    from rich.progress import Progress

    from distcrawl.core.notices import printable
    from distcrawl.ops.dedup.offline import find_duplicates
    from distcrawl.ops.dedup.sources import Document, documents_in
    from distcrawl.web.neardup.detector import Detector, marks

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    # Results that scroll by on the same terminal would tear the bar.
    shows_bar = console.is_terminal and not sys.stdout.isatty()
    pages = duplicates = 0
    with Progress(console=console, disable=not shows_bar, redirect_stdout=False) as progress:
        bar = progress.add_task("")

        def documents() -> Iterator[Document]:
            for file in files:
                size = Path(file.name).stat().st_size if Path(file.name).is_file() else None
                progress.reset(bar, total=size)
                with file as opened:
                    for document in documents_in(opened, file.name):
                        progress.update(bar, completed=opened.tell() if size else None)
                        yield document

        async for url, verdict in find_duplicates(
            documents(),
            Detector(algorithm, threshold),
            lambda warning: console.print(printable(f"Warning: {warning}")),
        ):
            line = {"url": url, **marks(verdict)}
            sys.stdout.buffer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            pages += 1
            duplicates += verdict is not None
            count = f"{pages:,} pages, {duplicates:,} near-duplicates"
            progress.update(bar, description=count)
    sys.stdout.buffer.flush()
    console.print(f"Pages: {pages:,}. Near-duplicates: {duplicates:,}.")
