"""A cookie for a whole domain, on all its hosts and on every node."""

import sqlite3
import threading
from contextlib import closing

import pytest
import redis

from distcrawl.frontier.packing import pack
from distcrawl.store.values import bucket_of
from tests.addon.items import items
from tests.nodes import distcrawl
from tests.sites import Answer, page

HOSTS = [f"h{number:x}.shop.test" for number in range(12)]
NAMES = {"DNS_OVERRIDES": dict.fromkeys([*HOSTS, "login.shop.test", "other.test"], "127.0.0.1")}
MEMBER = NAMES | {"SPIDER_MODULES": "tests.addon.carriers"}


def setting(cookie, *links):
    return Answer(page(*links), headers={"Set-Cookie": f"{cookie}; Domain=shop.test; Path=/"})


def cookies_of(visit):
    return set(filter(None, visit.headers.get("Cookie", "").split("; ")))


def run_together(start, redis_server, both_are_in):
    pair = [start(job) for job in "ab"]
    redis_server.wait_until_shared(2)
    both_are_in.set()
    for node in pair:
        assert items(node.wait()), "Each node has some of the hosts."


@pytest.fixture
def both_are_in():
    return threading.Event()


def test_each_jar_s_login_update_and_logout_reach_all_nodes(
    project, serve, redis_server, both_are_in
):
    def answer(visit):
        step, _, query = visit.path[1:].partition("?")
        if step == "set":
            return setting(f"aside{query}=1")
        if visit.host != "login.shop.test" or step == "aside":
            return page()
        both_are_in.wait()
        return setting("id=; Max-Age=0" if step == "out" else f"id={step}-{query}")

    site = serve({"*": answer})
    values = MEMBER | {
        "login": site.url("/", "login.shop.test"),
        "urls": " ".join(site.url("/", host) for host in HOSTS),
        "steps": "in again out aside",
        "REDIS_URL": redis_server.url,
        "CLUSTER_BUCKETS": 256,
    }
    run_together(lambda job: project("member", job, **values), redis_server, both_are_in)
    expected = {}
    for jar in ("ann", 2):
        expected |= {f"/{step}?{jar}": {f"id={step}-{jar}"} for step in ("in", "again")}
        expected[f"/out?{jar}"] = set()
        expected[f"/aside?{jar}"] = {f"aside{number}=1" for number in range(len(HOSTS))}
    for host in HOSTS:
        visits = [visit for visit in site.visits if visit.host == host and visit.path in expected]
        assert {visit.path: cookies_of(visit) for visit in visits} == expected


def test_hosts_that_set_cookies_at_once_on_two_nodes_lose_none(
    nodes, serve, redis_server, both_are_in
):
    site, arrived = serve(), threading.Barrier(len(HOSTS), timeout=60)

    def home(visit):
        arrived.wait()
        return setting(f"{visit.host[:2]}=1", "/wait")

    def wait(visit):
        arrived.wait()
        return page("/last", site.url("/last", "other.test"))

    links = [site.url("/home", host) for host in HOSTS]
    site.routes |= {"/home": home, "/wait": wait, "/last": page()}
    site.routes["/"] = lambda visit: both_are_in.wait() and setting("id=7", *links)
    values = NAMES | {"REDIS_URL": redis_server.url, "NEARDUP_ENABLED": False, "scope": "any"}
    values |= {"seeds": site.url("/", "login.shop.test"), "POLITENESS_IP_DELAY": 0}
    run_together(lambda job: nodes.start(job, **values), redis_server, both_are_in)
    assert all("id=7" in cookies_of(visit) for visit in site.visits if visit.path == "/home")
    everything = {"id=7", *(f"{host[:2]}=1" for host in HOSTS)}
    last = {visit.host: cookies_of(visit) for visit in site.visits if visit.path == "/last"}
    assert last == dict.fromkeys(HOSTS, everything) | {"other.test": set()}


def test_the_site_spider_keeps_its_cookies_over_a_restart_but_not_for_a_recrawl(nodes, serve):
    site = serve({"*": page()})
    site.routes["/"] = setting("id=7", site.url("/page", HOSTS[0]))
    values = NAMES | {"scope": "any", "NEARDUP_ENABLED": False}
    node = nodes.crawl(seeds=site.url("/", "login.shop.test"), max_pages=1, **values)
    assert "/page" not in site.paths()
    nodes.crawl(max_pages="none", **values)
    assert [cookies_of(visit) for visit in site.visits if visit.path == "/page"] == [{"id=7"}]
    names = ["-s", 'DNS_OVERRIDES={"login.shop.test": "127.0.0.1", "h0.shop.test": "127.0.0.1"}']
    assert distcrawl("recrawl", node.job, "--run", *names).returncode == 0
    assert [cookies_of(visit) for visit in site.visits if visit.path == "/"] == [set(), set()]


def test_a_crawl_with_no_cookies_reads_no_cookie_notes(nodes, serve, redis_server):
    site = serve({"/": page("/a", "/b"), "*": page()})
    with redis.Redis.from_url(redis_server.url) as client:
        client.config_set("slowlog-log-slower-than", 0)
        client.config_set("slowlog-max-len", 1_000_000)
        nodes.crawl(seeds=site.url(), REDIS_URL=redis_server.url, CLUSTER_BUCKETS=4)
        commands = b"".join(entry["command"] for entry in client.slowlog_get(-1))
    assert b"robots 127.0.0.1" in commands
    assert b"cookies" not in commands


def test_a_domain_s_cookie_is_taken_from_the_host_s_note_of_the_first_release(project, serve):
    site = serve({"/": page("/next")})
    site.routes["/next"] = page(site.url("/out", HOSTS[0]))
    site.routes["/out"] = setting("id=; Max-Age=0", site.url("/last", "login.shop.test"))
    values = NAMES | {"urls": site.url("/", "login.shop.test"), "ROBOTSTXT_OBEY": False}
    node = project("links", CLOSESPIDER_PAGECOUNT=1, DOWNLOAD_DELAY=0.3, **values).wait()
    cookie = {"version": 0, "name": "id", "value": "7", "domain": ".shop.test", "path": "/"}
    cookie |= dict.fromkeys(["port", "expires", "comment", "comment_url"]) | {"rest": {}}
    cookie |= dict.fromkeys(["domain_specified", "path_specified", "discard"], True)
    cookie |= dict.fromkeys(["port_specified", "domain_initial_dot", "secure", "rfc2109"], False)
    note = bucket_of("login.shop.test", 16), "cookies:None login.shop.test", pack([cookie])
    with closing(sqlite3.connect(node.job / "store.sqlite")) as store, store:
        store.execute("INSERT INTO notes VALUES (?, ?, ?)", note)
    project("links", **values).wait()
    sent = {visit.path: cookies_of(visit) for visit in site.visits}
    assert sent == {"/": set(), "/next": {"id=7"}, "/out": {"id=7"}, "/last": set()}
