"""The report's parts, on journals and histories that are written here."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.cli import results as cli
from distcrawl.console.monitor import StatusMonitor
from distcrawl.core.errors import CrawlError
from distcrawl.node.sidefiles import HISTORY, HOST_LINKS, append
from distcrawl.ops.report.graphs import host_links, render_graph
from distcrawl.ops.report.history import MAX_SAMPLES, History, Sample, columns, recorded_samples
from distcrawl.ops.status import kind_of_reason
from distcrawl.store.results.journal import Kind
from distcrawl.web.display import readable
from tests.console.reports import journal_in, report, rows
from tests.nodes import distcrawl
from tests.sites import page, redirect
from tests.spread.plugins import SETTINGS

A = "http://a.test"


def test_a_crawl_goes_on_when_the_recorder_cannot_write(nodes, serve, tmp_path):
    (tmp_path / "job" / HISTORY).mkdir(parents=True)
    assert ": 1 page," in nodes.crawl(seeds=[serve({"/": page()}).url()]).output


def test_the_report_takes_any_items_and_counts_a_url_once_over_folders(tmp_path):
    reason = "<script>alert(1)</script>"
    for name in "ab":
        with journal_in(tmp_path / name) as journal:
            journal.record(Kind.FAILURE, {"url": "javascript:alert(1)", "reason": reason})
            journal.record(Kind.PAGE, {"url": "http://[", "status": ["odd"], "duplicate_of": [7]})
            journal.record(Kind.PAGE, {"price": 3, "duplicate_of": "it", "similarity": 1})
            journal.record("of a later version", {"url": "http://a.test/"})
    tree = report(tmp_path / "a", tmp_path / "b")
    assert rows(tree, "Largest hosts") == [["(no host)", "3", "0", "1"]]
    [[link, shown]] = rows(tree, "Broken links")
    assert (link.startswith("javascript:alert(1) a seed"), shown) == (True, reason)
    assert not tree.css("main [href], main script")


def test_with_no_link_graph_a_broken_link_is_the_start_of_its_redirects(tmp_path):
    hops = [("old", "new"), ("new", "newer"), ("ping", "pong"), ("pong", "ping")]
    with journal_in(tmp_path) as journal:
        for url, target in hops:
            hop = {"url": f"{A}/{url}", "target": f"{A}/{target}", "referer": f"{A}/"}
            journal.record(Kind.REDIRECT, hop)
        for url, reason in (("newer", "HTTP 404"), ("ping", "redirect loop")):
            journal.record(
                Kind.FAILURE, {"url": f"{A}/{url}", "reason": reason, "referer": f"{A}/"}
            )
    assert rows(report(tmp_path), "Broken links") == [
        [f"{A}/old redirects to {A}/newer on {A}/", "HTTP 404"],
        [f"{A}/ping on {A}/", "redirect loop"],
    ]


def test_a_dead_link_of_a_users_spider_is_named_with_its_page(nodes, serve):
    routes = {"/": page("/dead", "/old"), "/old": redirect("/new"), "/new": redirect("/newer")}
    site = serve(routes)
    node = nodes.crawl(spider="slow", seeds=site.url(), **SETTINGS)
    home = site.url()
    assert rows(report(node.job), "Broken links") == [
        [f"{home}dead on {home} A page", "HTTP 404"],
        [f"{home}old redirects to {home}newer on {home} A page", "HTTP 404"],
    ]


def test_copies_that_are_kept_are_no_duplicates_in_the_headline(tmp_path):
    with journal_in(tmp_path) as journal:
        journal.record(Kind.PAGE, {"url": f"{A}/", "duplicate_of": None})
        journal.record(Kind.PAGE, {"url": f"{A}/copy", "duplicate_of": f"{A}/", "similarity": 1})
    tree = report(tmp_path)
    assert [each.text() for each in tree.css("dt + dd")] == ["2", "0", "0"]
    assert rows(tree, "Groups of similar pages") == [[f"{A}/ 100% {A}/copy", "1"]]


@pytest.mark.parametrize("command", ["report", "graph"])
def test_a_wrong_folder_or_output_gets_one_line(command, tmp_path):
    job, empty = tmp_path / "job", tmp_path / "empty"
    empty.mkdir()
    with journal_in(job):
        append(job / HOST_LINKS, [("a.test", {})])
    for arguments in ([empty], [job, "-o", empty / "no" / "file"]):
        result = distcrawl(command, *arguments, cwd=empty)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert not list(empty.iterdir())


@pytest.mark.parametrize("command", [cli.report, cli.graph])
def test_the_output_never_takes_the_place_of_a_journal(command, tmp_path):
    with journal_in(tmp_path) as journal:
        path = journal.file.path
    before = path.read_bytes()
    with pytest.raises(CrawlError, match="own journal"):
        command([str(tmp_path), "-o", str(path)], standalone_mode=False)
    assert path.read_bytes() == before


def samples_of(folder, **histories):
    for name, history in histories.items():
        (folder / name).mkdir()
        append(folder / name / HISTORY, history)
        with (folder / name / HISTORY).open("a") as file:
            file.write("[99, 3")  # As a crash leaves it.
    return recorded_samples([folder / name / "journal.jsonl" for name in histories])


def test_time_and_rate_leave_out_stops_and_pauses_and_count_a_recrawl(tmp_path):
    first = [(0, 0, 1, None, "running"), (10, 150, 0, 100, "finished")]
    recrawl = [(80, 150, 150, None, "running"), (83, 150, 90, 60, "paused")]
    recrawl += [(90, 150, 90, 0, "running"), (93, 150, 0, 90, "finished")]
    helper = [(5, 50, 9, None, "running"), (11, 150, 0, 50, "finished")]
    samples = samples_of(tmp_path, a=first + recrawl, b=helper)
    assert samples[-1] == pytest.approx((93, 150, 0, 300, 17))
    chart = columns(samples)
    rates = dict(zip(chart["time"], chart["pages_per_second"], strict=True))
    assert [rates[time] for time in (5, 11.01, 80, 83, 83.01, 90, 93)] == [10, 0, 0, 20, 0, 0, 30]


def test_the_consoles_rate_goes_on_from_the_recorded_history():
    monitor = StatusMonitor(None, [Sample(0, 0, 9, 0, 0), Sample(2, 4, 9, 4, 2)])
    status = {"state": "running", "time": 3, "fetched": 6, "queued": 9, "died": []}
    monitor._show(status | {"nodes": [{"node": "a", "fetched": 6}]}, "job")
    assert columns(monitor.history.samples)["pages_per_second"] == [0, 2, 2]


def test_an_earlier_releases_histories_merge_without_late_news(tmp_path):
    samples = samples_of(tmp_path, a=[(1, 0, 5), (3, 20, 9)], b=[(2, 10, 7), (4, 15, 8)])
    assert samples == [(1, 0, 5, 0, 0), (2, 10, 7, 10, 1), (3, 20, 9, 20, 2), (4, 20, 9, 20, 3)]


def test_an_earlier_releases_links_between_hosts_are_drawn(tmp_path):
    with journal_in(tmp_path):
        append(tmp_path / HOST_LINKS, [("a.test", {"b.test": 2}), ("a.test", {"b.test": 1})])
    graph = "".join(render_graph([tmp_path], pytest.fail, min_pages=3, is_xml=False))
    assert '"a.test" -> "b.test" [label=3' in graph


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 20_000), st.sampled_from([0.5, 1.0, 60.0]))
def test_a_history_stays_small_and_even_and_keeps_its_ends_and_rate(count, gap):
    samples = [Sample(n * gap, n * 30, 0, n * 30, n * gap) for n in range(count)]
    kept = History(samples).samples
    assert len(kept) <= MAX_SAMPLES
    assert (kept[0], kept[-1]) == (samples[0], samples[-1])
    widest = max(after.time - before.time for before, after in itertools.pairwise(kept))
    assert widest <= max(gap, samples[-1].time / 100)
    assert set(columns(kept)["pages_per_second"][1:]) == {30 / gap}


def test_a_host_does_not_link_to_itself_by_another_scheme_or_port():
    targets = ["https://a.test/", "http://a.test:81/", "http://a.test.b.test/", "http://[::1]/"]
    assert host_links("http://a.test/", targets) == ("a.test", {"a.test.b.test": 1, "::1": 1})


def test_failures_that_differ_only_in_host_or_size_have_one_reason():
    reasons = {kind_of_reason(f"cannot resolve {host}: no such name", host) for host in "ab"}
    assert reasons == {"cannot resolve the host: no such name"}
    cut = "the response was cut short after {:,} bytes"
    assert kind_of_reason(cut.format(7), "a") == kind_of_reason(cut.format(7000), "a")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://xn--e1afmkfd.test/%D0%B0?q=%E6%97%A5", "http://пример.test/\u0430?q=日"),
        ("http://xn--pple-43d.test/", None),  # A Cyrillic letter among Latin ones.
        ("http://a.test/a%2Fb%20c%0A/xn--e1afmkfd", None),
        ("http://a.test/%E2%80%AEfdp.exe%C2%A0%FF%D0", None),  # Unseen, or not UTF-8.
        ("http://xn--99999999.test/", None),
    ],
)
def test_a_url_is_decoded_only_where_that_misleads_nobody(url, shown):
    assert readable(url) == (shown or url)
