"""What a report says of the crawl as a whole: its state, its history, and what is left out."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from distcrawl.ops.observe import status_in
from distcrawl.ops.report.history import Columns, History, columns, last_row, recorded_samples
from distcrawl.store.results.export import journals_in
from distcrawl.store.results.sources import missing_nodes


class Overview(NamedTuple):
    state: str  # In words. Empty if nothing tells.
    queued: int | None
    held_back: int
    done: float  # Pages that were fetched, each time that they were.
    seconds: float  # For which the crawl ran.
    chart: Columns
    missing: list[str]  # Nodes whose results the folders lack.


def read_overview(folders: Sequence[Path]) -> Overview:
    """The state is that of `distcrawl status`, if a folder holds the store. Else it is what the
    nodes last noted."""
    journals = journals_in(folders)
    samples = recorded_samples(journals)
    state, queued, held_back = "", None, 0
    if len(folders) == 1 and (status := asyncio.run(status_in(folders[0]))):
        state, queued, held_back = status["state"], status["queued"], status["held_back"]
    elif row := last_row(journals):
        state, queued = row.state or "", row.queued
        if state and state != "finished":  # Since then, nodes may have died, or started.
            state += f" at {datetime.fromtimestamp(row.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    done, seconds = samples[-1][-2:] if samples else (0.0, 0.0)
    chart = columns(History(samples).samples)
    return Overview(state, queued, held_back, done, seconds, chart, missing_nodes(folders))
