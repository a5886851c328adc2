import bz2
import gzip
import io
import json
import lzma
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from distcrawl.cli.main import main
from tests.neardup.articles import article, html
from tests.nodes import ROOT, distcrawl
from tests.sites import Answer

TEXT = article(1, language="zh")
PAGES = {
    "http://a.test/1": html(TEXT),
    "http://b.test/1": html(article(2)),
    "not a URL": html(TEXT[1:]),
}
LINES = "".join(json.dumps({"url": url, "html": page}) + "\n" for url, page in PAGES.items())
ANSWERS = dict(zip(PAGES, [None, None, "http://a.test/1"], strict=True))
DEV = ROOT.parent / "shared/neardup/dev"


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def answers(result):
    assert result.exit_code == 0, result.output
    return {row["url"]: row["duplicate_of"] for row in map(json.loads, result.stdout.splitlines())}


@pytest.fixture
def dedup(tmp_path):
    def dedup(content):
        (tmp_path / "pages").write_bytes(content)
        return run("dedup", tmp_path / "pages")

    return dedup


def warc(*, compressed):
    writer = WARCWriter(file := io.BytesIO(), gzip=compressed)
    for url, status, kind, page in [
        ("http://a.test/gone", "404 Not Found", "text/html", html(TEXT)),
        ("http://a.test/image", "200 OK", "image/png", "PNG"),
        ("http://a.test/1", "200 OK", "text/html; charset=gbk", html(TEXT)),
        ("http://b.test/1", "200 OK", "text/html; charset=utf-8", html(TEXT)),
    ]:
        fields = [("Content-Type", kind), ("Content-Encoding", "gzip")]
        body = io.BytesIO(gzip.compress(page.encode("gbk" if "gbk" in kind else "utf-8")))
        headers = StatusAndHeaders(status, fields, protocol="HTTP/1.1")
        writer.write_record(writer.create_warc_record(url, "response", body, http_headers=headers))
    return file.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_dedup_reads_json_lines_however_compressed(dedup, compress):
    assert answers(dedup(compress(LINES.encode()))) == ANSWERS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_dedup_reads_json_lines_as_windows_saves_them(dedup, encoding):
    assert answers(dedup(LINES.replace("\n", "\r\n\r\n").encode(encoding))) == ANSWERS


def test_dedup_reads_a_pipe():
    command = [sys.executable, "-m", "distcrawl", "dedup", "-", "--algorithm", "keywords"]
    output = subprocess.check_output(command, input=gzip.compress(LINES.encode()))
    assert [json.loads(line)["duplicate_of"] for line in output.splitlines()] == [*ANSWERS.values()]


def test_dedup_stops_at_the_first_ctrl_c_while_it_waits_for_input():
    command = [sys.executable, "-u", "-m", "distcrawl", "dedup", "-"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Tests that were started in the background hand on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(LINES.encode() + b"\n" * 50_000)
        process.stdin.flush()
        assert b"a.test" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_dedup_says_so_when_the_disk_is_full():
    command = [sys.executable, "-m", "distcrawl", "dedup", "-"]
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(
            command, input=LINES, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode != 0
    assert result.stderr.startswith("Error: The answers are incomplete: [Errno 28] No space")


@pytest.mark.parametrize("threshold", ["nan", "0", "1.5", "high"])
def test_a_threshold_out_of_range_is_refused(threshold):
    result = run("dedup", "-", "--threshold", threshold, input=LINES)
    assert result.exit_code == 2
    assert "from 0.01 to 1" in result.stderr


@pytest.mark.parametrize("compressed", [False, True])
def test_dedup_reads_the_html_pages_of_a_warc(dedup, compressed):
    expected = {"http://a.test/1": None, "http://b.test/1": "http://a.test/1"}
    assert answers(dedup(warc(compressed=compressed))) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINES.encode() + b"{oops\n", "Line 4 of"),
        (b'{"url": "http://a.test/", "body": "words"}', 'no text called "html"'),
        (b"\x89PNG\xff\xff", "not text in UTF-8"),
        (gzip.compress(LINES.encode())[:-50], "cut short"),
        (gzip.compress(LINES.encode())[:20] + b"\xff" * 500, "damaged"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 500, "damaged"),
        (warc(compressed=False)[:-100], "cut short"),
        (warc(compressed=True)[:-100], "cut short"),
    ],
    ids=range(8),
)
def test_dedup_says_in_one_line_what_is_wrong_with_a_file(dedup, content, cause):
    result = dedup(content)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1
    assert cause in line


def test_compare_shows_each_layer_and_the_verdict_for_a_file_and_a_url(serve, tmp_path):
    site = serve({"/copy": html(TEXT[1:]), "/teaser": html(TEXT[:2])})
    (tmp_path / "a.html").write_text(html(TEXT), encoding="utf-8")
    lines = run("compare", tmp_path / "a.html", site.url("/copy")).stdout.splitlines()
    rows = {words[0]: words[1:] for line in lines if (words := line.split())}
    assert rows["title"][2] == "1.00"
    assert rows["paragraphs"][:2] == ["8", "7"]
    assert float(rows["clauses"][2]) == pytest.approx(7 / 8, abs=0.05)
    assert lines[-1].startswith("B is a near-duplicate of A")
    assert "B is kept" in run("compare", tmp_path / "a.html", site.url("/teaser")).stdout


def test_compare_says_what_it_cannot_read(serve, tmp_path):
    site = serve({"/": "", "/logo": Answer("PNG", headers={"Content-Type": "image/png"})})
    (tmp_path / "a.pdf").write_text("%PDF-1.7")
    causes = {tmp_path / "no": "No such file", site.url("/no"): "404", site.url("/logo"): "png"}
    causes[tmp_path / "a.pdf"] = "application/pdf"
    for place, cause in causes.items():
        result = run("compare", site.url(), place)
        assert result.exit_code == 1
        assert cause in result.stderr
    assert "too little text" in run("compare", site.url(), site.url()).stdout


@pytest.mark.skipif(not DEV.is_dir(), reason="the labelled pages are not here")
def test_the_default_reaches_its_scores_on_the_labelled_pages():
    found = answers(run("dedup", DEV / "pages.jsonl.xz"))
    labels = map(json.loads, (DEV / "labels.jsonl").read_text().splitlines())
    clusters = {label["url"]: label["cluster"] for label in labels}
    flags = [clusters[url] == clusters[original] for url, original in found.items() if original]
    duplicates = len(clusters) - len(set(clusters.values()))
    assert sum(flags) / len(flags) >= 0.995
    assert 2 * sum(flags) / (len(flags) + duplicates) >= 0.98


def test_dedup_reads_an_export_and_several_files_as_one_stream(tmp_path):
    text = "\n".join(
        f"The {word} river runs past the old {word} mill today." for word in map(str, range(20))
    )
    for name in "ab":
        record = {"url": f"http://{name}.test/", "title": "Rivers", "text": text}
        (tmp_path / name).write_text(json.dumps(record))
    lines = distcrawl("dedup", tmp_path / "a", tmp_path / "b").stdout.splitlines()
    assert [json.loads(line)["duplicate_of"] for line in lines] == [None, "http://a.test/"]
