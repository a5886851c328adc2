"""What a launcher prints about the whole crawl: progress while it runs, and a summary after."""

import sys
import time
from collections.abc import Sequence

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.ending import final_counts, total
from distcrawl.cluster.status import Status
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.node import summary
from distcrawl.node.progress import Display
from distcrawl.node.terminal import terminal
from distcrawl.store.base import Store
from distcrawl.store.values import Counts


class ClusterProgress(Display):
    def __init__(self, store: Store, interval: float, unit: str) -> None:
        super().__init__(interval=interval, live=sys.stderr.isatty())
        self.unit = unit
        self._store = store
        self._statuses: list[Status] = []

    async def _figures(self) -> dict[str, str]:
        try:
            roster = await self._store.list_members()
            if not self._statuses and (record := await self._store.describe()):
                bucket_counts = await self._store.counts(
                    range(record.buckets)
                )  # No node has reported.
                self._statuses = [Status(Counts.total(list(bucket_counts.values())))]
        except CrawlError:
            return self._figures_of([]) | {"state": "waiting for the store"}
        if roster.statuses:  # The counts stay up when the last node has left.
            self._statuses = [Status.unpack(packed) for packed in roster.statuses.values()]
        return self._figures_of(self._statuses) | {"nodes": f"{len(roster.members)}"}


class Outcome:
    """The crawl's last known counts. The store may be down by the time that they are printed."""

    def __init__(self) -> None:
        self.is_finished = False
        self.unit = "page"
        self._tally: Counts | None = None
        self._started_at = time.monotonic()

    async def read(self, crawl: Crawl) -> bool:
        """Read the counts from the store. Return whether the crawl is finished."""
        await crawl.read_log()
        final, _unfinished = await final_counts(crawl)
        self.is_finished, self.unit = final is not None, crawl.unit
        self._tally = final or await total(crawl)
        return self.is_finished

    def report(self, job: JobDir, command: Sequence[str], *, shared: bool, note: str = "") -> None:
        """Print the summary. `command` resumes the crawl; `shared` says that others take part."""
        if not job.state.crawl_id:
            terminal.say(summary.NEVER_BEGAN)
            return
        tally, seconds = self._tally, time.monotonic() - self._started_at
        counts = summary.outcome(tally, seconds, is_finished=self.is_finished, unit=self.unit)
        steps = summary.next_steps(
            job.folder,
            tally,
            is_finished=self.is_finished,
            command=summary.without_secrets(command),
            others=" (add the other PCs' folders)" if shared else "",
            unit=self.unit,
        )
        counts += " in the cluster." if shared and tally else "."
        for line in filter(None, (counts, note, *steps)):
            terminal.say(line)
