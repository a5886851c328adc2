"""Politeness and robots.txt, as the server sees them."""

import sqlite3
import time
from contextlib import closing
from email.utils import formatdate

import pytest

from tests.nodes import distcrawl, export, exported_urls
from tests.plugins import with_pipeline
from tests.servers import wait_until
from tests.sites import Answer, gaps, in_turn, page, redirect
from tests.spread.plugins import SETTINGS

NAMES = {f"{name}.test": "127.0.0.1" for name in "abcde"}


def test_nothing_is_fetched_while_robots_txt_is_on_its_way(nodes, serve):
    site = serve({"/robots.txt": Answer("User-agent: *\nDisallow: /", delay=0.3), "*": page()})
    seeds = [site.url(f"/{n}") for n in range(10)]
    node = nodes.crawl(seeds=seeds, CONCURRENT_REQUESTS_PER_DOMAIN=8, code=1)
    assert site.paths() == ["/robots.txt"]
    assert "forbidden by robots.txt" in node.output


def test_a_node_s_own_slowness_is_not_taken_for_its_host_s(nodes, serve):
    links = [f"/{n}" for n in range(5)]
    site = serve({"/": page(*links), "*": Answer(page(), delay=0.1), "/0": page()})
    values = {"spider": "slow", "PAGE_COST": 1.5, "CONCURRENT_REQUESTS_PER_DOMAIN": 8}
    node = nodes.crawl(seeds=site.url(), **values, **SETTINGS)
    with closing(sqlite3.connect(node.job / "store.sqlite")) as store:
        notes = repr(store.execute("SELECT * FROM notes").fetchall())
    assert len(export(node.job)) == 6
    assert "robots" in notes and "interval" not in notes


def test_a_refusal_never_waits_for_a_batch_of_pages(nodes, serve):
    site = serve({"/": redirect("/busy"), "/busy": in_turn(Answer(status=429), Answer(status=404))})
    nodes.crawl(seeds=[site.url()], ITEM_PIPELINES=with_pipeline("HoldsForEver"), code=1)
    assert site.paths() == ["/robots.txt", "/", "/busy", "/busy"]


def test_robots_txt_holds_once_it_answers(nodes, serve):
    rules = in_turn(Answer(status=500), "User-agent: distcrawl\nDisallow: /b")
    site = serve({"/robots.txt": rules, "*": page("/a", "/b")})
    nodes.crawl(seeds=[site.url()])
    assert site.paths() == ["/robots.txt", "/robots.txt", "/", "/a"]


def test_the_body_of_a_missing_robots_txt_is_no_rule(nodes, serve):
    site = serve({"/robots.txt": Answer("User-agent: *\nDisallow: /", 404), "/": page()})
    assert exported_urls(nodes.crawl(seeds=[site.url()]).job) == [site.url()]


def test_a_host_whose_robots_txt_never_answers_ends_as_failures(nodes, serve):
    site = serve({"a.test/robots.txt": Answer(status=500), "*": page()})
    node = nodes.crawl(
        seeds=[site.url("/", "a.test"), site.url()], DNS_OVERRIDES=NAMES, RETRY_TIMES=1
    )
    assert site.paths("a.test") == ["/robots.txt"] * 2
    assert export(node.job, "--failures")[0]["reason"] == "robots.txt: HTTP 500"


def test_robotstxt_obey_can_be_turned_off(nodes, serve):
    site = serve({"/robots.txt": "User-agent: *\nDisallow: /", "/": page()})
    nodes.crawl(seeds=[site.url()], ROBOTSTXT_OBEY=False)
    assert site.paths() == ["/"]


def test_crawl_delay_holds_for_retries_and_redirects_too(nodes, serve):
    site = serve(
        {
            "/robots.txt": "User-agent: *\nCrawl-delay: 0.3",
            "/": page("/old", "/flaky"),
            "/old": redirect("/new"),
            "/new": page(),
            "/flaky": in_turn(Answer(status=500), page()),
        }
    )
    nodes.crawl(seeds=[site.url()], DOWNLOAD_DELAY=0.01, CONCURRENT_REQUESTS_PER_DOMAIN=4)
    assert len(site.visits) == 6
    assert min(gaps(site.visits)) >= 0.3


def test_the_gap_after_robots_txt_runs_from_its_answer(nodes, serve):
    site = serve({"/robots.txt": Answer(status=404, delay=0.5), "/": page()})
    nodes.crawl(seeds=[site.url()], DOWNLOAD_DELAY=0.3, CONCURRENT_REQUESTS_PER_DOMAIN=4)
    robots, first_page = site.visits
    assert first_page.arrived - robots.answered >= 0.3


