import threading

import pytest

from tests.addon.items import items
from tests.browser import chromium_path
from tests.nodes import distcrawl
from tests.servers import wait_until
from tests.sites import Answer, gaps, page

DELAY = 0.1
APP = """<!doctype html><title>App</title><body><img src="/logo.png">
<script src="/secret.js"></script><script src="/app.js"></script>"""
SCRIPT = """
new WebSocket("ws://INSIDE/socket");
fetch("http://INSIDE/guarded").catch(() => {});
fetch("/api").then(answer => answer.json()).then(paths => {
  document.body.innerHTML = "<p>Grüße from a script.</p>";
  for (const path of paths) document.body.innerHTML += `<a href="${path}">link</a>`;
});
"""


@pytest.fixture
def inside(serve):
    """A server on a network that no seed opens."""
    return serve({"*": page()})


@pytest.fixture
def site(serve, inside):
    script = SCRIPT.replace("INSIDE", f"127.0.0.1:{inside.port}")
    return serve(
        {
            "/robots.txt": "User-agent: *\nDisallow: /secret",
            "/app": APP,
            "/app2": APP,
            "/app.js": Answer(script, headers={"Content-Type": "text/javascript; charset=utf-8"}),
            "/api": Answer('["/found", "/app2"]', headers={"Content-Type": "application/json"}),
            "/found": page(),
        }
    )


@pytest.fixture
def values():
    return {"DNS_OVERRIDES": {"app.test": "127.0.0.1"}, "RENDER_BROWSER": chromium_path()}


def test_links_that_a_script_makes_are_followed_and_all_its_requests_are_polite(
    nodes, site, inside, values
):
    values |= {"DOWNLOAD_DELAY": DELAY, "NEARDUP_ENABLED": False, "SITEMAPS_ENABLED": False}
    node = nodes.crawl(seeds=site.url("/app", "app.test"), RENDER_PATTERN="/app", **values)
    pages = {item["url"].rpartition("/")[2]: item for item in items(node)}
    assert pages.keys() == {"app", "app2", "found"}
    assert "Grüße from a script." in pages["app"]["text"]
    expected = ["/api", "/api", "/app", "/app.js", "/app2", "/found", "/robots.txt"]
    assert sorted(site.paths()) == expected
    assert min(gaps(site.visits)) >= DELAY
    assert inside.visits == []


def test_a_page_that_a_pause_caught_half_rendered_is_done_again(nodes, site, values):
    may_answer, script = threading.Event(), site.routes["/app.js"]
    site.routes["/app.js"] = lambda visit: may_answer.wait() and script
    node = nodes.start(seeds=site.url("/app", "app.test"), RENDER_PATTERN="/app$", **values)
    wait_until(lambda: "/app.js" in site.paths(), "the script's request")
    distcrawl("pause", "--job", node.job)
    may_answer.set()
    distcrawl("resume", "--job", node.job)
    assert site.url("/found", "app.test") in [item["url"] for item in items(node.wait())]
    assert site.paths().count("/app") == 2


def test_a_scrapy_playwright_project_keeps_its_meta_and_page_methods(project, site, inside, values):
    handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
    values["DOWNLOAD_HANDLERS"] = {"http": handler, "https": handler}
    node = project("scripted", urls=site.url("/app", "app.test"), **values).wait()
    assert items(node) == [{"links": ["/found", "/app2"]}]
    assert "/secret.js" not in site.paths()
    assert inside.visits == []


def test_a_missing_browser_is_told_before_any_request(nodes, site):
    node = nodes.crawl(seeds=site.url("/app"), RENDER_PATTERN=".", RENDER_BROWSER="/none", code=1)
    assert node.output.startswith("Error: Rendering needs a browser")
    assert site.visits == []
