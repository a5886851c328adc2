"""The owner's judgement of a page that it has lent.

Traps, soft 404s, gates, originals and templates are all learned from a site's other pages. So the
owner's own spider and pipelines see each page, as on one node, and the helper obeys them.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol

from scrapy import Request
from scrapy.exceptions import DropItem

from distcrawl.core.errors import CrawlError
from distcrawl.core.reasons import Code, Reason, describe
from distcrawl.frontier.fetch import Event, Fetch
from distcrawl.node.node import Node
from distcrawl.node.origin import Origin, current_origin
from distcrawl.node.session import Session
from distcrawl.node.spread import messages
from distcrawl.web.page import Document, Page


class Learner(Protocol):
    """A spider that learns of a site from its pages."""

    def learn(self, request: Request, url: str, page: Page, links: list[str], network: str) -> None:
        """Called on the host's owner, whichever node has read the page."""

    def knowledge_of(self, url: str) -> Any:
        """What a helper needs to read a page of the URL's site as the owner would. Plain data."""

    def adopt(self, url: str, knowledge: Any) -> None: ...


def learner_of(node: Node) -> Learner | None:
    spider: Any = node.crawler.spider
    return spider if hasattr(spider, "knowledge_of") and node.hooks.extracts else None


def site_of(node: Node, url: str) -> Any:
    return (learner := learner_of(node)) and learner.knowledge_of(url)


class Judging:
    def __init__(self, node: Node, session: Session, fetch: Fetch) -> None:
        assert fetch.entry
        self._node = node
        self._tasks = session.tasks
        self._fetch = fetch
        self._origin = Origin(fetch.entry.fingerprint, fetch)
        self._document: Document | None = None
        self._verdicts: dict[str, asyncio.Task[bytes]] = {}  # By pipeline.
        self._judged = asyncio.Event()
        if learner_of(node):
            node.in_flight.unjudged[fetch.request.url] = self._judged

    @property
    def has_begun(self) -> bool:
        return self._document is not None

    def show(self, url: str, packed: bytes) -> None:
        page, links = messages.unpack_page(packed)
        self._document = Document(url, page)
        if links is not None and (learner := learner_of(self._node)):
            learner.learn(self._fetch.request, url, page, links, self._fetch.network)

    def judge(self, pipeline: str, answer: Callable[[bytes], None], *document: Any) -> None:
        """The page comes along if it was not shown, or if the question is a repeat."""
        if document and not self._document:
            self.show(*document)
        if self._document and pipeline not in self._verdicts:
            self._verdicts[pipeline] = self._tasks.spawn(self._run(pipeline))
        if verdict := self._verdicts.get(pipeline):
            verdict.add_done_callback(
                lambda task: None if task.cancelled() or task.exception() else answer(task.result())
            )

    def let_links_go(self) -> None:
        """Whether a link leads into a trap depends on the page that has it."""
        self._judged.set()
        unjudged, url = self._node.in_flight.unjudged, self._fetch.request.url
        if unjudged.get(url) is self._judged:
            del unjudged[url]

    async def conclude(self, *, is_kept: bool) -> None:
        """Scrapy tells the helper's pipelines what became of an item, and this the owner's."""
        self._origin.has_kept_item = is_kept
        current_origin.set(self._origin)
        for pipeline in map(self._pipeline, self._verdicts):
            if is_kept and hasattr(pipeline, "item_kept"):
                pipeline.item_kept()
            elif hasattr(pipeline, "item_lost"):
                await pipeline.item_lost()

    def cancel(self) -> None:
        for verdict in self._verdicts.values():
            verdict.cancel()

    def _pipeline(self, name: str) -> Any:
        pipelines = self._node.crawler.engine.scraper.itemproc.middlewares
        return next((each for each in pipelines if type(each).__name__ == name), None)

    async def _run(self, name: str) -> bytes:
        node, fetch = self._node, self._fetch
        meta, known, dropped = fetch.request.meta, set(fetch.request.meta), None
        fields: dict[str, Any] = {}
        fetch.document = self._document
        current_origin.set(self._origin)
        try:
            if pipeline := self._pipeline(name):
                await pipeline.process_item(fields)
        except DropItem as drop:
            dropped = str(drop)
        except CrawlError:
            raise
        except Exception as error:  # One page's fault must not stop the node.
            fetch.report(Event.FAIL, Reason(Code.NOT_KEPT, dropped := describe(error)))
        has_more = node.crawl.config.neardup_enabled and len(self._verdicts) == 1
        if dropped or not has_more:
            self.let_links_go()
        added = {key: value for key, value in meta.items() if key not in known}
        site = site_of(node, fetch.request.url)
        verdict = messages.Verdict(
            int(fetch.state), str(fetch.reason), dropped, fields, added, site
        )
        return messages.pack_verdict(verdict)
