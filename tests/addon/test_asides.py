"""Downloads that bypass the scheduler."""

import signal
import threading

from tests.addon.items import items
from tests.servers import wait_until
from tests.sites import Answer, gaps, page, redirect

DELAY = 0.1
ROBOTS = "User-agent: *\nDisallow: /secret"


def gallery(*sources, links=()):
    return page(*links) + "".join(f'<img src="{source}">' for source in sources)


def test_files_keep_the_gap_and_robots_txt_though_the_node_is_full(project, serve, tmp_path):
    site = serve({"/robots.txt": ROBOTS, "/old": redirect("/new"), "*": "file"})
    pages = ["/p1", "/p2", "/p3"]
    site.routes["/"] = gallery("/old", "/secret", links=pages)
    site.routes |= {p: gallery(f"{p}.a", site.url(f"{p}.b", "cdn.test")) for p in pages}
    node = project(
        "files",
        urls=site.url(),
        FILES_STORE=tmp_path / "files",
        DNS_OVERRIDES={"cdn.test": "127.0.0.1"},
        DOWNLOAD_DELAY=DELAY,
        MEDIA_ALLOW_REDIRECTS=True,
        CONCURRENT_REQUESTS=1,
        SCRAPER_SLOT_MAX_ACTIVE_SIZE=1,
    )
    node.process.wait(120)
    assert sorted(len(item["files"]) for item in items(node)) == [1, 2, 2, 2], node.output
    assert "/secret" not in site.paths()
    assert site.paths("cdn.test")[0] == "/robots.txt"
    for host in ("127.0.0.1", "cdn.test"):
        assert min(gaps([visit for visit in site.visits if visit.host == host])) >= DELAY


def test_a_middleware_may_download_from_the_host_whose_turn_it_holds(project, serve):
    site = serve({"/page1": page("/page2"), "/page2": page(), "/token": "secret"})
    middlewares = {"tests.addon.project.TokenMiddleware": 500}
    values = {"DOWNLOADER_MIDDLEWARES": middlewares, "DOWNLOAD_DELAY": DELAY}
    project("links", urls=site.url("/page1"), **values).wait()
    assert site.paths() == ["/robots.txt", "/token", "/page1", "/token", "/page2"]
    assert site.visits[-1].headers["X-Token"] == "secret"
    assert min(gaps(site.visits)) >= DELAY


def test_two_nodes_share_the_gap_of_a_host_that_both_take_files_from(
    project, serve, redis_server, tmp_path
):
    hosts = [f"h{number}.test" for number in range(10)]
    both_are_in = threading.Event()
    site = serve({"/robots.txt": ROBOTS, "*": "file"})
    site.routes["/"] = lambda visit: gallery(
        site.url(f"/{visit.host}", "cdn.test"), site.url("/secret", "cdn.test")
    )
    site.routes["/door"] = lambda visit: page(
        *(site.url("/", host) for host in hosts), text=both_are_in.wait()
    )
    values = {
        "urls": site.url("/door"),
        "DNS_OVERRIDES": dict.fromkeys([*hosts, "cdn.test"], "127.0.0.1"),
        "REDIS_URL": redis_server.url,
        "FILES_STORE": tmp_path / "files",
        "DOWNLOAD_DELAY": DELAY,
        "POLITENESS_IP_DELAY": 0,
    }
    pair = [project("files", job, **values) for job in "ab"]
    for node in pair:
        node.wait_for("Results and log go to")
    both_are_in.set()
    assert [node.process.wait(120) for node in pair] == [0, 0]
    assert sum(len(item["files"]) for item in items(*pair)) == len(hosts)
    assert sorted(site.paths("cdn.test")) == [*(f"/{host}" for host in hosts), "/robots.txt"]
    assert min(gaps([visit for visit in site.visits if visit.host == "cdn.test"])) >= DELAY


def test_a_page_whose_files_a_stop_cut_short_is_done_again(project, serve, tmp_path):
    site = serve({"/": gallery("/big"), "/big": Answer("file", delay=100)})
    values = {"urls": site.url(), "FILES_STORE": tmp_path / "files", "STOP_GRACE": 0}
    node = project("files", **values)
    wait_until(lambda: "/big" in site.paths(), "the file's request")
    assert node.signal(signal.SIGINT).process.wait(120) == 0
    assert items(node) == []
    site.routes["/big"] = "file"
    assert [len(item["files"]) for item in items(project("files", **values).wait())] == [1]
