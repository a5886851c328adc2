import itertools
import json
import re
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from distcrawl.cli import results as cli
from distcrawl.core.errors import CrawlError
from distcrawl.node.sidefiles import HISTORY, HOST_LINKS, HostLinks, append
from distcrawl.ops.report.markup import MAX_SAMPLES, History, Sample, columns, recorded_samples
from distcrawl.ops.status import kind_of_reason
from distcrawl.store.results.journal import Journal, Kind
from tests.neardup.articles import article
from tests.nodes import Nodes, distcrawl
from tests.sites import Site, page


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    with closing(Site()) as site, closing(Nodes(tmp_path_factory.mktemp("report"))) as nodes:
        b, outside = site.url(host="b.test"), "http://outside.test/"
        site.routes |= {
            "a.test/": page("/story", b, f"{b}?again", outside, text=" ".join(article(1))),
            "a.test/story": page("/copy", "/gone", b, text=" ".join(article(2))),
            "a.test/copy": page(text=" ".join(article(2))),
            "b.test/": page(text=" ".join(article(3))),
        }
        node = nodes.crawl(
            seeds=[site.url(host="a.test"), b],
            deny="again",
            DNS_OVERRIDES=dict.fromkeys(["a.test", "b.test"], site.address),
        )
        return node.job, lambda path: site.url(path, "a.test")


def report(*folders):
    result = distcrawl("report", *folders, "-o", "-")
    assert (result.returncode, result.stderr) == (0, "")
    return LexborHTMLParser(result.stdout)


def rows(tree, title):
    [card] = (card for card in tree.css(".card:has(h2)") if title in card.css_first("h2").text())
    return [[cell.text(separator=" ") for cell in row.css("td")] for row in card.css("tbody tr")]


def test_the_report_has_statuses_hosts_broken_links_duplicates_and_the_history(crawled):
    job, url = crawled
    tree = report(job)
    assert [row[:3] for row in rows(tree, "Statuses")] == [
        ["page", "HTTP 200", "3"],
        ["duplicate", "dropped", "1"],
        ["failed", "HTTP 404", "1"],
    ]
    assert rows(tree, "Largest hosts") == [["a.test", "2", "1", "1"], ["b.test", "1", "0", "0"]]
    assert rows(tree, "Broken links") == [[f"{url('/gone')} from {url('/story')}", "HTTP 404"]]
    [[group, size]] = rows(tree, "Groups of duplicates")
    assert (re.findall(r"http\S+", group), size) == ([url("/story"), url("/copy")], "1")
    history = json.loads(tree.css_first("main").attrs["data-history"])
    assert (history["fetched"][-1], history["queued"][-1]) == (4, 0)
    assert history["time"] == sorted(history["time"])


def test_the_graph_counts_linking_pages_and_has_hosts_outside_the_scope(crawled):
    graph = distcrawl("graph", crawled[0]).stdout
    assert re.findall(r'"(.+)" -> "(.+)" \[label=(\d+)', graph) == [
        ("a.test", "b.test", "2"),
        ("a.test", "outside.test", "1"),
    ]
    assert re.findall(r'"(\S+)" \[style="rounded,dashed"', graph) == ["outside.test"]
    assert "outside.test" not in distcrawl("graph", crawled[0], "--min-pages", "2").stdout


def test_a_crawl_goes_on_when_the_recorder_cannot_write(nodes, serve, tmp_path):
    for name in (HISTORY, HOST_LINKS):
        (tmp_path / "job" / name).mkdir(parents=True)
    assert ": 1 page," in nodes.crawl(seeds=[serve({"/": page()}).url()]).output


def test_the_report_takes_any_items_and_counts_a_url_once_over_folders(tmp_path):
    reason = "<script>alert(1)</script>"
    for name in "ab":
        journal = Journal(tmp_path / name / "journal.jsonl", lambda: 1.0)
        journal.record(Kind.FAILURE, {"url": "javascript:alert(1)", "reason": reason})
        journal.record(Kind.PAGE, {"url": "http://[", "status": ["odd"], "duplicate_of": [7]})
        journal.record(Kind.PAGE, {"price": 3, "duplicate_of": "it", "similarity": 1})
        journal.record("of a later version", {"url": "http://a.test/"})
        journal.file.close()
    tree = report(tmp_path / "a", tmp_path / "b")
    assert rows(tree, "Largest hosts") == [["(no host)", "3", "0", "1"]]
    assert rows(tree, "Broken links") == [["javascript:alert(1) a seed", reason]]
    assert not tree.css("main [href], main script")


@pytest.mark.parametrize("command", ["report", "graph"])
def test_a_wrong_folder_or_output_gets_one_line(command, crawled, tmp_path):
    for arguments in ([tmp_path], [crawled[0], "-o", tmp_path / "no" / "file"]):
        result = distcrawl(command, *arguments, cwd=tmp_path)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [cli.report, cli.graph])
def test_the_output_never_takes_the_place_of_a_journal(command, tmp_path):
    Journal(path := tmp_path / "journal.jsonl", lambda: 1.0).file.close()
    before = path.read_bytes()
    with pytest.raises(CrawlError, match="own journal"):
        command([str(tmp_path), "-o", str(path)], standalone_mode=False)
    assert path.read_bytes() == before


def test_the_nodes_histories_merge_without_torn_lines_or_late_news(tmp_path):
    for name, samples in {"a": [(1, 0, 5), (3, 20, 9)], "b": [(2, 10, 7), (4, 15, 8)]}.items():
        (tmp_path / name).mkdir()
        append(tmp_path / name / HISTORY, samples)
    with (tmp_path / "a" / HISTORY).open("a") as file:
        file.write("[5, 3")
    journals = [tmp_path / name / "journal.jsonl" for name in "ab"]
    assert recorded_samples(journals) == [(1, 0, 5), (2, 10, 7), (3, 20, 9)]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 20_000), st.sampled_from([0.5, 1.0, 60.0]))
def test_a_history_stays_small_and_even_and_keeps_its_ends_and_rate(count, gap):
    samples = [Sample(n * gap, n * 30, 0) for n in range(count)]
    kept = History(samples).samples
    assert len(kept) <= MAX_SAMPLES
    assert (kept[0], kept[-1]) == (samples[0], samples[-1])
    widest = max(after.time - before.time for before, after in itertools.pairwise(kept))
    assert widest <= max(gap, samples[-1].time / 100)
    assert set(columns(kept)["pages_per_second"][1:]) == {30 / gap}


def test_a_host_does_not_link_to_itself_by_another_scheme_or_port():
    links = HostLinks()
    targets = ["https://a.test/", "http://a.test:81/", "http://a.test.b.test/", "http://[::1]/"]
    links.saw_page("http://a.test/", targets)
    assert links.take() == [("a.test", {"a.test.b.test": 1, "::1": 1})]
    assert links.take() == []


def test_failures_that_differ_only_in_host_or_size_have_one_reason():
    reasons = {kind_of_reason(f"cannot resolve {host}: no such name", host) for host in "ab"}
    assert reasons == {"cannot resolve the host: no such name"}
    cut = "the response was cut short after {:,} bytes"
    assert kind_of_reason(cut.format(7), "a") == kind_of_reason(cut.format(7000), "a")
