"""Real nodes and commands on a Redis Cluster."""

import json
import signal
import sys
from functools import partial

import pytest
from redis.crc import key_slot

from distcrawl.store.redis.keys import key_groups
from tests.nodes import distcrawl, environment, export, flags
from tests.servers import RedisCluster, command, free_port, wait_until
from tests.sites import page


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with RedisCluster(folder, "--appendfsync", "always", node_timeout=30) as cluster:
        yield cluster


def test_resharding_refetches_nothing_and_the_crawl_moves_out_whole(cluster, nodes, serve_web):
    web, url = serve_web(hosts=4, pages=60, reprints=0.3), cluster.servers[1].url
    node = nodes.start(seeds=web.seeds, REDIS_URL=url, DOWNLOAD_DELAY=0.05, CLUSTER_BUCKETS=4)
    wait_until(lambda: len(web.arrivals()) > 20, "work")
    for group in key_groups("site", 4):
        if not group.name.startswith("index/") or group.name.endswith("0"):
            cluster.move_slot(group.slot)
    assert "nothing is lost" not in node.wait().output
    assert web.stats()["refetched"] == web.stats()["missing"] == 0

    state = json.loads(distcrawl("status", "--json", "--redis", url).stdout)
    assert (state["state"], state["fetched"]) == ("finished", len(web.urls))
    assert state["duplicates"] == len(export(node.job, "--duplicates")) > 0
    assert f"{len(web.urls)} fetched" in distcrawl("move", url, nodes.folder / "backup").stdout


def test_a_scrapy_redis_spider_is_fed_from_a_key_on_another_shard(cluster, nodes, serve, tmp_path):
    site, holder = serve({"*": page()}), cluster.holder(key_slot(b"fed:start_urls"))
    others = [f"127.0.0.1:{server.port}" for server in cluster.servers if server is not holder]
    command(holder, "LPUSH", "fed:start_urls", site.url("/a"), site.url("/b"))
    words = flags(
        JOBDIR=tmp_path / "job",
        REDIS_URL=f"redis://127.0.0.1:{free_port()},{','.join(others)}",
        ITEM_PIPELINES={"scrapy_redis.pipelines.RedisPipeline": 300},
    )
    settings = environment(SCRAPY_SETTINGS_MODULE="tests.addon.project")
    node = nodes.run([sys.executable, "-m", "scrapy", "crawl", "fed", *words], env=settings)
    pushed = partial(command, cluster.holder(key_slot(b"fed:items")), "LLEN", "fed:items")
    wait_until(lambda: pushed() == 2 or not node.running, "both items")
    assert node.running, node.output
    wait_until(lambda: not command(holder, "KEYS", "*fed:start_urls*"), "the batch to be done")
    node.signal(signal.SIGINT).wait()
