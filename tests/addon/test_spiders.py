import json
import signal
import sys
import threading
from collections import Counter

import pytest

from tests.addon.items import items
from tests.nodes import ROOT, distcrawl, environment, export, exported_urls, flags
from tests.servers import free_port
from tests.sites import Answer, page, redirect

EXAMPLE = ROOT / "examples" / "bookshop"


def test_the_example_project_runs_with_its_own_items_middleware_pipeline_and_feed(
    nodes, serve, tmp_path
):
    pages = {f"/{path.name}": path.read_text() for path in (EXAMPLE / "shop").iterdir()}
    site = serve(pages | {"/": pages["/index.html"]})
    feed, job = tmp_path / "books.jsonl", tmp_path / "job"
    words = ["books", "-o", feed, *flags(shop=site.url(""), JOBDIR=job)]
    node = nodes.run([sys.executable, "-m", "scrapy", "crawl", *words], cwd=EXAMPLE).wait()
    books = [
        {"title": "Comets", "shelf": "Stars", "price": "8.00"},
        {"title": "Tides", "shelf": "Sea", "price": "12.50"},
    ]
    assert sorted(export(job), key=str) == books
    assert sorted(map(json.loads, feed.read_text().splitlines()), key=str) == books
    assert {visit.headers["X-Currency"] for visit in site.visits} == {"EUR"}
    assert "'finish_reason': 'finished'" in node.output


def test_up_runs_the_example_project_and_keeps_its_log_off_the_terminal(nodes, serve, tmp_path):
    pages = {f"/{path.name}": path.read_text() for path in (EXAMPLE / "shop").iterdir()}
    site, job = serve(pages | {"/": pages["/index.html"]}), tmp_path / "job"
    words = ["up", "--nodes", 2, "books", *flags(shop=site.url(""), JOBDIR=job, CLUSTER_BUCKETS=64)]
    env = environment(SCRAPY_SETTINGS_MODULE="bookshop.settings")
    run = nodes.run([sys.executable, "-m", "distcrawl", *words], cwd=EXAMPLE, env=env).wait()
    assert sorted(book["title"] for book in export(job)) == ["Comets", "Tides"]
    assert "Finished after" in run.output
    assert "[scrapy." not in run.output
    assert "[scrapy." in (job / "node-1" / "crawl.log").read_text()


def test_a_spider_sees_what_it_would_see_in_plain_scrapy(project, serve):
    site = serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /private",
            "/hop": redirect("/landed", **{"Set-Cookie": "theirs=2"}),
            "/refresh": '<meta http-equiv="refresh" content="0; url=/refreshed">',
            "/none": Answer(status=404),
            "/moved": redirect("/never", 301),
            "/slow": Answer(delay=3),
            "*": page(),
        }
    )
    node = project("stock", urls=site.url(""), dead=f"http://127.0.0.1:{free_port()}/").wait(1)
    seen = items(node)
    assert Counter((item["case"], item.get("status") or item.get("error")) for item in seen) == {
        ("start item", None): 1,
        ("home", None): 1,
        ("odd", None): 1,
        ("own meta", 200): 1,
        ("exempt", 200): 1,
        **{(case, 200): 1 for case in ("data", "file", "post", "cookie", "refresh", "once")},
        ("twice", 200): 2,
        ("mended", 200): 1,
        ("idle", 200): 1,
        ("handled", 301): 1,
        ("404", "HttpError"): 1,
        ("forbidden", "IgnoreRequest"): 1,
        ("slow", "DownloadTimeoutError"): 1,
        ("dead", "DownloadConnectionRefusedError"): 1,
    }
    assert {item["depth"] for item in seen if item["case"] in ("post", "twice")} == {1}
    odd = {"key": [str(2**70), "?", ["a", "", "b", "", ""]], "(1, 2)": [3]}
    assert {"case": "odd", "values": odd} in seen
    visits = {visit.path: visit for visit in site.visits}
    assert (visits["/post"].body, visits["/post"].headers["X-Mine"]) == (b'{"a": 1}', "1")
    assert sorted(visits["/landed"].headers["Cookie"].split("; ")) == ["mine=1", "theirs=2"]
    assert visits["/once"].headers["Referer"].startswith(site.url(""))
    assert "/refreshed" in visits
    assert not {"/private", "/never", "/offsite", "/deep", "/sitemap.xml"} & visits.keys()
    assert "/mended> cannot be stored: its callback is Stock.parse.<locals>.<lambda>" in node.output
    assert site.url("/slow") in exported_urls(node.job, "--failures")  # Despite its errback's item.
    assert "Forgot" in distcrawl("forget", site.url("/once"), "--job", node.job).stdout


@pytest.mark.parametrize(("spider", "start"), [("rules", "/"), ("maps", "/map.xml")])
def test_crawl_and_sitemap_spiders_work_with_a_custom_fingerprinter(project, serve, spider, start):
    site = serve({"/": page("/list", "/item1"), "/list": page("/item2", "/item1?b"), "*": page()})
    places = "".join(
        f"<url><loc>{site.url(p)}</loc></url>" for p in ("/item1", "/item1?b", "/item2")
    )
    site.routes["/map.xml"] = Answer(
        f"<urlset>{places}</urlset>", 200, {"Content-Type": "text/xml"}
    )
    fingerprinter = "tests.addon.project.WithoutQuery"
    node = project(spider, urls=site.url(start), REQUEST_FINGERPRINTER_CLASS=fingerprinter).wait()
    assert sorted(item["url"] for item in items(node)) == [site.url("/item1"), site.url("/item2")]


