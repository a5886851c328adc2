"""The files that must hold a page's items before the page is settled."""

from pathlib import Path
from typing import TYPE_CHECKING

from distcrawl.results.appendfile import AppendFile
from distcrawl.results.journal import Journal

if TYPE_CHECKING:
    from distcrawl.results.archive import Archive


class Results:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.archive: Archive | None = None
        self._feeds: dict[Path, AppendFile] = {}

    def feed(self, path: Path, *, overwrite: bool) -> AppendFile:
        if path not in self._feeds:
            self._feeds[path] = AppendFile(path, overwrite=overwrite)
        return self._feeds[path]

    def forget_feed(self, path: Path) -> None:
        self._feeds.pop(path).close()

    async def sync(self) -> None:
        if self.archive:
            await self.archive.sync()
        for file in [self.journal.file, *self._feeds.values()]:
            await file.sync()
