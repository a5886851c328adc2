"""A node's view of the crawl: its definition and its scope, with the message log applied."""

import asyncio
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import orjson

from distcrawl.cluster.config import WEB, CrawlConfig
from distcrawl.cluster.control import EVERY_NODE, ControlState, message
from distcrawl.cluster.seeds import SeedScope, stored_seeds
from distcrawl.store.base import CrawlGone, Store
from distcrawl.store.values import Counts, CrawlRecord, Entry, bucket_of, refetch_fingerprint
from distcrawl.web.urls import host_of


class Crawl:
    _scope: SeedScope  # Only after `follow_scope`.

    def __init__(self, store: Store, record: CrawlRecord) -> None:
        self.store = store
        self.record = record
        self.name = store.crawl
        definition = orjson.loads(record.definition)
        self.seed_digest: str = definition["seeds"]
        self.protocol: str = definition.get("protocol", WEB)
        self.hooks: str = definition.get("hooks", "")  # The spider class that has them, if any.
        self.unit = "page" if self.protocol == WEB else "peer"  # What a record is of.
        self._definition = definition["policy"], definition.get("arguments")
        self.control = ControlState(*self._definition)
        self.config = self.first_config = self.control.config
        self.config_listeners: list[Callable[[CrawlConfig], None]] = []
        self.position = 0
        self.full_at: int | None = None  # The max_pages that a recrawl was seen to have reached.
        self.opened_networks: set[str] = set()  # Kinds of private address that seeds name.
        self._host_configs: dict[str, CrawlConfig] = {}
        self._past_stops: set[str] | None = None
        self._follows_scope = False
        self._scope_copy: Path | None = None
        self._scope_kind = ""
        self._moved_in_scope = self._added_in_scope = 0
        self._reading = asyncio.Lock()

    @staticmethod
    def define(
        seed_digest: str,
        config: CrawlConfig,
        protocol: str = WEB,
        arguments: str = "",
        hooks: str = "",
    ) -> bytes:
        fixed = {"seeds": seed_digest, "protocol": protocol, "arguments": arguments, "hooks": hooks}
        return orjson.dumps(fixed | {"policy": config.values()})

    @property
    def is_full(self) -> bool:
        """A recrawl goes on past max_pages, so it parks the URLs that would be further pages."""
        return self.full_at is not None and self.full_at == self.config.max_pages

    def bucket_of(self, host: str) -> int:
        return bucket_of(host, self.record.buckets)

    def config_for(self, host: str) -> CrawlConfig:
        return self._host_configs.get(host, self.config)

    def counts_for_host(self, entry: Entry) -> bool:
        """Towards max_pages_per_host. A page that is fetched again has counted before."""
        return not entry.again and not any(
            entry.fingerprint == refetch_fingerprint(node, entry.host, entry.payload)
            for node in self.control.refetched_nodes
        )

    def tells_to_stop(self, node: str) -> bool:
        """Only a stop that was sent after this process first read the log."""
        stops = self.control.stops
        return any(
            stops[id_] in (EVERY_NODE, node) for id_ in stops.keys() - (self._past_stops or ())
        )

    def in_scope(self, url: str) -> bool:
        return url in self._scope

    def admits(self, url: str) -> bool:
        config = self.config_for(host_of(url)) if self._host_configs else self.config
        return url in self._scope and config.patterns_allow(url)

    def is_seed_host(self, host: str) -> bool:
        return ":" not in host and self._scope.has_root_of(f"http://{host}/")

    def follow_moved_seed(self, target: str) -> list[bytes]:
        """Widens the scope if it must, and gives the messages that tell the other nodes."""
        if self._scope.has_root_of(target):
            return []
        self._scope.add(target)
        return [message("seed moved", target)]

    async def seeds(self) -> AsyncIterator[list[str]]:
        """The first ones and the added ones, in batches."""
        async for batch in stored_seeds(self.store, self.record):
            yield batch
        yield self.control.added_seeds

    async def follow_scope(self, copy: Path | None = None) -> None:
        """Reads the log, and with it the scope from now on. That may mean millions of seeds."""
        self._follows_scope, self._scope_copy = True, copy
        await self.read_log()

    async def announce(self, kind: str, content: Any) -> None:
        await self.store.send(message(kind, content))
        await self.read_log()

    async def read_log(self, *, from_start: bool = False) -> None:
        """From the start after any outage, since the store may have lost the log's tail."""
        async with self._reading:
            position = 0 if from_start else self.position
            news = await self._messages(position)
            if from_start:
                present = set(news)
                for text in [text for text in self.control.lasting if text not in present]:
                    await self.store.send(text)
                news += await self._messages(len(news))
                self.control = ControlState(*self._definition)
                self._moved_in_scope = self._added_in_scope = 0
            for text in news:
                self.control.apply(text)
            if self._past_stops is None:
                self._past_stops = set(self.control.stops)
            if self._follows_scope:
                await self._load_scope(self.control.config.scope)
            if news or from_start:
                self.config = self.control.config
                host_values = self.control.host_values.items()
                self._host_configs = {h: self.config.with_values(v) for h, v in host_values if v}
                for listener in self.config_listeners:
                    listener(self.config)
            self.position = position + len(news)

    async def _messages(self, after: int) -> list[bytes]:
        texts: list[bytes] = []
        while batch := await self.store.messages(after + len(texts)):
            texts += batch
        return texts

    async def _load_scope(self, kind: str) -> None:
        """A new scope is built whole before any link is judged by it."""
        if kind != self._scope_kind:
            self._scope = await SeedScope.of(self.store, self.record, kind, self._scope_copy)
            self._scope_kind, self._moved_in_scope, self._added_in_scope = kind, 0, 0
        self._scope.add_seeds(self.control.added_seeds[self._added_in_scope :])
        self.opened_networks |= self._scope.networks
        for url in self.control.moved_seeds[self._moved_in_scope :]:
            self._scope.add(url)  # A redirect opens no network.
        self._moved_in_scope = len(self.control.moved_seeds)
        self._added_in_scope = len(self.control.added_seeds)


async def final_counts(crawl: Crawl) -> tuple[Counts | None, list[int]]:
    """The crawl's counts if it is finished; else None, and the buckets that have work.

    Buckets cannot be read at one instant. But their counts only grow, and a page's links are added
    before it is settled. So if all that a second pass finds added was already settled in the first,
    nothing was queued or leased between the two, and nothing can come.
    """
    store, record = crawl.store, crawl.record
    seeded = await store.seeded() >= record.seed_chunks
    by_bucket = await store.counts(range(record.buckets))
    first = Counts.total(list(by_bucket.values()))
    is_over_quota = crawl.config.max_pages is not None and first.fetched >= crawl.config.max_pages
    if is_over_quota and crawl.control.recrawls:
        crawl.full_at, is_over_quota = crawl.config.max_pages, False
    if not is_over_quota and (
        first.queued or not seeded or (await total(crawl)).added != first.settled
    ):
        return None, [bucket for bucket, counts in by_bucket.items() if counts.queued]
    if await store.describe() != record:  # An emptied store has nothing queued either.
        raise CrawlGone
    return first, []


async def total(crawl: Crawl) -> Counts:
    by_bucket = await crawl.store.counts(range(crawl.record.buckets))
    return Counts.total(list(by_bucket.values()))
