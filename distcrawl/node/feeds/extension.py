"""Scrapy's feeds, fed from the journal.

Invariant: a feed holds the journal's first item of each key, in the journal's order. A run begins
by giving each feed the items that are not yet delivered for good, and then gives new ones as they
are recorded. So a feed needs no part in the commit, and no format needs a repair of its own.
A run ends by taking out the pages that proved to be none, where a feed can still be changed.
"""

import asyncio
import logging
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, cast

import orjson
from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.extensions import feedexport
from scrapy.extensions.feedexport import FeedSlot, FileFeedStorage, ItemFilter

from distcrawl.core.compactset import CompactSet
from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import LOGIN, write_whole
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.node.feeds.files import LineFile, Progress, WholeFile, check_path, cut_unrecorded
from distcrawl.node.feeds.items import WITHDRAWALS, is_accepted, item_in, packed, withdrawn
from distcrawl.node.internals import FeedExporter
from distcrawl.node.log import OUR_COMMAND
from distcrawl.node.node import Node
from distcrawl.store.results.formats import is_stream
from distcrawl.store.results.journal import Kind, Line, cannot_write, scan

if TYPE_CHECKING:
    from scrapy.exporters import BaseItemExporter

logger = logging.getLogger(__name__)

INTERVAL = 0.25  # Between writes to a JSON Lines feed.
LINES_AT_ONCE = 200  # Of the journal, before the node's other tasks may run.


