"""Which answers to a request for robots.txt mean that there are no rules."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from scrapy import Request, signals
from scrapy.http import Response

from distcrawl.web.robots import Reply, RobotsCache
from middlewares.robots import read_reply
from tests.nodes import exported_urls
from tests.sites import page, redirect

RULES = "User-agent: *\nDisallow: /private"
URL = "http://a.test/robots.txt"
STATS = {f"{__name__}.SavedStats": 0}


class SavedStats:
    def __init__(self, crawler):
        self.crawler = crawler
        crawler.signals.connect(self.save, signals.engine_stopped)

    from_crawler = classmethod(lambda cls, crawler: cls(crawler))

    def save(self):
        text = json.dumps(self.crawler.stats.get_stats(), default=str)
        Path(self.crawler.settings["JOBDIR"], "stats.json").write_text(text)


def reply_to(status, headers=None, url=URL, **meta):
    host = SimpleNamespace(name="a.test", robots=RobotsCache())
    host.robots.hops[URL] = SimpleNamespace(reply=Reply.REDIRECT)
    fetch = SimpleNamespace(request=Request(url, meta=meta), host=host)
    return read_reply(fetch, Response(URL, status=status, headers=headers))


@pytest.mark.parametrize("status", [204, 400, 401, 403, 404, 410])
def test_the_origins_word_that_there_is_no_file_means_no_rules(status):
    assert reply_to(status) == (Reply.RULES, b"")


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        *((status, None) for status in (202, 206, 304, 407, 408, 421, 425, 429, 431, 511)),
        (403, {"X-Squid-Error": "ERR_ACCESS_DENIED 0"}),
        (403, {"Proxy-Status": "office; error=http_request_denied"}),
        (403, {"cf-mitigated": "challenge"}),
    ],
)
def test_an_answer_that_is_not_about_the_file_leaves_it_unread(status, headers):
    reply, reason = reply_to(status, headers, proxy="http://127.0.0.1:1")
    assert reply == Reply.UNREACHABLE
    assert reason.endswith(b"HTTP %d" % status)


def test_a_file_behind_a_cookie_that_is_not_sent_back_is_unread():
    headers = {"Location": URL, "Set-Cookie": "seen=1"}
    _, again = reply_to(302, headers)
    assert reply_to(302, headers, again.decode())[0] == Reply.UNREACHABLE


def test_rules_behind_a_cookie_are_obeyed_and_counted(nodes, serve):
    def behind(cookies, turn_away):
        def answer(visit):
            had = visit.headers.get("Cookie", "").count("=")
            return RULES if had >= cookies else turn_away(had)

        return answer

    def back(name, host, attributes=""):
        return redirect(site.url("/robots.txt", host), **{"Set-Cookie": f"{name}=1{attributes}"})

    site = serve({"*": page("/private")})
    site.routes |= {
        "self.test/robots.txt": behind(2, lambda had: back(f"c{had}", "self.test")),
        "gate.test/robots.txt": behind(1, lambda had: redirect("/gate")),
        "gate.test/gate": back("c", "gate.test"),
        "a.far.test/robots.txt": behind(1, lambda had: redirect(site.url("/", "login.far.test"))),
        "login.far.test/": back("c", "a.far.test", "; Domain=far.test"),
        "loop.test/robots.txt": back("c", "loop.test"),
    }
    hosts = ["self.test", "gate.test", "a.far.test", "loop.test"]
    seeds = [site.url("/", host) for host in hosts]
    names = dict.fromkeys([*hosts, "login.far.test"], "127.0.0.1")
    node = nodes.crawl(seeds=seeds, DNS_OVERRIDES=names, NEARDUP_ENABLED=False, EXTENSIONS=STATS)
    assert exported_urls(node.job) == sorted([*seeds, site.url("/private", "loop.test")])
    stats = json.loads((node.job / "stats.json").read_text())
    assert stats["robotstxt/forbidden"] == stats["robotstxt/response_status_count/200"] == 3
    assert stats["robotstxt/request_count"] == len(site.visits) - 5
