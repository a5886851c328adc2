from distcrawl.cluster.config import CrawlConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.store.redis import RedisStore
from distcrawl.store.values import CrawlRecord


async def test_every_node_reaches_the_same_view_even_after_the_log_is_lost(redis_server):
    store = RedisStore(redis_server.url, "site")
    await store.open()
    record = CrawlRecord("id", 4, 0, Crawl.define("", CrawlConfig()))
    sender = Crawl(store, await store.create(record, []))
    for delay in (5, 3, 2):
        await sender.announce("set", {"DOWNLOAD_DELAY": delay})
    await sender.announce("seed moved", "http://b.test/")
    await sender.announce("from a later release", None)
    await store.delete(4)
    await store.create(record, [])
    await sender.read_log(from_start=True)
    joiner = Crawl(store, record)
    await joiner.follow_scope()
    assert joiner.config == sender.config == CrawlConfig(delay=2)
    assert joiner.admits("http://b.test/page")
    await store.close()
