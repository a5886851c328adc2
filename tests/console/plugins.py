"""Extensions that place a crash, and fix what comes first after it."""

import asyncio
from pathlib import Path

from scrapy import signals

from distcrawl.frontier.fetch import State
from distcrawl.node.node import Node
from pipelines.realpages import RealPagePipeline
from tests.crash.steps import DieAtStep


class DieAfterRecord:
    """At the step DIE_AT of the commit that follows the journal's line DIE_AFTER: "KIND PATH"."""

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def __init__(self, crawler):
        self._crawler = crawler
        self._order = Path(crawler.settings["JOBDIR"], "die-at")
        DieAtStep(self._order)
        crawler.signals.connect(self._listen, signals.spider_opened)

    def _listen(self):
        Node.of(self._crawler).results.journal.listeners.append(self._saw_record)

    def _saw_record(self, kind, time, record):
        if self._crawler.settings["DIE_AFTER"] == f"{kind} /{record['url'].split('/', 3)[3]}":
            self._order.write_text(self._crawler.settings["DIE_AT"])


class JudgeFirst:
    """No page but a home page is judged before the one at the path FIRST."""

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings["FIRST"])

    def __init__(self, path):
        judge, first = RealPagePipeline._judge, []

        async def in_order(pipeline, fetch, document):
            if document.url.endswith(path):
                first.append(fetch)
            elif not document.url.endswith("/"):
                while not first or first[0].state is State.ANSWERED:
                    await asyncio.sleep(0.01)
            await judge(pipeline, fetch, document)

        RealPagePipeline._judge = in_order
