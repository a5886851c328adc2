import csv
import io
import sys
import tracemalloc
from pathlib import Path

import pyarrow.parquet
import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.store.results import formats
from distcrawl.store.results.formats import choose_writer
from distcrawl.store.results.journal import Journal, Kind
from tests.nodes import distcrawl

ITEMS = [
    {"url": "a", "title": '网页, "quoted"\nline', "price": 3, "tags": ["x"], "mixed": 1},
    {"price": -2.5, "tags": [], "mixed": "one", "offer": {"sold": True}, "id": 2**63 - 1},
]


@pytest.fixture
def job(tmp_path):
    journal = Journal(JobDir(tmp_path / "job").journal, lambda: 1)
    for item in ITEMS:
        journal.record(Kind.PAGE, item)
    journal.record(Kind.FAILURE, {"url": "b", "reason": "HTTP 404", "referer": None})
    journal.file.close()
    return tmp_path / "job"


def rows_in(data):
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def as_csv(*records):
    file, warnings = io.BytesIO(), []
    formats.write_csv(records, file, warnings.append)
    return rows_in(file.getvalue()), warnings


def test_csv_has_a_column_for_every_field_of_any_record(job):
    assert distcrawl("export", job, "-o", job / "pages.CSV").returncode == 0
    assert rows_in((job / "pages.CSV").read_bytes()) == [
        ["url", "title", "price", "tags", "mixed", "offer", "id"],
        ["a", ITEMS[0]["title"], "3", '["x"]', "1", "", ""],
        ["", "", "-2.5", "[]", "one", '{"sold":true}', str(2**63 - 1)],
    ]
    printed = distcrawl("export", job, "--failures", "--format", "csv").stdout
    assert printed == "\ufeffurl,reason,referer\nb,HTTP 404,\n"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t1", "\r1", " =1", "＝1"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert as_csv({text: text}) == ([[f"'{text}"]] * 2, [])


def test_long_text_goes_on_in_further_columns_and_each_is_safe(tmp_path):
    texts = ["x" * 32_767, "😀" * 40_000, "a =1 -2 @" * 9000, "=" * 70_000, "short"]
    journal = Journal(JobDir(tmp_path).journal, lambda: 1)
    for text in texts:
        journal.record(Kind.PAGE, {"text": text, "text_2": "its own"})
    journal.file.close()
    assert distcrawl("export", tmp_path, "-o", tmp_path / "pages.csv").stderr == ""
    headings, *rows = rows_in((tmp_path / "pages.csv").read_bytes())
    assert headings == ["text", "text_3", "text_4", "text_2"]
    for text, (*cells, own) in zip(texts, rows, strict=True):
        assert ("".join(cell.removeprefix("'") for cell in cells), own) == (text, "its own")
        assert all(len(cell.encode("utf-16-le")) <= 2 * 32_767 for cell in cells)
        assert not any(cell.lstrip().startswith(("=", "-", "@")) for cell in cells)


def test_parquet_keeps_types_and_gives_the_rest_as_json(job):
    assert distcrawl("export", job, "-o", job / "pages.parquet").returncode == 0
    assert pyarrow.parquet.read_table(job / "pages.parquet").to_pylist() == [
        ITEMS[0] | {"mixed": "1", "offer": None, "id": None},
        ITEMS[1] | {"url": None, "title": None, "offer": '{"sold":true}'},
    ]
    assert distcrawl("export", job, "--gone", "-o", job / "none.parquet").returncode == 0
    assert pyarrow.parquet.read_table(job / "none.parquet").num_rows == 0


@pytest.mark.parametrize("write", [formats.write_csv, formats.write_parquet])
def test_memory_does_not_grow_with_the_records(tmp_path, monkeypatch, write):
    class Many:
        def __iter__(self):
            return ({"text": f"{number:10000}"} for number in range(1000))

    monkeypatch.setattr(formats, "BATCH_BYTES", 200_000)
    with (tmp_path / "out").open("wb") as file:
        write(ITEMS, io.BytesIO(), print)  # For its imports.
        tracemalloc.start()
        write(Many(), file, print)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 2_000_000


def test_a_missing_pyarrow_is_named_with_its_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(CrawlError, match="pip install pyarrow"):
        choose_writer(None, Path("pages.parquet"))


def test_an_output_that_cannot_be_is_refused_and_no_file_is_harmed(job):
    before = JobDir(job).journal.read_bytes()
    for arguments, problem in (
        (("-o", job / "pages.xlsx"), "tells no format"),
        (("--format", "parquet"), "needs a file"),
        (("-o", JobDir(job).journal), "own journal"),
        (("-o", job / "missing" / "pages.csv"), "There is no folder"),
    ):
        result = distcrawl("export", job, *arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert problem in result.stderr
    assert [path.read_bytes() for path in job.iterdir()] == [before]
