import time
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest

import distcrawl
from distcrawl.store.results.changes import moment_of
from distcrawl.store.results.journal import Journal, Kind

PAGE, GONE = Kind.PAGE, Kind.GONE
SINCE = datetime.fromtimestamp(100, UTC)
# What became of each URL and when; then its change since 100, and the time of the record given.
HISTORIES = {
    "untouched": ([(PAGE, 10)], None),
    "new": ([(PAGE, 110), (PAGE, 120)], ("new", 120)),
    "on the dot": ([(PAGE, 100)], ("new", 100)),
    "changed": ([(PAGE, 10), (PAGE, 110), (PAGE, 120)], ("changed", 120)),
    "gone": ([(PAGE, 10), (PAGE, 20), (GONE, 110)], ("gone", 20)),
    "long gone": ([(PAGE, 10), (GONE, 20), (GONE, 110)], None),
    "back": ([(PAGE, 10), (GONE, 20), (PAGE, 110)], ("new", 110)),
    "came and went": ([(PAGE, 110), (GONE, 120)], ("gone", 110)),
    "now a reprint": ([(PAGE, 10), (Kind.NOW_DUPLICATE, 110)], ("gone", 10)),
    "a soft 404": ([(PAGE, 10), (Kind.NOW_SKIP, 110)], ("gone", 10)),
    "never a page": ([(Kind.DUPLICATE, 10), (GONE, 110)], None),
    "failed tonight": ([(PAGE, 10), (Kind.FAILURE, 110)], None),
}


@pytest.fixture
def job(tmp_path):
    """A URL's lines go to two nodes in turn."""
    for url, (lines, _) in HISTORIES.items():
        for number, (kind, at) in enumerate(lines):
            journal = Journal(tmp_path / f"node-{number % 2}" / "journal.jsonl", lambda at=at: at)
            with closing(journal.file):
                journal.record(kind, {"url": url, "at": at, "reason": ""})
    return tmp_path


def test_each_url_is_given_once_with_its_change_and_its_last_record(job):
    found = [(r["url"], (r["change"], r["at"])) for r in distcrawl.read(job, since=SINCE)]
    assert sorted(found) == sorted((url, end) for url, (_, end) in HISTORIES.items() if end)


async def test_the_changes_since_the_beginning_add_up_to_the_export(job):
    changes = [record async for record in distcrawl.read(job, since="1970-01-01")]
    kept = [record for record in changes if record.pop("change") != "gone"]
    assert kept == list(distcrawl.read(job)) != []


def test_a_moment_is_a_time_a_date_or_an_age():
    midnight = datetime(2026, 12, 1, tzinfo=UTC)
    texts = ("2026-12-01T00:00:00Z", "2026-12-01", "2026-12-01 01:00+01:00")
    assert {*map(moment_of, (*texts, midnight, date(2026, 12, 1)))} == {midnight.timestamp()}
    for age in ("36h", "1.5d", timedelta(hours=36)):
        assert time.time() - 129_600 <= moment_of(age) <= time.time() - 129_600


@pytest.mark.parametrize("text", ["", "yesterday", "01/02/2026", "2026-13-01", "1764547200", "-1d"])
def test_what_is_no_moment_is_refused(job, text):
    with pytest.raises(distcrawl.CrawlError, match="36h"):
        distcrawl.read(job, since=text)
