from scrapy.http import Headers

from distcrawl.frontier.frontier import SeenCache
from distcrawl.frontier.throttle import HostThrottle
from middlewares.politeness import retry_after


def test_the_longer_of_delay_and_crawl_delay_wins_and_jitter_only_adds():
    assert HostThrottle(last_contact=10, crawl_delay=2).due(1) == 12
    assert HostThrottle(last_contact=10, crawl_delay=2, jitter=0.5).due(4) == 16


def test_retry_after_counts_a_date_from_the_servers_own_clock_and_ignores_junk():
    def seconds(value, **more):
        return retry_after(Headers({"Retry-After": value} | more), now=0)

    assert seconds("Mon, 01 Jan 2001 00:00:30 GMT", Date="Mon, 01 Jan 2001 00:00:00 GMT") == 30
    assert [seconds(value) for value in ("3", " 1.5 ", "-1", "soon", "inf", "²")] == [
        3,
        1.5,
        *[0] * 4,
    ]


def test_the_seen_cache_is_bounded_and_a_smaller_depth_is_fresh():
    seen = SeenCache(generation=2)
    assert seen.fresh(["a", "out"], 2, lambda url: url != "out") == ["a"]
    assert seen.fresh(["a"], 2, bool) == []
    assert seen.fresh(["a", "b"], 1, bool) == ["a", "b"]
    assert seen.fresh(["b", "c"], 1, bool) == ["c"]
    assert seen.fresh(["a", "b"], 1, bool) == ["a"]
