"""The console and the report in one real browser, against real nodes and stores.

What a control did is checked at the test server, or in the store.
"""

import json
import re
import signal
import threading
import time
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect, sync_playwright

from distcrawl.cli.demo.gnutella import Behaviour, Simulation
from distcrawl.node.sidefiles import HISTORY, append
from distcrawl.ops.report.markup import MAX_FOLDED, MAX_ROWS
from distcrawl.store.results.journal import Kind
from tests.browser import QUIET_FLAGS, chromium_path
from tests.console.consoles import DISTCRAWL, Console, endless
from tests.console.reports import figures, journal_in, report
from tests.gnutella import crawls as gnutella
from tests.mesh.pcs import SECRET, Pcs
from tests.nodes import distcrawl, environment, export, flags
from tests.servers import SentinelGroup, wait_until
from tests.sites import Answer, in_turn, page

pytestmark = pytest.mark.timeout(400)

PATIENCE_MS = 40_000
HOSTS = [f"h{number}.test" for number in range(12)]
ENDLESS = {
    "DOWNLOAD_DELAY": 0.5,
    "POLITENESS_IP_DELAY": 0,
    "NEARDUP_ENABLED": False,
    "CLUSTER_BUCKETS": 64,
    "PROGRESS_INTERVAL": 0,
}
SCRIPT = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"
DELAY, ALLOW, DENY = (
    "Seconds between requests to a host",
    "Only URLs that match",
    "No URLs that match",
)
DAY = 86_400

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop while it is open, so it must not outlast the module."""
    path = chromium_path()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    tab = browser.new_page(has_touch=True, timezone_id="UTC", reduced_motion="reduce")
    tab.set_default_timeout(PATIENCE_MS)
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.context.close()
    assert not errors


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def press(scope, name):
    expect(button(scope, name)).to_be_enabled()
    button(scope, name).press("Enter")


def confirm(tab, verb):
    press(tab.locator("dialog"), verb)
    expect(tab.locator("dialog")).to_be_hidden()


def set_values(tab, opener, values):
    press(tab, opener)
    for label, value in values.items():
        tab.get_by_label(label, exact=True).fill(value)
    confirm(tab, "Apply")


def look_up(tab, url):
    press(tab, "Find a URL")
    tab.keyboard.insert_text(url)
    tab.keyboard.press("Enter")


def host_row(tab, name):
    return tab.locator("#hosts tbody tr").filter(has=tab.get_by_text(name, exact=True))


def crawl_of(site, hosts):
    names = dict.fromkeys([*HOSTS, *hosts], site.address)
    return ENDLESS | {"seeds": [site.url(host=host) for host in hosts], "DNS_OVERRIDES": names}


def await_requests(site, host=None):
    before = len(site.paths(host))
    wait_until(lambda: len(site.paths(host)) > before, "another request")


def come_to_rest(console):
    """The status of a paused crawl, once all that it fetched is counted."""

    def is_quiet(status):
        nodes = status["nodes"]
        return status["paused"] and all(n["confirmed"] and not n["in_flight"] for n in nodes)

    paused = console.status_when(is_quiet)
    return console.status_when(lambda status: status["time"] > paused["time"] + 1.5)


def test_a_cluster_goes_through_a_failover_a_pause_a_drain_and_a_death(
    nodes, serve, cleanup, tab, tmp_path
):
    group = cleanup.enter_context(SentinelGroup(tmp_path / "redis"))
    site = serve({"*": endless, "/gone": Answer(status=404)})
    values = crawl_of(site, HOSTS[:8]) | {"REDIS_URL": group.url, "CLUSTER_LEASE": 6}
    values["seeds"].append(site.url("/gone", HOSTS[0]))
    members = [nodes.start(job, **values) for job in "ab"]
    for member in members:
        member.wait_for("Results and log")
    console = Console.start(nodes, "--redis", group.url)
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto(console.url)
    state, rows = tab.locator("#state"), tab.locator("#nodes tbody tr")
    expect(rows).to_have_count(2)
    expect(tab.locator("#hosts tbody tr")).to_have_count(8)
    expect(tab.locator("#pages")).to_contain_text("Page 1")
    expect(tab.locator("#failed")).to_have_text("1")
    expect(tab.locator(".chart .line")).to_have_count(3)

    group.wait_until_replicated()
    group.sentinel.process.send_signal(signal.SIGSTOP)  # So that the outage lasts until it is seen.
    group.servers[0].kill()
    expect(tab.locator("#trouble")).to_contain_text("The store is away.")
    expect(button(tab, "Pause")).to_be_disabled()
    assert console.metrics() == {"store_up": 0}
    assert console.request("POST", "/api/pause")[0] == 503
    group.sentinel.kill()  # It would distrust its clock for 30 s.
    group.sentinel.start()
    expect(state).to_have_text("running")
    # Each host gets past any page whose commit the failover cut short.
    seen = {host: len(set(site.paths(host))) for host in HOSTS[:8]}
    wait_until(lambda: all(len(set(site.paths(h))) > n + 1 for h, n in seen.items()), "new pages")
    console.status_when(lambda status: not status["trouble"] and len(status["nodes"]) == 2)
    assert group.primary() is group.servers[1]

    press(tab, "Pause")
    expect(state).to_have_text("paused")
    come_to_rest(console)
    jobs, visits = [member.job for member in members], len(site.visits)
    pages = len(
        {(visit.host, visit.path) for visit in site.visits if visit.path[1:2] not in ("r", "g")}
    )
    status = console.status_when(
        lambda status: status["fetched"] == pages and len(status["nodes"]) == 2
    )
    assert len(export(*jobs)) == pages
    expect(tab.locator("#fetched")).to_have_text(f"{pages:,}")
    metrics = console.metrics()
    assert {name: value for name, value in metrics.items() if not name.startswith("node_")} == {
        **dict.fromkeys(("fetched_total", "pages_total", "listed_pages"), pages),
        **dict.fromkeys(("duplicates_total", "listed_duplicates", "skipped", "held_back"), 0),
        **dict.fromkeys(("state running", "state stopped", "state finished", "nodes_died"), 0),
        "store_up": 1,
        "state paused": 1,
        "nodes": 2,
        "queued": 8,
        "failed": 1,
        "pages_per_second": 0,
        "store_degraded": 1,
    }
    names = [node["node"] for node in status["nodes"]]
    assert sum(metrics[f"node_share_ratio {name}"] for name in names) == 1
    assert sum(metrics[f"node_fetched_total {name}"] for name in names) >= pages
    assert [metrics[f"node_in_flight {name}"] for name in names] == [0, 0]
    wait_until(lambda: figures(report(*jobs))["Still queued"][0] == "8", "the last sample")
    assert figures(report(*jobs))["Pages kept"][0] == f"{pages:,}"
    wait_until(lambda: "paused" in report(*jobs).css_first("#state").text(), "the state")
    assert "only a part of the crawl" in report(jobs[0]).css_first("#trouble").text()
    assert len(site.visits) == visits

    look_up(tab, site.url(host=HOSTS[0]))
    expect(tab.locator("#answer")).to_contain_text("distcrawl console FOLDER... --redis URL")
    press(tab, "Close")
    press(tab, "Resume")
    await_requests(site)

    press(tab, f"Drain {names[0]}")
    expect(tab.locator("dialog")).to_contain_text("hands its hosts to the other nodes")
    confirm(tab, "Drain")
    expect(rows.filter(has_text=names[0])).to_contain_text("left")
    wait_until(lambda: [member.running for member in members].count(True) == 1, "one to exit")
    press(tab, f"Drain {names[1]}")
    expect(tab.locator("dialog")).to_contain_text("this stops the crawl")
    press(tab, "Close")

    next(member for member in members if member.running).kill()
    answer = console.post("stop")  # Within its lease, unless this machine is very busy.
    assert answer["confirmed"] == []
    assert [*answer["died"], *answer["silent"]] in ([names[1]], [])
    expect(state).to_have_text("stopped")
    expect(rows.filter(has_text=names[1])).to_contain_text("died")
    expect(tab.locator("#advice")).to_contain_text(f"Died or cut off: {names[1]}.")
    assert console.metrics()["nodes_died"] == 1

    console.process.signal(signal.SIGINT).wait()
    expect(tab.locator("#trouble")).to_contain_text("The console does not answer.")
    assert all(url.startswith(f"http://{console.address}/") for url in asked)


def test_each_control_does_what_it_says_and_another_site_can_use_none(nodes, serve, tab):
    site = serve({"*": endless, "/other": page()})
    site.routes |= {
        "/flaky": in_turn(Answer(status=404), page(title="Back again")),
        "big.test/": page(*(f"/{number}" for number in range(1, 1001))),
        "slow.test/": Answer(page(*(f"/{number}" for number in range(1, 200))), delay=1.5),
        "*": lambda visit: Answer(endless(visit), delay=1.5 * (visit.host == "slow.test")),
    }
    values = crawl_of(site, ["big.test", "slow.test", *HOSTS[:2]])
    values["seeds"] += [site.url("/flaky"), *(site.url(f"/{n}000", HOSTS[2]) for n in range(1, 5))]
    node = nodes.start(**values).wait_for("Results and log")
    console = Console.start(nodes, node.job)
    state, answer, toast = (tab.locator(f"#{name}") for name in ("state", "answer", "toast"))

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
    tab.goto(f"http://{console.address}/")
    expect(tab.locator("h1")).to_have_text("The token is missing or wrong")

    tab.goto(console.url)
    press(tab, "Retry HTTP 404")
    expect(tab.locator("#failures")).to_contain_text("Nothing has failed.")
    wait_until(lambda: site.paths().count("/flaky") == 2, "the retry")

    # Hosts are found by why they wait, and by what was copied from a URL.
    tab.keyboard.type("/slowly")
    expect(host_row(tab, "slow.test")).to_contain_text(re.compile(r"answers slowly.*\d s.*pages/s"))
    tab.locator("#search").fill(f"big.test:{site.port}")
    expect(tab.locator("#hosts tbody tr")).to_have_text([re.compile("^big.test")])
    tab.locator("#search").fill("")

    # A host's values: a wrong one, a long delay, a pattern, and emptied fields.
    press(tab, "Set big.test")
    tab.keyboard.type("soon\n")
    expect(answer).to_contain_text(f"{DELAY}: soon is not valid")
    press(tab, "Close")
    set_values(tab, "Set big.test", {DELAY: "6000"})
    expect(tab.locator("#left")).to_have_text(re.compile(r"^\d\d(\.\d)? days$"))
    expect(tab.locator("#left-note")).to_have_text("at the rate of big.test")
    set_values(tab, "Set big.test", {DELAY: "", DENY: r"/\d+$"})
    expect(host_row(tab, "big.test")).to_contain_text("holds its URLs back")
    expect(tab.locator("#advice")).to_contain_text(re.compile(r"Held back: [\d,]+ URLs. To free"))
    assert (
        "Queued again" not in console.post("set", values={"allow": "."}, host="big.test")["message"]
    )
    console.status_when(lambda status: "allow" in status["host_values"]["big.test"])
    tab.reload()
    expect(state).to_have_text("running")
    set_values(tab, "Set big.test", {ALLOW: "", DENY: ""})
    await_requests(site, "big.test")
    set_values(tab, "Settings", {DELAY: ""})
    status = console.get("status")
    assert (status["host_values"], status["values"]["DOWNLOAD_DELAY"]) == ({}, 1)

    # The row under the pointer stays, though a host above it finishes and advice appears.
    target = button(tab, "Block h1.test")
    target.hover()
    place = target.bounding_box()
    console.post("block", host="big.test")
    console.post("set", values={"max_pages_per_host": 1}, host="slow.test")
    going_on = site.routes["*"]
    site.routes["*"] = lambda visit: page() if visit.host == "h2.test" else going_on(visit)
    expect(host_row(tab, "h2.test")).to_have_class("left")
    expect(tab.locator("#advice")).to_contain_text("unblock their hosts")
    assert target.bounding_box()["y"] == pytest.approx(place["y"], abs=2)
    tab.mouse.click(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
    expect(button(tab, "Unblock h1.test")).to_be_visible()
    assert console.get("status")["blocked"] == ["big.test", "h1.test"]
    tab.mouse.move(0, 0)

    # An order that is still under way neither holds up the next dialog nor closes it.
    slow = []
    tab.route("**/api/set", lambda route: slow.append(route))
    press(tab, "Settings")
    tab.get_by_label(DELAY).fill("0.4")
    with tab.expect_request("**/api/set"):
        press(tab, "Apply")
    press(tab, "Close")
    press(tab, "Add seeds")
    seeds = ["# more", site.url(host="h9.test"), "not a seed", site.url("/900", "h1.test")]
    tab.locator("textarea").fill("\n".join(seeds))
    press(tab, "Add")
    expect(answer).to_contain_text("Added 2 seeds. 1 will be held back until you unblock h1.test.")
    expect(answer).to_contain_text("line 3 is not an http or https URL")
    slow[0].continue_()
    expect(toast).to_contain_text("DOWNLOAD_DELAY=0.4")
    press(tab.locator("dialog"), "Close")
    wait_until(lambda: "/1" in site.paths("h9.test"), "the new seed's links")

    look_up(tab, site.url(host="h0.test"))
    expect(button(tab, "Forget it")).to_be_visible()
    tab.keyboard.type("never")
    expect(button(tab, "Forget it")).to_be_hidden()
    tab.keyboard.press("Enter")
    expect(answer).to_contain_text("Never queued")
    expect(button(tab, "Forget it")).to_be_hidden()
    tab.get_by_label("URL", exact=True).fill(site.url(host="h9.test"))
    tab.keyboard.press("Enter")
    confirm(tab, "Forget it")
    assert console.get(f"why?url={site.url(host='h9.test')}")["lines"][-1] == "Forgotten since."

    press(tab, "Pause")
    expect(state).to_have_text("paused")
    assert report(node.job).css_first("#state").text() == "paused"
    press(tab, "Stop")
    confirm(tab, "Stop")
    node.wait()
    expect(state).to_have_text("stopped")
    expect(tab.locator("#advice")).to_contain_text("run the command that started the crawl")
    press(tab, "Lift the pause")
    expect(toast).to_contain_text("The pause is lifted. To go on")

    console.post("set", values={"max_pages_per_host": 1})
    nodes.crawl(**values | {"DOWNLOAD_DELAY": None})
    expect(state).to_have_text("finished")
    held = [each for each in export(node.job, "--skipped") if "held back" in each["reason"]]
    expect(tab.locator("#queued-note")).to_have_text(f"{len(held):,} more held back")
    expect(tab.locator("#fetched-note")).to_have_text(re.compile(r"^\d\d?% of the URLs found"))
    expect(tab.locator("#advice")).to_contain_text(f"distcrawl export {node.job} > pages.jsonl")


def test_the_console_follows_up_to_its_end_and_a_sites_markup_stays_text(nodes, serve, tab):
    may_end, job = threading.Event(), nodes.folder / "<img src=x onerror=window.ran=1>"
    link = "/?q='onmouseover=window.ran=1//&lt;b&gt;"
    site = serve({"/": page(link, "/gone", "/1", title=SCRIPT), "/gone": Answer(status=404)})
    site.routes["*"] = lambda visit: page() if may_end.is_set() else endless(visit)
    values = crawl_of(site, HOSTS[:1]) | {"JOBDIR": job, "crawl": "<b>news"}
    command = [*DISTCRAWL, "up", "--nodes", "1", *flags(**values)]
    up = nodes.run(command).wait_for("Results and log")
    console = Console.start(nodes, job)
    tab.goto(console.url)
    state = tab.locator("#state")
    expect(tab.locator("#crawl")).to_have_text("<b>news")
    expect(tab.locator("#failures")).to_contain_text("HTTP 404")
    press(tab, "Stop")
    confirm(tab, "Stop")
    up.wait()
    console.status_when(lambda status: status["closed"])
    expect(state).to_have_text("stopped")
    expect(button(tab, "Add seeds")).to_be_disabled()
    expect(tab.locator("#trouble")).to_be_hidden()

    site.routes["*"] = lambda visit: (
        page() if may_end.is_set() else page(f"{visit.path}0", title=SCRIPT)
    )
    up = nodes.run(command)  # The console does not hold the folder.
    expect(state).to_have_text("running")
    expect(tab.locator("#pages a").first).to_have_text(SCRIPT)
    assert tab.locator("main :is(img, script)").count() == 0
    may_end.set()
    up.wait()
    console.status_when(lambda status: status["closed"])
    expect(state).to_have_text("finished")
    expect(tab.locator("#fetched")).to_have_text(str(len(export(job))))
    expect(tab.locator("#advice")).to_contain_text(f"The results are in {job}")
    assert tab.evaluate("window.ran") is None

    open_report(tab, job)
    expect(state).to_have_text("finished")
    expect(tab.locator("h1")).to_contain_text(job.name)
    expect(tab.locator(".title").first).to_have_text(SCRIPT)
    assert tab.locator("img, [onmouseover]").count() == 0
    assert tab.evaluate("window.ran") is None


def open_report(tab, folder):
    """As a file, which must load nothing else."""
    path, asked = folder.with_name("report.html"), []
    assert distcrawl("report", folder, "-o", path).returncode == 0
    tab.goto("about:blank")
    tab.on("request", lambda request: asked.append(request.url))
    tab.goto(path.as_uri())
    expect(tab.locator(".chart .line")).to_have_count(3)
    assert asked == [path.as_uri()]


def cut_off(tab):
    """The texts in tables that cannot be read whole."""
    return tab.evaluate(
        """[...document.querySelectorAll(".scroll, .fill, .fill > *")]
            .filter((each) => each.scrollWidth > each.clientWidth + 1 || each.offsetWidth < 40)
            .map((each) => each.textContent.slice(0, 80))"""
    )


def test_the_console_steers_an_equal_node_and_shows_its_end(nodes, serve, tab):
    site = serve({"*": endless})
    values = crawl_of(site, HOSTS[:2])
    pcs = Pcs(nodes, values.pop("seeds"), **values)
    pcs.start(0)
    pcs.await_output(0, "as the node")
    console = Console.start(nodes, pcs.folder(0), env=environment(DISTCRAWL_SECRET=SECRET))
    tab.goto(console.url)
    expect(tab.locator("#nodes tbody")).to_contain_text(pcs.node_name(0))
    press(tab, "Block h0.test")
    expect(host_row(tab, "h0.test")).to_contain_text("1 held back")
    asked = site.paths("h0.test")
    await_requests(site, "h1.test")
    site.routes["*"] = page()
    pcs[0].wait()
    console.status_when(lambda status: status["closed"])
    expect(tab.locator("#state")).to_have_text("finished")
    expect(tab.locator("#fetched")).to_have_text(str(len(export(pcs.folder(0)))))
    expect(tab.locator("#advice")).to_contain_text("Held back: 1 URL.")
    assert site.paths("h0.test") == asked


def test_a_gnutella_crawl_is_shown_in_peers_and_its_report_fits_a_phone(nodes, cleanup, tab):
    network = Simulation(60)
    for servent in network.servents:
        if servent.behaviour is Behaviour.SILENT:  # It would cost the whole timeout.
            servent.behaviour = Behaviour.DEAD
    cleanup.enter_context(network)
    values = {"seeds": network.seed, "DOWNLOAD_TIMEOUT": 5, "browse": True}
    node = gnutella.start(nodes, max_pages=1, **values).wait()
    console = Console.start(nodes, node.job)
    tab.goto(console.url)
    expect(tab.locator("#advice")).to_contain_text("It has reached max_pages.")
    expect(tab.locator(".figures")).to_contain_text("Peers/s")
    set_values(tab, "Settings", {"Most pages": ""})
    expect(tab.locator("#state")).to_have_text("stopped")
    gnutella.start(nodes, **values).wait()
    expect(tab.locator("#state")).to_have_text("finished")
    peers = {peer["address"] for peer in export(node.job)}
    assert len(peers) > 1
    expect(tab.locator("#fetched")).to_have_text(str(len(peers)))
    expect(tab.locator("#advice")).to_contain_text("> peers.jsonl")
    look_up(tab, network.seed)
    expect(tab.locator("#answer")).to_contain_text("Fetched by")

    tab.set_viewport_size({"width": 390, "height": 800})
    open_report(tab, node.job)
    expect(tab.locator(".figures")).to_contain_text(f"{len(peers)} visited")
    assert cut_off(tab) == []
    tab.locator(".network").tap()
    assert tab.locator("#peer").inner_text().partition(",")[0] in peers


def test_a_report_of_several_days_past_its_caps_is_read_on_a_phone(tab, tmp_path):
    over, start = MAX_ROWS + 7, datetime(2026, 3, 1, 9, tzinfo=UTC).timestamp()
    home = "http://xn--e1afmkfd.test/%D0%B4%D0%BE%D0%BC/" + "long" * 40
    with journal_in(job := tmp_path / "job") as journal:
        journal.record(Kind.PAGE, {"url": home, "status": 200, "title": "Главная"})
        for n in range(over):
            dead = {"url": f"http://host-{n}.test/", "reason": "HTTP 404", "referer": home}
            journal.record(Kind.FAILURE, dead)
        for n in range(MAX_FOLDED + 3):
            copy = {"url": f"http://a.test/{n}", "duplicate_of": home, "similarity": 0.9}
            journal.record(Kind.DUPLICATE, copy)
    for day in range(4):  # Ten hours a day, at two pages a second.
        times = range(0, 36_001, 60)
        rows = [[start + day * DAY + t, day * 72_000 + 2 * t, 5, 120, "running"] for t in times]
        rows[0][3], rows[-1][4] = None, "stopped"
        append(job / HISTORY, rows)

    tab.set_viewport_size({"width": 390, "height": 800})
    open_report(tab, job)
    expect(tab.locator(".figures")).to_contain_text("Pages/s2.02.0 at bestTime40.0 h")
    history = json.loads(tab.locator("main").get_attribute("data-history"))
    rates = zip(history["time"], history["pages_per_second"], strict=True)
    assert {rate for at, rate in rates if (at - start) % DAY > 36_000} == {0}
    assert cut_off(tab) == []

    card = tab.locator(".card", has_text="Fetched and queued")
    chart, when = card.locator(".chart"), card.locator(".when")
    expect(chart).to_contain_text("Mar 3")
    chart.focus()
    expect(when).to_have_text("Mar 4, 19:00:00")
    expect(card).to_contain_text("Fetched 288,000")
    tab.keyboard.press("ArrowRight")
    expect(when).to_have_text("Mar 1, 09:00:00")
    chart.blur()
    chart.tap()
    expect(when).to_have_text(re.compile(r"^Mar [23], "))

    broken = tab.locator(".card", has_text="Broken links")
    expect(broken).to_contain_text(f"{MAX_ROWS:,} of {over:,} are shown. distcrawl export")
    expect(broken).to_contain_text("Links that lead out of the crawl are not checked.")
    expect(broken.locator("tbody tr").first).to_contain_text("пример.test/дом/long")
    expect(broken.locator("tbody tr").first).to_contain_text("Главная")
    broken.locator("tbody a").nth(20).focus()
    broken_card = broken.element_handle()  # A locator would search the whole page each time.
    for _ in range(8):
        tab.keyboard.press("Shift+Tab")
        heading, focused = broken_card.evaluate(
            '(card) => ["th", ":focus"].map((s) => card.querySelector(s).getBoundingClientRect())'
        )
        assert focused["top"] >= heading["bottom"]
    broken.locator(".filter").fill("HOST-123.")
    expect(broken.locator("tbody tr:visible")).to_have_count(1)

    expect(tab.locator(".figures")).to_contain_text("copies of 1 pageFailed")
    groups = tab.locator(".card", has_text="Groups of duplicates")
    groups.locator("summary").tap()
    expect(groups.locator("a:visible")).to_have_count(1 + MAX_FOLDED)
    expect(groups.get_by_text("And 3 more. distcrawl export JOBDIR --duplicates")).to_be_visible()
