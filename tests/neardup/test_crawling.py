import json
from collections import Counter

import pytest

from distcrawl.cli.demo.sites import GeneratedWeb
from tests.neardup.articles import article, html
from tests.nodes import distcrawl, environment, export, exported_urls
from tests.servers import wait_until
from tests.sites import Answer, in_turn, page

TEXT = article("crawled")
REPRINT = [*TEXT[1:], *article("added", 1)]


@pytest.fixture
def sites(serve):
    """The reprint is found only through the original, and /beyond only through the reprint."""
    second = serve({"/reprint": html(REPRINT, links=["/beyond"]), "/beyond": page()})
    first = serve({"/original": html(TEXT, links=[second.url("/reprint")])})
    return first, second


def plugin(name, order):
    return {f"tests.neardup.plugins.{name}": order}


def test_a_reprint_is_recorded_and_dropped_and_its_links_are_followed(nodes, sites, tmp_path):
    first, second = sites
    node = nodes.crawl("job", "-o", tmp_path / "feed.jsonl", seeds=first.url("/original"))
    assert exported_urls(node.job) == sorted([first.url("/original"), second.url("/beyond")])
    (duplicate,) = export(node.job, "--duplicates")
    assert 0.6 < duplicate.pop("similarity") < 0.9
    assert duplicate == {"url": second.url("/reprint"), "duplicate_of": first.url("/original")}
    feed = [json.loads(line) for line in (tmp_path / "feed.jsonl").read_text().splitlines()]
    assert feed == export(node.job)
    assert "duplicate_of" not in feed[0]


@pytest.mark.parametrize(
    ("values", "lang"),
    [
        ({"spider": "with_language", "SPIDER_MODULES": "tests.neardup.plugins"}, "en"),
        ({"ITEM_PIPELINES": plugin("Copy", 10)}, None),
    ],
    ids=["by a subclass", "by an earlier pipeline"],
)
def test_a_reprint_is_dropped_though_its_item_is_a_copy(nodes, sites, values, lang):
    first, second = sites
    node = nodes.crawl(seeds=first.url("/original"), **values)
    kept = {record["url"]: record.get("lang") for record in export(node.job)}
    assert kept == {first.url("/original"): lang, second.url("/beyond"): lang}
    assert exported_urls(node.job, "--duplicates") == [second.url("/reprint")]


def test_duplicates_can_be_marked_and_kept(nodes, sites):
    first, second = sites
    node = nodes.crawl(seeds=first.url("/original"), NEARDUP_DROP=False)
    assert {record["url"]: record["duplicate_of"] for record in export(node.job)} == {
        first.url("/original"): None,
        second.url("/reprint"): first.url("/original"),
        second.url("/beyond"): None,
    }


@pytest.mark.parametrize(
    "setting",
    [{"NEARDUP_ENABLED": 0}, {"NEARDUP_THRESHOLD": 0.95}],
)
def test_nothing_is_dropped_when_off_or_strict(nodes, sites, setting):
    node = nodes.crawl(seeds=sites[0].url("/original"), **setting)
    assert len(export(node.job)) == 3


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"NEARDUP_ALGORITHM": "simhash"}, "choose one of bloom, keywords, minhash"),
        ({"NEARDUP_THRESHOLD": 80}, "give a number from 0.01 to 1"),
    ],
)
def test_a_bad_value_is_refused_in_one_line(nodes, serve, setting, remedy):
    node = nodes.start(seeds=serve().url(), **setting)
    assert node.process.wait(60) != 0
    (line,) = node.output.splitlines()
    assert remedy in line


def test_a_reprint_is_fetched_again_and_kept_if_a_later_pipeline_drops_its_original(nodes, sites):
    first, second = sites
    pipelines = plugin("DropOriginalSlowly", 500)
    node = nodes.crawl(seeds=first.url("/original"), ITEM_PIPELINES=pipelines)
    assert exported_urls(node.job) == [second.url("/beyond"), second.url("/reprint")]
    assert export(node.job, "--duplicates") == []
    assert second.paths().count("/reprint") == 2


@pytest.mark.parametrize("changed", [False, True])
def test_a_page_that_only_the_index_took_before_a_crash_is_kept(nodes, serve, tmp_path, changed):
    again = html(article("rewritten") if changed else TEXT)
    first = serve({"/original": in_turn(html(TEXT), Answer(again, delay=0.5))})
    second = serve({"/reprint": in_turn(Answer(html(REPRINT), delay=1), html(REPRINT))})
    values = {
        "seeds": [first.url("/original"), second.url("/reprint", "reprints.test")],
        "DNS_OVERRIDES": {"reprints.test": "127.0.0.1"},
        "ITEM_PIPELINES": plugin("KillAtFirstOriginal", 500),
        "options": {"env": environment(KILLED_MARK=str(tmp_path / "killed"))},
    }
    nodes.crawl(code=-9, **values)
    node = nodes.crawl(**values)
    assert exported_urls(node.job) == values["seeds"][: 1 + changed]


def test_the_index_moves_with_the_crawl(nodes, sites, redis_server):
    seed = sites[0].url("/original")
    node = nodes.crawl(seeds=seed, max_pages=1, NEARDUP_ALGORITHM="keywords")
    moved = distcrawl("move", node.job, redis_server.url)
    assert moved.returncode == 0, moved.stderr
    nodes.crawl(REDIS_URL=redis_server.url, max_pages=10)
    assert [record["duplicate_of"] for record in export(node.job, "--duplicates")] == [seed]


@pytest.mark.parametrize("victim", ["node", "redis"])
def test_two_nodes_keep_one_page_of_each_article_through_a_kill(
    nodes, serve_web, redis_server, victim
):
    web = serve_web(hosts=12, pages=60, reprints=0.3, latency=0.03)
    values = {"seeds": web.seeds, "REDIS_URL": redis_server.url, "CLUSTER_LEASE": 3}
    one, other = nodes.start("one", **values), nodes.start("other", **values)
    journals = [node.job / "journal.jsonl" for node in (one, other)]
    wait_until(lambda: all(j.exists() and j.stat().st_size > 200_000 for j in journals), "pages")
    if victim == "node":
        other.kill()
    else:
        redis_server.kill()
        redis_server.start()
        other.wait()
    assert "Error processing" not in one.wait().output

    generated = GeneratedWeb(origins=[], pages=60, reprints=0.3)
    articles = {web.url(h, p): generated.article_id(h, p) for h in range(12) for p in range(60)}
    kept = exported_urls(one.job, other.job)
    assert Counter(articles[url] for url in kept) == Counter(set(articles.values()))
    duplicates = export(one.job, other.job, "--duplicates")
    assert len(duplicates) == len(articles) - len(kept) > 100
    for duplicate in duplicates:
        assert duplicate["duplicate_of"] in kept
        assert articles[duplicate["duplicate_of"]] == articles[duplicate["url"]]
