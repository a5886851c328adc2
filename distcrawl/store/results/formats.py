"""The formats of an export, and the file that it goes to.

CSV and Parquet need their columns before the first row, and records may differ in their fields.
So they read the records twice, and never hold more than a batch of them.
"""

import csv
import io
import itertools
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from distcrawl.core.errors import CrawlError

Records = Iterable[dict[str, Any]]

# A spreadsheet's limits.
MAX_COLUMNS = 16_384
MAX_ROWS = 1_048_576
MAX_CELL = 32_767  # In UTF-16 code units.
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")

BATCH_BYTES = 16 * 1024 * 1024
BATCH_CELLS = 250_000
_EXACT_IN_A_FLOAT = 2**53


def write_csv(records: Records, file: BinaryIO, warn: Callable[[str], None]) -> None:
    """Text that is too long for a cell goes on in further columns: `text`, `text_2`, `text_3`."""
    columns = _columns(records, lambda value: len(_cells(value)))
    widths = {name: max(counts, default=1) for name, counts in columns.items()}
    # Without the byte order mark, Excel takes the file for the PC's own code page.
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, _headings(widths)))
    rows = 0
    for record in records:
        row = []
        for name, width in widths.items():
            cells = _cells(record.get(name))
            row += cells + [""] * (width - len(cells))
        writer.writerow(row)
        rows += 1
    text.detach()
    if rows >= MAX_ROWS:
        warn(f"A spreadsheet shows only the first {MAX_ROWS:,} of these {rows:,} rows.")


def _headings(widths: dict[str, int]) -> Iterator[str]:
    for name, width in widths.items():
        yield name
        further = (f"{name}_{number}" for number in itertools.count(2))
        yield from itertools.islice((one for one in further if one not in widths), width - 1)


def _cells(value: Any) -> list[str]:
    text = _escape_formula(value) if isinstance(value, str) else _as_text(value) or ""
    if 2 * len(text) <= MAX_CELL:
        return [text]
    cells: list[str] = []
    start = 0
    while start < len(text):
        cell = text[start : start + MAX_CELL]
        guard = "'" * bool(cells and _is_formula(cell))
        units = (guard + cell).encode("utf-16-le")[: 2 * MAX_CELL]
        end = start + len(units.decode("utf-16-le", errors="ignore")) - len(guard)
        if end < len(text):  # A cell that starts with a letter needs no guard, and is no number.
            end = next((at for at in range(end, end - 1000, -1) if text[at].isalpha()), end)
        cells.append(guard + text[start:end])
        start = end
    return cells


def _escape_formula(text: str) -> str:
    return f"'{text}" if _is_formula(text) else text


def _is_formula(text: str) -> bool:
    return text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)


def write_parquet(records: Records, file: BinaryIO, warn: Callable[[str], None]) -> None:
    import pyarrow
    import pyarrow.parquet

    types = {
        frozenset({"bool"}): pyarrow.bool_(),
        frozenset({"int"}): pyarrow.int64(),
        frozenset({"long"}): pyarrow.int64(),
        frozenset({"int", "long"}): pyarrow.int64(),
        frozenset({"float"}): pyarrow.float64(),
        frozenset({"int", "float"}): pyarrow.float64(),
        frozenset({"texts"}): pyarrow.list_(pyarrow.string()),
    }
    columns = {
        name: types.get(frozenset(shapes)) for name, shapes in _columns(records, _shape).items()
    }
    schema = pyarrow.schema({name: kind or pyarrow.string() for name, kind in columns.items()})
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in _batches(records, len(columns)):
            table = {
                name: [row.get(name) if kind else _as_text(row.get(name)) for row in batch]
                for name, kind in columns.items()
            }
            writer.write_table(pyarrow.table(table, schema))


def _batches(records: Records, width: int) -> Iterator[list[dict[str, Any]]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(orjson.dumps(record))
        if size >= BATCH_BYTES or len(batch) * width >= BATCH_CELLS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _columns(records: Records, shape: Callable[[Any], Any]) -> dict[str, set[Any]]:
    """Each field, in the order of first use, with the shapes that its values have."""
    columns: dict[str, set[Any]] = {}
    for record in records:
        for name, value in record.items():
            shapes = columns.setdefault(name, set())
            if value is not None:
                shapes.add(shape(value))
        if len(columns) > MAX_COLUMNS:
            raise CrawlError(
                f"The records have over {MAX_COLUMNS:,} different fields, too many for a table. "
                "Use --format jsonl."
            )
    return columns or {"url": set()}


def _shape(value: Any) -> str:
    if type(value) is int and abs(value) > _EXACT_IN_A_FLOAT:
        return "long" if value < 2**63 else "other"
    if type(value) is list and all(type(each) is str for each in value):
        return "texts"
    return type(value).__name__


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()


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


def require_folder_of(path: Path) -> None:
    if not path.parent.is_dir():
        raise CrawlError(f"There is no folder {path.parent} for {path.name}. Make it first.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A write that fails leaves the file as it was."""
    if is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    path = Path(os.path.realpath(path))
    require_folder_of(path)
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
