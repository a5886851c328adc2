import pytest

from distcrawl.errors import CrawlError
from distcrawl.job import Job
from distcrawl.results.appendfile import AppendFile
from distcrawl.results.journal import Journal, Kind
from tests.nodes import distcrawl, export


def write(folder, *records):
    """Each record is a kind, a time and a URL."""
    times = (time for _, time, _ in records)
    journal = Journal(Job(folder).journal, lambda: next(times))
    for kind, time, url in records:
        journal.record(kind, {"url": url, "time": time})
    journal.file.close()
    return folder


def test_each_url_comes_once_as_its_best_kind_and_the_newest_of_that(tmp_path):
    one = write(tmp_path / "1", (Kind.PAGE, 2, "a"), (Kind.FAILURE, 9, "b"), (Kind.FAILURE, 1, "c"))
    two = write(tmp_path / "2", (Kind.PAGE, 1, "a"), (Kind.DUPLICATE, 9, "a"))
    write(two, (Kind.DUPLICATE, 1, "b"), (Kind.REDIRECT, 2, "c"), (Kind.FAILURE, 3, "d"))
    assert export(one, two, one) == export(tmp_path) == [{"url": "a", "time": 2}]
    assert export(one, two, "--duplicates") == [{"url": "b", "time": 1}]
    assert export(one, two, "--failures") == [{"url": "d", "time": 3}]


def test_a_journal_torn_at_any_byte_is_read_and_then_repaired(tmp_path):
    whole = Job(write(tmp_path, (Kind.PAGE, 1, "é"))).journal.read_bytes()
    for length in range(len(whole)):
        Job(tmp_path).journal.write_bytes(whole[:length])
        write(tmp_path, (Kind.PAGE, 2, "b"))
        lines = Job(tmp_path).journal.read_bytes().splitlines()
        assert lines[0] == whole.splitlines()[0]
        assert lines[1:-1] == (whole.splitlines()[1:] if length == len(whole) - 1 else [])
    Job(tmp_path).journal.write_bytes(whole + b'["page",3,"torn"')
    assert export(tmp_path) == [{"url": "é", "time": 1}]


def test_a_damaged_line_is_named_and_the_rest_is_given(tmp_path):
    with Job(write(tmp_path)).journal.open("ab") as file:
        file.write(b"\0\0\0\n")
    result = distcrawl("export", write(tmp_path, (Kind.PAGE, 1, "a")))
    assert "Line 2" in result.stderr
    assert result.stdout == '{"url":"a","time":1}\n'


def test_a_newer_journal_or_a_wrong_folder_is_refused(tmp_path):
    assert "holds no journal" in distcrawl("export", tmp_path).stderr
    Job(tmp_path).journal.write_text('{"distcrawl_journal":99}\n')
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
