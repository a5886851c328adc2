"""An index that lasts as long as its process, for pages from outside a crawl."""

from pathlib import Path

from distcrawl.store.sqlite.database import Database
from distcrawl.store.sqlite.index import SqliteIndex


class _ScratchDatabase(Database):
    """SQLite's own temporary file: written only when the cache is full, and never left behind."""

    def _file(self) -> Path | str:
        return ""

    def _log_is_long(self) -> bool:
        return False


class ScratchIndex(SqliteIndex):
    def __init__(self) -> None:
        self._database = _ScratchDatabase(Path("The temporary index, in TMPDIR,"))

    async def __aenter__(self) -> "ScratchIndex":
        await self._database.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._database.close()
