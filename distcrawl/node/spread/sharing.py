"""A session's lender and borrower, and the timers that they need."""

import asyncio
import logging
from math import inf

from scrapy.http import Response

from distcrawl.frontier.fetch import Fetch
from distcrawl.node.node import Node
from distcrawl.node.session import Session
from distcrawl.node.spread.borrower import Borrower
from distcrawl.node.spread.lender import Lender
from distcrawl.node.spread.load import READING, Load

logger = logging.getLogger(__name__)

POLL = 0.01  # Of the inbox, while pages are lent or borrowed. Otherwise the heartbeat reads it.
POLL_FOR = 2.0  # After the last of them.


class PageSharing:
    """A `Sharing`."""

    def __init__(self, node: Node, session: Session) -> None:
        self._node = node
        self._session = session
        self._now = node.clock.monotonic
        self._load = Load(node.frontier, session.buckets.hosts)
        self._lender = Lender(node, session, self._load)
        self._borrower = Borrower(node, session, self._load)
        self._poll_until = -inf

    @property
    def can_help(self) -> bool:
        dispatcher, load = self._session.buckets.dispatcher, self._load
        return not (
            dispatcher.stopped or dispatcher.capacity.waiting or load.is_full or load.overloaded
        )

    def lend(self, fetch: Fetch, response: Response) -> bool:
        return not self._session.membership.is_only_member and self._lender.lend(fetch, response)

    async def run(self) -> None:
        session, polling = self._session, None
        try:
            while True:
                await asyncio.sleep(READING)
                await self._review()
                if self._lender.is_lending or self._borrower.borrowed:
                    self._poll_until = self._now() + POLL_FOR
                    if not polling or polling.done():
                        polling = session.tasks.spawn(self._poll())
        finally:
            self._load.close()
            self._lender.abandon_all()
            self._borrower.recall_all()

    async def drain(self) -> None:
        deadline = self._now() + self._node.config.stop_grace * (not self._node.error)
        while self._lender.lent and self._now() < deadline:
            await asyncio.sleep(POLL)

    async def _review(self) -> None:
        membership, load = self._session.membership, self._load
        had_overload = bool(load.overloaded)
        if not membership.is_only_member or load.overloaded or load.is_full:
            load.read()
        if load.overloaded and not had_overload:
            logger.info("Too much for one node: %s. Others may help.", ", ".join(load.overloaded))
            await membership.read_members()  # For the latest word on who can help.
        if self._lender.lent:
            await self._session.inbox.poll()  # A helper that has left may have had a last word.
        self._lender.review()
        self._borrower.report()

    async def _poll(self) -> None:
        while self._now() < self._poll_until:
            self._node.gaps.leave(POLL_FOR, self._node.crawl.store.is_busy)
            await self._session.inbox.poll()
            await asyncio.sleep(POLL)
