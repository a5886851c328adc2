"""Extensions that place a crash, and fix what comes first after it."""

from pathlib import Path

from scrapy import signals

from distcrawl.frontier.buckets import OwnedBuckets
from distcrawl.node.node import Node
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


class TakeOverFirst:
    """Of the leases that are taken over, the one whose URL holds FIRST is fetched first."""

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.settings["FIRST"].encode())

    def __init__(self, word):
        open_buckets = OwnedBuckets.open_buckets

        async def reordered(buckets, claims):
            for claim in claims.values():
                claim.leased.sort(key=lambda entry: word not in entry.payload)
            await open_buckets(buckets, claims)

        OwnedBuckets.open_buckets = reordered
