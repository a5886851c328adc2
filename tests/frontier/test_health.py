"""Outages, dead hosts, bad URLs and rate limits, in virtual time."""

from math import inf

import msgpack
import pytest
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
)

from distcrawl.ops.hosts import HostRow, explain_hosts
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import STATE
from tests.frontier.simulation import Page, intervals, pauses, site

REFUSED = DownloadConnectionRefusedError("cannot connect: connection refused")
NO_ROUTE = DownloadConnectionRefusedError("no route: network is unreachable")
NO_ROUTER = DownloadConnectionRefusedError("cannot connect: no route to host")
NO_DNS = CannotResolveHostError("no answer from DNS for a.test: timed out")
NO_NAME = CannotResolveHostError("cannot resolve a.test: no such name")
UNCONNECTED = DownloadTimeoutError("timed out after 30 s (DOWNLOAD_TIMEOUT)")
RESET = Page(error=DownloadFailedError("connection lost: reset"))
HANGS = Page(latency=inf)
ROBOTS = Page(status=404)


def sites(names, pages):
    return {path: page for name in names for path, page in site(f"{name}.test", pages).items()}


def answer_with(sim, host, page, start, end, *, robots=True):
    """For a while, the host answers all requests so."""
    routes = sim.web.routes
    if robots:
        routes.setdefault(f"{host}/robots.txt", ROBOTS)
    for path, usual in list(routes.items()):
        if path.startswith(host):
            routes[path] = lambda visit, usual=usual: page if start <= visit.sent < end else usual


def limit_rate(sim, rate, burst, refusal):
    """A token bucket in front of a.test. Gives the list of the requests that it refuses."""
    refused, tokens, last = [], burst, 0.0

    def answer(visit, usual):
        nonlocal tokens, last
        tokens, last = min(burst, tokens + (visit.sent - last) * rate), visit.sent
        if tokens < 1:
            refused.append(visit)
            return refusal
        tokens -= 1
        return usual

    for path, usual in sim.web.routes.items():
        sim.web.routes[path] = lambda visit, usual=usual: answer(visit, usual)
    return refused


def reasons(sim):
    return {record["reason"] for record in sim.records(Kind.FAILURE).values()}


@pytest.mark.parametrize(
    ("names", "error", "hours"),
    [
        ("abc", REFUSED, 0.2),
        ("ab", NO_NAME, 0.2),
        ("a", UNCONNECTED, 0.2),
        ("a", NO_ROUTER, 0.2),
        ("a", NO_ROUTE, 3),
    ],
)
def test_an_outage_loses_nothing_and_the_crawl_goes_on_soon_after(
    cluster, monkeypatch, names, error, hours
):
    monkeypatch.setattr("distcrawl.node.session.HEARTBEAT", 5)
    monkeypatch.setattr("distcrawl.node.session.SCAN_INTERVAL", 60)
    monkeypatch.setattr("distcrawl.frontier.checkpoint.INTERVAL", 5)
    sim = cluster(sites(names, 20), CLUSTER_LEASE=600)
    sim.start("a")
    sim.run_until(lambda: len(sim.web.visits) > 5 * len(names))
    sim.web.unreachable, sim.web.has_dns = lambda host: error, False
    sim.run(hours * 3600)
    sim.web.unreachable = lambda host: None
    counts = sim.finish(within=120)
    assert (counts.pages, counts.failed) == (21 * len(names), 0)


def test_the_scope_server_waits_for_dns(cluster):
    routes = {"a.test/": Page(["//b.test/1"], latency=5), "b.test/1": Page()}
    sim = cluster(routes, scope="server", POLITENESS_IP_DELAY=0.1)
    sim.start("a")
    sim.run(3)
    sim.web.has_dns = False
    sim.run(20)
    sim.web.address_of["b.test"] = sim.web.address_of["a.test"]
    assert sim.finish().pages == 2


