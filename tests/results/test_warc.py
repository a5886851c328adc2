import gzip
import os
import resource
import signal
import subprocess
import sys
import time
from datetime import datetime
from typing import NamedTuple

import pytest
from scrapy import Request
from scrapy.http import Response
from warcio.archiveiterator import ArchiveIterator
from warcio.statusandheaders import StatusAndHeaders

from distcrawl.store.results.warc import Archive, Exchange
from tests.nodes import distcrawl, environment, exported_urls
from tests.sites import Answer, page, redirect


class Record(NamedTuple):
    fields: StatusAndHeaders
    head: StatusAndHeaders
    body: bytes


def files(job):
    return sorted((job / "warc").glob("*.warc.gz"))


def read(job, kind="response"):
    """Every digest is checked on the way."""
    records = {}
    for path in files(job):
        gzip.decompress(path.read_bytes())
        with path.open("rb") as file:
            for number, record in enumerate(ArchiveIterator(file, check_digests="raise")):
                assert (record.rec_type == "warcinfo") == (number == 0)
                assert record.rec_headers.protocol == "WARC/1.1"
                whole = Record(record.rec_headers, record.http_headers, record.raw_stream.read())
                assert record.digest_checker.passed or record.rec_type == "revisit"
                if record.rec_type == kind:
                    records[record.rec_headers["WARC-Target-URI"]] = whole
    return records


def passes_warcio_check(job):
    return (
        subprocess.run([sys.executable, "-m", "warcio.cli", "check", *files(job)]).returncode == 0
    )


def test_the_archive_holds_what_crossed_the_wire_and_none_of_our_credentials(nodes, serve):
    zipped = gzip.compress(page(text="Zipped.").encode())
    routes = {
        "/zipped": Answer(zipped, headers={"Content-Encoding": "gzip", "X-Name": "caf\xe9"}),
        "/chunked": b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\n"
        b"Connection: close\r\n\r\n3\r\n<p>\r\n2\r\nHi\r\n0\r\n\r\n",
        "/moved": redirect("/zipped"),
        "/image": Answer(b"x" * 5000, headers={"Content-Type": "image/png"}),
    }
    site = serve({"/": page(*routes, "/missing")} | routes)
    secrets = {"Authorization": "Bearer sesame", "Proxy-Authorization": "Basic sesame"}
    job = nodes.crawl(
        seeds=[site.url()], WARC_ENABLED=True, WARC_FILE_SIZE=2500, DEFAULT_REQUEST_HEADERS=secrets
    ).job
    assert passes_warcio_check(job)
    assert 1 < len(files(job)) < len(site.visits)
    responses, requests = read(job), read(job, "request")
    assert responses.keys() == requests.keys() == set(map(site.url, site.paths()))
    for visit in site.visits:
        request, response = requests[site.url(visit.path)], responses[site.url(visit.path)]
        assert visit.headers["Authorization"] == "Bearer sesame"
        assert dict(request.head.headers) == {
            name: value for name, value in visit.headers.items() if name not in secrets
        }
        assert request.fields["WARC-Concurrent-To"] == response.fields["WARC-Record-ID"]
        assert response.fields["WARC-IP-Address"] == "127.0.0.1"
        assert int(response.head["Content-Length"]) == len(response.body)
        assert bool(response.fields["WARC-Truncated"]) == (visit.path == "/image")
    zipped_one, chunked, moved = (responses[site.url(path)] for path in list(routes)[:3])
    assert (zipped_one.body, zipped_one.head["Content-Encoding"]) == (zipped, "gzip")
    assert zipped_one.head["X-Name"] == "caf\xe9"
    assert (chunked.body, chunked.head["Transfer-Encoding"]) == (b"<p>Hi", None)
    assert moved.head.statusline == "302 Found"


