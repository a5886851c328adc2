"""A node's view of the crawl: its definition, with the message log applied in order.

Every node reads the same log from the start, so all reach the same view, whenever they join.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import orjson

from distcrawl.cluster.hashing import bucket_of
from distcrawl.cluster.seedlist import unpack_seeds
from distcrawl.policy import Policy
from distcrawl.store.base import Store
from distcrawl.store.values import CrawlRecord
from distcrawl.web.networks import kind_opened_by
from distcrawl.web.scope import Scope, same_site
from distcrawl.web.urls import host_of

if TYPE_CHECKING:  # Control commands read a crawl without importing Scrapy.
    from scrapy import Request

# A node that has read one of these sends it again if the store has lost it.
_LASTING = ("set", "seed moved", "seed servers")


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
        self.opened_networks: set[str] = set()  # Kinds of private address that seeds name.
        self.seed_servers: set[str] | None = None  # The seeds' addresses, for the scope `server`.
        self._lasting: list[bytes] = []
        self._moved_seeds: set[str] = set()
        self._scope = Scope("host")  # Empty until the log is read.
        self._scope_kind = ""
        self._reading = asyncio.Lock()

    @staticmethod
    def define(seed_digest: str, policy: Policy) -> bytes:
        return orjson.dumps({"seeds": seed_digest, "policy": policy.values()})

    def bucket_of(self, host: str) -> int:
        return bucket_of(host, self.record.buckets)

    def admits(self, url: str) -> bool:
        return url in self._scope and self.policy.patterns_allow(url)

    def wants(self, request: "Request") -> bool:
        """A sitemap is only a means, so it may lie outside the scope's folder and `allow`."""
        if "sitemap" not in request.meta:
            return self.admits(request.url)
        is_near = request.url in self._scope or same_site(request.url, request.meta["referer"])
        return is_near and not self.policy.denies(request.url)

    def is_seed_host(self, host: str) -> bool:
        return ":" not in host and self._scope.has_root_of(f"http://{host}/")

    def follow_moved_seed(self, target: str) -> list[bytes]:
        """Widens the scope if it must, and gives the messages that tell the other nodes."""
        if self._scope.has_root_of(target):
            return []
        self._widen_scope(target)
        return [message("seed moved", target)]

    def _widen_scope(self, moved_seed: str) -> None:
        self._moved_seeds.add(moved_seed)
        self._scope.add(moved_seed)

    async def seeds(self) -> AsyncIterator[list[str]]:
        for index in range(self.record.seed_chunks):
            yield unpack_seeds(await self.store.seed_chunk(index))
            await asyncio.sleep(0)

    async def read_log(self, *, from_start: bool = False) -> None:
        """From the start after any trouble, since the store may have lost the log's tail."""
        async with self._reading:
            position = 0 if from_start else self.position
            news: list[bytes] = []
            while batch := await self.store.messages(position + len(news)):
                news += batch
            if from_start:
                present = set(news)
                for text in [text for text in self._lasting if text not in present]:
                    await self.store.send(text)
                while batch := await self.store.messages(len(news)):
                    news += batch
                self._lasting.clear()
                self.policy = self._first_policy
                self.deaths.clear()
            for text in news:
                kind, content = orjson.loads(text)
                self._apply(kind, content)
                if kind in _LASTING:
                    self._lasting.append(text)
            self.position = position + len(news)
            await self._load_scope()

    def _apply(self, kind: str, content: Any) -> None:
        match kind:
            case "set":
                self.policy = self.policy.with_values(content)
            case "seed moved":
                self._widen_scope(content)
            case "seed servers":
                self.seed_servers = {*content, *(self.seed_servers or ())}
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
        async for seeds in self.seeds():
            for url in seeds:
                scope.add(url)
            self.opened_networks.update(filter(None, map(kind_opened_by, set(map(host_of, seeds)))))
        for url in self._moved_seeds:
            scope.add(url)
        self._scope, self._scope_kind = scope, kind

    async def announce(self, kind: str, content: Any) -> None:
        await self.store.send(message(kind, content))
        await self.read_log()
