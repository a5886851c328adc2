"""Leases and changes of owner, in virtual time."""

from collections import Counter

import pytest

from tests.frontier.simulation import Node, Page, pauses, site
from tests.sites import in_turn

HOSTS = [f"h{number}.test" for number in range(6)]
LEASE = 10
LOSSES = {
    "refused": (Node.cut_off, Node.reconnect),
    "unanswered": (lambda node: node.cut_off(silently=True), Node.reconnect),
    "frozen": (Node.freeze, Node.thaw),
}


def sites(pages, **each):
    return {path: page for host in HOSTS for path, page in site(host, pages, **each).items()}


def assert_whole_and_polite(sim, delay=1):
    counts = sim.finish()
    pages = {route for route in sim.web.routes if not route.endswith("/robots.txt")}
    assert sim.records().keys() == pages
    assert (counts.pages, counts.failed, counts.queued) == (len(pages), 0, 0)
    for host in {visit.host for visit in sim.web.visits}:
        assert min(pauses(sim.web.visits_to(host))) >= delay


def senders(sim, since=0):
    return {visit.node for visit in sim.web.visits if visit.sent > since}


def test_a_page_is_settled_soon_though_its_commit_is_put_off(cluster):
    sim = cluster(site("a.test", 5), DOWNLOAD_DELAY=10)
    sim.start("a")
    sim.run_until(lambda: len(sim.web.visits) == 3)  # robots.txt, and two pages.
    sim.run(1)
    assert sim.counts().pages == 2


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_node_sends_nothing_after_its_lease_and_the_next_fetches_its_urls(cluster, loss):
    sim = cluster(sites(15), CLUSTER_LEASE=LEASE)
    lost, other = sim.start("a"), sim.start("b")
    sim.run(4)
    own, lost_at = [host for host in HOSTS if sim.owner_of(host) is lost], sim.now
    LOSSES[loss][0](lost)
    sim.run_until(other.task.done)
    assert own
    assert senders(sim, since=lost_at + LEASE * 0.9) == {"b"}
    for host in own:
        taken_at = min(
            v.sent for v in sim.web.visits_to(host) if v.node == "b" and v.sent > lost_at
        )
        assert LEASE <= taken_at - lost_at < LEASE + 2
    LOSSES[loss][1](lost)
    assert_whole_and_polite(sim)
    assert senders(sim, since=lost_at + LEASE * 0.9) == {"b"}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_node_that_comes_back_joins_again_and_gets_its_hosts_back(cluster, loss):
    sim = cluster(sites(20), CLUSTER_LEASE=LEASE)
    lost, _ = sim.start("a"), sim.start("b")
    sim.run(4)
    LOSSES[loss][0](lost)
    sim.run(LEASE + 3)
    back_at = sim.now
    LOSSES[loss][1](lost)
    assert_whole_and_polite(sim)
    assert "a" in senders(sim, since=back_at)


def test_a_node_that_froze_just_before_sending_does_not_send_when_it_wakes(cluster):
    sim = cluster(site("a.test", 9), CLUSTER_LEASE=LEASE)
    frozen = sim.start("a")
    frozen.time_to_connect = 0.5
    sim.run_until(lambda: sim.web.visits_to("a.test", "/1"))
    sim.run(1.3)
    assert frozen.frontier.in_flight.downloading
    frozen.freeze()
    sim.start("b")
    sim.run_until(lambda: "b" in senders(sim))
    frozen.thaw()
    assert_whole_and_polite(sim)
    assert set(sim.web.requests().values()) == {1}


@pytest.mark.parametrize("loss", ["refused", "unanswered"])
def test_a_slow_download_is_aborted_before_another_node_takes_its_host(cluster, loss):
    sim = cluster({"a.test/": in_turn(Page(latency=25), Page())}, CLUSTER_LEASE=LEASE)
    lost = sim.start("a")
    sim.run_until(sim.web.requests)
    LOSSES[loss][0](lost)
    sim.start("b")
    sim.run_until(lambda: "b" in senders(sim))
    LOSSES[loss][1](lost)
    assert_whole_and_polite(sim)


