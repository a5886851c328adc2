"""The embedded store, put together from its subjects."""

from pathlib import Path

from distcrawl.errors import CrawlError
from distcrawl.store.base import Store
from distcrawl.store.sqlite.buckets import SqliteBuckets
from distcrawl.store.sqlite.crawl import SqliteCrawl
from distcrawl.store.sqlite.database import Database
from distcrawl.store.sqlite.index import SqliteIndex
from distcrawl.store.sqlite.inspection import SqliteInspection
from distcrawl.store.sqlite.members import SqliteMembers
from distcrawl.store.sqlite.quotas import SqliteQuotas


class SqliteStore(
    SqliteCrawl, SqliteMembers, SqliteBuckets, SqliteQuotas, SqliteIndex, SqliteInspection, Store
):
    """One file holds one crawl. Other processes on the same PC may open it at the same time."""

    shared = False

    def __init__(self, path: Path, crawl: str) -> None:
        self.location = str(path)
        self._database = Database(path)
        self.crawl = self._crawl = crawl

    async def open(self) -> list[str]:
        await self._database.open()
        try:
            await self.describe()  # Refuses another crawl's file.
        except CrawlError:
            await self.close()
            raise
        return []

    async def close(self) -> None:
        await self._database.close()