def test_a_later_request_of_higher_priority_overtakes_those_queued(project, serve):
    site = serve({"*": page()})
    project("ranked", urls=site.url("/"), DOWNLOAD_DELAY=0.25, ROBOTSTXT_OBEY=False).wait()
    paths = site.paths()
    assert paths[:2] == ["/", "/high"]
    assert paths.index("/urgent") < paths.index("/low5")


def test_start_requests_run_once_for_two_nodes_and_a_later_one(project, serve, redis_server):
    hosts = [f"h{number}.test" for number in range(6)]
    both_are_in = threading.Event()
    site = serve({"*": lambda visit: page(text=both_are_in.wait())})
    values = {
        "urls": " ".join(site.url("/", host) for host in hosts),
        "DNS_OVERRIDES": dict.fromkeys(hosts, "127.0.0.1"),
        "REDIS_URL": redis_server.url,
    }
    pair = [project("links", job, **values) for job in "ab"]
    for node in pair:
        node.wait_for("Results and log go to")
    both_are_in.set()
    assert len(items(*[node.wait() for node in pair])) == len(hosts)
    assert "nothing left to do" in project("links", "c", **values).wait().output
    assert sorted(visit.host for visit in site.visits if visit.path == "/") == hosts


@pytest.mark.parametrize("where", ["start", "page"])
def test_a_crash_neither_loses_nor_doubles_requests_and_items(project, serve, tmp_path, where):
    site = serve({"*": page()})
    urls = [site.url(path) for path in ("/a", "/b", "/b", "/c")]
    values = {"urls": " ".join(urls), "where": where, "once": tmp_path / "died"}
    project("dying", **values).wait(-signal.SIGKILL)
    found = Counter((i["page"], i.get("part")) for i in items(project("dying", **values).wait()))
    expected = [(url, part) for url in urls for part in (1, 2)] + [(site.url("/child"), None)] * 4
    assert found == Counter(expected)


def test_a_closed_spider_resumes_with_its_state_and_its_cookies(project, serve):
    site = serve({f"/{number}": page(f"/{number + 1}") for number in range(1, 5)} | {"/5": page()})
    site.routes["/"] = Answer(page("/1"), headers={"Set-Cookie": "session=7; HttpOnly"})
    first = project("links", urls=site.url("/"), CLOSESPIDER_PAGECOUNT=2).wait()
    assert "closespider_pagecount" in first.output
    assert len(items(first)) == 2
    resumed = project("links", urls=site.url("/")).wait()
    assert [item["pages"] for item in items(resumed)] == [1, 2, 3, 4, 5, 6]
    assert [visit.headers.get("Cookie") for visit in site.visits[2:]] == ["session=7"] * 5


def test_near_duplicates_are_dropped_by_their_response_when_asked(project, serve):
    text = " ".join(
        f"Sentence {n} tells of tide table {n * n}, and of harbour {n}." for n in range(60)
    )
    site = serve({"/": page("/a", "/b"), "*": page(text=text)})
    node = project("links", urls=site.url("/"), NEARDUP_ENABLED=True).wait()
    assert len(items(node)) == 2
    (duplicate,) = export(node.job, "--duplicates")
    assert {duplicate["url"], duplicate["duplicate_of"]} == {site.url("/a"), site.url("/b")}


SCRIPT = """
from scrapy.crawler import CrawlerProcess
from scrapy.utils.project import get_project_settings

settings = get_project_settings()
settings.setdict(%r, "cmdline")
process = CrawlerProcess(settings)
process.crawl("links")
process.start()
"""


@pytest.mark.parametrize(
    ("runner", "name"),
    [("command", "REDIS_URL"), ("script", "REDIS_URL"), ("script", "CLUSTER_LEASE")],
)
def test_an_error_is_one_last_line_and_a_failing_status(project, nodes, tmp_path, runner, name):
    port = free_port()
    values = {name: f"redis://127.0.0.1:{port}"}
    if runner == "command":
        node = project("links", **values)
    else:
        settings = environment(SCRAPY_SETTINGS_MODULE="tests.addon.project")
        node = nodes.run([sys.executable, "-c", SCRIPT % values], env=settings, cwd=tmp_path)
    last_line = node.wait(1).output.splitlines()[-1]
    assert last_line.startswith("Error: ")
    assert str(port) in last_line


def test_a_module_that_hides_one_of_ours_is_named(project, tmp_path):
    (tmp_path / "pipelines.py").touch()
    assert project("links").wait(1).output.startswith("Error: pipelines.py hides")


def test_scrapy_fetch_joins_no_crawl(nodes, serve, tmp_path):
    site = serve({"/": "hello"})
    settings = environment(SCRAPY_SETTINGS_MODULE="tests.addon.project")
    command = [sys.executable, "-m", "scrapy", "fetch", "--nolog", site.url()]
    assert nodes.run(command, env=settings, cwd=tmp_path).wait().output == "hello\n"
    assert not list(tmp_path.iterdir())


def test_large_pages_reach_the_callback_and_are_compared(project, serve):
    text = "<p>".join(
        f"Paragraph number {n} of a long page, with its words." for n in range(12_000)
    )
    site = serve({"/": page("/copy", text=text), "/copy": page(text=text)})
    node = project("links", urls=site.url(), NEARDUP_ENABLED=True).wait()
    assert [item["url"] for item in items(node)] == [site.url()]
    assert site.paths() == ["/robots.txt", "/", "/copy"]


def test_a_callback_that_outlasts_the_lease_does_not_get_its_page_for_ever(
    project, serve, redis_server
):
    site = serve({"/": page()})
    node = project("blocking", urls=site.url(), REDIS_URL=redis_server.url, CLUSTER_LEASE=1).wait()
    assert "its lease is now 2 s" in node.output
    assert [item["url"] for item in items(node)] == [site.url()]
