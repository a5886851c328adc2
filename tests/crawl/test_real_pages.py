"""Only real pages become records, and each only once. The sites are in `oddsites`."""

import csv
import json
import re
import threading
import time
from contextlib import ExitStack, closing

import pytest

from distcrawl.store.results.export import best_records
from distcrawl.store.results.journal import Kind
from tests.crawl.oddsites import CASES, article, canonical, html
from tests.nodes import Nodes, distcrawl
from tests.servers import RedisServer, wait_until
from tests.sites import Answer, Site, gaps

NAMES = {f"{name}.test": "127.0.0.1" for name in [*CASES, "away"]}
SWITCHES = (
    *("SKIP_FALSE_PAGES", "SKIP_INTERSTITIALS", "MERGE_URL_VARIANTS", "FOLLOW_HEAD_LINKS"),
    *("WITHHOLD_PREFERENCE_COOKIES", "SKIP_ACTION_LINKS", "TRAP_FILTER_VIEWS"),
)


class Web:
    """All cases on one server, each under its own name."""

    def __init__(self, stack):
        self.site = stack.enter_context(closing(Site()))
        self.site.routes = {"*": self._answer, "/robots.txt": self._answer}

    def _answer(self, visit):
        routes = CASES[visit.host.removesuffix(".test")].routes
        missing = Answer(status=404)
        answer = routes.get(visit.path) or (visit.path != "/robots.txt" and routes.get("*"))
        return answer(visit) if callable(answer) else answer or missing

    def url(self, name, path="/"):
        return self.site.url(path, f"{name}.test")

    def values(self, names=CASES):
        return {"seeds": list(map(self.url, names)), "DNS_OVERRIDES": NAMES}

    def read(self, *jobs):
        self.jobs = jobs
        self.records = list(best_records(jobs, (Kind.PAGE, Kind.FAILURE, Kind.SKIP), pytest.fail))

    def of(self, name, *kinds):
        start = self.url(name, "")
        return {
            record["url"].removeprefix(start): record
            for kind, record in self.records
            if kind in kinds and record["url"].startswith(start)
        }

    def check(self, name):
        case, asked = CASES[name], self.site.paths(f"{name}.test")
        pages, aside = self.of(name, Kind.PAGE), self.of(name, Kind.FAILURE, Kind.SKIP)
        if case.pages is not None:
            assert sorted(pages) == sorted(["/", *case.pages])
        for path, reason in case.aside.items():
            assert reason in aside[path]["reason"]
        assert not [path for path in asked if re.search(case.unasked, path)]
        if case.check:
            case.check(pages, asked)


@pytest.fixture(scope="module")
def crawled(request, tmp_path_factory):
    with ExitStack() as stack:
        folder, web = tmp_path_factory.mktemp("real"), Web(stack)
        nodes = stack.enter_context(closing(Nodes(folder)))
        if request.param == "one node":
            web.read(nodes.crawl(**web.values()).job)
        else:
            redis = stack.enter_context(RedisServer(folder / "redis"))
            values = web.values() | {"REDIS_URL": redis.url, "CLUSTER_BUCKETS": 16}
            values |= {"CONCURRENT_REQUESTS_PER_DOMAIN": 4}
            first = nodes.start("a", **values)
            wait_until(lambda: len(web.site.visits) > 5 * len(CASES), "the first probes")
            first.kill()
            pair = [nodes.start(job, **values) for job in "ab"]
            web.read(*[node.wait().job for node in pair])
        yield web


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("crawled", ["one node", "kill -9, then a cluster"], indirect=True)
def test_a_site_gives_its_real_pages_and_no_others(crawled, name):
    crawled.check(name)


@pytest.mark.parametrize("crawled", ["one node"], indirect=True)
def test_why_names_the_rule_and_its_setting(crawled):
    for name, path, words in [
        ("missing-twice", "/bat", "Taken off the pages: a soft 404"),
        ("canonical-variant-first", "/a?x=1", "/a since its canonical URL gives the same page"),
    ]:
        assert words in distcrawl("why", crawled.url(name, path), "--job", *crawled.jobs).stdout


