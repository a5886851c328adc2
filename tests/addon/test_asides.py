"""Downloads that bypass the scheduler."""

import io
import signal
import threading

from PIL import Image

from tests.addon.items import items
from tests.nodes import distcrawl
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


def test_broken_files_do_not_make_their_host_rest(project, serve, tmp_path):
    """Eight strikes in a row would outlast the test's patience."""
    site = serve({"/": gallery(*(f"/{number}" for number in range(8))), "*": Answer(status=500)})
    node = project("files", urls=site.url(), FILES_STORE=tmp_path / "files", RETRY_ENABLED=False)
    assert node.process.wait(120) == 0
    assert len(site.visits) == 10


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
    # Those under /page need a token, which is asked for in the midst of the borrowed turn.
    paths = {
        host: f"/page-{host}" if number % 2 else f"/{host}" for number, host in enumerate(hosts)
    }
    site.routes["/"] = lambda visit: gallery(
        site.url(paths[visit.host], "cdn.test"), site.url("/secret", "cdn.test")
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
        "DOWNLOADER_MIDDLEWARES": {"tests.addon.project.TokenMiddleware": 500},
    }
    pair = [project("files", job, **values) for job in "ab"]
    redis_server.wait_until_shared(2)
    both_are_in.set()
    assert [node.process.wait(120) for node in pair] == [0, 0]
    assert sum(len(item["files"]) for item in items(*pair)) == len(hosts)
    assert sorted(site.paths("cdn.test")) == [
        *sorted(paths.values()),
        "/robots.txt",
        *["/token"] * 5,
    ]
    assert min(gaps([visit for visit in site.visits if visit.host == "cdn.test"])) >= DELAY


def test_images_wait_out_a_pause_and_none_comes_from_a_blocked_host(project, serve, tmp_path):
    picture, may_answer = io.BytesIO(), threading.Event()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    site = serve({"*": Answer(picture.getvalue(), headers={"Content-Type": "image/png"})})
    html = gallery("/a.png", site.url("/b.png", "cdn.test"))
    site.routes["/"] = lambda visit: may_answer.wait() and html
    values = {"DNS_OVERRIDES": {"cdn.test": "127.0.0.1"}, "IMAGES_STORE": tmp_path / "images"}
    node = project("images", urls=site.url(), **values)
    wait_until(lambda: "/" in site.paths(), "the page's request")
    assert "Confirmed by" in distcrawl("pause", "--job", node.job).stdout
    may_answer.set()
    assert "Confirmed by" in distcrawl("block", "cdn.test", "--job", node.job).stdout
    assert site.paths() == ["/robots.txt", "/"]
    distcrawl("resume", "--job", node.job)
    assert node.process.wait(120) == 0
    ((image,),) = [item["images"] for item in items(node)]
    assert Image.open(tmp_path / "images" / image["path"]).size == (4, 4)
    assert site.paths("cdn.test") == []


def test_a_redirect_of_a_download_in_start_opens_no_private_network(project, serve):
    inside = serve({"*": page()})
    site = serve({"/": redirect(inside.url())})
    values = {"DNS_OVERRIDES": {"login.test": "127.0.0.1"}, "ROBOTSTXT_OBEY": False}
    (item,) = items(project("login", urls=site.url("/", "login.test"), **values).wait())
    assert item["refusal"].startswith("refused: 127.0.0.1")
    assert inside.visits == []


def test_a_page_whose_files_a_stop_cut_short_is_done_again(project, serve, tmp_path):
    site = serve({"/": gallery("/big"), "/big": Answer("file", delay=100)})
    values = {"urls": site.url(), "FILES_STORE": tmp_path / "files", "STOP_GRACE": 0}
    node = project("files", **values)
    wait_until(lambda: "/big" in site.paths(), "the file's request")
    assert node.signal(signal.SIGINT).process.wait(120) == 0
    assert items(node) == []
    site.routes["/big"] = "file"
    assert [len(item["files"]) for item in items(project("files", **values).wait())] == [1]
