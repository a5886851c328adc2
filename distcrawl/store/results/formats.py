"""The formats of an export, and the file that it goes to."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import orjson

from distcrawl.core.errors import CrawlError
from distcrawl.store.results.tables import Records, write_csv, write_parquet

Writer = Callable[[Records, BinaryIO, Callable[[str], None]], None]


def write_lines(records: Records, file: BinaryIO, warn: Callable[[str], None]) -> None:
    for record in records:
        file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


_WRITERS: dict[str, Writer] = {
    "jsonl": write_lines,
    "jl": write_lines,
    "ndjson": write_lines,
    "csv": write_csv,
    "parquet": write_parquet,
}


def choose_writer(name: str | None, output: Path | None) -> Writer:
    name = name or (output.suffix[1:].lower() if output else "jsonl")
    if name not in _WRITERS:
        raise CrawlError(
            f"The name {output} tells no format. End it in .jsonl, .csv or .parquet, "
            "or add --format."
        )
    if name == "parquet" and not output:
        raise CrawlError("Parquet needs a file. Add -o pages.parquet")
    if name == "parquet" and not find_spec("pyarrow"):
        raise CrawlError("Parquet needs pyarrow. Install it: pip install pyarrow")
    return _WRITERS[name]


def is_stream(path: Path) -> bool:
    """Such as a pipe, or /dev/stdout wherever that leads."""
    is_descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return is_descriptor or (path.exists() and not path.is_file())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A write that fails leaves the file as it was."""
    if is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    path = Path(os.path.realpath(path))
    draft = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
