"""The page in a real browser, against real nodes."""

import signal
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser import QUIET_FLAGS, chromium_path
from tests.console.consoles import Console, endless
from tests.nodes import distcrawl
from tests.servers import wait_until
from tests.sites import Answer, in_turn, page

PATIENCE_MS = 60_000
HOSTS = [f"h{number}.test" for number in range(12)]
ENDLESS = {"DOWNLOAD_DELAY": 0.3, "POLITENESS_IP_DELAY": 0, "NEARDUP_ENABLED": False}
SCRIPT = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def tab():
    """Playwright runs an event loop while it is open, so it must not outlast a test."""
    path = chromium_path()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)
        tab = browser.new_page()
        tab.set_default_timeout(PATIENCE_MS)
        errors = []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        browser.close()
    assert not errors


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def test_a_two_node_crawl_is_paused_and_its_losses_are_shown(nodes, serve, redis_server, tab):
    site = serve({"*": endless})
    values = ENDLESS | {
        "seeds": [site.url(host=host) for host in HOSTS],
        "DNS_OVERRIDES": dict.fromkeys(HOSTS, site.address),
        "REDIS_URL": redis_server.url,
        "CLUSTER_LEASE": 3,
        "CLUSTER_BUCKETS": 64,
    }
    first, second = (nodes.start(job, **values) for job in "ab")
    first.wait_for("Results and log")
    console = Console.start(nodes, "--redis", redis_server.url)
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto(console.url)
    state, rows = tab.locator("#state"), tab.locator("#nodes tbody tr")
    expect(rows.filter(has_text="crawling")).to_have_count(2)
    expect(tab.locator("#hosts tbody tr")).to_have_count(len(HOSTS))
    expect(tab.locator("#pages")).to_contain_text("Page 1")
    expect(tab.locator(".chart .line")).to_have_count(3)

    button(tab, "Pause").click()
    expect(state).to_have_text("paused")
    paused = console.status_when(
        lambda status: all(node["confirmed"] and not node["in_flight"] for node in status["nodes"])
    )
    visits = len(site.visits)
    console.status_when(lambda status: status["time"] > paused["time"] + 1.5)
    assert len(site.visits) == visits
    button(tab, "Resume").click()
    wait_until(lambda: len(site.visits) > visits, "requests to go on")

    second.kill()
    expect(rows.filter(has_text="gone")).to_have_count(1)
    expect(rows.filter(has_text="crawling")).to_contain_text("100.0%")

    redis_server.stop()
    expect(tab.locator("#trouble")).to_contain_text("The store is away.")
    expect(button(tab, "Pause")).to_be_disabled()
    assert 'distcrawl_store_up{crawl="site"} 0.0' in console.request("GET", "/metrics")[1]
    assert console.request("POST", "/api/pause")[0] == 503
    redis_server.start()
    expect(tab.locator("#trouble")).to_be_hidden()
    expect(state).to_have_text("running")

    console.process.signal(signal.SIGINT).wait()
    expect(tab.locator("#trouble")).to_contain_text("The console does not answer.")
    visits = len(site.visits)
    wait_until(lambda: len(site.visits) > visits, "the crawl to go on without the console")
    assert all(url.startswith(f"http://{console.address}/") for url in asked)


def test_the_keyboard_steers_an_embedded_crawl_and_another_site_cannot(nodes, serve, tab):
    flaky = in_turn(Answer(status=404), page(title="Back again"))
    site = serve({"*": endless, "/flaky": flaky, "/other": page()})
    node = nodes.start(
        seeds=[*(site.url(host=host) for host in HOSTS[:3]), site.url("/flaky")],
        DNS_OVERRIDES=dict.fromkeys(HOSTS, site.address),
        **ENDLESS,
    ).wait_for("Results and log")
    console = Console.start(nodes, node.job)

    tab.goto(site.url("/other"))
    tab.evaluate(
        """([url, token]) => Promise.allSettled([
            fetch(`${url}?token=${token}`, { method: "POST", mode: "no-cors" }),
            fetch(url, { method: "POST", headers: { Authorization: `Bearer ${token}` } }),
        ])""",
        [f"http://{console.address}/api/pause", console.token],
    )
    asked_at = time.time()
    assert console.status_when(lambda status: status["time"] > asked_at)["state"] == "running"

    def press(name):
        button(tab, name).press("Enter")

    tab.goto(console.url)
    press("Retry HTTP 404")
    expect(tab.locator("#failures")).to_contain_text("Nothing has failed.")
    wait_until(lambda: site.paths().count("/flaky") == 2, "the retry")

    tab.keyboard.type("/h1.")
    expect(tab.locator("#hosts tbody tr")).to_have_count(1)
    press("Block h1.test")
    expect(button(tab, "Unblock h1.test")).to_be_focused()
    expect(tab.locator("#hosts tbody")).to_contain_text("blocked")

    press("Set h1.test")
    tab.keyboard.type("soon\n")
    expect(tab.locator("#answer")).to_contain_text("DOWNLOAD_DELAY=soon is not valid")
    tab.keyboard.press("ControlOrMeta+a")
    tab.keyboard.type("7\n")
    expect(tab.locator("dialog")).to_be_hidden()
    assert console.get("status")["host_values"] == {"h1.test": {"DOWNLOAD_DELAY": 7}}

    press("Add seeds")
    tab.keyboard.type(site.url(host="h9.test"))
    press("Add")
    wait_until(lambda: "/1" in site.paths("h9.test"), "the new seed's links")
    expect(tab.locator("dialog")).to_be_hidden()

    press("Find a URL")
    tab.keyboard.type(site.url(host="h0.test") + "\n")
    expect(tab.locator("#answer")).to_contain_text("Fetched by")
    press("Forget it")
    expect(tab.locator("#toast")).to_contain_text("Forgot")

    press("Stop")
    button(tab.locator("dialog"), "Stop").press("Enter")
    node.wait()
    expect(tab.locator("#state")).to_have_text("stopped")


def test_markup_from_a_site_stays_text_in_the_console_and_the_report(nodes, serve, tab, tmp_path):
    link = "/?q='onmouseover=window.ran=1//&lt;b&gt;"
    site = serve({"/": page(link, "/gone", title=SCRIPT)})
    job = nodes.crawl(seeds=[site.url()], crawl="<b>news").job
    tab.goto(Console.start(nodes, job).url)
    expect(tab.locator("#state")).to_have_text("finished")
    expect(tab.locator("#crawl")).to_have_text("<b>news")
    expect(tab.locator("#pages a")).to_have_text(SCRIPT)
    expect(tab.locator("#failures")).to_contain_text("HTTP 404")
    assert tab.locator("main :is(img, script)").count() == 0
    assert tab.evaluate("window.ran") is None

    folder = job.rename(tmp_path / "<img src=x onerror=window.ran=1>")
    assert distcrawl("report", folder, "-o", tmp_path / "report.html").returncode == 0
    asked = []
    tab.goto("about:blank")
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.locator(".chart .line")).to_have_count(3)
    expect(tab.locator("h1")).to_contain_text(folder.name)
    assert tab.locator("img, [onmouseover]").count() == 0
    assert tab.evaluate("window.ran") is None
    assert asked == [(tmp_path / "report.html").as_uri()]
