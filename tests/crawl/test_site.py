"""The site spider on one PC."""

import json
import signal
import time
from datetime import datetime
from itertools import pairwise

import pytest

from tests.nodes import distcrawl, export, exported_urls
from tests.servers import wait_until
from tests.sites import Answer, page, redirect

NAMES = dict.fromkeys(("a.test", "www.a.test", "sub.a.test", "b.test"), "127.0.0.1")


def test_the_test_web_is_crawled_whole_once_and_politely(nodes, serve_web):
    web = serve_web(hosts=12, pages=20)
    node = nodes.crawl(seeds=web.seeds[:1], scope="any", DOWNLOAD_DELAY=0.05)
    stats = web.stats()
    assert (stats["missing"], stats["refetched"], stats["forbidden_fetched"]) == (0, 0, 0)
    assert stats["gap_min"] >= 0.05
    assert stats["most_in_flight_per_host"] == stats["most_robots_fetches_per_host"] == 1
    assert exported_urls(node.job) == sorted(web.urls)
    assert "240 pages" in node.output
    assert f"distcrawl export {node.job}" in node.output
    assert "http://" not in node.output


def test_a_page_record_has_the_promised_fields_in_the_export_and_in_a_feed(nodes, serve, tmp_path):
    second = "<title>第二页_新闻网</title><nav>Menu</nav><main><p>这是正文。</p></main>"
    site = serve({"/": page("/b#part", title="首页_新闻网"), "/b": second})
    node = nodes.crawl("job", "-o", tmp_path / "out.jsonl", seeds=[site.url()])
    records = export(node.job)
    assert records == [json.loads(line) for line in (tmp_path / "out.jsonl").open()]
    record = records[1]
    assert abs(datetime.fromisoformat(record.pop("fetched_at")).timestamp() - time.time()) < 120
    assert record.pop("node") == records[0]["node"]
    assert record == {
        "url": site.url("/b"),
        "status": 200,
        "title": "第二页_新闻网",
        "text": "这是正文。",
        "site_name": "新闻网",
        "headline": None,
        "author": None,
        "published": None,
        "language": "zh",
        "description": None,
        "canonical": None,
        "content_type": "text/html",
        "depth": 1,
        "referer": site.url(),
    }


def test_every_kind_of_link_is_followed(nodes, serve):
    site = serve({"*": page()})
    site.routes["/"] = (
        '<meta http-equiv="refresh" content="5; url=/refresh"><a href="/frames">a</a>'
        '<map><area href="/area"></map><iframe src="/iframe"></iframe><img src="/no.png">'
    )
    site.routes["/frames"] = '<frameset><frame src="/frame"></frameset>'
    site.routes["/area"] = Answer(page(), headers={"Refresh": "0; url=/header"})
    nodes.crawl(seeds=[site.url()])
    wanted = ["/", "/area", "/frame", "/frames", "/header", "/iframe", "/refresh", "/robots.txt"]
    assert sorted(site.paths()) == wanted


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ({}, "a.test/d/x a.test/e www.a.test/d/y"),
        ({"scope": "path"}, "a.test/d/x www.a.test/d/y"),
        ({"scope": "domain"}, "a.test/d/x a.test/e www.a.test/d/y sub.a.test/"),
        ({"scope": "any"}, "a.test/d/x a.test/e www.a.test/d/y sub.a.test/ b.test/"),
        ({"allow": "/[xy]$", "deny": "www"}, "a.test/d/x"),
    ],
)
def test_scope_and_patterns_bound_the_crawl(nodes, serve, values, wanted):
    site = serve()
    others = [site.url("/d/y", "www.a.test"), site.url("/", "sub.a.test"), site.url("/", "b.test")]
    site.routes["*"] = page(*(site.url(path, "a.test") for path in ("/d/x", "/e")), *others)
    nodes.crawl(seeds=[site.url("/d/", "a.test")], DNS_OVERRIDES=NAMES, **values)
    fetched = [v.host + v.path for v in site.visits if v.path != "/robots.txt"]
    assert sorted(fetched) == sorted(["a.test/d/", *wanted.split()])


def test_max_pages_counts_only_pages_and_can_be_raised(nodes, serve):
    site = serve({f"/{n}": page() for n in range(0, 40, 2)})
    site.routes["/"] = page(*(f"/{n}" for n in range(40)))
    values = {"seeds": [site.url()], "CONCURRENT_REQUESTS_PER_DOMAIN": 8}
    node = nodes.crawl(max_pages=7, **values)
    assert len(export(node.job)) == 7
    assert "larger max_pages" in node.output
    nodes.crawl(max_pages=12, **values)
    assert len(export(node.job)) == 12
    assert len(site.paths()) == len(set(site.paths()))


def test_a_page_found_again_nearer_a_seed_is_followed_from_there_with_no_second_fetch(nodes, serve):
    quick = serve({"/": page("/1"), "/1": page("/2"), "/2": page("/3"), "/3": page("/4")})

    def once_the_long_way_is_done(visit):
        wait_until(lambda: "/2" in quick.paths(), "the long way")
        return Answer(page(quick.url("/2")), delay=0.3)

    slow = serve({"/": once_the_long_way_is_done})
    seeds = [quick.url(), slow.url("/", "localhost")]
    node = nodes.crawl(seeds=seeds, max_depth=2)
    assert quick.paths() == ["/robots.txt", "/", "/1", "/2", "/3"]
    assert "5 pages" in node.output


