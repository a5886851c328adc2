import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.node.scrapyredis import Client
from tests.servers import SentinelGroup, free_port


def test_scrapy_redis_reaches_the_primary_that_sentinels_name(tmp_path):
    with SentinelGroup(tmp_path, password="first", sentinel_password="second") as group:
        with Client.from_url(group.url, socket_timeout=30, decode_responses=True) as client:
            client.set("key", "value")
            assert client.get("key") == "value"
        assert group.primary().client().get("key") == b"value"


def test_a_url_that_cannot_work_is_left_for_the_store_to_explain():
    Client.from_url(f"redis://127.0.0.1:{free_port()},127.0.0.1:{free_port()}")
    client = Client.from_url("redis://user:pass/word@127.0.0.1")
    with pytest.raises(CrawlError, match="malformed") as caught:
        client.ping()
    assert "pass/" not in str(caught.value)
