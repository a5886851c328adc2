"""Keeping a node in its crawl: one term after another, for as long as the store allows."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from distcrawl.cluster.ending import total
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.frontier.equipment import Equipment
from distcrawl.node.session import Session
from distcrawl.store.base import LeaseLost, NodeReplaced, StoreUnavailable
from distcrawl.store.values import Counts

logger = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0
HEALTHY_TERM = 2.0  # Trouble after a term of this length is new trouble.
TIME_TO_LEAVE = 5.0


class SessionLoop:
    def __init__(
        self,
        kit: Equipment,
        new_term: Callable[[], Session],
        on_joined: Callable[[bool], Awaitable[None]],
        abort_downloads: Callable[[], None],
    ) -> None:
        self.term = new_term()
        self.trouble: str | None = None  # Why the node waits, if it does.
        self._kit = kit
        self._new_term = new_term
        self._on_joined = on_joined
        self._abort_downloads = abort_downloads
        self._ending = False
        self._task = asyncio.create_task(self._run())

    def error(self) -> BaseException | None:
        """What ended the tenure, if anything but `close` did."""
        return self._task.exception() if self._task.done() and not self._task.cancelled() else None

    def wind_down(self) -> None:
        """Start no more requests."""
        self._ending = True
        self.term.frontier.stop()

    async def close(self) -> Counts | None:
        """Commit and leave. Gives the crawl's counts, if the store answers."""
        self.wind_down()
        self.term.leave()
        if self.term.is_running:
            await asyncio.wait([self._task])
        self._task.cancel()
        with contextlib.suppress(CrawlError, TimeoutError):
            async with asyncio.timeout(TIME_TO_LEAVE / (5 if self.trouble else 1)):
                await self.term.resign()
                return self.term.result or await total(self._kit.crawl)
        return None

    async def _run(self) -> None:
        pause = FIRST_PAUSE
        while True:
            recovery = asyncio.create_task(self._notice_recovery(self.term))
            try:
                return await self.term.run(self._on_joined)
            except NodeReplaced:
                raise CrawlError(
                    f"Another process has joined as {self._kit.name}, from a copy of this JOBDIR. "
                    "Give each node a new folder of its own."
                ) from None
            except (StoreUnavailable, LeaseLost) as error:
                pause = min(2 * pause, LONGEST_PAUSE) if self.trouble else FIRST_PAUSE
                self._notice_trouble(error)
            finally:
                recovery.cancel()
            if self._ending or self.term.result:
                return None
            await self._drain()
            await asyncio.sleep(pause)
            if self._ending:
                return None
            self.term = self._new_term()

    async def _drain(self) -> None:
        """The next term's token frees this one's hosts, so nothing may be in flight by then."""
        while self._kit.turns.downloading:
            if self.term.membership.time_left() <= 0:
                self._abort_downloads()
            await asyncio.sleep(0.02)

    def _notice_trouble(self, error: Exception) -> None:
        logger.debug("The term ended: %r", error)
        if self.trouble:
            return
        if isinstance(error, StoreUnavailable):
            self.trouble = "waiting for the store"
            notices.warning(f"{error} Waiting for it; nothing is lost.")
        else:
            self.trouble = "joining again"
            notices.warning("This node was out of touch for longer than its lease. Joining again.")

    async def _notice_recovery(self, term: Session) -> None:
        running_since = time.monotonic()
        while self.trouble:
            await asyncio.sleep(0.2)
            if not term.is_running or term.membership.reply.frozen:
                running_since = time.monotonic()
            elif time.monotonic() - running_since > HEALTHY_TERM:
                self.trouble = None
                notices.info("The crawl goes on.")
