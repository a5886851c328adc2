"""A crawl's fetched and queued over time, in bounded space."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from distcrawl.node.sidefiles import HISTORY, rows_beside

MOST_SAMPLES = 600
RATE_WINDOW = 5.0


class Sample(NamedTuple):
    time: float
    fetched: int
    queued: int


class History:
    """Evenly spaced samples from the first to the latest. The spacing doubles as it fills."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self.samples: list[Sample] = []
        self._spacing = 0.25
        for sample in samples:
            self.add(sample)

    def add(self, sample: Sample) -> None:
        samples = self.samples
        if len(samples) > 1 and samples[-1].time - samples[-2].time < self._spacing:
            samples.pop()  # It stood only for the latest.
        samples.append(sample)
        if len(samples) > MOST_SAMPLES:
            self._spacing = 2 * (sample.time - samples[0].time) / MOST_SAMPLES
            self.samples = [*samples[:-1:2], sample]


def recorded_samples(journals: Sequence[Path]) -> list[Sample]:
    """Nodes hear of each other late, so a sample that is behind an earlier one is left out."""
    samples: list[Sample] = []
    for sample in sorted(Sample(*row) for row in rows_beside(journals, HISTORY)):
        if not samples or sample.fetched >= samples[-1].fetched:
            samples.append(sample)
    return samples


def columns(samples: Sequence[Sample]) -> dict[str, list[float]]:
    """As the charts take them. A rate looks back over RATE_WINDOW, or to the sample before."""
    rates, start = [], 0
    for now in samples:
        while start + 1 < len(samples) and samples[start + 1].time <= now.time - RATE_WINDOW:
            start += 1
        gained, seconds = now.fetched - samples[start].fetched, now.time - samples[start].time
        rates.append(round(max(gained, 0) / seconds, 2) if seconds > 0 else 0.0)
    return {
        "time": [round(sample.time, 2) for sample in samples],
        "fetched": [sample.fetched for sample in samples],
        "queued": [sample.queued for sample in samples],
        "pages_per_second": rates,
    }
