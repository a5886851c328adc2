import os
import shutil
import threading

import pytest

from tests.addon.items import items
from tests.browser import NO_SANDBOX, chromium_path
from tests.nodes import distcrawl, export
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
    return {
        "DNS_OVERRIDES": {"app.test": "127.0.0.1"},
        "RENDER_BROWSER": chromium_path(),
    } | NO_SANDBOX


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


@pytest.fixture
def wrap_browser(tmp_path):
    def wrap(script):
        path = tmp_path / "browser"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    return wrap


def test_a_sandbox_that_cannot_start_stops_the_node_and_costs_no_page(
    project, site, values, wrap_browser
):
    as_root = "" if os.geteuid() == 0 else "unshare --map-root-user"
    if as_root and os.system(f"{as_root} true"):
        pytest.skip("Chromium cannot be run as root here.")
    values["urls"] = site.url("/app", "app.test")
    browser = wrap_browser(f'exec {as_root} {chromium_path()} "$@"')
    defaults = {"PLAYWRIGHT_LAUNCH_OPTIONS": None, "RENDER_BROWSER": browser}
    node = project("scripted", **values | defaults).wait(1)
    advice = """-s PLAYWRIGHT_LAUNCH_OPTIONS='{"chromium_sandbox": false}'"""
    assert node.output.splitlines()[-1].endswith(advice)
    assert export(node.job, "--failures") == []
    assert items(project("scripted", **values).wait()) == [{"links": ["/found", "/app2"]}]


def test_the_browser_runs_in_its_sandbox(nodes, site, values, wrap_browser, tmp_path):
    as_user = "unshare --map-user=1000 --map-group=1000" if os.geteuid() == 0 else ""
    if not shutil.which("unshare") or os.system(f"{as_user} unshare --user true"):
        pytest.skip("There are no user namespaces here.")
    words = tmp_path / "words"
    browser = wrap_browser(f'echo "$@" > {words}; exec {as_user} {chromium_path()} "$@"')
    values |= {"PLAYWRIGHT_LAUNCH_OPTIONS": None, "RENDER_BROWSER": browser}
    node = nodes.crawl(seeds=site.url("/app", "app.test"), RENDER_PATTERN="/app$", **values)
    assert "Grüße from a script." in items(node)[0]["text"]
    assert "--remote-debugging-pipe" in words.read_text()
    assert "--no-sandbox" not in words.read_text()