def test_hosts_that_are_first_tried_in_an_outage_wait_too(cluster):
    sim = cluster(
        sites("abc", 1) | {"a.test/1": Page(["//b.test/", "//c.test/"])},
        seeds=["a.test/"],
        scope="any",
    )
    sim.web.unreachable = lambda host: (
        NO_NAME if 2.4 < sim.now < 200 or (host != "a.test" and sim.now < 200) else None
    )
    sim.start("a")
    counts = sim.finish()
    assert (counts.pages, counts.failed) == (6, 0)


def test_an_outage_outlasts_a_restart_and_is_explained(cluster):
    sim = cluster(sites("ab", 10))
    sim.web.unreachable = lambda host: REFUSED if 4 < sim.now < 300 else None
    node = sim.start("a")
    sim.run(100)
    node.kill()
    node = sim.start("a")
    sim.run(100)
    why = sim._wait(explain_hosts(sim.crawl, [HostRow("a.test", 1, "a")]))[0].why
    assert why.startswith(f"waiting for its node's network ({REFUSED}); next try in ")
    assert sim.finish().pages == 22


@pytest.mark.parametrize(
    "trouble", [Page(status=502), Page(status=503), Page(status=429), RESET, HANGS]
)
@pytest.mark.parametrize("start", [0, 1.5, 3.5], ids=["at first", "at its only URL", "later"])
def test_a_host_that_is_away_for_25_seconds_loses_nothing(cluster, trouble, start):
    sim = cluster(site("a.test", 1) | {"a.test/1": Page(["/2", "/3"])}, DOWNLOAD_TIMEOUT=3)
    sim.web.routes |= {"a.test/2": Page(), "a.test/3": Page()}
    answer_with(sim, "a.test", trouble, start, start + 25)
    sim.start("a")
    assert sim.finish(within=45).pages == 4


def test_a_proxy_that_serves_robots_txt_while_the_site_restarts_loses_nothing(cluster):
    sim = cluster(site("a.test", 3))
    answer_with(sim, "a.test", Page(status=502), 3, 28, robots=False)
    sim.start("a")
    assert sim.finish(within=45).pages == 4


@pytest.mark.parametrize(
    ("names", "error"),
    [("a", REFUSED), ("a", UNCONNECTED), ("abc", UNCONNECTED), ("abc", NO_DNS), ("ab", None)],
)
def test_a_host_that_dies_for_good_is_given_up_in_minutes(cluster, caplog, names, error):
    sim = cluster(sites(names, 2) | site("a.test", 30))
    if error:
        sim.web.unreachable = lambda host: error if host == "a.test" and sim.now > 10 else None
    else:
        answer_with(sim, "a.test", HANGS, 10, inf)
    sim.start("a")
    counts = sim.finish(within=250)
    assert sim.now > 120
    assert counts.failed > 20
    assert "Gave up on a.test after " in caplog.text
    assert counts.pages + counts.failed == 31 + 3 * (len(names) - 1)
    assert reasons(sim) == {str(error or UNCONNECTED)}


def test_two_hosts_that_die_together_are_no_outage_while_a_third_answers(cluster):
    sim = cluster(sites("ab", 20) | site("c.test", 0))
    sim.web.unreachable = lambda host: REFUSED if host != "c.test" and sim.now > 10 else None
    sim.start("a")
    assert sim.finish(within=200).failed > 20


@pytest.mark.parametrize("obey", [True, False])
@pytest.mark.parametrize("error", [REFUSED, NO_NAME])
def test_a_mistyped_seed_fails_in_seconds_with_its_cause(cluster, error, obey):
    sim = cluster(site("a.test", 0), ROBOTSTXT_OBEY=obey)
    sim.web.unreachable = lambda host: error
    sim.start("a")
    assert sim.finish(within=5).failed == 1
    assert reasons(sim) == {"robots.txt: " * obey + str(error)}