class Feeds(FeedExporter):
    """The extension in place of Scrapy's. The journal's pipeline gives it the items."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        feeds = cls(crawler)
        crawler.signals.connect(feeds.resume, signals.spider_opened)
        return feeds

    def __init__(self, crawler: Crawler) -> None:
        self._node = Node.of(crawler)
        self._is_usable = True
        try:
            super().__init__(crawler)
        except NotConfigured:  # With no feeds too, it writes feeds.json.
            self._is_usable = not self.feeds
        if self.settings.getbool(OUR_COMMAND):  # Our command tells it before a folder is made.
            for template in self.feeds:
                if ":" not in template and "%" not in template:
                    check_path(Path(template), [])
        self._saved: dict[str, Progress] = {}  # Also of feeds that only earlier runs had.
        self._progress: dict[str, Progress] = {}  # By the URI's template.
        self._wanted, self.filters = self.filters, dict.fromkeys(self.feeds, ItemFilter(None))
        self._seen = CompactSet()
        self._position = 0  # The journal's items before this offset have been offered.
        self._ends: dict[FeedSlot, int] = {}  # The position at which each full batch ended.
        self._has_withdrawals = False
        self._storing = asyncio.Lock()
        self._saving = threading.Lock()

    async def resume(self, spider: Spider) -> None:
        node = self._node
        with self._failing():
            if not self._is_usable:
                raise CrawlError(
                    "A feed's format, storage or batches cannot be used. Check -o, -O and FEEDS; "
                    "s3:// needs boto3, and batches need %(batch_id)d in the name."
                )
            self._recrawl = node.crawl.control.recrawls
            starts = await asyncio.to_thread(self._recrawl_starts)
            self._start = starts[self._recrawl]
            self._load()
            self.open_spider(spider)
            self._save()
            if self.feeds:
                await self._replay(sorted(starts.values(), reverse=True))
                node.results.keep = self._keep
                node.results.journal.listeners.append(self._note)
                self._growing = asyncio.create_task(self._grow())
                node.before_closing(self._finish)
                self.crawler.signals.connect(self.close_spider, signals.spider_closed)

    def _note(self, kind: str, *_: object) -> None:
        self._has_withdrawals |= kind in WITHDRAWALS

    def _lines(self) -> Iterator[Line]:
        return scan(self._node.job.journal, damaged=lambda number: None)  # `export` names those.

    def _recrawl_starts(self) -> dict[int, int]:
        """The offset at which each recrawl's lines begin, up to the one that is under way."""
        starts, after_visit = {0: 0}, 0
        for line in self._lines() if self._recrawl and self.feeds else ():
            if line.kind == Kind.VISIT:
                starts.setdefault(line.record.get("round", 0), after_visit)
                after_visit = line.offset + 1
        return {self._recrawl: after_visit} | starts

    def _load(self) -> None:
        job, end = self._node.job, self._node.results.journal.end
        if is_recorded := job.feeds.exists():
            try:
                saved = orjson.loads(job.feeds.read_bytes())["feeds"]
                self._saved = {name: Progress(**saved[name]) for name in saved}
            except (ValueError, TypeError, KeyError):
                raise CrawlError(
                    f"{job.feeds} is damaged. Delete it and run the same command again."
                ) from None
        for template in self.feeds:
            progress = self._saved.get(name := job.feed_key(template))
            if (
                progress is None
                or max(progress.start, progress.closed_at or 0) > end
                or (progress.recrawl != self._recrawl and progress.closed_at is not None)
            ):
                progress = Progress(self._start, self._recrawl, is_unrecorded=not is_recorded)
            progress.recrawl, progress.closed_at = self._recrawl, None
            self._saved[name] = self._progress[template] = progress

    def _save(self) -> None:
        with self._saving:
            write_whole(self._node.job.feeds, orjson.dumps({"feeds": self._saved}))

    async def _replay(self, starts: list[int], without: Container[int] = ()) -> None:
        """`starts` are those of the recrawls, the last first. Each may give a key again."""
        first = min(progress.start for progress in self._progress.values())
        for number, line in enumerate(self._lines(), start=1):
            while starts and starts[-1] <= line.offset:
                starts.pop()
                self._seen = CompactSet()
            self._note(line.kind)
            is_new = line.kind == Kind.PAGE and (line.key is None or self._seen.add(line.key))
            if is_new and line.offset >= first and line.offset not in without:
                self._offer(item_in(line), line.offset)
            if number % LINES_AT_ONCE == 0:
                await self._write_lines()
                await asyncio.gather(asyncio.sleep(0), *self.closing_batches)
            if self._node.error:
                raise self._node.error
        if starts:
            self._seen = CompactSet()
        self._position = self._node.results.journal.end
        for storage in self._line_files():
            storage.unconfirmed.clear()
        for progress in self._progress.values():
            progress.is_unrecorded = False
        await self._confirm_lines()
        self._save()

    def _keep(self, item: Any, record: dict[str, Any], key: str | None) -> None:
        journal = self._node.results.journal
        offset = journal.end
        journal.record(Kind.PAGE, record, key, packed(item, record))
        key = key or record.get("url")
        if not isinstance(key, str) or self._is_new(key):
            self._offer(item, offset)

    def _is_new(self, key: str) -> bool:
        """A running node may get a recrawl's requests before it reads that one has begun."""
        recrawl = self._node.crawl.control.recrawls
        if key in self._seen:
            revisits = filter(None, map(revisit_of, self._node.in_flight.by_request))
            recrawl = max([recrawl, *(revisit["round"] for revisit in revisits)])
        if recrawl > self._recrawl:
            self._recrawl, self._seen = recrawl, CompactSet()
            for progress in self._progress.values():
                progress.recrawl = recrawl
        return self._seen.add(key)

    def _offer(self, item: Any, offset: int) -> None:
        """To one feed at a time, so that one's failure costs no other the item."""
        self._position = offset + 1
        slots = self.slots
        for index, slot in enumerate(slots):
            self.slots, progress = [slot], self._progress[slot.uri_template]
            try:
                if offset >= progress.start and is_accepted(item, self._wanted[slot.uri_template]):
                    self.item_scraped(item, slot.spider)
                    if progress.is_unrecorded and slot.itemcount == 1:
                        self._adopt(slot)
            except (CrawlError, OSError) as error:
                self._fail(error)
            except Exception:
                logger.exception("The feed %s cannot take an item", LOGIN.sub("", slot.uri))
            if self.slots[0] is not slot:
                self._ends[slot] = self._position
            slots[index] = self.slots[0]
        self.slots = slots

    def _adopt(self, slot: FeedSlot) -> None:
        storage = slot.storage
        if slot.feed_options.get("overwrite") or not isinstance(storage, LineFile | WholeFile):
            return
        if storage.path.exists() and storage.path.stat().st_size:
            cut_unrecorded(storage.path, storage.written(), self._node.job)

    def start_batch(self, batch_id: int, uri: str, template: str, spider: Spider) -> FeedSlot:
        progress = self._progress[template]
        if batch_id < progress.batch:
            batch_id, uri = progress.batch, self.uri_of_batch(progress.batch, template, spider)
        first_uri = progress.uris.setdefault(str(batch_id), LOGIN.sub("", uri))  # With its time.
        login = LOGIN.search(uri)
        uri = first_uri.replace("://", f"://{login[0]}", 1) if login else first_uri
        slot = super().start_batch(batch_id, uri, template, spider)
        if type(slot.storage) is FileFeedStorage:
            slot.storage = cast(Any, self._local(slot.storage, slot.feed_options, progress))
        return slot

    def _local(self, stock: FileFeedStorage, options: dict[str, Any], progress: Progress) -> object:
        path, overwrite = Path(stock.path), stock.write_mode == "wb"
        check_path(path, [self._node.job.folder])
        if is_stream(path):
            return stock
        if (
            options["format"] not in ("jsonl", "jsonlines", "jl")
            or "postprocessing" in options
            or options["batch_item_count"]
            or (options["encoding"] or "utf-8").lower() not in ("utf-8", "utf_8", "utf8")
        ):
            return WholeFile(path.resolve(), progress, self._save, overwrite=overwrite)
        if progress.size and (not path.exists() or path.stat().st_size < progress.size):
            progress.start, progress.size = self._start, 0
        return LineFile(path, progress, overwrite=overwrite)

    async def close_batch(self, slot: FeedSlot, spider: Spider) -> None:
        progress, stats = self._progress[slot.uri_template], self.crawler.stats
        end = self._ends.pop(slot, self._position)
        failures = f"feedexport/failed_count/{type(slot.storage).__name__}"
        async with self._storing:
            with self._failing():
                await self._node.results.journal.file.sync()
                if not self._is_usable:  # Items are missing, or an earlier batch is.
                    return
                self._save()  # Its URI.
                await super().close_batch(slot, spider)
                if stats.get_value(failures):
                    raise CrawlError(
                        f"Cannot store the feed {LOGIN.sub('', slot.uri)}; see "
                        f"{self._node.job.log}. Nothing is lost: mend that, and resume."
                    )
                if slot.feed_options["batch_item_count"] and slot.itemcount:
                    del progress.uris[str(slot.batch_id)]
                    progress.start, progress.batch, progress.parts = end, slot.batch_id + 1, []
                elif _only_appends(slot):
                    progress.start = end
                self._save()

    def _line_files(self) -> list[LineFile]:
        return [slot.storage for slot in self.slots if isinstance(slot.storage, LineFile)]

    async def _write_lines(self) -> None:
        counts = {each: len(each.waiting) for each in self._line_files() if each.waiting}
        if counts:
            await self._node.results.journal.file.sync()
        for storage, count in counts.items():
            storage.file.write(b"".join(storage.waiting[:count]))
            del storage.waiting[:count]
            await storage.file.sync()

    async def _confirm_lines(self) -> None:
        async with self._storing:
            position = self._position
            await self._write_lines()
            if any(each.progress.size != each.file.size for each in self._line_files()):
                for storage in self._line_files():
                    storage.progress.start, storage.progress.size = position, storage.file.size
                await asyncio.to_thread(self._save)

    async def _grow(self) -> None:
        with self._failing():
            while True:
                await asyncio.sleep(INTERVAL)
                await self._confirm_lines()

    async def _finish(self) -> None:
        async with self._storing:
            self._growing.cancel()
        with self._failing():
            await self._confirm_lines()
            await asyncio.gather(*self.closing_batches)
            if self._has_withdrawals and not self._node.error:
                await self._take_out_withdrawn()
            for slot in self.slots:
                await self.close_batch(slot, slot.spider)
            if self._is_usable:
                for progress in self._progress.values():
                    progress.closed_at = self._node.results.journal.end
                self._save()
        self.slots = []

    async def _take_out_withdrawn(self) -> None:
        await self._node.results.journal.file.sync()
        lines = await asyncio.to_thread(withdrawn, self._lines, self._start)
        if not lines:
            return
        slots, self.slots = self.slots, []
        for slot in slots[:]:
            if isinstance(slot.storage, LineFile):
                slot.start_exporting()
                for line in lines:
                    cast("BaseItemExporter", slot.exporter).export_item(item_in(line))
                await asyncio.to_thread(slot.storage.remove_waiting)
            elif slot.itemcount and not _only_appends(slot):  # Its draft is made anew.
                slots.remove(slot)
                cast(IO[bytes], slot.file).close()
                anew = self.start_batch(slot.batch_id, slot.uri, slot.uri_template, slot.spider)
                self.slots.append(anew)
        try:
            if self.slots:
                starts, self._seen = await asyncio.to_thread(self._recrawl_starts), CompactSet()
                without = {line.offset for line in lines}
                await self._replay(sorted(starts.values(), reverse=True), without)
        finally:
            self.slots += slots

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (CrawlError, OSError) as error:
            self._fail(error)

    def _fail(self, error: CrawlError | OSError) -> None:
        self._is_usable = False
        if isinstance(error, OSError):
            error = cannot_write(error.filename or "a feed", error)
        self._node.fail(error)


def _only_appends(slot: FeedSlot) -> bool:
    """Such as standard output. What it has been given cannot be replaced."""
    storage = slot.storage
    if isinstance(storage, feedexport.StdoutFeedStorage):
        return True
    if isinstance(storage, FileFeedStorage):
        return storage.write_mode == "ab" or is_stream(Path(storage.path))
    ours_or_objects = LineFile | WholeFile | feedexport.S3FeedStorage | feedexport.GCSFeedStorage
    return slot.feed_options.get("overwrite") is False and not isinstance(storage, ours_or_objects)
