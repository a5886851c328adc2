"""PDFs, the settings for a record's text, and `distcrawl extract`, which gives the same records."""

import gzip
import io
import json
import random

import pytest

from distcrawl.cluster.config import parse_values
from distcrawl.core.errors import CrawlError
from distcrawl.node import reading
from distcrawl.ops.extract import Extraction
from distcrawl.ops.inputs import Document, documents_in
from tests import pdfs
from tests.nodes import distcrawl, export
from tests.sites import Answer, page

PDF = "application/pdf"
OF_THE_FETCH = ("depth", "referer", "fetched_at", "node")
REPORT = pdfs.pdf(
    "The harbour was dredged in spring, and larger ships can",
    "now reach the quay at any state of the tide.",
    "*Fees* are unchanged.",
    info=b"/Title(Harbour report)/Author(Jo Ames)/Subject(Works)/CreationDate(D:20240304101500Z)",
)


def extract(*arguments, **options):
    result = distcrawl("extract", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_crawl_reads_pdfs_and_follows_the_text_settings_and_extract_agrees(nodes, serve):
    files = {
        "/report.pdf": REPORT,
        "/locked.pdf": pdfs.encrypted(),
        "/cut.pdf": REPORT[:60],
        "/scan.pdf": pdfs.scanned(),
    }
    story = "<title>{0}</title><p>Outside.<div id=story><h2>{0}</h2><p>Kept.<p class=x>Cut.</div>"
    routes = {path: Answer(body, headers={"Content-Type": PDF}) for path, body in files.items()}
    unlabelled = {"Content-Type": "application/octet-stream"}
    routes["/get.php?id=1"] = routes["/bytes.pdf"] = Answer(REPORT, headers=unlabelled)
    routes["/setup.zip"] = Answer(REPORT, headers=unlabelled)
    routes["/blob"] = Answer(b"\0" * 99, headers=unlabelled)
    routes["/small"] = story.format("Small")
    routes["/large"] = story.format("Large") + f"<!--{' ' * reading.LARGE_BYTES}-->"
    site = serve(routes | {"/": page(*routes)})
    values = {
        "FILE_TYPES": PDF,
        "TEXT_FORMAT": "markdown",
        "CONTENT_SELECTOR": "#story",
        "EXCLUDE_SELECTOR": ".x",
    }
    job = nodes.crawl(seeds=[site.url()], WARC_ENABLED=True, **values).job
    records = {record["url"].removeprefix(site.url()): record for record in export(job)}
    assert records["small"]["text"] == "## Small\n\nKept."
    assert records["large"]["text"] == "## Large\n\nKept."
    assert (
        records["report.pdf"].items()
        >= {
            "title": "report.pdf",
            "text": "The harbour was dredged in spring, and larger ships can now reach the quay "
            "at any state of the tide.\n\n\\*Fees\\* are unchanged.",
            "headline": "Harbour report",
            "author": "Jo Ames",
            "published": "2024-03-04",
            "language": "en",
            "description": "Works",
            "size": len(REPORT),
        }.items()
    )
    for name in ("get.php?id=1", "bytes.pdf"):
        assert records[name]["text"] == records["report.pdf"]["text"]
        assert records[name]["content_type"] == PDF
    reasons = {
        "locked.pdf": "the PDF is encrypted",
        "cut.pdf": "the PDF is broken or cut short",
        "scan.pdf": "the PDF has no text: it is only scanned, or empty",
    }
    assert {
        name: one["text_error"] for name, one in records.items() if "text_error" in one
    } == reasons
    skipped = {
        one["url"].removeprefix(site.url()): one["reason"] for one in export(job, "--skipped")
    }
    unwanted = dict.fromkeys(("setup.zip", "blob"), "not HTML, and not in FILE_TYPES")
    assert skipped == reasons | unwanted

    options = [f"-s{name}={value}" for name, value in values.items()]
    extracted = {one["url"]: one for one in extract(*job.glob("warc/*.gz"), *options)}
    for record in records.values():
        assert extracted[record["url"]] == {
            k: v for k, v in record.items() if k not in OF_THE_FETCH
        }


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_warc_that_is_cut_short_anywhere_is_refused(pack):
    body = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>" + random.Random(1).randbytes(
        200
    )
    head = b"WARC/1.1\r\nWARC-Type: %s\r\nWARC-Target-URI: http://a.test/\r\nContent-Length: %d"
    first, last = (
        pack(head % (kind, len(body)) + b"\r\n\r\n" + body + b"\r\n\r\n")
        for kind in (b"response", b"metadata")
    )
    assert len(list(documents_in(io.BufferedReader(io.BytesIO(first + last)), "a"))) == 1
    for length in range(15, len(last) - 10, 7):
        with pytest.raises(CrawlError, match="cut short"):
            list(documents_in(io.BufferedReader(io.BytesIO(first + last[:length])), "a"))


async def test_a_pdf_that_is_labelled_as_html_is_not_read_as_a_page():
    document = Document("http://a.test/a", REPORT, "text/html")
    async with Extraction({}) as plain, Extraction({"FILE_TYPES": PDF}) as with_pdfs:
        assert "not in FILE_TYPES" in (await plain.record_of(document))["text_error"]
        assert (await with_pdfs.record_of(document))["headline"] == "Harbour report"


async def test_a_slow_pdf_gets_its_reason_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(reading, "PDF_SECONDS", 1)
    async with Extraction({"FILE_TYPES": PDF}) as extraction:
        slow = await extraction.record_of(Document("http://a.test/a", pdfs.slow(), PDF))
        monkeypatch.undo()
        sound = await extraction.record_of(Document("http://a.test/b", REPORT, PDF))
    assert slow["text_error"] == "too slow to parse: more than 1 s of processor time"
    assert sound["text"].endswith("tide.\n*Fees* are unchanged.")


def test_extract_gives_one_record_for_each_page_in_order(tmp_path):
    pages = [("b", page(text="One.")), ("http://a.test/", "<div>" * 11_000), ("b", None)]
    lines = "".join(json.dumps({"url": url, "html": html}) + "\n" for url, html in pages)
    (file := tmp_path / "pages").write_bytes(gzip.compress(lines.encode()))
    records = extract(file)
    assert [(one["url"], one["text"], "text_error" in one) for one in records] == [
        ("b", "One.", False),
        ("http://a.test/", "", True),
        ("b", "", False),
    ]


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("CONTENT_SELECTOR", "div >", "no CSS selector. Give one such as"),
        ("CONTENT_SELECTOR", "//main", "no CSS selector"),
        ("EXCLUDE_SELECTOR", ".ad::text", "without ::text"),
        ("TEXT_FORMAT", "html", "choose one of plain, markdown"),
    ],
)
def test_a_bad_text_setting_is_refused_with_its_remedy(name, value, remedy):
    with pytest.raises(CrawlError, match=f"{name}=.* is not valid: .*{remedy}"):
        parse_values({name: value})
