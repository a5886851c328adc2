"""Retries, in virtual time."""

import pytest
from scrapy.exceptions import DownloadConnectionRefusedError

from distcrawl.store.results.journal import Kind
from tests.frontier.simulation import Page, pauses, site
from tests.sites import in_turn

BROKEN = Page(status=500)
REFUSED = Page(error=DownloadConnectionRefusedError("refused"))


@pytest.mark.parametrize("fault", [BROKEN, REFUSED], ids=["500", "refused"])
def test_a_retry_waits_behind_the_hosts_other_pages_and_keeps_the_delay(cluster, fault):
    sim = cluster(site("a.test", 0) | {"a.test/1": in_turn(fault, fault, Page())})
    sim.web.routes |= {"a.test/": Page(["/1", "/2"]), "a.test/2": Page()}
    sim.start("a")
    counts = sim.finish()
    assert (counts.pages, counts.failed, counts.queued) == (3, 0, 0)
    assert [visit.path for visit in sim.web.visits[2:]] == ["/1", "/2", "/1", "/1"]
    assert min(pauses(sim.web.visits)) >= 1
    assert not sim.records(Kind.FAILURE)


@pytest.mark.parametrize(("status", "requests"), [(500, 4), (404, 1)])
def test_a_url_that_keeps_failing_is_one_listed_failure(cluster, status, requests):
    sim = cluster({"a.test/": Page(status=status)}, RETRY_TIMES=3)
    sim.start("a")
    counts = sim.finish()
    assert (counts.pages, counts.failed, counts.queued) == (0, 1, 0)
    assert sim.web.requests() == {"a.test/": requests}
    assert sim.records(Kind.FAILURE)["a.test/"]["reason"] == f"HTTP {status}"


def test_the_count_of_retries_outlives_the_node(cluster):
    sim = cluster({"a.test/": BROKEN}, RETRY_TIMES=3)
    node = sim.start("a")
    sim.run_until(lambda: sim.web.requests().total() == 2)
    sim.run(0.5)
    node.kill()
    sim.start("a")
    assert sim.finish().failed == 1
    assert sim.web.requests() == {"a.test/": 4}


def test_no_page_is_asked_for_until_robots_txt_has_answered(cluster):
    sim = cluster(site("a.test", 0) | {"a.test/robots.txt": in_turn(BROKEN, BROKEN, Page())})
    sim.start("a")
    assert sim.finish().pages == 1
    assert [visit.path for visit in sim.web.visits] == [*["/robots.txt"] * 3, "/"]
    assert pauses(sim.web.visits) == pytest.approx([5, 10, 1], abs=0.05)


def test_a_host_whose_robots_txt_keeps_failing_fails_unasked(cluster):
    sim = cluster(site("a.test", 0) | {"a.test/robots.txt": BROKEN}, RETRY_TIMES=1)
    sim.start("a")
    assert sim.finish().failed == 1
    assert [visit.path for visit in sim.web.visits] == ["/robots.txt"] * 2
    assert sim.records(Kind.FAILURE)["a.test/"]["reason"] == "robots.txt: HTTP 500"