@pytest.mark.parametrize("fault", [RESET, HANGS, Page(status=502), Page(status=429)])
@pytest.mark.parametrize("bad", [1, 8])
def test_urls_that_always_fail_do_not_take_their_host_down(cluster, fault, bad):
    routes = site("a.test", 12) | {f"a.test/{n + 1}": fault for n in range(bad)}
    sim = cluster(routes, DOWNLOAD_TIMEOUT=5)
    sim.start("a")
    counts = sim.finish(within=150 if bad == 1 else 400)
    assert (counts.pages, counts.failed) == (13 - bad, bad)
    if bad == 1 and fault.status == 200:
        assert sim.web.requests()["a.test/1"] == 3


def test_a_direct_download_waits_for_its_host_and_ends_if_it_is_bad(cluster):
    routes = {"a.test/": Page(files=["//b.test/good", "//b.test/bad"]), "b.test/good": Page()}
    sim = cluster(routes)
    answer_with(sim, "b.test", Page(status=503), 0, 20)
    sim.web.routes["b.test/bad"] = RESET
    sim.start("a")
    sim.finish(within=100)
    assert sim.records()["a.test/"]["files"] == [200, str(RESET.error)]


@pytest.mark.parametrize(
    ("rate", "burst", "concurrency", "refusal"),
    [
        (4, 4, 1, Page(status=429, latency=0.01)),
        (4, 1, 8, Page(status=429, latency=0.01)),
        (20, 5, 4, Page(status=503, latency=0.01)),
        (0.5, 2, 1, Page(status=429, headers={"Retry-After": "2"})),
    ],
)
def test_a_hosts_allowed_rate_is_found(cluster, rate, burst, concurrency, refusal):
    pages = 200
    routes = site("a.test", pages, latency=0.01)
    sim = cluster(routes, DOWNLOAD_DELAY=0, CONCURRENT_REQUESTS_PER_DOMAIN=concurrency)
    refused = limit_rate(sim, rate, burst, refusal)
    sim.start("a")
    assert sim.finish(within=1000).pages == pages + 1
    assert pages / sim.web.visits[-1].sent > 0.7 * rate
    assert len(refused) < pages / 10


def test_a_learned_rate_is_never_above_the_delays_and_is_forgotten_with_the_limit(cluster):
    sim = cluster(site("a.test", 40), DOWNLOAD_DELAY=0.3)
    answer_with(sim, "a.test", Page(status=429), 2, 2.5)
    sim.start("a")
    sim.finish()
    assert min(pauses(sim.web.visits)) >= 0.3
    assert max(pauses(sim.web.visits[-10:])) < 0.32


def test_a_host_whose_answers_slow_down_gets_fewer_requests(cluster):
    sim = cluster(site("a.test", 100), DOWNLOAD_DELAY=0.1, CONCURRENT_REQUESTS_PER_DOMAIN=8)
    answer_with(sim, "a.test", Page(latency=2), 3, 30)
    sim.start("a")
    sim.finish()
    assert min(intervals([visit for visit in sim.web.visits if 10 < visit.sent < 30])) > 1
    assert max(intervals(sim.web.visits[-10:])) < 0.2


def test_hosts_that_hang_leave_the_capacity_to_healthy_ones(cluster):
    hanging = {f"h{n}.test/{path}": HANGS for n in range(20) for path in ("", "robots.txt")}
    sim = cluster(hanging | sites("ab", 60), CONCURRENT_REQUESTS=8)
    sim.start("a")
    sim.run(60)
    assert sim.counts().pages > 0.7 * 2 * 60 / 1.1


def test_names_that_do_not_resolve_leave_the_dispatcher_to_healthy_hosts(cluster, monkeypatch):
    monkeypatch.setattr("distcrawl.frontier.dispatcher.LEAST_PREPARING", 4)
    dead = {f"dead{n}.test/": Page() for n in range(12)}
    sim = cluster(dead | site("a.test", 20), CONCURRENT_REQUESTS=2, POLITENESS_IP_DELAY=0.1)
    sim.web.time_to_resolve = lambda host: 15 * host.startswith("dead")
    sim.start("a")
    sim.run(14)
    assert sim.counts().pages >= 10


