"""The files that must hold a page's items before the page is settled."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from distcrawl.store.results.journal import Journal, Kind

if TYPE_CHECKING:
    from distcrawl.store.results.warc import Archive


class Results:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.archive: Archive | None = None
        # Takes an item, its record and its key. The feeds put their own in its place.
        self.keep: Callable[[Any, dict[str, Any], str | None], None] = self._record

    def _record(self, item: Any, record: dict[str, Any], key: str | None) -> None:
        self.journal.record(Kind.PAGE, record, key)

    async def sync(self) -> None:
        if self.archive:
            self.journal.file.check_in_place()  # The archive would tell of it less well.
            await self.archive.sync()
        await self.journal.file.sync()
