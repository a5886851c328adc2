"""Whatever decides a record is stored with the crawl, and every node follows it."""

import gzip
import json
import signal
import sqlite3
import threading
from contextlib import closing

from tests.nodes import distcrawl, export, exported_urls
from tests.servers import wait_until
from tests.sites import Answer, page, redirect

PDF = Answer(b"%PDF-1.4", headers={"Content-Type": "application/pdf"})
VALUES = {
    "FILE_TYPES": "application/pdf",
    "STRIP_PARAMETERS": "sid",
    "WARC_ENABLED": True,
    "USER_AGENT": "mine/1",
    "ROBOTSTXT_USER_AGENT": "mine",
    "DOWNLOAD_MAXSIZE": 2000,
    "REDIRECT_MAX_TIMES": 1,
    "DNS_OVERRIDES": {"a.test": "127.0.0.1"},
}
ROUTES = {
    "/robots.txt": "User-agent: mine\nDisallow: /secret",
    "/": page("/next"),
    "/next": page("/a.pdf?sid=1", "/secret", "/big", "/packed", "/hop", title="Next"),
    "/a.pdf": PDF,
    "/big": page(text="x" * 3000),
    "/packed": Answer(gzip.compress(b"x" * 3000), headers={"Content-Encoding": "gzip"}),
    "/hop": redirect("/hop2"),
    "/hop2": redirect("/end"),
}


def assert_follows_the_values(site, *jobs):
    def at(*paths):
        return [site.url(path, "a.test") for path in paths]

    assert exported_urls(*jobs) == at("/", "/a.pdf", "/next")
    assert exported_urls(*jobs, "--failures") == at("/big", "/hop2", "/packed")
    assert exported_urls(*jobs, "--skipped") == at("/a.pdf", "/secret")  # The PDF has no text.
    assert {visit.headers["User-Agent"] for visit in site.visits} == {"mine/1"}
    assert b"%PDF" in archived(jobs[-1])


def archived(job):
    return b"".join(gzip.decompress(path.read_bytes()) for path in job.glob("warc/*.gz"))


def test_a_resume_and_a_recrawl_keep_the_values(nodes, serve):
    site = serve(dict(ROUTES))
    seeds = [site.url("/?sid=2", "a.test")]
    job = nodes.crawl(seeds=seeds, max_pages=1, **VALUES).job
    nodes.crawl(seeds=seeds, max_pages="none")
    assert_follows_the_values(site, job)
    site.routes["/a.pdf"] = Answer(b"%PDF-2.0", headers=PDF.headers)
    assert distcrawl("recrawl", job, "--run").returncode == 0
    assert_follows_the_values(site, job)
    assert b"%PDF-2.0" in archived(job)
    assert '"changed"' in distcrawl("recrawl", job, "--list").stdout


def test_a_node_with_other_values_follows_the_running_crawl(nodes, serve, redis_server):
    site, may_answer = serve(dict(ROUTES)), threading.Event()
    site.routes["/"] = lambda visit: may_answer.wait() and page("/next")
    shared = {"REDIS_URL": redis_server.url, "CLUSTER_BUCKETS": 8, "STOP_GRACE": 0}
    first = nodes.start("first", seeds=[site.url("/", "a.test")], **VALUES, **shared)
    wait_until(lambda: "/" in site.paths(), "the seed's request")
    second = nodes.start("second", FILE_TYPES="image/*", USER_AGENT="other", **shared)
    second.wait_for("FILE_TYPES=application/pdf")
    first.signal(signal.SIGTERM)
    first.wait()
    may_answer.set()
    assert_follows_the_values(site, first.job, second.wait().job)


def test_set_changes_them_under_a_running_node(nodes, serve):
    site, may_answer = serve(dict(ROUTES)), threading.Event()
    site.routes["/robots.txt"] = lambda visit: may_answer.wait() and ROUTES["/robots.txt"]
    node = nodes.start(seeds=[site.url("/", "a.test")], DNS_OVERRIDES=VALUES["DNS_OVERRIDES"])
    wait_until(lambda: site.visits, "the first request")
    pairs = [f"{name}={value}" for name, value in VALUES.items() if name != "DNS_OVERRIDES"]
    assert "Confirmed" in distcrawl("set", *pairs, "--job", node.job).stdout
    site.visits.clear()
    may_answer.set()
    assert_follows_the_values(site, node.wait().job)


def test_a_crawl_that_stored_none_of_them_takes_the_nodes(nodes, serve):
    site = serve({"/": page("/a.pdf", "/b.pdf"), "*": PDF})
    job = nodes.crawl(seeds=[site.url()], max_pages=1, FILE_TYPES="application/pdf").job
    with closing(sqlite3.connect(job / "store.sqlite")) as store, store:
        definition = json.loads(store.execute("SELECT definition FROM crawl").fetchone()[0])
        del definition["arguments"], definition["policy"]["FILE_TYPES"]
        store.execute("UPDATE crawl SET definition = ?", [json.dumps(definition).encode()])
    nodes.crawl(max_pages=2, FILE_TYPES="application/pdf")
    nodes.crawl(max_pages=3)
    assert len(export(job)) == 3


def test_no_language_is_sent_but_the_users_which_is_stored_while_secrets_are_not(nodes, serve):
    def last_sent():
        return [site.visits[-1].headers.get(name) for name in own]

    site = serve({f"/{n}": page(f"/{n + 1}") for n in range(4)})
    own = {"Accept": "text/html", "Accept-Language": "zh", "Authorization": "sesame"}
    job = nodes.crawl(seeds=[site.url("/0")], max_pages=1).job
    assert last_sent()[1:] == [None, None]
    nodes.crawl(max_pages=2, DEFAULT_REQUEST_HEADERS={name.lower(): own[name] for name in own})
    assert last_sent() == ["text/html", "zh", "sesame"]
    assert not [path for path in job.iterdir() if b"sesame" in path.read_bytes()]
    nodes.crawl(max_pages=3, DEFAULT_REQUEST_HEADERS={"Authorization": "other"})
    assert last_sent() == ["text/html", "zh", "other"]
    assert distcrawl("recrawl", job, "--run").returncode == 0
    assert last_sent() == ["text/html", "zh", None]
