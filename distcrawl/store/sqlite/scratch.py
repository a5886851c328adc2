"""An index that lasts as long as its process, for pages from outside a crawl."""

from typing import Self

from distcrawl.store.sqlite.database import Database
from distcrawl.store.sqlite.index import SqliteIndex


class ScratchIndex(SqliteIndex):
    def __init__(self) -> None:
        self._database = Database(None)

    async def __aenter__(self) -> Self:
        await self._database.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._database.close()