def test_each_rule_can_be_turned_off(nodes, cleanup):
    web, off = Web(cleanup), dict.fromkeys([*SWITCHES, "NEARDUP_ENABLED"], 0)
    wanted = {
        "missing-ja": "/a/b.html",
        "bot-checks": "/ru",
        "shells": "/element",
        "files": "/json",
        "stubs": "/s/1",
        "canonical-variant-first": "/a?x=1",
        "actions": "/cart/add/7",
    }
    web.read(nodes.crawl(**web.values([*wanted, "head-links", "preferences"]), **off).job)
    assert all(path in web.of(name, Kind.PAGE) for name, path in wanted.items())
    assert "/2" not in web.of("head-links", Kind.PAGE)
    assert "variant" in web.of("preferences", Kind.PAGE)["/2"]["title"]


def test_probes_are_polite_cost_no_quota_and_a_recrawl_finds_a_new_soft_404(nodes, serve):
    story, lost = article("story", head=canonical("/a")), html("Not found", "<p>Sorry.</p>")
    site = serve({"/": article("home", "/a?x=1", "/lost", "/b"), "/a": story, "/a?x=1": story})
    site.routes |= {"/b": article("b"), "*": lost}
    job = nodes.crawl(seeds=site.url(), DOWNLOAD_DELAY=0.1, max_pages=3).job
    pages = [record["url"] for _, record in best_records([job], [Kind.PAGE], pytest.fail)]
    assert sorted(pages) == [site.url(path) for path in ("/", "/a", "/b")]
    assert min(gaps(site.visits)) >= 0.1
    del site.routes["/b"]
    assert distcrawl("recrawl", job, "--run").returncode == 0
    ((_, gone),) = best_records([job], [Kind.GONE], pytest.fail)
    assert gone["url"] == site.url("/b")
    assert "soft 404" in gone["reason"]


def test_a_page_that_later_proves_a_soft_404_leaves_the_feeds(nodes, serve, tmp_path):
    lost = html("Vesk", "<p>Tolma ru dennak, ot sivi karrun belto.</p>")
    routes = {"/": article("home", "/x", "/a"), "/a": article("a", "/y", "/b"), "/b": article("b")}
    site = serve(routes | {"*": lost})
    lines, table = tmp_path / "pages.jsonl", tmp_path / "pages.csv"
    lines.write_text('{"url":"earlier"}\n')
    for _ in ("the crawl", "a resume"):
        node = nodes.crawl("job", "-o", lines, "-o", table, seeds=site.url())
        assert '["now skip"' in (node.job / "journal.jsonl").read_text()
        rows = csv.DictReader(table.read_text().splitlines(keepends=True))
        assert sorted(row["url"] for row in rows) == sorted(map(site.url, routes))
        urls = [json.loads(line)["url"] for line in lines.read_text().splitlines()]
        assert sorted(urls) == sorted(["earlier", *map(site.url, routes)])


def test_one_of_a_circle_of_canonical_urls_stays_when_both_are_judged_again(nodes, serve):
    a, b = (article("circle", "/", head=canonical(other)) for other in ("/b", "/a"))
    site = serve({"/": article("home", "/b"), "/b": article("circle")})
    job = nodes.crawl(seeds=[site.url(), site.url("/a")]).job
    site.routes |= {"/a": a, "/b": b}
    assert distcrawl("retry", job).returncode == 0  # So /a comes first, and is dropped for /b.
    assert distcrawl("recrawl", job, "--run").returncode == 0
    pages = [record["url"] for _, record in best_records([job], [Kind.PAGE], pytest.fail)]
    assert sorted(pages) in ([site.url(), site.url(path)] for path in ("/a", "/b"))


def test_pages_that_were_in_hand_at_a_crash_can_all_probe(nodes, serve, cleanup):
    has_died = threading.Event()
    cleanup.callback(has_died.set)
    lost = html("Not found", "<p>Sorry.</p>")
    site = serve({"/": article("home", "/1", "/2", "/3"), "/1": lost, "/2": lost, "/3": lost})
    site.routes["*"] = lambda visit: has_died.wait() and lost
    node = nodes.start(seeds=site.url(), CONCURRENT_REQUESTS_PER_DOMAIN=4)
    wait_until(lambda: len(site.visits) == 6, "three pages and their probe")
    time.sleep(0.2)
    node.kill()
    has_died.set()
    job = nodes.crawl(CONCURRENT_REQUESTS_PER_DOMAIN=1).job
    assert len(list(best_records([job], [Kind.SKIP], pytest.fail))) == 3
