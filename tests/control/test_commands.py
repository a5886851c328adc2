"""The control commands against real nodes, embedded and on Redis."""

import json
import time
from types import SimpleNamespace

import pytest

from tests.nodes import distcrawl, environment, export, exported_urls
from tests.servers import wait_until
from tests.sites import Answer, gaps, page, redirect

NAMES = dict.fromkeys(("a.test", "b.test", "c.test"), "127.0.0.1")


@pytest.fixture(params=["embedded", "redis"])
def crawl(request, nodes, tmp_path):
    """`start` starts a node, and `say` runs a control command and gives its output."""
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None

    def start(job="job", **values):
        values = {
            "DNS_OVERRIDES": NAMES,
            "POLITENESS_IP_DELAY": 0,
            "NEARDUP_ENABLED": False,
        } | values
        return nodes.start(job, REDIS_URL=url, **values).wait_for("Results and log")

    def say(*arguments, code=0):
        result = distcrawl(*arguments, *(["--redis", url] if url else ["--job", tmp_path / "job"]))
        assert result.returncode == code, result.stderr
        return result.stdout + result.stderr

    return SimpleNamespace(start=start, say=say, url=url, is_shared=bool(url))


def endless(serve):
    return serve({"/": page(*(f"/{n}" for n in range(5000))), "*": page()})


def test_pause_holds_until_resume_also_for_a_later_node_and_stop_ends_all(crawl, serve):
    site = endless(serve)
    seeds = [site.url("/", name) for name in NAMES]
    members = [crawl.start(seeds=seeds, DOWNLOAD_DELAY=0.05)]
    assert "Confirmed by" in crawl.say("pause")
    wait_until(lambda: not any(n["in_flight"] for n in status(crawl)["nodes"]), "quiet")
    asked = len(site.visits)
    if crawl.is_shared:
        members.append(crawl.start("second", DOWNLOAD_DELAY=None).wait_for("paused"))
    state = status(crawl)
    assert (state["state"], len(state["nodes"])) == ("paused", len(members))
    assert {node["pages_per_second"] for node in state["nodes"]} == {0}
    assert "the crawl is paused" in crawl.say("hosts")
    assert len(site.visits) == asked
    crawl.say("resume")
    wait_until(lambda: len(site.visits) > asked + 20, "more requests")
    assert "Crawl site: running" in crawl.say("status")
    if crawl.is_shared:
        crawl.say("drain", status(crawl)["nodes"][0]["node"])
        wait_until(lambda: [member.running for member in members].count(True) == 1, "one to exit")
    assert "Confirmed by" in crawl.say("stop")
    pages = export(*(member.wait().job for member in members))
    state = status(crawl)
    assert (state["state"], state["fetched"], state["nodes"]) == ("stopped", len(pages), [])
    assert len(site.visits) == len({(visit.host, visit.path) for visit in site.visits})
    assert crawl.start(DOWNLOAD_DELAY=None).wait_for("fetched").running  # The stop is spent.


def status(crawl):
    return json.loads(crawl.say("status", "--json"))


def test_set_and_block_steer_one_host_or_all(crawl, serve):
    site = endless(serve)
    node = crawl.start(seeds=[site.url("/", name) for name in NAMES], DOWNLOAD_DELAY=0.05)
    crawl.say("set", "delay=0.4", "--host", "A.test")
    crawl.say("block", "b.test")
    crawl.say("set", "deny=[02468]$")
    since = time.monotonic()

    def later(host):
        return [visit for visit in site.visits if visit.host == host and visit.arrived > since]

    wait_until(lambda: len(later("a.test")) >= 3, "the slowed host")
    assert min(gaps(later("a.test"))) >= 0.4 > min(gaps(later("c.test")))
    assert all(int(visit.path[1:]) % 2 for visit in later("c.test"))
    assert not later("b.test")
    hosts = {row["host"]: row["why"] for row in json.loads(crawl.say("hosts", "--json"))}
    assert (hosts["b.test"], hosts["a.test"][:5]) == ("blocked", "0.4 s")
    assert "Queued behind" in crawl.say("why", site.url("/4999", "a.test"))
    crawl.say("unblock", "b.test")
    wait_until(lambda: later("b.test"), "the unblocked host")
    crawl.say("pause")
    limit = len(site.visits) + 10
    crawl.say("set", f"max_pages={limit}")
    crawl.say("resume")
    assert len(export(node.wait().job)) == limit


def test_why_add_forget_list_and_delete_on_a_finished_crawl(crawl, serve):
    links = ["/ok", "/old", "/missing", "/private", "/cart", "http://c.test/"]
    rules = "User-agent: *\nDisallow: /private"
    site = serve({"/robots.txt": rules, "/": page(*links), "/missing": Answer(status=404)})
    site.routes |= {"/old": redirect("/ok"), "*": page()}
    seed, added = site.url("/", "a.test"), site.url("/new", "b.test")
    job = crawl.start(seeds=[seed], deny="cart").wait().job
    for path, words in {
        "ok": "Fetched by",
        "old": f"Redirected to {seed}ok",
        "missing": f"Failed: HTTP 404. Linked from {seed}",
        "private": "forbidden by robots.txt",
        "cart": "matches deny=cart",
        "lonely": "no link to it",
    }.items():
        assert words in crawl.say("why", seed + path, job)
    by_default = environment(DISTCRAWL_REDIS_URL=crawl.url or "")
    assert "Fetched by" in distcrawl("why", seed, job, env=by_default).stdout
    assert "outside the scope" in crawl.say("why", "c.test")
    assert "Forgot" in crawl.say("forget", seed + "missing")
    del site.routes["/missing"]
    assert "1 had been seen" in crawl.say("add", added, seed + "missing", seed)
    assert "still queued" in crawl.say("forget", added, code=1)
    site.routes["b.test/new"] = page("/linked")
    crawl.start(seeds=[seed]).wait()
    wanted = [seed, seed + "missing", seed + "ok", site.url("/linked", "b.test"), added]
    assert exported_urls(job) == wanted
    assert crawl.say("list").splitlines()[1].split() == ["site", "finished", "5", "0", "0", "0"]
    assert "--yes" in crawl.say("delete", code=1)
    crawl.say("delete", "--yes")
    assert "holds no crawl" in crawl.say("status", code=1)
    assert exported_urls(job) == wanted


def test_a_wrong_value_is_refused_before_it_is_sent(nodes, serve):
    job = nodes.crawl(seeds=[serve({"/": page()}).url()]).job
    before = distcrawl("status", "--json", "--job", job).stdout
    for words, message in {
        "set delay=2 concurrency=0": "1 or more",
        "set dealy=2": "Did you mean DOWNLOAD_DELAY?",
        "set scope=any --host a.test": "whole crawl",
        "set delay": "NAME=VALUE",
        "block a,b": "no host",
        "drain pc7": "no running node",
    }.items():
        result = distcrawl(*words.split(), "--job", job)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, message in line) == (1, True), line
    after = distcrawl("status", "--json", "--job", job).stdout
    assert json.loads(after)["values"] == json.loads(before)["values"]


def test_the_same_command_does_not_undo_set_but_a_new_value_does(nodes, serve):
    values = {"seeds": [serve({"/": page()}).url()], "DOWNLOAD_DELAY": 0.1}
    distcrawl("set", "delay=5", "--job", nodes.crawl(**values).job)
    assert "5 s between requests" in nodes.crawl(**values).output
    assert "0.2 s between requests" in nodes.crawl(DOWNLOAD_DELAY=0.2).output
