"""scrapy-redis's own client, for every form of REDIS_URL that the store takes.

A spider makes it before the add-on has seen the spider's settings, so it is scrapy-redis's default.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import starmap
from typing import Any

from redis import Redis, RedisCluster, Sentinel
from redis.asyncio.connection import SSLConnection
from redis.cluster import ClusterNode

from distcrawl.core.errors import CrawlError
from distcrawl.store.redis.endpoint import Endpoint, parse_endpoint


class Client(Redis):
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
