from scrapy.http import Headers

from distcrawl.frontier.frontier import SeenCache
from distcrawl.frontier.hosts import STRIKES_TO_SHED, HostThrottle
from middlewares.politeness import retry_after


def test_the_longer_of_delay_and_crawl_delay_wins_and_jitter_only_adds():
    assert HostThrottle(last_contact=10, crawl_delay=2).due(1) == 12
    assert HostThrottle(last_contact=10, crawl_delay=2, jitter=0.5).due(4) == 16


def test_the_backoff_doubles_from_five_seconds_and_in_the_end_sheds_urls():
    throttle, now, backoffs = HostThrottle(), 0, []
    for _ in range(STRIKES_TO_SHED):
        assert not throttle.shed()
        now = throttle.due(0) + 1 if backoffs else 1
        throttle.back_off(now, sent_at=now)
        backoffs.append(throttle.backoff_until - now)
    assert backoffs == [5, 10, 20, 40, 80, 160, 320, 600, 600, 600]
    for shed in (4, 16):
        throttle.back_off(throttle.backoff_until, sent_at=throttle.backoff_until)
        assert sum(throttle.shed() for _ in range(100)) == shed
    assert throttle.recover(sent_at=throttle.backoff_until)
    assert throttle.strikes == 0


def test_requests_in_flight_together_are_one_strike():
    throttle = HostThrottle()
    for now in (2, 3, 4):
        throttle.back_off(now, sent_at=1)
    assert not throttle.recover(sent_at=1)
    assert (throttle.strikes, throttle.backoff_until) == (1, 7)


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
