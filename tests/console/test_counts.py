"""`status`, `export`, the console, /metrics, the report and the graph, on one crawl's life."""

import json
import re
import threading
from collections import Counter

import pytest

from distcrawl.ops.report.graphs import render_graph
from distcrawl.store.results.export import best_records
from distcrawl.store.results.journal import Kind
from distcrawl.store.results.sources import local_folders
from tests.console.consoles import Console
from tests.console.reports import figures, report, rows
from tests.neardup.articles import article
from tests.nodes import PATIENCE, distcrawl
from tests.servers import wait_until
from tests.sites import Answer, page, redirect

LISTS = {
    "pages": Kind.PAGE,
    "duplicates": Kind.DUPLICATE,
    "failed": Kind.FAILURE,
    "skipped": Kind.SKIP,
}
HOSTS = ["a.test", "soft.test"]
OUTSIDE = "http://outside.test/"
DEAD = Answer(status=404)


def story(number, *links):
    return page(*links, title=f"Story {number}", text=" ".join(article(number)))


def make_site(site):
    sitemap = f"<urlset><url><loc>{site.url('/dead', 'a.test')}</loc></url></urlset>"
    canonical = f'<link rel="canonical" href="{site.url("/story", "a.test")}">'
    own = {
        "robots.txt": f"Sitemap: {site.url('/sitemap.xml', 'a.test')}",
        "sitemap.xml": Answer(sitemap, headers={"Content-Type": "application/xml"}),
        "": story(0, "/one", "/two", "/dead", "/cart?add-to-cart=1", OUTSIDE),
        "one": story(1, "/dead", "/old", "/typo", "/copy", OUTSIDE),
        "two": story(
            2, "/dead", "/dies", "/ping", "/print", site.url("/second", "soft.test"), OUTSIDE
        ),
        "copy": story(1),
        "dies": story(3, OUTSIDE),
        "print": story(4, "/print-copy"),
        "print-copy": story(4, "/story"),  # It is dropped for /print, which then gives way.
        "story": canonical + story(4),
        "old": redirect("/new", 301),
        "ping": redirect(site.url("/pong", "soft.test"), 301),
        **dict.fromkeys(("dead", "new", "typo"), DEAD),
    }
    site.routes |= {f"a.test/{path}": answer for path, answer in own.items()}
    site.routes["soft.test/"] = story(5, "/first")
    site.routes["soft.test/pong"] = redirect(site.url("/ping", "a.test"), 301)
    site.routes["*"] = page(title="Shop", text="Our shelves hold many fine things, so look around.")


