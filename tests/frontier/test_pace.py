from scrapy.http import Headers

from distcrawl.frontier.links import KnownLinks
from distcrawl.frontier.pace import STRIKES_TO_SHED, Pace
from middlewares.politeness import retry_after


def test_the_longer_of_delay_and_crawl_delay_wins_and_jitter_only_adds():
    assert Pace(last_contact=10, crawl_delay=2).due(1) == 12
    assert Pace(last_contact=10, crawl_delay=2, jitter=0.5).due(4) == 16


def test_back_off_doubles_from_five_seconds_and_in_the_end_sheds_urls():
    pace, now, rests = Pace(), 0, []
    for _ in range(STRIKES_TO_SHED):
        assert not pace.shed()
        now = pace.due(0) + 1 if rests else 1
        pace.back_off(now, sent_at=now)
        rests.append(pace.rest_until - now)
    assert rests == [5, 10, 20, 40, 80, 160, 320, 600, 600, 600]
    for shed in (4, 16):
        pace.back_off(pace.rest_until, sent_at=pace.rest_until)
        assert sum(pace.shed() for _ in range(100)) == shed
    assert pace.recover(sent_at=pace.rest_until)
    assert pace.strikes == 0


def test_requests_in_flight_together_are_one_strike():
    pace = Pace()
    for now in (2, 3, 4):
        pace.back_off(now, sent_at=1)
    assert not pace.recover(sent_at=1)
    assert (pace.strikes, pace.rest_until) == (1, 7)


def test_retry_after_counts_a_date_from_the_servers_own_clock_and_ignores_junk():
    def seconds(value, **more):
        return retry_after(Headers({"Retry-After": value} | more), now=0)

    assert seconds("Mon, 01 Jan 2001 00:00:30 GMT", Date="Mon, 01 Jan 2001 00:00:00 GMT") == 30
    assert [seconds(value) for value in ("3", " 1.5 ", "-1", "soon", "inf", "²")] == [
        3,
        1.5,
        *[0] * 4,
    ]


def test_known_links_are_bounded_and_a_smaller_depth_is_fresh():
    known = KnownLinks(generation=2)
    assert known.fresh(["a", "out"], 2, lambda url: url != "out") == ["a"]
    assert known.fresh(["a"], 2, bool) == []
    assert known.fresh(["a", "b"], 1, bool) == ["a", "b"]
    assert known.fresh(["b", "c"], 1, bool) == ["c"]
    assert known.fresh(["a", "b"], 1, bool) == ["a"]
