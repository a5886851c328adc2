"""A stopped crawl of the large web, half done, written through the stores' own interface."""

import asyncio
import json
import random
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import msgpack
import redis
from scrapy import Spider
from xxhash import xxh3_64_digest

from benchmarks.large.web import LargeWeb, large_web
from benchmarks.meter import private_redis
from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.hashing import BUCKETS
from distcrawl.cluster.seeds import pack_seeds
from distcrawl.frontier.codec import Codec, Fingerprinter, link_request
from distcrawl.store.base import Store
from distcrawl.store.redis import RedisStore
from distcrawl.store.sqlite import SqliteStore
from distcrawl.store.values import (
    ROBOTS,
    STATE,
    BucketDump,
    Counts,
    CrawlRecord,
    Entry,
    bucket_of,
    by_bucket,
    note_name,
)
from distcrawl.web.robots import Hop, Reply, RobotsCache
from distcrawl.web.urls import host_of

VISITED, WAITING, UNDISCOVERED = 50, 50, 10  # Pages of each host.
FROM_OTHER_HOSTS = 0.1  # The share of waiting URLs that were found there.
YEAR = 365 * 86_400
PATIENT = {"socket_timeout": 600}  # The filling may run under `nice` on a busy machine.

SEEDS, FACTS, EMBEDDED, SHARED = "seeds.txt", "facts.json", "store.sqlite", "redis"


def web_of(hosts: int) -> LargeWeb:
    return large_web(hosts, VISITED + WAITING + UNDISCOVERED)


async def fill(folder: Path, hosts: int) -> None:
    """Leaves the seeds, both stores, and by how much each step made Redis grow."""
    shutil.rmtree(folder, ignore_errors=True)
    (folder / SHARED).mkdir(parents=True)
    web = web_of(hosts)
    seeds = [web.url(host, 0) for host in range(hosts)]
    (folder / SEEDS).write_text("\n".join(seeds))
    buckets = by_bucket((bucket_of(host_of(url), BUCKETS), host) for host, url in enumerate(seeds))
    with private_redis(folder / SHARED) as (url, _), redis.Redis.from_url(url, **PATIENT) as client:
        client.config_set("appendonly", "no")
        stores = [SqliteStore(folder / EMBEDDED, "site"), RedisStore(url, "site", PATIENT)]
        for store in stores:
            await store.open()
        growth = {}
        for step in (_create, _visit, _note, _queue):
            before = client.info("memory")["used_memory"]
            await step(stores, web, buckets)
            growth[step.__name__.strip("_")] = client.info("memory")["used_memory"] - before
        for store in stores:
            await store.close()
        client.config_set("appendonly", "yes")
        while (info := client.info())["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
            await asyncio.sleep(0.2)
    (folder / FACTS).write_text(json.dumps(growth))


async def _create(stores: list[Store], web: LargeWeb, buckets: dict[int, list[int]]) -> None:
    seeds = await pack_seeds(web.url(host, 0) for host in range(web.hosts))
    definition = Crawl.define(seeds.digest, CrawlConfig())
    record = CrawlRecord(secrets.token_hex(8), BUCKETS, len(seeds.chunks), definition)
    for store in stores:
        await store.create(record, seeds.chunks)
        await store.mark_seeded(record.seed_chunks)


async def _visit(stores: list[Store], web: LargeWeb, buckets: dict[int, list[int]]) -> None:
    for bucket, hosts in sorted(buckets.items()):
        urls = [web.url(host, page) for host in hosts for page in range(VISITED)]
        seen = [(xxh3_64_digest(url.encode()), 1) for url in urls]
        part = BucketDump(seen=seen, counts=Counts(len(urls), len(urls), len(urls)))
        for store in stores:
            await store.load(bucket, part)


async def _note(stores: list[Store], web: LargeWeb, buckets: dict[int, list[int]]) -> None:
    state = {"crawl_delay": 0.0, "strikes": 0, "rest_until": 0.0, "cookie_gate": None}
    hop = Hop(Reply.RULES, web.robots().encode(), time.time() + YEAR)
    for bucket, hosts in sorted(buckets.items()):
        notes = []
        for host in hosts:
            name, robots = host_of(web.url(host, 0)), RobotsCache()
            robots.learn(f"{web.origins[host]}/robots.txt", hop)
            notes.append((note_name(name, ROBOTS), robots.pack()))
            notes.append((note_name(name, STATE), msgpack.packb(state | {"pages": VISITED})))
        for store in stores:
            await store.load(bucket, BucketDump(host_state=notes))


async def _queue(stores: list[Store], web: LargeWeb, buckets: dict[int, list[int]]) -> None:
    codec, rng = Codec(Spider("site"), Fingerprinter().fingerprint), random.Random(0)

    def waiting(host: int) -> Iterator[Entry]:
        for page in range(VISITED, VISITED + WAITING):
            finder = rng.randrange(web.hosts) if rng.random() < FROM_OTHER_HOSTS else host
            referer = web.url(finder, rng.randrange(VISITED))
            yield codec.encode(link_request(web.url(host, page), 2, referer))

    for bucket, hosts in sorted(buckets.items()):
        entries = [entry for host in hosts for entry in waiting(host)]
        for store in stores:
            await store.add({bucket: entries}, revisit=False)
