"""Downloads that bypass the scheduler, by `engine.download_async`.

Invariant: one that is given up, because the node is stopping or its page's host is leaving, leaves
the page that asked for it unsettled, so that both are done again.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar

from scrapy import Request

from distcrawl.frontier.loans import Loans
from distcrawl.frontier.turn import Fetch, FetchDeferred, Result

PAUSE = 0.05
HANDOVER_PATIENCE = 30.0  # Two nodes may each wait for a host that the other is handing over.

in_download: ContextVar[Fetch | None] = ContextVar("in_download", default=None)


class Asides:
    def __init__(self, loans: Callable[[], Loans | None], timeout: float) -> None:
        self._loans = loans  # None between terms.
        self._timeout = timeout
        self._attempts: set[asyncio.Task[Result]] = set()
        self._standing: set[Fetch] = set()
        self._has_given_up = False

    def give_up(self) -> None:
        self._has_given_up = True
        for attempt in self._attempts:
            attempt.cancel()

    async def download(self, request: Request, page: Fetch | None) -> Result:
        """`page` is the turn whose callback or item asks."""
        outer = in_download.get()
        try:
            async with self.stand_aside(outer):
                return await self._keep_trying(request, outer or page)
        except FetchDeferred as missed:
            if page:
                page.missed = True
            return missed

    @contextlib.asynccontextmanager
    async def stand_aside(self, turn: Fetch | None) -> AsyncIterator[None]:
        if turn is None or turn in self._standing:
            yield
            return
        if (loans := self._loans()) is None:
            raise FetchDeferred
        self._standing.add(turn)
        try:
            async with loans.stand_aside(turn):
                yield
        finally:
            self._standing.remove(turn)

    async def _keep_trying(self, request: Request, asker: Fetch | None) -> Result:
        while not self._has_given_up:
            if loans := self._loans():
                result = await self._attempt(loans, request, asker)
                if not isinstance(result, FetchDeferred):
                    return result
            await asyncio.sleep(PAUSE)
        raise FetchDeferred

    async def _attempt(self, loans: Loans, request: Request, asker: Fetch | None) -> Result:
        timeout = request.meta.get("download_timeout") or self._timeout
        attempt = asyncio.create_task(loans.download(request, timeout))
        self._attempts.add(attempt)
        patience = HANDOVER_PATIENCE + timeout
        try:
            while not (await asyncio.wait([attempt], timeout=patience))[0]:
                if asker and asker.host.closed:
                    raise FetchDeferred
        finally:
            self._attempts.remove(attempt)
            attempt.cancel()
        return FetchDeferred() if attempt.cancelled() else attempt.result()