def test_a_raised_max_depth_goes_on_from_the_edge(nodes, serve):
    site = serve({f"/{n}": page(f"/{n + 1}") for n in range(6)})
    nodes.crawl(seeds=[site.url("/0")], max_depth=1)
    assert site.paths() == ["/robots.txt", "/0", "/1"]
    nodes.crawl(seeds=[site.url("/0")], max_depth=3)
    assert site.paths() == ["/robots.txt", "/0", "/1", "/2", "/3"]


def test_ctrl_c_stops_and_the_same_command_resumes_with_no_page_twice(nodes, serve_web, tmp_path):
    web = serve_web(hosts=5, pages=40, latency=0.05)
    feed = tmp_path / "out.jsonl"
    node = nodes.start("job", "-o", feed, seeds=web.seeds)
    wait_until(lambda: web.stats()["fetched"] > 30, "some pages")
    node.signal(signal.SIGINT).wait()
    assert web.stats()["missing"]
    assert "To resume: scrapy crawl site" in node.output
    nodes.crawl("job", "-o", feed, seeds=web.seeds)
    assert (web.stats()["missing"], web.stats()["refetched"]) == (0, 0)
    assert web.stats()["most_robots_fetches_per_host"] == 1
    assert sorted(json.loads(line)["url"] for line in feed.open()) == sorted(web.urls)


def test_a_stop_does_not_wait_for_a_hanging_server_and_keeps_its_page_queued(nodes, serve):
    site = serve({"/": Answer(page(), delay=100)})
    node = nodes.start(seeds=[site.url()], STOP_GRACE=0.2, DOWNLOAD_TIMEOUT=1000)
    wait_until(lambda: "/" in site.paths(), "the request")
    node.signal(signal.SIGTERM).wait()
    assert not site.visits[-1].answered
    site.routes["/"] = page()
    assert exported_urls(nodes.crawl().job) == [site.url()]


def test_with_no_jobdir_a_new_folder_is_made_in_any_directory(serve, tmp_path):
    site = serve({"/": page("/b"), "/b": page()})
    result = distcrawl("crawl", "site", "-a", f"seeds={site.url()}", cwd=tmp_path)
    (folder,) = (tmp_path / "crawls").iterdir()
    assert (result.returncode, result.stdout) == (0, "")
    assert f"distcrawl export crawls/{folder.name}" in result.stderr
    assert (folder / "crawl.log").stat().st_size
    assert len(export(folder)) == 2
    # With every default: robots.txt first, a second apart, under our own name.
    assert site.paths() == ["/robots.txt", "/", "/b"]
    assert all(b.arrived - a.answered >= 1 for a, b in pairwise(site.visits))
    assert site.visits[0].headers["User-Agent"].startswith("distcrawl/")


def test_every_url_ends_as_a_page_a_failure_or_a_skip(nodes, serve):
    """Pins what Scrapy does not promise: that we notice the end of a request on every path."""
    routes = {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/missing": Answer(status=404),
        "/broken": Answer(status=500),
        "/cut": b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n<html>only a little",
        "/junk": b"SSH-2.0-server\r\n\r\n",
        "/silent": b"",
        "/loop": redirect("/loop"),
        "/nowhere": redirect("http://[broken"),
        "/huge": Answer("x" * 20_000),
        "/bad-gzip": Answer("not gzip", headers={"Content-Encoding": "gzip"}),
        "/away": redirect("http://b.test/"),
        "/song": Answer(b"\xff", headers={"Content-Type": "audio/mpeg"}),
        "/noindex": Answer(page(), headers={"X-Robots-Tag": "noindex"}),
        "/home": redirect("/"),
        "/private": page(),
    }
    site = serve(routes | {"/": page(*(path for path in routes if path != "/robots.txt"))})
    node = nodes.crawl(seeds=[site.url()], DOWNLOAD_MAXSIZE=10_000)

    def reasons(flag):
        records = export(node.job, flag)
        assert {record["referer"] for record in records} == {site.url()}
        return {record["url"].removeprefix(site.url()): record["reason"] for record in records}

    failures = reasons("--failures")
    assert failures.pop("junk").startswith("not valid HTTP")
    assert "gzip" in failures.pop("bad-gzip").lower()
    assert failures == {
        "missing": "HTTP 404",
        "broken": "HTTP 500",
        "cut": "incomplete: cut short after 19 bytes",
        "silent": "connection lost: the server closed it without an answer",
        "loop": "redirect loop",
        "nowhere": "redirects to 'http://[broken', which is no web address",
        "huge": "larger than 10,000 bytes (DOWNLOAD_MAXSIZE)",
    }
    assert reasons("--skipped") == {
        "away": "redirects outside scope, allow or deny",
        "song": "not HTML, and not in FILE_TYPES",
        "noindex": "noindex",
        "private": "forbidden by robots.txt",
    }
    assert exported_urls(node.job) == [site.url()]
    assert site.paths().count("/broken") == 3
    assert "1 page, 0 duplicates, 9 failed, 4 skipped, 0 queued" in node.output