def test_a_request_that_connects_slowly_takes_its_addresss_lock_again(cluster):
    sim = cluster(sites("abc", 1), POLITENESS_IP_DELAY=1)
    sim.web.address_of = dict.fromkeys(("a.test", "b.test", "c.test"), "1.0.0.1")
    sim.start("a").time_to_connect = 3.3
    assert sim.finish(within=60).pages == 6
    assert min(intervals(sim.web.visits)) >= 1


def test_a_backoff_that_an_earlier_release_stored_is_kept(cluster):
    sim = cluster(site("a.test", 0))
    node = sim.start("a")
    sim.run_until(lambda: sim.web.visits)
    hosts, until = node.sessions.session.buckets.hosts, node.clock.store_time() + 40
    old = {"crawl_delay": 0.0, "strikes": 4, "rest_until": until, "pages": 0, "cookie_gate": None}
    node.frontier.outbox.notes["a.test", STATE] = msgpack.packb(old)
    sim._wait(hosts.load(hosts.active["a.test"]))
    assert sim.finish().pages == 1
    assert sim.web.visits[-1].sent >= 40


@pytest.mark.parametrize("status", [500, 521])
def test_a_host_whose_every_answer_is_an_error_for_a_while_loses_nothing(cluster, status):
    sim = cluster(site("a.test", 12), DOWNLOAD_DELAY=0.1)
    answer_with(sim, "a.test", Page(status=status), 0.7, 20)
    sim.start("a")
    assert sim.finish(within=45).pages == 13


def test_many_broken_urls_in_a_row_are_each_tried_three_times_with_no_long_wait(cluster):
    sim = cluster(site("a.test", 12) | {f"a.test/{n}": Page(status=500) for n in range(2, 13)})
    sim.start("a")
    assert sim.finish(within=60).failed == 11
    assert {sim.web.requests()[f"a.test/{n}"] for n in range(2, 13)} == {3}


def test_a_crawl_ends_when_its_few_hosts_die_together_and_dns_answers(cluster):
    sim = cluster(sites("ab", 20), CLUSTER_LEASE=600)
    sim.poll_slowly()
    sim.web.unreachable = lambda host: REFUSED if sim.now > 20 else None
    sim.start("a")
    assert sim.finish(within=400).failed


@pytest.mark.parametrize(("has_dns", "failed"), [(False, 0), (True, 1)])
def test_a_new_name_waits_while_only_the_name_servers_are_away(cluster, has_dns, failed):
    routes = site("a.test", 80) | {"a.test/1": Page(["//b.test/"]), "b.test/": Page()}
    sim = cluster(routes, seeds=["a.test/"], scope="any")
    sim.web.unreachable = lambda host: NO_DNS if host == "b.test" and sim.now < 75 else None
    sim.web.has_dns = has_dns
    sim.start("a")
    assert sim.finish().failed == failed


def test_a_node_that_resumes_in_an_outage_knows_its_hosts_with_no_robots_txt(cluster):
    sim = cluster(sites("ab", 8), ROBOTSTXT_OBEY=False)
    node = sim.start("a")
    sim.run(4)
    node.stop()
    sim.run(5)
    sim.web.unreachable = lambda host: NO_ROUTE if sim.now < 70 else None
    sim.start("a")
    assert sim.finish().pages == 18


def test_a_crawl_of_many_seeds_that_starts_with_no_router_waits(cluster):
    sim = cluster({f"h{n}.test/": Page() for n in range(22)})
    sim.web.unreachable = lambda host: NO_ROUTER if sim.now < 10 else None
    sim.start("a")
    assert sim.finish().pages == 22


def test_a_proxys_own_errors_are_an_outage(cluster):
    sim = cluster(sites("ab", 8))
    for host in ("a.test", "b.test"):
        answer_with(sim, host, Page(status=503, headers={"Proxy-Status": "p; error=dns"}), 4, 200)
    sim.start("a").proxy = "http://proxy.test"
    sim.web.has_dns = False
    assert sim.finish().pages == 18
