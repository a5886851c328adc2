"""The cluster's progress, from what its nodes tell the store."""

from distcrawl.cli.progress import Display
from distcrawl.cluster.status import Status
from distcrawl.errors import CrawlError
from distcrawl.store.base import Store
from distcrawl.store.values import Tally


class ClusterProgress(Display):
    def __init__(self, store: Store, *, interval: float, live: bool) -> None:
        super().__init__(interval=interval, live=live)
        self._store = store
        self._statuses: list[Status] = []

    async def _figures(self) -> dict[str, str]:
        try:
            roster = await self._store.roster()
            if not self._statuses and (record := await self._store.describe()):
                tallies = await self._store.tally(range(record.buckets))  # No node has told yet.
                self._statuses = [Status(Tally.total(list(tallies.values())))]
        except CrawlError:
            return self._figures_of([]) | {"state": "waiting for the store"}
        if roster.statuses:  # The counts stay up when the last node has left.
            self._statuses = [Status.unpack(packed) for packed in roster.statuses.values()]
        return self._figures_of(self._statuses) | {"nodes": f"{len(roster.members)}"}
