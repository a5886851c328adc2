"""RESULTS_URL: real nodes, a real S3 server, and the commands that read it."""

import gzip
import json
import shutil
import signal
import threading

import duckdb
import pytest
from warcio.archiveiterator import ArchiveIterator

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.uploads import SPARE_ROOM
from distcrawl.store.results.layout import open_objects, read_manifest
from distcrawl.store.results.objects import results_url
from tests.nodes import ROOT, distcrawl, environment, export, exported_urls
from tests.s3 import KEY, SECRET, S3Server, lines_in, objects_in
from tests.servers import free_port, wait_until
from tests.sites import Answer, page, redirect


@pytest.fixture
def s3(tmp_path):
    with S3Server(tmp_path / "s3") as server:
        yield server


def output_of(*arguments):
    result = distcrawl(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def status(redis_server):
    return json.loads(output_of("status", "--redis", redis_server.url, "--json"))


def by_the_documented_query(root):
    query = (ROOT / "docs" / "results.md").read_text().split("```sql")[1].split("```")[0]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        return sorted(database.sql(query.replace("s3://bucket/prefix", str(root))).fetchall())


def test_a_lost_disk_and_an_outage_of_s3_lose_no_page(nodes, serve_web, redis_server, s3):
    web = serve_web(hosts=12, pages=20)
    values = {"REDIS_URL": redis_server.url, "CLUSTER_LEASE": 4, "seeds": web.seeds}
    values |= {"max_pages_per_host": 20}  # A page that is fetched again must count once.
    values |= {"CONCURRENT_REQUESTS": 8, "RESULTS_BATCH_PAGES": 20}
    values |= {"RESULTS_BATCH_SECONDS": 1000, "WARC_ENABLED": True, "POLITENESS_IP_DELAY": 0}
    # A long delay holds the crawl back until both nodes have joined.
    first = nodes.start("first", RESULTS_URL=s3.url, DOWNLOAD_DELAY=1000, **values)
    first.wait_for("Results and log")
    second = nodes.start("second", DOWNLOAD_DELAY=1000, **values)  # The crawl gives it the URL.
    redis_server.wait_until_shared(2)

    s3.kill()
    output_of("set", "delay=0", "--redis", redis_server.url)
    wait_until(lambda: "does not answer" in first.output + second.output, "an upload to fail")
    lost, other = (first, second) if "does not answer" in first.output else (second, first)
    assert status(redis_server)["fetched"] == 0
    lost.kill()
    shutil.rmtree(lost.job)
    s3.start()

    assert f"distcrawl export {s3.url}" in other.wait().output
    assert exported_urls(s3.url) == sorted(web.urls)
    assert web.stats()["refetched"] > 0
    stored = [path.read_bytes() for path in objects_in(nodes.folder / "redis")]
    assert stored and not any(word.encode() in text for word in (KEY, SECRET) for text in stored)
    assert len(list(s3.root.glob("records/*/*"))) < len(web.urls) / 2
    archived = set()
    for path in s3.root.glob("warc/*/*.warc.gz"):
        with path.open("rb") as file:
            kinds = [(r.rec_type, r.rec_headers["WARC-Target-URI"]) for r in ArchiveIterator(file)]
        assert kinds[0][0] == "warcinfo"
        archived.update(url for kind, url in kinds if kind == "response")
    assert archived >= set(web.urls)


def test_the_commands_read_a_url_as_they_read_the_folder(nodes, serve, s3, tmp_path):
    site = serve({"/": page("/a", "/old", "/none", "http://other.test/"), "/old": redirect("/b")})
    site.routes |= {"/a": page(title="A", text="Ä\u2028first."), "/b": page(title="B")}
    values = {"NEARDUP_ENABLED": False, "LOG_LEVEL": "DEBUG"}
    node = nodes.crawl(seeds=[site.url()], RESULTS_URL=s3.url, **values)

    pages = export(node.job)
    assert len(pages) == 3
    assert export(s3.url) == export(s3.root) == export(s3.root.as_uri()) == pages
    assert [line["record"] for line in lines_in(s3.root) if line["kind"] == "page"] == pages
    assert json.loads((s3.root / "distcrawl.json").read_text())["format"] == 1
    assert [failure["url"] for failure in export(s3.url, "--failures")] == [site.url("/none")]
    assert "other.test" in output_of("graph", s3.url)
    assert site.url("/none") in output_of("report", s3.url, "-o", "-")
    assert "Redirected to" in output_of("why", site.url("/old"), s3.url)
    assert "outside the scope" in output_of("why", "other.test", s3.url, "--job", node.job)

    site.routes["/a"] = page(title="A", text="Other words.")
    del site.routes["/b"]
    output_of("recrawl", s3.url, "--job", node.job, "--run", "-s", "LOG_LEVEL=DEBUG")
    assert "1 changed, 1 unchanged, 1 gone" in output_of("recrawl", s3.url, "--report")
    assert sum(line["kind"] == "page" for line in lines_in(s3.root)) == 4  # None was sent twice.
    rows = sorted((page["url"], page["title"], page["text"]) for page in export(s3.url))
    assert len(rows) == 2 and by_the_documented_query(s3.root) == rows

    stored = [path.read_bytes() for path in objects_in(node.job)] + [node.output.encode()]
    assert not any(word.encode() in text for word in (KEY, SECRET) for text in stored)

    damaged = min(s3.root.glob("records/*/*"))
    damaged.write_bytes(gzip.compress(b"[1]\n"))
    assert f"{damaged.name} is damaged" in distcrawl("export", s3.root).stderr


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_copy_is_kept_if_its_original_was_lost_with_a_node_and_is_gone(
    nodes, serve, redis_server, tmp_path, is_gone
):
    root, is_lost, is_dropped = tmp_path / "all", threading.Event(), threading.Event()
    article = page(text=" ".join(f"Sentence {n} of the article, in full." for n in range(40)))

    def original(visit):
        is_late = is_lost.is_set() and is_dropped.wait(60)
        return Answer(status=404) if is_late and is_gone else article

    site = serve({"/original": original, "/copy": lambda visit: is_lost.wait(60) and article})
    urls = [site.url("/original"), site.url("/copy", "localhost")]
    values = {"seeds": urls, "REDIS_URL": redis_server.url, "RESULTS_URL": root.as_uri()}
    lost = nodes.start("lost", RESULTS_BATCH_SECONDS=1000, CLUSTER_LEASE=4, **values)
    journal = lost.job / "journal.jsonl"
    wait_until(lambda: journal.exists() and '"page"' in journal.read_text(), "the original")
    lost.kill()
    shutil.rmtree(lost.job)
    assert not lines_in(root)
    is_lost.set()

    other = nodes.start("other", RESULTS_BATCH_PAGES=1, **values)
    wait_until(lambda: any("duplicate" in line["kind"] for line in lines_in(root)), "the copy")
    is_dropped.set()
    other.wait()
    assert exported_urls(root.as_uri()) == [urls[is_gone]]


def test_a_stop_during_an_outage_leaves_the_pages_queued(nodes, serve, tmp_path):
    is_away = threading.Event()
    site = serve({"/": lambda visit: is_away.wait(60) and page()})
    root = tmp_path / "all results"
    node = nodes.start(seeds=[site.url()], RESULTS_URL=root.as_uri())
    wait_until(lambda: "/" in site.paths(), "the page's request")
    root.rename(tmp_path / "unmounted")
    is_away.set()
    node.wait_for("Waiting for it").signal(signal.SIGTERM).wait()
    assert "will be fetched again" in node.output
    assert not root.exists()

    assert "lacks the results" in nodes.crawl(code=1).output
    (tmp_path / "unmounted").rename(root)
    nodes.crawl()
    assert exported_urls(root.as_uri()) == [site.url()]
    assert site.paths().count("/") == 2


def test_an_outage_also_stops_the_urls_that_need_no_request(nodes, serve, tmp_path):
    is_away, root, seeds = threading.Event(), tmp_path / "all", tmp_path / "seeds.txt"
    site = serve({"/robots.txt": lambda visit: is_away.wait(60) and "User-agent: *\nDisallow: /"})
    urls = [site.url(f"/{n}") for n in range(SPARE_ROOM + 2000)]
    seeds.write_text("\n".join(urls))
    node = nodes.start(seeds=seeds, RESULTS_URL=root.as_uri(), PROGRESS_INTERVAL=0.5)
    wait_until(lambda: site.visits, "robots.txt to be asked for")
    root.rename(tmp_path / "unmounted")
    is_away.set()

    def skipped():
        return (node.job / "journal.jsonl").read_bytes().count(b'["skip"')

    wait_until(lambda: skipped() >= SPARE_ROOM, "the room to fill")
    lines = node.output.count("state waiting")
    wait_until(lambda: node.output.count("state waiting") > lines + 1, "two lines of progress")
    assert skipped() < len(urls)
    (tmp_path / "unmounted").rename(root)
    node.wait(code=1)  # No seed gave a page.
    assert len(export(root.as_uri(), "--skipped")) == len(urls)


def test_a_new_url_gets_what_the_folder_holds_and_serves_one_crawl(nodes, serve, tmp_path):
    site, url = serve({"/": page()}), (tmp_path / "all").as_uri()
    nodes.crawl(seeds=[site.url()])
    nodes.crawl(RESULTS_URL=url)
    assert exported_urls(url) == [site.url()]
    second = nodes.crawl("second", seeds=[site.url()], RESULTS_URL=url, code=1)
    assert "holds the results of another crawl" in second.output
    anew = nodes.crawl(seeds=[site.url()], RESULTS_URL=url, SCHEDULER_FLUSH_ON_START=True, code=1)
    assert "nothing was flushed" in anew.output
    nodes.crawl(RESULTS_URL=url)
    assert site.paths().count("/") == 1


def test_refetch_trusts_a_new_url_only_once_the_old_records_are_there(
    nodes, serve, redis_server, tmp_path
):
    site, root, store = serve({"/": page()}), tmp_path / "all", ("--redis", redis_server.url)
    nodes.crawl(seeds=[site.url()], REDIS_URL=redis_server.url)
    (name,) = {page["node"] for page in export(nodes.folder / "job")}
    root.mkdir()
    (root / "records").touch()  # So no upload succeeds.
    nodes.crawl(REDIS_URL=redis_server.url, RESULTS_URL=root.as_uri())
    assert "Queued again" in output_of("refetch", name, *store)


def test_a_wrong_login_is_refused_before_a_crawl_is_made(nodes, serve, redis_server, s3):
    site, options = serve({"/": page()}), {"env": environment(AWS_SECRET_ACCESS_KEY="mistyped")}
    values = {"seeds": [site.url()], "REDIS_URL": redis_server.url, "RESULTS_URL": s3.url}
    node = nodes.crawl(code=1, options=options, **values)
    assert "refuses the login" in node.output and "mistyped" not in node.output
    assert not site.visits and not redis_server.client().keys()


def test_each_mistake_in_reaching_s3_is_told_with_its_remedy(s3):
    for url, variables, remedy in [
        ("s3://absent/x", {}, "no bucket absent. Create it"),
        (s3.url, {"AWS_ACCESS_KEY_ID": "other"}, "refuses the login .* Check AWS_ACCESS_KEY_ID"),
        (s3.url, {"AWS_ACCESS_KEY_ID": ""}, "no login. Set AWS_ACCESS_KEY_ID"),
        (s3.url, {"AWS_ENDPOINT_URL": f"127.0.0.1:{free_port()}"}, "begins with http://"),
    ]:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(CrawlError, match=remedy):
            for name, value in variables.items():
                patch.setenv(name, value)
            read_manifest(open_objects(url))


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "distcrawl.json").write_text('{"format": 2}')
    with pytest.raises(CrawlError, match=r"format 2.*Upgrade"):
        read_manifest(open_objects(tmp_path.as_uri()))


@pytest.mark.parametrize(
    ("given", "spelt"),
    [("S3://b//a/c/", "s3://b/a/c"), ("s3://b", "s3://b"), ("file://localhost/a/", "file:///a")],
)
def test_a_url_has_one_spelling(given, spelt):
    assert results_url(given) == spelt


@pytest.mark.parametrize(
    "given",
    ["s3://key:hunter2@b/a", "s3://key:hun/ter2@b", "s3://b/a?key=hunter2", "gs://b", "file://a"],
)
def test_another_url_is_refused_and_not_repeated(given):
    with pytest.raises(CrawlError) as refusal:
        results_url(given)
    assert "ter2" not in str(refusal.value)
