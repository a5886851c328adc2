"""Politeness as the servers see it, in virtual time."""

from pytest import approx, mark

from distcrawl.store.results.journal import Kind
from tests.frontier.simulation import Page, intervals, pauses, site
from tests.sites import in_turn

SOON = 0.05  # What the calls to the store may add to a wait.


def assert_waits(found, expected, late=SOON):
    """None is shorter, and none is much longer."""
    assert found == approx([wait + late / 2 for wait in expected], abs=late / 2)


def robots(*lines):
    return Page(body="\n".join(["User-agent: *", *lines]))


def two_nodes(sim):
    """Both have their buckets before the first request."""
    sim.announce("pause", True)
    nodes = sim.start("a"), sim.start("b")
    sim.run(2)
    sim.announce("pause", False)
    return nodes


def hosts_of(sim, node, count=1):
    names = (f"h{number}.test" for number in range(100))
    return [name for name in names if sim.owner_of(name) is node][:count]


def test_the_delay_runs_from_the_end_of_the_last_response(cluster):
    sim = cluster(site("a.test", 3, latency=1.5), DOWNLOAD_DELAY=2)
    sim.start("a")
    assert sim.finish().pages == 4
    assert sim.web.visits[0].path == "/robots.txt"
    assert_waits(pauses(sim.web.visits), [2] * 4)


def test_jitter_only_lengthens_the_delay(cluster):
    sim = cluster(site("a.test", 20), DOWNLOAD_DELAY=1, DOWNLOAD_DELAY_JITTER=0.5)
    sim.start("a")
    sim.finish()
    found = pauses(sim.web.visits)
    assert 1 <= min(found) < max(found) - 0.1 < 1.5


@mark.parametrize(("crawl_delay", "expected"), [(5, 5), (1, 2)])
def test_the_longer_of_delay_and_crawl_delay_holds_from_the_first_page(
    cluster, crawl_delay, expected
):
    routes = site("a.test", 2) | {"a.test/robots.txt": robots(f"Crawl-delay: {crawl_delay}")}
    sim = cluster(routes, DOWNLOAD_DELAY=2)
    sim.start("a")
    sim.finish()
    assert_waits(pauses(sim.web.visits), [expected] * 3)


def test_a_forbidden_url_is_listed_and_never_asked_for(cluster):
    sim = cluster(site("a.test", 2) | {"a.test/robots.txt": robots("Disallow: /1")})
    sim.start("a")
    sim.finish()
    assert sim.web.requests().keys() == {"a.test/", "a.test/2"}
    assert sim.records(Kind.SKIP).keys() == {"a.test/1"}


def test_a_slow_host_holds_up_no_other(cluster):
    routes = site("slow.test", 2) | site("fast.test", 5)
    sim = cluster(
        routes | {"slow.test/robots.txt": robots("Crawl-delay: 9")}, CONCURRENT_REQUESTS=1
    )
    sim.start("a")
    sim.finish()
    assert_waits(pauses(sim.web.visits_to("fast.test")), [1] * 6)


def most_at_once(visits):
    return max(sum(other.sent <= visit.sent < other.ended for other in visits) for visit in visits)


@mark.parametrize("concurrency", [1, 3])
def test_a_host_has_so_many_requests_in_flight(cluster, concurrency):
    settings = {"DOWNLOAD_DELAY": 0, "CONCURRENT_REQUESTS_PER_DOMAIN": concurrency}
    sim = cluster(site("a.test", 9, latency=1), **settings)
    sim.start("a")
    assert sim.finish().pages == 10
    assert most_at_once(sim.web.visits) == concurrency


def test_concurrent_requests_to_a_host_leave_a_delay_apart(cluster):
    sim = cluster(site("a.test", 4, latency=5), CONCURRENT_REQUESTS_PER_DOMAIN=4)
    sim.start("a").time_to_connect = 0.5
    sim.finish()
    assert most_at_once(sim.web.visits) == 4
    assert min(intervals(sim.web.visits)) >= 1


def test_a_node_has_so_many_requests_in_flight(cluster):
    sim = cluster({f"h{n}.test/": Page(latency=1) for n in range(8)}, CONCURRENT_REQUESTS=3)
    sim.start("a")
    assert sim.finish().pages == 8
    assert most_at_once(sim.web.visits) == 3


