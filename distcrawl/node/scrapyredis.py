"""Spiders of scrapy-redis: their Redis client, and taking start URLs from their key.

Invariant: an entry is in the key, in a batch beside the key, in the frontier, or a listed failure.
A batch is forgotten only once its requests are stored; one that a node died with goes to the next.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib.resources import files
from itertools import starmap
from typing import Any

from redis import Redis, RedisCluster, RedisError, Sentinel
from redis.asyncio.connection import SSLConnection
from redis.cluster import ClusterNode
from scrapy import Request, signals

from distcrawl.core.errors import CrawlError
from distcrawl.core.notices import notices
from distcrawl.core.reasons import describe
from distcrawl.node.node import Node
from distcrawl.node.origin import Origin, current_origin
from distcrawl.store.redis import RedisStore
from distcrawl.store.redis.endpoint import Endpoint, parse_endpoint
from distcrawl.store.results.journal import Kind

logger = logging.getLogger(__name__)


POLL = 0.25


class Client(Redis):
    """For every form of REDIS_URL that the store takes. A spider makes it before the add-on has
    seen the spider's settings, so it is made scrapy-redis's default."""

    @classmethod
    def from_url(cls, url: str, **options: Any) -> Any:
        try:
            endpoint = parse_endpoint(url, {})
        except CrawlError:  # The store will refuse it, and without quoting the password.
            return _OnFirstUse(partial(parse_endpoint, url, {}))
        if endpoint.addresses:
            return _OnFirstUse(partial(_cluster, endpoint, options))
        if endpoint.sentinels:
            places = [(each.host, each.options["port"]) for each in endpoint.sentinels]
            sentinels = Sentinel(places, sentinel_kwargs=_login(endpoint.sentinels[0], {}))
            return sentinels.master_for(endpoint.service, **_login(endpoint, options))
        return Redis.from_url(url, **options)


class _OnFirstUse:
    """A cluster's client connects when it is made, before the store can say what is wrong."""

    def __init__(self, make: Callable[[], object]) -> None:
        self._client = cache(make)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *words, **options: getattr(self._client(), method)(*words, **options)


def _cluster(endpoint: Endpoint, options: dict[str, Any]) -> RedisCluster:
    login = _login(endpoint, options)
    del login["db"]
    starts = list(starmap(ClusterNode, endpoint.addresses))
    return RedisCluster(startup_nodes=starts, **login)


def _login(endpoint: Endpoint, options: dict[str, Any]) -> dict[str, Any]:
    merged = {"socket_timeout": endpoint.timeout, **options, **endpoint.options}
    if endpoint.connection_class is SSLConnection:
        merged["ssl"] = True
    return {name: value for name, value in merged.items() if name not in ("host", "port")}


class StartUrlFeeder:
    def __init__(self, node: Node, spider: Any) -> None:
        settings = node.crawler.settings
        self._node = node
        self._spider = spider
        self._kind = "list"
        if settings.getbool("REDIS_START_URLS_AS_SET"):
            self._kind = "set"
        elif settings.getbool("REDIS_START_URLS_AS_ZSET"):
            self._kind = "zset"
        self._script = files(__package__).joinpath("take_batch.lua").read_text()
        # The spider's own idle handler would pop, blocking the reactor and keeping no copy.
        spider.fetch_data = lambda key, count: []
        spider.count_size = lambda key: 0
        node.awaits_seeds = True
        node.crawler.signals.connect(self._start, signals.engine_started)

    def _start(self) -> None:
        self._node.cleanup.callback(asyncio.create_task(self._run()).cancel)

    async def _run(self) -> None:
        """The node counts as starting, and so as busy, until it has been idle for long enough."""
        spider, is_waiting = self._spider, False
        last_fed = time.monotonic()
        while not self._node.stopping.is_set():
            try:
                has_fed, is_pending = await self._feed()
            except (RedisError, CrawlError) as error:
                if "WRONGTYPE" in str(error):
                    self._node.fail(
                        CrawlError(
                            f"The Redis key {spider.redis_key} is no {self._kind}. Delete it, or "
                            "set REDIS_START_URLS_AS_SET or REDIS_START_URLS_AS_ZSET to match."
                        )
                    )
                    return
                if not is_waiting:
                    notices.warning(f"Cannot read {spider.redis_key}: {error} Trying on.")
                has_fed, is_pending, is_waiting = False, True, True
            else:
                is_waiting = False
            if is_pending:
                last_fed = time.monotonic()
            self._node.awaits_seeds = not 0 < spider.max_idle_time <= time.monotonic() - last_fed
            if not has_fed:
                await asyncio.sleep(POLL)

    async def _feed(self) -> tuple[bool, bool]:
        """Whether this took a batch, and whether any node had one."""
        spider = self._spider
        key, batches = spider.redis_key.encode(), _batches_key(spider.redis_key).encode()
        size = max(spider.redis_batch_size, 1)
        arguments = [self._kind, size, secrets.token_hex(8), self._node.config.lease]
        pending, *batch = await self._send("EVAL", self._script, 2, key, batches, *arguments)
        if not batch:
            return False, pending > 0
        self._node.awaits_seeds = True
        name, entries = batch
        current_origin.set(Origin(name if isinstance(name, bytes) else name.encode()))
        for entry in entries:
            if self._node.stopping.is_set():
                return False, True
            self._queue(entry)
        await self._node.frontier.outbox.flush()
        await self._node.results.sync()
        await self._send("HDEL", batches, name)
        return True, True

    async def _send(self, *command: Any) -> Any:
        """The spider's own client knows one server only."""
        store = self._node.crawl.store
        if isinstance(store, RedisStore) and store.is_cluster:
            return await store.write(*command)
        return await asyncio.to_thread(self._spider.server.execute_command, *command)

    def _queue(self, entry: bytes) -> None:
        try:
            made = self._spider.make_request_from_data(entry)
            for request in filter(None, made if isinstance(made, Iterable) else [made]):
                if not isinstance(request, Request):
                    raise TypeError(f"make_request_from_data gave a {type(request).__name__}")
                self._node.crawler.engine.crawl(request)
        except Exception as error:
            logger.error("Dropped %.200r from %s: %r", entry, self._spider.redis_key, error)
            reason = f"gave no request: {describe(error)}"
            self._node.frontier.set_aside(Kind.FAILURE, entry.decode(errors="replace"), reason)


def _batches_key(key: str) -> str:
    """In the same slot of a Redis Cluster."""
    return f"{key}:taken" if "{" in key else f"{{{key}}}:taken"