def test_requests_overlap_up_to_the_hosts_limit(nodes, serve_web):
    web = serve_web(hosts=2, pages=30, latency=0.3)
    nodes.crawl(seeds=web.seeds, CONCURRENT_REQUESTS_PER_DOMAIN=3)
    assert web.stats()["most_in_flight_per_host"] == 3


def test_a_node_keeps_to_concurrent_requests(nodes, serve_web):
    web = serve_web(hosts=10, pages=3, latency=0.2)
    nodes.crawl(seeds=web.seeds, CONCURRENT_REQUESTS=4)
    assert web.stats()["most_in_flight"] == 4


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_rests_the_whole_host_and_no_other(nodes, serve, as_date):
    def busy(visit):
        site.routes["a.test/1"] = page()
        until = formatdate(time.time() + 3, usegmt=True) if as_date else "2"
        return Answer(status=429, headers={"Retry-After": until})

    site = serve({"*": page("/1", "/2", "/3"), "a.test/1": busy})
    seeds = [site.url("/", "a.test"), site.url("/", "b.test")]
    node = nodes.crawl(
        seeds=seeds, DNS_OVERRIDES=NAMES, CONCURRENT_REQUESTS=1, NEARDUP_ENABLED=False
    )
    refused, following = [visit for visit in site.visits if visit.host == "a.test"][2:4]
    assert following.arrived - refused.arrived >= 2
    assert all(v.arrived < following.arrived for v in site.visits if v.host == "b.test")
    assert len(export(node.job)) == 8


@pytest.mark.parametrize("trouble", [Answer(status=503), Answer(delay=2)])
def test_an_overloaded_host_is_backed_off_and_recovers(nodes, serve, trouble):
    answers = in_turn(trouble, trouble, page())
    site = serve({"/": page("/a", "/b", "/c"), "/a": answers, "/b": answers, "/c": answers})
    node = nodes.crawl(seeds=[site.url()], DOWNLOAD_TIMEOUT=1)
    *_, first, second, recovered, _ = gaps(site.visits)
    assert first >= 0.5
    assert recovered < 1 <= second
    assert len(export(node.job)) == 4


def test_the_summary_says_when_much_failed_and_why(nodes, serve):
    site = serve({"/": page("/a", "/b"), "*": Answer(status=403)})
    output = nodes.crawl(seeds=[site.url()]).output
    assert "Much of the crawl failed: 2 of 3 URLs. In this run: HTTP 403 (2)." in output


def test_the_progress_line_and_the_commands_say_who_waits_for_what(nodes, serve):
    site = serve({"/": Answer(status=503, headers={"Retry-After": "50"})})
    node = nodes.start(seeds=[site.url()], PROGRESS_INTERVAL=0.2)
    wait_until(lambda: "waiting for 127.0.0.1 (HTTP 503), next try in " in node.output, "the line")
    wait_until(lambda: "Hosts backing off: 1." in distcrawl("status", node.job).stdout, "status")
    why = distcrawl("why", site.url(), node.job).stdout
    assert "backing off (HTTP 503; failures in a row: 1); next try in " in why
    assert "; given up in " in why


def test_a_rest_outlasts_kill_9(nodes, serve):
    site = serve({"/": in_turn(Answer(status=429, headers={"Retry-After": "5"}), page())})
    node = nodes.start(seeds=[site.url()], PROGRESS_INTERVAL=0.3)
    wait_until(lambda: "/" in site.paths(), "the refusal")
    lines = node.output.count("\n")
    wait_until(lambda: node.output.count("\n") > lines + 1, "time to commit")
    node.kill()
    nodes.crawl()
    assert gaps(site.visits)[-1] >= 5


def test_names_on_one_address_share_its_gap(nodes, serve):
    site = serve({"*": page("/a")})
    seeds = [site.url("/", name) for name in NAMES]
    nodes.crawl(seeds=seeds, DNS_OVERRIDES=NAMES, DOWNLOAD_DELAY=0.4)
    assert len(site.visits) == 15
    assert min(gaps(site.visits)) >= 0.1


def test_a_slow_name_does_not_hold_up_the_others_on_its_address(nodes, serve):
    def when_the_other_is_done(visit):
        wait_until(lambda: "/3" in site.paths("b.test"), "the other name")
        return page()

    site = serve({"a.test/": when_the_other_is_done, "*": page("/1", "/2", "/3")})
    seeds = [site.url("/", "a.test"), site.url("/", "b.test")]
    node = nodes.crawl(
        seeds=seeds, DNS_OVERRIDES=NAMES, DOWNLOAD_DELAY=0.1, RETRY_TIMES=0, NEARDUP_ENABLED=False
    )
    assert len(export(node.job)) == 5