def test_hosts_on_one_address_share_its_delay_across_nodes(cluster):
    hosts = [f"h{number}.test" for number in range(6)]
    routes = {path: page for host in hosts for path, page in site(host, 2).items()}
    sim = cluster(routes, DOWNLOAD_DELAY=0.1, POLITENESS_IP_DELAY=0.5)
    sim.web.address_of = dict.fromkeys(hosts, "1.0.0.1")
    two_nodes(sim)
    assert sim.finish().pages == 18
    assert {visit.node for visit in sim.web.visits} == {"a", "b"}
    assert 0.5 <= min(intervals(sim.web.visits)) <= max(intervals(sim.web.visits)) < 1.1


def test_hosts_on_other_addresses_do_not_wait_for_each_other(cluster):
    sim = cluster(site("a.test", 0) | site("b.test", 0), POLITENESS_IP_DELAY=5)
    sim.start("a")
    sim.finish()
    assert_waits(intervals(sim.web.visits[:2]), [0])


@mark.parametrize("status", [429, 503])
def test_retry_after_holds_back_the_whole_host_and_no_other(cluster, status):
    busy = Page(status=status, headers={"Retry-After": "20"})
    sim = cluster(site("a.test", 2) | site("b.test", 8) | {"a.test/1": in_turn(busy, Page())})
    sim.start("a")
    assert sim.finish().pages == 12
    assert_waits(pauses(sim.web.visits_to("a.test")), [1, 1, 20, 1])
    assert_waits(pauses(sim.web.visits_to("b.test")), [1] * 9)


def test_the_backoff_grows_until_the_host_answers(cluster):
    refusal = Page(status=503)
    routes = {"a.test/": in_turn(*[refusal] * 6, Page(["/1"])), "a.test/1": Page()}
    sim = cluster(routes)
    sim.start("a")
    assert sim.finish().pages == 2
    assert_waits(pauses(sim.web.visits), [1, 1.2, 2, 3, 5, 7, 7.5, 1])


def test_nothing_is_sent_during_a_pause_and_a_new_delay_holds_at_once(cluster):
    sim = cluster(site("a.test", 4))
    sim.start("a")
    sim.run_until(lambda: sim.web.visits_to("a.test", "/1"))
    sim.announce("pause", True)
    sim.run(10)
    assert sim.web.visits[-1].path == "/1"
    sim.announce("set", {"DOWNLOAD_DELAY": 3})
    sim.announce("pause", False)
    assert sim.finish().pages == 5
    assert_waits(pauses(sim.web.visits[-3:]), [3, 3])


def test_direct_downloads_on_the_owner_share_the_delay_with_its_pages(cluster):
    routes = site("a.test", 2) | {
        "a.test/robots.txt": robots("Disallow: /secret"),
        "a.test/f": Page(),
    }
    routes["a.test/"].files = ["/f", "/missing", "/secret"]
    sim = cluster(routes, DOWNLOAD_DELAY=2)
    sim.start("a")
    sim.finish()
    assert sim.records()["a.test/"]["files"] == [200, 404, "forbidden by robots.txt"]
    assert [visit.path for visit in sim.web.visits][2:] == ["/f", "/missing", "/1", "/2"]
    assert_waits(pauses(sim.web.visits), [2] * 5)


def with_files_on_another_node(cluster, first_file):
    """The host `cdn` has pages of its own, and three files that another node's page asks for."""
    sim = cluster({}, seeds=[f"h{n}.test/" for n in range(8)], DOWNLOAD_DELAY=2)
    (cdn,), (host,) = (hosts_of(sim, node) for node in two_nodes(sim))
    files = {f"{cdn}/f1": first_file, f"{cdn}/f2": Page(latency=3), f"{cdn}/f3": Page()}
    sim.web.routes |= site(cdn, 4) | files | {f"{host}/": Page(files=[f"//{f}" for f in files])}
    sim.finish()
    assert sim.records()[f"{host}/"]["files"] == [200] * 3
    assert all((visit.node == "b") == ("f" in visit.path[:2]) for visit in sim.web.visits_to(cdn))
    return sim.web.visits_to(cdn)


def test_direct_downloads_from_another_node_share_the_delay_with_the_owners_pages(cluster):
    visits = with_files_on_another_node(cluster, Page())
    assert len(visits) == 9
    assert min(pauses(visits)) >= 2


def test_the_owner_keeps_a_retry_after_that_another_node_was_given(cluster):
    busy = Page(status=429, headers={"Retry-After": "15"})
    visits = with_files_on_another_node(cluster, in_turn(busy, Page()))
    refused = [visit.path for visit in visits].index("/f1")
    assert 15 <= pauses(visits)[refused] < 16
