"""Finished pages that wait for their records to reach RESULTS_URL, before they are settled.

Invariant: a page leaves only after an upload that began after its records were synced. A waiting
page keeps its room in the node's capacity, so an outage stops the node at 2 x CONCURRENT_REQUESTS
pages, or at 2 x RESULTS_BATCH_PAGES if that is more. URLs that end without a request take no such
room, so `Checkpoint.wait_for_room` bounds those.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from distcrawl.cluster.config import NodeConfig
from distcrawl.store.results.journal import Results
from distcrawl.store.values import FETCHED, Ack, Outcome

HURRIED_GAP = 0.5  # Seconds between uploads that something waits for.
QUIET = 1.0  # With no page for so long, the node that lent some may be waiting for them.
SPARE_ROOM = 5000  # For URLs that end without a request.
_KEPT_IN_STORE = (Outcome.REQUEUED, Outcome.PARKED)


class Finished(NamedTuple):
    bucket: int
    ack: Ack
    then: Callable[[], None] | None


class UploadQueue:
    """The checkpoint's. It polls `take_uploaded`, which also starts an upload that is due."""

    def __init__(
        self,
        results: Results,
        config: NodeConfig,
        now: Callable[[], float],
        is_waited_for: Callable[[set[int], bool], bool],
    ) -> None:
        """`is_waited_for` is given the pages' buckets, and whether pages have stopped coming."""
        self.is_closing = False
        self._results = results
        self._config = config
        self._now = now
        self._is_waited_for = is_waited_for
        self._waiting: list[Finished] = []
        self._uploading: list[Finished] = []
        self._upload: asyncio.Task[None] | None = None
        self.limit = 2 * max(config.batch_pages, config.concurrency) + SPARE_ROOM
        self._first_at = self._last_at = self._uploaded_at = 0.0

    def __len__(self) -> int:
        return len(self._waiting) + len(self._uploading)

    def buckets(self) -> set[int]:
        return {page.bucket for page in (*self._waiting, *self._uploading)}

    def hold(self, pages: list[Finished]) -> list[Finished]:
        """Takes pages whose records are synced, and gives back those that need not wait."""
        if not self._results.uploader:
            return pages
        for page in pages:
            if page.ack.outcome not in _KEPT_IN_STORE:
                self._add(page)
        return [page for page in pages if page.ack.outcome in _KEPT_IN_STORE]

    def _add(self, page: Finished) -> None:
        self._last_at = self._now()
        if not self._waiting:
            self._first_at = self._last_at
        self._waiting.append(self._let_go_on(page, ahead=len(self)))

    def _let_go_on(self, page: Finished, ahead: int) -> Finished:
        """`then` frees the page's room, and lets a host go on after a redirect. It is called early
        for as many pages as a batch needs beyond the node's own room, and for a redirect."""
        own_room = self._config.concurrency * (page.ack.outcome in FETCHED)
        if page.then and ahead < 2 * (self._config.batch_pages - own_room):
            page.then()
            return page._replace(then=None)
        return page

    def take_uploaded(self, when_done: Callable[[], None]) -> list[Finished]:
        uploaded: list[Finished] = []
        if self._upload and self._upload.done():
            self._upload.result()
            uploaded, self._uploading, self._upload = self._uploading, [], None
            self._waiting = [self._let_go_on(page, n) for n, page in enumerate(self._waiting)]
            self._uploaded_at = self._now()
        if self._waiting and not self._upload and self._is_due():
            self._uploading, self._waiting = self._waiting, []
            self._upload = asyncio.create_task(self._results.upload())
            self._upload.add_done_callback(lambda _: when_done())
        return uploaded

    def _is_due(self) -> bool:
        now, config = self._now(), self._config
        if self.is_closing or len(self._waiting) >= config.batch_pages:
            return True
        if now - self._first_at >= config.batch_seconds:
            return True
        is_quiet = now - self._last_at >= QUIET
        return now - self._uploaded_at >= HURRIED_GAP and self._is_waited_for(
            self.buckets(), is_quiet
        )

    def cancel(self) -> None:
        if self._upload:
            self._upload.cancel()
