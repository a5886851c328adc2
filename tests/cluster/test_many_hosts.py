"""Long seed lists, and buckets with many hosts."""

import pytest
import xxhash

from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.ownership import HOSTS_AT_ONCE, BucketScanner
from distcrawl.cluster.seeds import pack_seeds, unpack_seeds
from distcrawl.core.clock import Clock
from distcrawl.store.sqlite import SqliteStore, database
from distcrawl.store.values import CrawlRecord, bucket_of, by_bucket
from tests.store.samples import entry

HOSTS = [f"site{number}.test" for number in range(10_000)]
SEEDS = [f"http://{host}/docs/" for host in (*HOSTS, "127.0.0.1")]


@pytest.fixture
async def store(tmp_path):
    store = SqliteStore(tmp_path / "store.sqlite", "site")
    await store.open()
    yield store
    await store.close()


async def created(store):
    seeds = await pack_seeds(SEEDS)
    record = CrawlRecord("id", 4, len(seeds.chunks), Crawl.define("", CrawlConfig(scope="path")))
    return await store.create(record, seeds.chunks)


async def followed(store, record, copy):
    crawl = Crawl(store, record)
    await crawl.follow_scope(copy)
    return crawl


async def test_repeated_seeds_are_packed_once_and_leave_the_digest_as_it_is():
    seeds = await pack_seeds(SEEDS + SEEDS[::-1])
    assert [url for chunk in seeds.chunks for url in unpack_seeds(chunk)] == SEEDS
    total = sum(xxhash.xxh3_64_intdigest(url.encode()) for url in SEEDS)
    assert seeds.digest == f"10001-{total % 2**64:x}"


async def test_a_resumed_node_has_its_scope_without_reading_the_seeds(store, tmp_path):
    record = await created(store)
    await followed(store, record, tmp_path / "copy")
    store.seed_chunk = None
    crawl = await followed(store, record, tmp_path / "copy")
    assert all(crawl.in_scope(url + "page") for url in SEEDS)
    assert not any(crawl.in_scope(f"http://{host}/other/") for host in HOSTS)
    assert crawl.opened_networks == {"loopback"}


async def test_a_copy_of_the_scope_that_does_not_fit_is_passed_over(store, tmp_path):
    record, copy = await created(store), tmp_path / "copy"
    crawl = await followed(store, record, copy)
    copy.write_bytes(copy.read_bytes()[:-100])
    assert (await followed(store, record, copy)).in_scope(SEEDS[-1])
    assert (await followed(store, record, tmp_path / "no folder" / "copy")).in_scope(SEEDS[-1])
    await crawl.announce("set", {"scope": "host"})
    assert crawl.in_scope(f"http://{HOSTS[0]}/other/")


async def test_a_scanner_names_every_waiting_host_a_portion_at_a_time(store, monkeypatch):
    monkeypatch.setattr(database, "STEP_SECONDS", 1e-3)
    entries = by_bucket((bucket_of(host, 64), entry(0, host=host)) for host in HOSTS)
    assert sorted(await store.add(entries, revisit=False)) == sorted(HOSTS)
    named, rounds = [], []
    scanner = BucketScanner(store, Clock(), named.append)
    for _ in range(40):
        named.clear()
        await scanner.round(set(entries))
        rounds.append(set(named))
    assert max(map(len, rounds)) < 1.5 * HOSTS_AT_ONCE
    assert set().union(*rounds) == set(HOSTS)
