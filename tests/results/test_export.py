import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.store.results.export import urls_in_loops
from distcrawl.store.results.journal import AppendFile, Journal, Kind
from tests.nodes import distcrawl, export


def write(folder, *records):
    """Each record is a kind, a time, a URL and perhaps a dict of more fields."""
    times = (record[1] for record in records)
    journal = Journal(JobDir(folder).journal, lambda: next(times))
    for kind, time, url, *more in records:
        journal.record(kind, dict(*more, url=url, time=time))
    journal.file.close()
    return folder


def hop(time, url, target):
    return Kind.REDIRECT, time, url, {"target": target, "referer": f"before {url}"}


def test_each_url_comes_once_as_its_best_kind_and_the_newest_of_that(tmp_path):
    one = write(tmp_path / "1", (Kind.PAGE, 2, "a"), (Kind.FAILURE, 9, "b"), (Kind.FAILURE, 1, "c"))
    two = write(tmp_path / "2", (Kind.PAGE, 1, "a"), (Kind.DUPLICATE, 9, "a"))
    write(two, (Kind.DUPLICATE, 1, "b"), hop(2, "c", "a"), (Kind.FAILURE, 3, "d"))
    assert export(one, two, one) == export(tmp_path) == [{"url": "a", "time": 2}]
    assert export(one, two, "--duplicates") == [{"url": "b", "time": 1}]
    assert export(one, two, "--failures") == [{"url": "d", "time": 3}]


def test_urls_whose_newest_redirects_form_a_cycle_over_journals_are_failures(tmp_path):
    one = write(tmp_path / "1", hop(1, "way in", "a"), hop(1, "a", "b"), hop(1, "c", "d"))
    two = write(tmp_path / "2", hop(1, "b", "a"), hop(1, "d", "c"), hop(2, "d", "elsewhere"))
    write(one, hop(1, "page", "gate"), hop(2, "gate", "page"), (Kind.PAGE, 3, "page"))
    write(two, hop(1, "map", "map"), (Kind.VISIT, 2, "map", {"version": {"no_page": "sitemap"}}))
    assert export(one, two, "--failures") == [
        {"url": url, "reason": "redirect loop", "referer": f"before {url}"} for url in "ab"
    ]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.dictionaries(st.sampled_from("abcdefg"), st.sampled_from("abcdefgh")))
def test_a_url_is_in_a_loop_if_and_only_if_its_redirects_lead_back_to_it(targets):
    def comes_back(start):
        url = start
        return any((url := targets.get(url)) == start for _ in targets)

    assert sorted(urls_in_loops(targets.items())) == sorted(filter(comes_back, targets))


def test_a_journal_torn_at_any_byte_is_read_and_then_repaired(tmp_path):
    whole = JobDir(write(tmp_path, (Kind.PAGE, 1, "é"))).journal.read_bytes()
    for length in range(len(whole)):
        JobDir(tmp_path).journal.write_bytes(whole[:length])
        write(tmp_path, (Kind.PAGE, 2, "b"))
        lines = JobDir(tmp_path).journal.read_bytes().splitlines()
        assert lines[0] == whole.splitlines()[0]
        assert lines[1:-1] == (whole.splitlines()[1:] if length == len(whole) - 1 else [])
    JobDir(tmp_path).journal.write_bytes(whole + b'["page",3,"torn"')
    assert export(tmp_path) == [{"url": "é", "time": 1}]


def test_a_damaged_line_is_named_and_the_rest_is_given(tmp_path):
    with JobDir(write(tmp_path)).journal.open("ab") as file:
        file.write(b"\0\0\0\n")
    result = distcrawl("export", write(tmp_path, (Kind.PAGE, 1, "a")))
    assert "Line 2" in result.stderr
    assert result.stdout == '{"url":"a","time":1}\n'


def test_a_newer_journal_or_a_wrong_folder_is_refused(tmp_path):
    assert "holds no journal" in distcrawl("export", tmp_path).stderr
    JobDir(tmp_path).journal.write_text('{"distcrawl_journal":99}\n')
    result = distcrawl("export", tmp_path)
    assert result.returncode == 1
    assert "Upgrade distcrawl" in result.stderr
    with pytest.raises(CrawlError, match="Upgrade"):
        write(tmp_path)


def test_a_users_own_last_line_is_kept_though_it_has_no_line_end(tmp_path):
    (tmp_path / "feed").write_bytes(b'{"mine": 1}')
    feed = AppendFile(tmp_path / "feed")
    feed.write(b"{}\n")
    feed.close()
    assert (tmp_path / "feed").read_bytes() == b'{"mine": 1}\n{}\n'
