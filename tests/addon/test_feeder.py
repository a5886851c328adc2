"""Entries of a scrapy-redis spider's key."""

from tests.nodes import exported_urls
from tests.sites import page


def test_an_entry_that_gives_no_request_is_a_listed_failure(project, serve, redis_server):
    site = serve({"/": page()})
    redis_server.client().lpush("fed:start_urls", "no URL", site.url())
    node = project("fed", REDIS_URL=redis_server.url, MAX_IDLE_TIME_BEFORE_CLOSE=1).wait()
    assert exported_urls(node.job) == [site.url()]
    assert exported_urls(node.job, "--failures") == ["no URL"]
