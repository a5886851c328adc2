"""Pages that are withdrawn, or judged twice: `status` and `export` agree wherever a crash falls."""

import json
import signal
from urllib.parse import urlsplit

import pytest

from distcrawl.store.results.export import best_records
from tests.console.test_counts import LISTS, story
from tests.neardup.articles import article
from tests.nodes import distcrawl
from tests.servers import wait_until
from tests.sites import page

SHOP = page(title="Shop", text="Our shelves hold many fine things, so look around.")


def lists(job):
    """The paths in each list of the export, whose lengths `status` must give."""
    found = {name: [] for name in LISTS}
    names = {kind: name for name, kind in LISTS.items()}
    for kind, record in best_records([job], LISTS.values(), pytest.fail):
        found[names[kind]].append(urlsplit(record["url"]).path)
    status = json.loads(distcrawl("status", job, "--json").stdout)
    assert {name: status[name] for name in LISTS} == {n: len(each) for n, each in found.items()}
    return {name: sorted(paths) for name, paths in found.items() if paths}


def crash_and_resume(nodes, site, line, step, *, is_settled, first=None):
    """Pages that wait for an upload are not settled, so all of them are fetched again."""
    values = {"seeds": site.url()}
    if not is_settled:
        values |= {"RESULTS_URL": (nodes.folder / "all").as_uri(), "RESULTS_BATCH_SECONDS": 60}
    dying = {"EXTENSIONS": {"tests.console.plugins.DieAfterRecord": 0}}
    nodes.crawl(code=-signal.SIGKILL, DIE_AFTER=line, DIE_AT=step, **values | dying)
    (nodes.folder / "died").touch()
    ordered = (
        {"EXTENSIONS": {"tests.console.plugins.JudgeFirst": 0}, "FIRST": first} if first else {}
    )
    return lists(nodes.crawl(**values | ordered).job)


def after(nodes, text, answer):
    """An answer that waits until the journal has the text."""
    journal = nodes.folder / "job" / "journal.jsonl"
    return lambda _: wait_until(lambda: text in journal.read_text(), text) and answer


@pytest.mark.parametrize(
    ("line", "step", "is_settled", "first"),
    [
        ("page /first", "after sync", False, "/second"),
        ("now skip /first", "before sync", True, "/second"),
        ("now skip /first", "before sync", False, "/second"),
        ("now skip /first", "after sync", False, "/first"),
    ],
)
def test_soft_404s_are_skipped_and_counted_once(nodes, serve, line, step, is_settled, first):
    site = serve({"/": story(0, "/first", "/second"), "*": SHOP})
    if line.startswith("now"):
        site.routes["/second"] = after(nodes, '"title":"Shop"', SHOP)
    else:  # It is not judged before the crash.
        site.routes["/second"] = lambda _: wait_until((nodes.folder / "died").exists, "it") and SHOP
    found = crash_and_resume(nodes, site, line, step, is_settled=is_settled, first=first)
    assert found == {"pages": ["/"], "skipped": ["/first", "/second"]}


@pytest.mark.parametrize(
    ("line", "step", "is_settled"),
    [
        ("now duplicate /print", "before sync", True),
        ("now duplicate /print", "after sync", False),
        ("duplicate /copy", "after sync", False),
    ],
)
def test_copies_that_give_way_to_their_canonical_url_are_counted_once(
    nodes, serve, line, step, is_settled
):
    site = serve(
        {"/": story(0, "/print"), "/print": story(1, "/copy"), "/copy": story(1, "/story")}
    )
    site.routes["/story"] = f'<link rel="canonical" href="{site.url("/story")}">' + story(1)
    found = crash_and_resume(nodes, site, line, step, is_settled=is_settled)
    assert found == {"pages": ["/", "/story"], "duplicates": ["/copy", "/print"]}


def test_a_soft_404_that_was_dropped_as_a_duplicate_is_not_taken_off_the_pages(nodes, serve):
    shop = page(title="Shop", text=" ".join(" ".join(article(2)).split()[:60]))
    site = serve({"a.test/": story(0, "/shop"), "*": shop})
    site.routes["b.test/"] = after(nodes, '"title":"Shop"', story(1, "/first", "/second"))
    site.routes["b.test/second"] = after(nodes, '/first","depth"', shop)
    hosts = ["a.test", "b.test"]
    seeds = [site.url(host=host) for host in hosts]
    node = nodes.crawl(seeds=seeds, DNS_OVERRIDES=dict.fromkeys(hosts, site.address))
    assert lists(node.job) == {
        "pages": ["/", "/", "/shop"],
        "duplicates": ["/first"],
        "skipped": ["/second"],
    }
