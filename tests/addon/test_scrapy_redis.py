import json
import signal

import pytest

from tests.addon.items import items
from tests.nodes import distcrawl
from tests.servers import wait_until
from tests.sites import page


@pytest.fixture
def start(project, redis_server):
    """With the settings that scrapy-redis asks its users for."""
    settings = {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "ITEM_PIPELINES": {"scrapy_redis.pipelines.RedisPipeline": 300},
        "REDIS_HOST": "127.0.0.1",
        "REDIS_PORT": redis_server.port,
    }
    return lambda *words, **values: project(*words, **settings | values)


def test_a_service_stays_up_to_be_fed_and_a_joining_node_does_not_flush_it(
    start, serve, redis_server
):
    site, redis = serve({"*": page()}), redis_server.client()
    first = start("fed", "a").wait_for("Results and log go to")
    redis.lpush("fed:start_urls", "no URL", "no request", site.url("/plain"))
    wait_until(lambda: redis.llen("fed:items") == 1, "the first item")
    second = start("fed", "b", SCHEDULER_FLUSH_ON_START=True).wait_for("joins it unflushed")
    order = {"url": site.url("/form"), "method": "POST", "meta": {"job": 7}, "colour": "red"}
    redis.lpush("fed:start_urls", json.dumps(order))
    wait_until(lambda: redis.llen("fed:items") == 2, "the second item")
    second.wait_for("Results and log go to")
    for node in (first, second):
        node.signal(signal.SIGINT).wait()
    assert json.loads(redis.lindex("fed:items", 1)) == {"url": site.url("/form"), "job": 7}
    assert site.visits[-1].body == b"colour=red"
    assert "Dropped b'no URL'" in first.output
    assert "Dropped b'no request'" in first.output
    assert not redis.exists("fed:requests", "fed:dupefilter", "{fed:start_urls}:taken")


def test_urls_that_a_node_died_holding_are_not_lost(start, serve, redis_server, tmp_path):
    site, redis = serve({"*": page()}), redis_server.client()
    redis.zadd("fed:start_urls", {site.url("/low"): 1, site.url("/high"): 2})
    values = {"REDIS_START_URLS_AS_ZSET": True, "MAX_IDLE_TIME_BEFORE_CLOSE": 1, "CLUSTER_LEASE": 3}
    start("fed", once=tmp_path / "died", **values).wait(-signal.SIGKILL)
    assert not redis.exists("fed:start_urls")
    assert len(items(start("fed", **values).wait())) == 2
    assert site.paths() == ["/robots.txt", "/high", "/low"]


def test_a_flush_lets_a_stopped_crawl_fetch_its_pages_again(start, serve, redis_server):
    site, redis = serve({"/": page("/a"), "/a": page()}), redis_server.client()
    values = {"REDIS_START_URLS_AS_SET": True, "MAX_IDLE_TIME_BEFORE_CLOSE": 1}
    for flush in (False, True):
        redis.sadd("fedrules:start_urls", site.url())
        start("fedrules", SCHEDULER_FLUSH_ON_START=flush, **values).wait()
    assert site.paths().count("/a") == 2


def test_max_pages_ends_even_a_service(start, serve, redis_server):
    site = serve({"*": page()})
    node = start("fed").wait_for("Results and log go to")
    limit = distcrawl("set", "max_pages=1", "--redis", redis_server.url, "--crawl", "fed")
    assert limit.returncode == 0, limit.stderr
    redis_server.client().lpush("fed:start_urls", site.url("/a"), site.url("/b"))
    assert len(items(node.wait())) == 1


def test_a_key_of_another_type_is_explained(start, redis_server):
    redis_server.client().sadd("fed:start_urls", "http://127.0.0.1/")
    assert "Error: The Redis key fed:start_urls is no list" in start("fed").wait(1).output
