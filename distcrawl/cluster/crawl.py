"""A node's view of the crawl: its definition, with the message log applied in order.

Every node reads the same log from the start, so all reach the same view, whenever they join.
"""

import asyncio
from collections import Counter
from typing import Any

import orjson

from distcrawl.cluster.hashing import bucket_of
from distcrawl.cluster.seedlist import unpack_seeds
from distcrawl.policy import Policy
from distcrawl.store.base import Store
from distcrawl.store.values import CrawlRecord
from distcrawl.web.scope import Scope


def message(kind: str, content: Any) -> bytes:
    return orjson.dumps([kind, content])


class Crawl:
    def __init__(self, store: Store, record: CrawlRecord) -> None:
        self.store = store
        self.record = record
        definition = orjson.loads(record.definition)
        self.seed_digest: str = definition["seeds"]
        self._first_policy = Policy().with_values(definition["policy"])
        self.policy = self._first_policy
        self.position = 0
        self.retries = 0  # Grows whenever failures are queued again.
        self.deaths: Counter[bytes] = Counter()  # By fingerprint: nodes that died holding it.
        self._moved_seeds: set[str] = set()
        self._scope: Scope | None = None
        self._scope_kind = ""
        self._reading = asyncio.Lock()

    @staticmethod
    def define(seed_digest: str, policy: Policy) -> bytes:
        return orjson.dumps({"seeds": seed_digest, "policy": policy.values()})

    def bucket_of(self, host: str) -> int:
        return bucket_of(host, self.record.buckets)

    def in_scope(self, url: str) -> bool:
        assert self._scope is not None
        return url in self._scope

    def admits(self, url: str) -> bool:
        return self.in_scope(url) and self.policy.patterns_allow(url)

    def widen_scope(self, moved_seed: str) -> None:
        self._moved_seeds.add(moved_seed)
        if self._scope is not None:
            self._scope.add(moved_seed)

    async def read_log(self, *, from_start: bool = False) -> None:
        """From the start after any trouble, since the store may have lost the log's tail."""
        async with self._reading:
            position = 0 if from_start else self.position
            news: list[bytes] = []
            while batch := await self.store.messages(position + len(news)):
                news += batch
            if from_start:
                self.policy = self._first_policy
                self.deaths.clear()
            for text in news:
                self._apply(*orjson.loads(text))
            self.position = position + len(news)
            await self._load_scope()

    def _apply(self, kind: str, content: Any) -> None:
        match kind:
            case "set":
                self.policy = self.policy.with_values(content)
            case "seed moved":
                self.widen_scope(content)
            case "retry":
                self.retries += 1
            case "died holding":
                self.deaths.update(map(bytes.fromhex, content))
            case "set aside":
                del self.deaths[bytes.fromhex(content)]

    async def _load_scope(self) -> None:
        """Build the whole scope before any link is judged by it."""
        kind = self.policy.scope
        if kind == self._scope_kind:
            return
        scope = Scope(kind)
        for index in range(self.record.seed_chunks if kind != "any" else 0):
            for url in unpack_seeds(await self.store.seed_chunk(index)):
                scope.add(url)
            await asyncio.sleep(0)
        for url in self._moved_seeds:
            scope.add(url)
        self._scope, self._scope_kind = scope, kind

    async def announce(self, kind: str, content: Any) -> None:
        await self.store.send(message(kind, content))
        await self.read_log()
