"""Putting a crawl's pages into its queue again.

A revisit's fingerprint comes from the recrawl's number and the page's last visit. So queueing is
safe to repeat: the store has seen the fingerprint until the page has been visited once more.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from scrapy import Spider
from xxhash import xxh3_64_digest

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.ending import total
from distcrawl.cluster.retry import wake_owners
from distcrawl.frontier.codec import Codec, Fingerprinter, link_request
from distcrawl.frontier.recrawl import REVISIT, SITEMAP, Change, Revisit
from distcrawl.ops.visits import History, Visit
from distcrawl.store.buckets import by_bucket
from distcrawl.store.values import Entry
from distcrawl.web.sitemaps import MAX_BYTES

BATCH = 1000


class Choice(NamedTuple):
    pattern: re.Pattern[str]
    checked_before: float | None  # Seconds since 1970.

    def takes(self, visit: Visit, number: int) -> bool:
        if not self.pattern.search(visit.url):
            return False
        if self.checked_before is None:
            return visit.round < number
        is_overdue = visit.change == Change.UNCHECKED and visit.round < number
        return is_overdue or visit.time <= self.checked_before


class Queued(NamedTuple):
    urls: int
    continues: bool  # An earlier recrawl is unfinished, and these join it.


async def queue_again(crawl: Crawl, history: History, choice: Choice) -> Queued:
    continues = bool(crawl.control.recrawls and (await total(crawl)).queued)
    number = crawl.control.recrawls + (not continues)
    entries, urls = _entries(history, choice, number), 0
    while batch := list(islice(entries, BATCH)):
        if crawl.control.recrawls < number:
            await crawl.announce("recrawl", number)
        groups = by_bucket((crawl.bucket_of(entry.host), entry) for entry in batch)
        await wake_owners(crawl, await crawl.store.add(groups, revisit=False))
        urls += len(batch)
    return Queued(urls, continues)


def _entries(history: History, choice: Choice, number: int) -> Iterator[Entry]:
    codec = Codec(Spider("recrawl"), Fingerprinter().fingerprint)
    for visit in history.visits():
        if choice.takes(visit, number):
            request = link_request(visit.url, visit.depth, visit.referer, network=visit.network)
            request.meta[REVISIT] = Revisit(url=visit.url, round=number, version=visit.version)
            if visit.version == SITEMAP:
                request.meta.update(sitemap=1, download_maxsize=MAX_BYTES)
            fingerprint = xxh3_64_digest(f"{number} {visit.time} {visit.url}".encode())
            yield codec.encode(request)._replace(fingerprint=fingerprint, again=True)
