"""What becomes of a page that is lent. Here the owner lends all that it can, to the other node."""

import signal
import threading
from contextlib import ExitStack, closing

import pytest

from distcrawl.store.results.journal import Kind
from tests.addon.items import items
from tests.browser import NO_SANDBOX, chromium_path
from tests.crawl.oddsites import CASES
from tests.crawl.test_real_pages import Web
from tests.nodes import Nodes
from tests.servers import RedisServer, wait_until
from tests.sites import Answer, gaps, page
from tests.spread.onesite import prose

EAGER = {"EXTENSIONS": {"tests.spread.plugins.LendEverything": 0}, "CLUSTER_BUCKETS": 1}


def start_pair(nodes, site, **values):
    """Gives the owner of the one bucket, and its helper. No page is served until both are in."""
    both_are_in, answer = threading.Event(), site.answer
    site.answer = lambda visit: (
        (visit.path == "/robots.txt" or both_are_in.wait()) and answer(visit)
    )
    values = (
        EAGER | {"DOWNLOAD_TIMEOUT": 120, "CLUSTER_LEASE": 60, "PROGRESS_INTERVAL": 0.2} | values
    )
    owner = nodes.start("owner", CLUSTER_WEIGHT=1e9, **values).wait_for("Results and log")
    helper = nodes.start("helper", CLUSTER_WEIGHT=0.01, **values).wait_for("Results and log")
    owner.wait_for("nodes 2")
    both_are_in.set()
    return owner, helper


@pytest.fixture(scope="module")
def odd_sites(tmp_path_factory):
    with ExitStack() as stack:
        folder, web = tmp_path_factory.mktemp("lent"), Web(stack)
        nodes = stack.enter_context(closing(Nodes(folder)))
        redis = stack.enter_context(RedisServer(folder / "redis"))
        owner, helper = start_pair(nodes, web.site, REDIS_URL=redis.url, **web.values())
        web.read(owner.wait().job, helper.wait().job)
        assert items(helper)
        yield web


@pytest.mark.parametrize("name", CASES)
def test_a_site_whose_pages_are_lent_gives_its_real_pages_and_no_others(odd_sites, name):
    odd_sites.check(name)


def test_traps_duplicates_failures_and_budgets_are_as_on_one_node(nodes, serve, redis_server):
    def month(visit):
        number = int(visit.path.partition("=")[2])
        return page(f"?m={number + 1}", text=f"Month {number}")

    def item(number, text):
        return page(title=f"Item {number} | Acme", text=text)

    routes = {f"shop.test/{n}": item(n, prose(n)) for n in range(0, 40, 2)}
    routes |= {"shop.test/": page(*(f"/{n}" for n in range(0, 40, 2)), "/41", "/copy")}
    routes |= {"shop.test/41": item(41, prose(41)), "shop.test/copy": item(2, prose(2))}
    routes |= {
        f"large.test/{n}": page(f"/{n + 1}", f"/{n + 2}", text=prose(n + 99)) for n in range(99)
    }
    site = serve(routes | {"*": lambda v: month(v) if "?m=" in v.path else Answer(status=404)})
    starts = {"shop.test": "/", "calendar.test": "/cal?m=0", "large.test": "/0"}
    values = {
        "seeds": [site.url(path, name) for name, path in starts.items()],
        "max_pages_per_host": 30,
        "DNS_OVERRIDES": dict.fromkeys(starts, "127.0.0.1"),
        "TRAP_REPEATED_PAGES": 50,
        "ITEM_PIPELINES": {"tests.spread.plugins.FailOnItem41": 100},
    }

    def results(*members):
        def of(kind, field):
            return {each["url"]: each[field] for each in items(*members, kind=kind)}

        pages = of(Kind.PAGE, "site_name")
        assert sum("large.test" in url for url in pages) == 30
        assert pages[site.url("/38", "shop.test")] == "Acme"
        (cut,) = [why for url, why in of(Kind.SKIP, "reason").items() if "calendar" in url]
        assert "TRAP_REPEATED_PAGES" in cut
        return {url for url in pages if "shop.test" in url}, of(Kind.FAILURE, "reason")

    alone = results(nodes.crawl(code=1, **values))
    assert site.url("/copy", "shop.test") not in alone[0]
    assert list(alone[1]) == [site.url("/41", "shop.test")]
    pair = start_pair(nodes, site, REDIS_URL=redis_server.url, **values)
    assert sorted(each.process.wait() for each in pair) == [0, 1]
    assert results(*pair) == alone
    assert items(pair[1])


@pytest.mark.parametrize(
    ("victim", "number"),
    [("helper", signal.SIGKILL), ("helper", signal.SIGSTOP), ("owner", signal.SIGKILL)],
)
def test_a_lent_page_outlives_either_node(nodes, serve, redis_server, tmp_path, victim, number):
    (tmp_path / "helper").mkdir()
    (tmp_path / "helper" / "hold").touch()
    may_end = threading.Event()

    def chain(visit):
        """Goes on until a page is held, since the owner may not know of its helper at first."""
        if not may_end.is_set():
            linked.add(f"/{int(visit.path[1:]) + 1}")
        links = linked & {f"/{int(visit.path[1:]) + 1}"}
        return page(*links, title=visit.path, text=prose(visit.path))

    linked = {"/0"}
    site = serve({"/file": "A file.", "*": chain})
    values = {"ITEM_PIPELINES": {"tests.spread.plugins.Held": 100}, "SITEMAPS_ENABLED": False}
    values |= {"seeds": site.url("/0"), "REDIS_URL": redis_server.url, "CLUSTER_LEASE": 3}
    owner, helper = start_pair(nodes, site, CONCURRENT_REQUESTS=1, **values)
    wait_until((helper.job / "holding").exists, "a borrowed page in the helper's pipeline")
    enough = len(linked) + 3
    wait_until(lambda: len(linked) > enough, "more lent pages than the owner itself has room for")
    may_end.set()
    survivor, struck = (owner, helper) if victim == "helper" else (helper, owner)
    struck.signal(number)
    (helper.job / "hold").unlink()
    survivor.wait()
    struck.kill()
    assert sorted(record["title"] for record in items(owner, helper)) == sorted(linked)


def test_a_helper_renders_and_its_scripts_wait_for_the_owners_slots(nodes, serve, redis_server):
    """The plain pages go on until the helper has one. Then comes the page to render."""

    def plain(visit):
        has_helped = (nodes.folder / "helper" / "journal.jsonl").read_bytes().count(b'["page",')
        return page("/app" if has_helped else f"/{int(visit.path[1:]) + 1}", text=prose(visit.path))

    script = 'fetch("/api").then(a => a.text()).then(text => document.body.innerHTML = text)'
    site = serve({"/app": f"<title>App</title><body><script>{script}</script>", "*": plain})
    site.routes["/api"] = "<p>Words that a script has fetched.</p>"
    values = {"seeds": site.url("/0"), "REDIS_URL": redis_server.url, "SITEMAPS_ENABLED": False}
    values |= {"RENDER_PATTERN": "/app", "RENDER_BROWSER": chromium_path(), "DOWNLOAD_DELAY": 0.1}
    owner, helper = start_pair(nodes, site, **values, **NO_SANDBOX)
    owner.wait()
    (app,) = [record for record in items(helper.wait()) if record["title"] == "App"]
    assert app["text"] == "Words that a script has fetched."
    assert min(gaps(site.visits)) >= 0.1