@pytest.mark.timeout(400)
@pytest.mark.parametrize("is_cluster", [False, True], ids=["embedded", "cluster"])
def test_all_figures_agree_after_a_crash_a_retry_a_forgotten_url_and_a_recrawl(
    is_cluster, request, nodes, serve
):
    """The cluster's two nodes lend each other all that they can, and have a RESULTS_URL."""
    site = serve()
    make_site(site)
    values = {
        "seeds": [site.url(host=host) for host in HOSTS],
        "DNS_OVERRIDES": dict.fromkeys(HOSTS, site.address),
        "CLUSTER_BUCKETS": 32,
    }
    jobs = [nodes.folder / name for name in ("ab" if is_cluster else "a")]
    place, results = ["--job", *jobs], None
    if is_cluster:
        redis, results = request.getfixturevalue("redis_server"), (nodes.folder / "all").as_uri()
        place = ["--redis", redis.url]
        values |= {
            "REDIS_URL": redis.url,
            "RESULTS_URL": results,
            "EXTENSIONS": {"tests.spread.plugins.LendEverything": 0},
        }

    def run(*words):
        result = distcrawl(*words, *place)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def start():
        members = [nodes.start(job.name, **values) for job in jobs]
        if is_cluster:
            for member in members:
                member.wait_for("Results and log")
            redis.wait_until_shared(2)
        return members

    def restart():
        """A pause keeps the first node from doing all before the second has joined."""
        if is_cluster:
            console.post("pause")
        members = start()
        if is_cluster:
            console.post("resume")
        return members

    def short(text):
        return re.sub(r"http://\w+\.test:\d+", "", text)

    def listed_in(folders):
        """The counts, the broken links, and how many pages link outside."""
        listed = Counter(kind for kind, _ in best_records(folders, LISTS.values(), pytest.fail))
        counts = {name: listed[kind] for name, kind in LISTS.items()}
        pages, duplicates, failed, skipped = counts.values()
        tree = report(*folders)
        top = figures(tree)
        assert [top[name][0] for name in ("Pages kept", "Duplicates", "Still queued")] == [
            *(str(pages), str(duplicates), "0")
        ]
        assert top["Failed"] == (str(failed), f"and {skipped} skipped")
        assert tree.css_first("#state").text() == "finished"
        chart = json.loads(tree.css_first("main").attrs["data-history"])
        assert chart["fetched"][-1] == pages + duplicates
        graph = "".join(render_graph(folders, pytest.fail, min_pages=1, is_xml=False))
        [linking] = re.findall(r'"a.test" -> "outside.test" \[label=(\d+)', graph)
        return counts, [short(link) for link, _ in rows(tree, "Broken links")], int(linking)

    def agreed(members):
        members = [member.wait() for member in members]
        listed = listed_in(jobs)
        if results:
            with local_folders([results], pytest.fail) as folders:
                assert listed_in(folders) == listed
        pages, duplicates, failed, skipped = (counts := listed[0]).values()
        status = json.loads(run("status", "--json"))
        shown = console.status_when(lambda now: now["time"] > status["time"])
        for each in (status, shown):
            assert {name: each[name] for name in LISTS} == counts
            assert (each["state"], each["fetched"]) == ("finished", pages + duplicates)
            assert each["died"] == []
        assert f"distcrawl export {results or jobs[0]} >" in shown["advice"][-1]
        assert sum(each["count"] for each in console.get("failures")["reasons"]) == failed
        metrics = console.metrics()
        names = ("listed_pages", "listed_duplicates", "failed", "skipped")
        assert [metrics[name] for name in names] == list(counts.values())
        totals.append(metrics["fetched_total"])
        summary = rf"{pages} pages, {duplicates} duplicates?, {failed} failed, {skipped} skipped"
        assert all(re.search(summary, member.output) for member in members)
        return listed

    def has_first():
        return any('"title":"Shop"' in (job / "journal.jsonl").read_text() for job in jobs)

    # After the crash, /first is kept. Then /two leads to /second, which shows both to be soft 404s.
    totals, restarted = [], threading.Event()
    soft, two = site.routes["soft.test/"], site.routes["a.test/two"]
    site.routes["soft.test/"] = lambda _: restarted.wait(PATIENCE) and soft
    site.routes["a.test/two"] = lambda _: wait_until(has_first, "the first soft 404") and two
    members = start()
    wait_until(lambda: "/two" in site.paths(), "the crawl's middle")
    for member in members:
        member.kill()
    members = start()
    restarted.set()
    console = Console.start(nodes, *place, *jobs * is_cluster)
    counts, broken, linking = agreed(members)
    assert (counts, linking) == ({"pages": 6, "duplicates": 3, "failed": 4, "skipped": 3}, 4)
    assert broken == [
        "/dead on / Story 0 on /one Story 1 on /sitemap.xml on /two Story 2",
        "/old redirects to /new on /one Story 1",
        "/ping on /two Story 2",
        "/typo on /one Story 1",
    ]

    assert site.paths().count("/story") == 1

    again = site.url("/two", "a.test")
    assert "Fetched by" in console.get(f"why?url={again}")["lines"][0]
    asked = Counter(site.paths())
    site.routes["a.test/typo"] = story(7)
    console.post("forget", url=again)
    console.post("add", urls=[again])
    assert "Queued 4 of 4 failed URLs" in run("retry")
    assert agreed(restart()) == (counts | {"pages": 7, "failed": 3}, broken[:-1], linking)
    asked = Counter(site.paths()) - asked
    assert (asked["/two"], asked["/typo"]) == (1, 1)
    assert {"/ping", "/pong"} <= asked.keys()

    site.routes["a.test/one"] = story(1, "/old", "/copy", OUTSIDE)
    site.routes |= {"a.test/dies": DEAD, "a.test/copy": story(6), "a.test/two": story(2, "/dies")}
    run("recrawl", *jobs)
    assert agreed(restart()) == (
        {"pages": 7, "duplicates": 2, "failed": 3, "skipped": 3},
        [
            "/dead on / Story 0 on /sitemap.xml",
            "/dies on /two Story 2",
            "/old redirects to /new on /one Story 1",
        ],
        2,
    )
    assert totals == sorted(totals)  # Prometheus would take a fall for a restart.
