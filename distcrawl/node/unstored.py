"""Requests that cannot be stored.

Invariant: each is a listed failure, and no run succeeds while one is missing. The page that gave
it is kept among the store's failures, and the next run fetches that page again. One that no page
gave cannot be had again, so the message log tells every later run of it.
"""

from functools import partial

from scrapy import Request

from distcrawl.cluster.control import message
from distcrawl.cluster.retry import retry_failures
from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.frontier.codec import UnstorableRequest
from distcrawl.frontier.outcomes import UNSTORED, shortened
from distcrawl.node.node import Node
from distcrawl.node.origin import current_origin
from distcrawl.store.buckets import announced
from distcrawl.store.results.journal import Kind

MESSAGE = "unstored"


class Unstored:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._first: dict[bool, str] = {}  # A reason, by whether a page gave the request.

    @property
    def error(self) -> CrawlError | None:
        for is_from_page, reason in sorted(self._first.items()):
            remedy = (
                "run the same command to fetch the pages that gave them again"
                if is_from_page
                else "crawl afresh with -s SCHEDULER_FLUSH_ON_START=True"
            )
            return CrawlError(
                f"{reason}. `distcrawl export JOBDIR --failures` lists all such requests. "
                f"Mend the spider, then {remedy}."
            )
        return None

    def add(self, request: Request, error: UnstorableRequest) -> None:
        kit, origin = self._node.kit, current_origin.get()
        page = origin.turn if origin else None
        cause = str(error).removeprefix(f"{request} ")  # A long URL must not crowd it out.
        record = {"url": request.url, "reason": shortened(cause), "referer": None}
        if page and page.entry:
            record["referer"] = page.request.url
            kit.stats.incomplete.add(page.entry.lease_id)
        kit.results.journal.record(Kind.FAILURE, record)
        notices.error(f"{error}.")
        if (is_from_page := bool(page)) not in self._first:
            self._first[is_from_page] = reason = shortened(f"{request.url[:200]} {cause}")
            text = message(MESSAGE, [is_from_page, reason])
            kit.outbox.errands.append(partial(self._send, text))  # Before start() counts as done.

    async def try_again(self) -> None:
        crawl = self._node.kit.crawl
        earlier = dict(await announced(crawl.store, MESSAGE))
        if earlier.pop(True, None):
            await retry_failures(crawl, lambda failure: failure.reason == UNSTORED)
        self._first |= earlier

    async def _send(self, text: bytes) -> None:
        await self._node.kit.crawl.store.send(text)
