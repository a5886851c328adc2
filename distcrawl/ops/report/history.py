"""A crawl over time: the nodes' samples put together, and thinned out for the charts."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from distcrawl.node.sidefiles import HISTORY, HistoryRow, rows_beside

MAX_SAMPLES = 600
RATE_WINDOW = 5.0
LATE_NEWS = 5.0  # A node may not have heard for so long what the others have fetched.
EARLIER_RELEASES_GAP = 150.0  # Its rows mark no stop, so any longer gap is taken for one.
INSTANT = 0.01

Columns = dict[str, list[float]]


class Sample(NamedTuple):
    time: float
    fetched: int
    queued: int
    done: float  # Pages fetched so far, each time that they were.
    seconds: float  # For which the crawl has run so far.


class History:
    """Evenly spaced samples, and those on both sides of a gap. The spacing doubles as it fills."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self.samples: list[Sample] = []
        self._spacing = 0.25
        for sample in samples:
            self.add(sample)

    def add(self, sample: Sample) -> None:
        self._append(sample)
        while len(self.samples) > MAX_SAMPLES:
            self._spacing *= 2
            samples, self.samples = self.samples, []
            for each in samples:
                self._append(each)

    def _append(self, sample: Sample) -> None:
        if len(self.samples) > 1 and sample.time - self.samples[-2].time <= self._spacing:
            self.samples.pop()
        self.samples.append(sample)


class _Step(NamedTuple):
    """A row, and what changes at its time."""

    row: HistoryRow
    pages: float = 0  # Fetched at that instant.
    rate: float = 0.0
    running: int = 0


def recorded_samples(journals: Sequence[Path]) -> list[Sample]:
    """The crawl runs while any node does. A node's pages are spread over the time between rows."""
    steps = sorted(_steps(journals), key=attrgetter("row.time"))
    samples: list[Sample] = []
    done = seconds = rate = 0.0
    running = 0
    for step in steps:
        time, fetched, queued, *_ = step.row
        if samples:
            last = samples[-1]
            elapsed = (time - last.time) * (running > 0)
            done, seconds = done + rate * elapsed, seconds + elapsed
            is_late = fetched < last.fetched and time - last.time < LATE_NEWS
            if is_late and step.row.state in (None, "running"):  # Other rows are by the store.
                fetched, queued = last.fetched, last.queued
            if time == last.time:
                samples.pop()
        done, rate, running = done + step.pages, rate + step.rate, running + step.running
        samples.append(Sample(time, fetched, queued, done, seconds))
    return samples


def last_row(journals: Sequence[Path]) -> HistoryRow | None:
    rows = (HistoryRow(*row) for row in rows_beside(journals, HISTORY))
    return max(rows, key=attrgetter("time"), default=None)


def _steps(journals: Sequence[Path]) -> Iterator[_Step]:
    earlier: list[HistoryRow] = []
    for journal in journals:
        rows = [HistoryRow(*row) for row in rows_beside([journal], HISTORY)]
        earlier += [row for row in rows if row.state is None]
        yield from _steps_of([row for row in rows if row.state])
    # An earlier release's rows tell only of the whole crawl, so they are read as one node's.
    rows, most = [], 0
    for row in sorted(earlier, key=attrgetter("time")):
        goes_on = rows and row.time - rows[-1].time <= EARLIER_RELEASES_GAP
        new, most = max(row.fetched - most, 0), max(row.fetched, most)
        rows.append(row._replace(new=new if goes_on else None, state="running"))
    yield from _steps_of(rows)


def _steps_of(rows: Sequence[HistoryRow]) -> Iterator[_Step]:
    yield from map(_Step, rows[:1])
    for before, row in pairwise(rows):
        if row.new is not None and before.state == "running" and row.time > before.time:
            rate = row.new / (row.time - before.time)
            yield _Step(before, rate=rate, running=1)
            yield _Step(row, rate=-rate, running=-1)
        else:
            yield _Step(row, pages=row.new or 0)


def columns(samples: Sequence[Sample]) -> Columns:
    """As the charts take them. A rate looks back over RATE_WINDOW, but not across a stop."""
    points: list[tuple[float, int, int, float]] = []
    start = 0
    for index, now in enumerate(samples):
        before = samples[max(index - 1, 0)]
        if now.seconds == before.seconds:
            start = index
            if points and points[-1][-1] and now.time - before.time > INSTANT:
                points.append((before.time + INSTANT, before.fetched, before.queued, 0.0))
        while start + 1 < index and samples[start + 1].time <= now.time - RATE_WINDOW:
            start += 1
        first = samples[start]
        rate = max(now.done - first.done, 0) / (now.time - first.time) if start < index else 0.0
        points.append((now.time, now.fetched, now.queued, float(f"{rate:.3g}")))
    names = ("time", "fetched", "queued", "pages_per_second")
    return {name: [round(point[n], 4) for point in points] for n, name in enumerate(names)}
