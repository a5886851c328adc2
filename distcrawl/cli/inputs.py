"""Reading the files of `dedup` and `extract`, with progress on standard error."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self

import orjson
from rich.console import Console
from rich.progress import Progress

from distcrawl import settings
from distcrawl.core.notices import printable
from distcrawl.ops.inputs import Accepts, Document, documents_in
from distcrawl.web.page import is_html


class InputProgress:
    """A bar on a terminal, and elsewhere a line every few seconds."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        # Results that scroll by on the same terminal would tear the bar.
        shows_bar = self._console.is_terminal and not sys.stdout.isatty()
        self._bar = Progress(console=self._console, disable=not shows_bar, redirect_stdout=False)
        self._task = self._bar.add_task("")
        self._next_line = time.monotonic() + settings.PROGRESS_INTERVAL

    def __enter__(self) -> Self:
        self._bar.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._bar.__exit__(*error)

    def documents(
        self, files: Sequence[BinaryIO], accepts: Accepts = is_html
    ) -> Iterator[Document]:
        for file in files:
            size = Path(file.name).stat().st_size if Path(file.name).is_file() else None
            self._bar.reset(self._task, total=size)
            with file as opened:
                for document in documents_in(opened, file.name, accepts):
                    self._bar.update(self._task, completed=opened.tell() if size else None)
                    yield document

    def show(self, counts: str) -> None:
        self._bar.update(self._task, description=counts)
        if not self._console.is_terminal and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + settings.PROGRESS_INTERVAL
            (task,) = self._bar.tasks
            # A decompressor may have read the whole file ahead.
            share = f" ({int(task.percentage)}% of the file)" if 0 < task.percentage < 100 else ""
            self._console.print(f"So far: {counts}{share}")

    def warn(self, warning: str) -> None:
        self._console.print(printable(f"Warning: {warning}"))


def print_record(record: Mapping[str, Any]) -> None:
    sys.stdout.buffer.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