def test_a_freeze_shorter_than_the_lease_changes_nothing(cluster):
    sim = cluster(sites(5), CLUSTER_LEASE=LEASE)
    node, _ = sim.start("a"), sim.start("b")
    sim.run(3)
    session = node.sessions.session
    node.freeze()
    sim.run(LEASE * 0.8)
    node.thaw()
    assert_whole_and_polite(sim)
    assert node.sessions.session is session
    assert set(sim.web.requests().values()) == {1}


def test_all_nodes_wait_out_an_outage_of_the_store(cluster):
    sim = cluster(sites(5), CLUSTER_LEASE=LEASE)
    nodes = sim.start("a"), sim.start("b")
    sim.run(4)
    for node in nodes:
        node.cut_off()
    lost_at = sim.now
    sim.run(600)
    assert not senders(sim, since=lost_at + LEASE)
    for node in nodes:
        node.reconnect()
    assert_whole_and_polite(sim)


@pytest.mark.parametrize("moment", [0.5, 2.5, 4.5, 7.0])
@pytest.mark.parametrize("change", ["join", "leave"])
def test_a_change_of_owner_has_no_overlap_a_full_delay_and_no_second_fetch(cluster, change, moment):
    """At these moments the hosts are waiting, or are answering."""
    sim = cluster(sites(3, latency=2), DOWNLOAD_DELAY=2)
    first = sim.start("a")
    if change == "leave":
        sim.start("b")
    sim.run(moment)
    sim.start("b") if change == "join" else first.stop()
    assert_whole_and_polite(sim, delay=2)
    assert set(Counter((visit.host, visit.path) for visit in sim.web.visits).values()) == {1}
    assert any(len({visit.node for visit in sim.web.visits_to(host)}) == 2 for host in HOSTS)


def test_a_restart_after_a_crash_waits_a_full_delay_and_repeats_only_what_was_in_flight(cluster):
    sim = cluster(site("a.test", 3), DOWNLOAD_DELAY=3)
    node = sim.start("a")
    sim.run_until(lambda: sim.web.visits_to("a.test", "/2"))
    node.kill()
    sim.run(0.1)
    sim.start("a")
    assert_whole_and_polite(sim, delay=3)
    assert sim.web.requests() == {"a.test/": 1, "a.test/1": 1, "a.test/2": 2, "a.test/3": 1}


@pytest.mark.parametrize("end", [Node.stop, Node.kill], ids=["stopped", "killed"])
@pytest.mark.parametrize("asked_by", ["Crawl-delay", "Retry-After"])
def test_the_next_owner_keeps_a_wait_that_the_host_asked_for(cluster, asked_by, end):
    routes = {"a.test/": in_turn(Page(status=429, headers={"Retry-After": "20"}), Page())}
    if asked_by == "Crawl-delay":
        routes = {
            "a.test/robots.txt": Page(body="User-agent: *\nCrawl-delay: 20"),
            "a.test/": Page(),
        }
    sim = cluster(routes, CLUSTER_LEASE=2)
    first = sim.start("a")
    sim.run(3)
    end(first)
    sim.start("b")
    assert sim.finish().pages == 1
    assert sim.web.visits[-1].node == "b"
    assert pauses(sim.web.visits)[-1] >= 20


def test_a_page_whose_host_is_leaving_still_gets_its_files(cluster):
    routes = {f"{host}/": Page(files=["/f1", "/f2", "/f3"]) for host in HOSTS}
    sim = cluster(routes)
    sim.start("a")
    sim.run_until(lambda: sim.web.visits_to(HOSTS[0], "/f1"))
    sim.start("b")
    assert_whole_and_polite(sim)
    assert [record["files"] for record in sim.records().values()] == [[404] * 3] * len(HOSTS)
    assert set(sim.web.requests().values()) == {1}
