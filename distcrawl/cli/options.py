"""What the commands share: options, ways to run them, and printing."""

import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import click

from distcrawl import ops
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import printable
from distcrawl.ops import DEFAULT_CRAWL, REDIS_VARIABLE

Command = Callable[..., None]

PATH = click.Path(path_type=Path)
REDIS_HELP = f"The Redis that holds the crawl.  [default: ${REDIS_VARIABLE}]"

place_argument = click.argument("places", nargs=-1, metavar="[JOBDIR]")


def target_options(command: Command) -> Command:
    """Add the parameters `redis`, `job` and `crawl`."""
    for name, metavar, text in (
        ("--crawl", "NAME", f"The crawl's name.  [default: the JOBDIR's, or {DEFAULT_CRAWL}]"),
        ("--job", "DIR", "The JOBDIR that holds the crawl."),
        ("--redis", "URL", REDIS_HELP),
    ):
        command = click.option(name, metavar=metavar, help=text)(command)
    return command


def asynchronous(command: Callable[..., Coroutine[Any, Any, None]]) -> Command:
    @wraps(command)
    def run(**parameters: Any) -> None:
        import asyncio

        asyncio.run(command(**parameters))

    return run


def on_crawl(command: Callable[..., Awaitable[Iterable[str]]]) -> Command:
    """Call the command with the crawl that `target_options` name, and print the lines it gives."""

    @wraps(command)
    async def run(redis: str, job: str, crawl: str, places: Iterable[str] = (), **own: Any) -> None:
        async with ops.target.open_crawl(
            ops.target.one_place(redis, job, *places), crawl
        ) as opened:
            lines = await command(opened, **own)
        say(*lines)

    return target_options(asynchronous(run))


def regex(_: click.Context, option: click.Parameter, text: str | None) -> re.Pattern[str]:
    try:
        return re.compile(text or "")
    except (re.error, OverflowError) as error:
        raise CrawlError(
            f"{option.opts[0]} is no regular expression ({error}). Correct it."
        ) from None


def named_values(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise CrawlError(f"{wrong[0]} has no value. Give NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


def say(*lines: str) -> None:
    click.echo("\n".join(map(printable, lines)))


def warn(line: str) -> None:
    click.echo(printable(line), err=True)


@contextmanager
def file_errors(consequence: str) -> Iterator[None]:
    import sqlite3

    try:
        yield
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects.
    except (OSError, sqlite3.Error) as error:
        raise CrawlError(f"{consequence}: {error}. Mend that, and run it again.") from None