def test_the_archive_is_as_replay_tools_need_it(nodes, serve):
    def home(visit):
        arrivals.append(time.time())
        if "If-None-Match" in visit.headers:
            return Answer(status=304)
        return Answer(page(), headers={"ETag": '"1"'}, delay=0.5)

    arrivals, site = [], serve({"/": home})
    job = nodes.crawl(seeds=[site.url()], WARC_ENABLED=True).job
    assert distcrawl("recrawl", job, "--run").returncode == 0
    assert {visit.headers["Accept-Encoding"] for visit in site.visits} == {"gzip, deflate"}
    response, revisit = read(job)[site.url()], read(job, "revisit")[site.url()]
    assert response.head.statusline == "200 OK"
    began = datetime.fromisoformat(response.fields["WARC-Date"]).timestamp()
    assert arrivals[0] - 2 < began < arrivals[0] + 0.25
    assert revisit.fields["WARC-Profile"].endswith("/1.1/revisit/server-not-modified")
    assert revisit.fields["WARC-Refers-To-Target-URI"] == site.url()
    with files(job)[-1].open("rb") as file:
        kinds = [record.rec_type for record in ArchiveIterator(file)]
    assert kinds[-2:] == ["revisit", "request"]  # The request names the record before it.


def test_without_warc_there_is_no_folder_and_neither_warcio_nor_pyarrow_is_imported(nodes, serve):
    options = {"env": environment(PYTHONPROFILEIMPORTTIME="1")}
    node = nodes.crawl(seeds=[serve({"/": page()}).url()], options=options)
    assert "orjson" in node.output
    assert " warcio" not in node.output
    assert " pyarrow" not in node.output
    assert not (node.job / "warc").exists()


def test_the_archive_is_whole_after_each_kill_and_in_the_end_has_every_page(nodes, serve):
    site = serve({f"/{n}": page(f"/{n + 1}") for n in range(10)})
    values = {"seeds": [site.url("/0")], "WARC_ENABLED": True}
    for step in ("after ack", "before sync", "within sync", "after sync"):
        job = nodes.crawl(
            code=-signal.SIGKILL,
            options={"env": environment(DIE_AT=step)},
            EXTENSIONS={"tests.crash.steps.DieAtStep": 0},
            **values,
        ).job
        assert read(job)
    nodes.crawl(**values)
    assert passes_warcio_check(job)
    assert read(job).keys() >= set(exported_urls(job)) == set(map(site.url, site.routes))


def test_a_full_disk_is_one_clear_error_and_the_crawl_resumes(nodes, serve):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    site = serve({"/": page("/big"), "/big": page() + f"<!--{os.urandom(2_100_000).hex()}-->"})
    values = {"seeds": [site.url()], "WARC_ENABLED": True}
    node = nodes.crawl(code=1, options={"preexec_fn": limit}, **values)
    assert ".warc.gz: File too large. Nothing is lost" in node.output
    assert site.url("/big") not in read(node.job)
    assert site.url("/big") in read(nodes.crawl(**values).job)


def test_a_folder_that_cannot_be_made_is_one_clear_error(nodes, serve):
    site = serve({"/": page()})
    (nodes.folder / "job").mkdir()
    (nodes.folder / "job" / "warc").touch()
    output = nodes.crawl(code=1, seeds=[site.url()], WARC_ENABLED=True).output
    assert f"Error: Cannot write {nodes.folder / 'job' / 'warc'}" in output
    assert not site.visits


def archive(job, *urls):
    opened = Archive(job, node="node", info={}, file_size=10**9)
    for url in urls:
        opened.add(Exchange.of(Request(url), Response(url, body=b"body"), 0))
        opened.flush()


@pytest.mark.parametrize("suffix", ["", ".open"])
def test_a_file_torn_at_any_byte_is_mended_at_the_next_start(tmp_path, suffix):
    archive(tmp_path, "http://login:secret@a.test/")
    (path,) = files(tmp_path)
    whole = path.read_bytes()
    assert b"secret" not in gzip.decompress(whole)
    sizes = set()
    for length in range(len(whole) + 1):
        path.unlink(missing_ok=True)
        path.with_name(path.name + suffix).write_bytes(whole[:length])
        archive(tmp_path)
        read(tmp_path)
        sizes.add(sum(each.stat().st_size for each in files(tmp_path)))
    assert len(sizes) == 4  # No file, and one with each of the three records.
    assert list(path.parent.iterdir()) == [path]
    assert read(tmp_path).keys() == {"http://a.test/"}


def test_mending_reads_only_what_came_after_the_last_sync(tmp_path):
    archive(tmp_path, "http://a.test/1", "http://a.test/2")
    (path,) = files(tmp_path)
    unreadable = bytes(path.stat().st_size)
    path.write_bytes(unreadable + gzip.compress(b"torn")[:-3])
    archive(tmp_path)
    assert path.read_bytes() == unreadable
