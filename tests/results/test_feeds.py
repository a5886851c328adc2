"""Feeds across stops, kills and recrawls."""

import csv
import gzip
import json
import signal
import sys
from xml.etree import ElementTree

import pytest
from filelock import FileLock

from tests.nodes import distcrawl, environment, export, flags
from tests.servers import wait_until
from tests.sites import page

BOOK, REVIEW = "tests.results.shop.Book", "tests.results.shop.Review"
GZIP = {"postprocessing": ["scrapy.extensions.postprocessing.GzipPlugin"], "gzip_mtime": 0}
FEEDS = {
    "all.json": {"format": "json", "overwrite": True},
    "all.jsonl": {"format": "jsonl"},
    "utf-16.jsonl": {"format": "jsonl", "encoding": "utf-16"},
    "numbers.jsonl": {"format": "jsonl", "item_classes": ["builtins.dict"], "fields": ["number"]},
    "all.xml": {"format": "xml"},
    "books.csv": {"format": "csv", "item_classes": [BOOK]},
    "reviews.csv": {"format": "csv", "item_classes": [REVIEW], "fields": {"stars": "Stars"}},
    "all.jsonl.gz": {"format": "jsonl", "gzip_filename": "", **GZIP},
    "batch-%(batch_id)d.json": {"format": "json", "batch_item_count": 3},
    "remote://user:hunter2@host/sent.json": {"format": "json"},
}


@pytest.fixture
def shop(nodes, serve):
    site = serve({"*": page()})

    def start(folder, **values):
        words = ["shop", *flags(site=site.url(), **{"JOBDIR": "job"} | values)]
        settings = environment(SCRAPY_SETTINGS_MODULE="tests.results.shop")
        folder.mkdir(exist_ok=True)
        return nodes.run(
            [sys.executable, "-m", "scrapy", "crawl", *words], env=settings, cwd=folder
        )

    return start


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def urls_in(path, skip=0):
    return sorted(json.loads(line)["url"] for line in path.read_text().splitlines()[skip:])


def test_after_kills_every_feed_is_as_plain_scrapy_writes_it_in_one_run(shop, tmp_path):
    plain, ours = tmp_path / "plain", tmp_path / "ours"
    values = {"CONCURRENT_ITEMS": 1, "WITH_DICTS": True}
    for folder in (plain, ours):
        folder.mkdir()
        for name in ("all.json", "all.jsonl", "books.csv"):
            (folder / name).write_text('"from before"\n')
    stock = shop(plain, FEEDS=FEEDS, ADDONS={}, JOBDIR=None, **values)
    for number in (3, 7):
        (ours / f"die-at-{number}").touch()
        shop(ours, FEEDS=FEEDS, **values).wait(-signal.SIGKILL)
    assert len((ours / "all.jsonl").read_text().splitlines()) > 10
    shop(ours, FEEDS=FEEDS, **values).wait()
    assert "distcrawl" not in stock.wait().output.partition("Enabled extensions")[2]
    assert files_in(ours) == files_in(plain)
    assert len(gzip.decompress((ours / "all.jsonl.gz").read_bytes()).splitlines()) == 40
    assert b"hunter2" not in (ours / "job" / "feeds.json").read_bytes()
    for folder in (plain, ours):
        with (folder / "books.csv").open("a") as file:
            file.write("from another crawl\n")
    shop(ours, FEEDS=FEEDS).wait()
    assert files_in(ours) == files_in(plain)


def test_a_stop_leaves_whole_feeds_and_a_kill_repeats_nothing(nodes, serve_web, tmp_path):
    web = serve_web(hosts=4, pages=40)
    feeds = ["-O", tmp_path / "a.json", "-O", tmp_path / "a.jsonl", "-O", tmp_path / "a.csv"]
    feeds += ["-O", tmp_path / "%(time)s.xml"]
    node = nodes.start("job", *feeds, seeds=web.seeds, DOWNLOAD_DELAY=0.05)
    wait_until(lambda: web.stats()["fetched"] > 20, "some pages")
    node.signal(signal.SIGINT).wait()
    assert json.loads((tmp_path / "a.json").read_text()) == export(node.job)
    node = nodes.start("job", *feeds, DOWNLOAD_DELAY=0.05)
    wait_until(lambda: web.stats()["fetched"] > 90, "more pages")
    node.kill()
    nodes.crawl("job", *feeds)
    (xml,) = tmp_path.glob("*.xml")
    for urls in (
        urls_in(tmp_path / "a.jsonl"),
        [item["url"] for item in json.loads((tmp_path / "a.json").read_text())],
        [row["url"] for row in csv.DictReader((tmp_path / "a.csv").open())],
        [url.text for url in ElementTree.parse(xml).iter("url")],
    ):
        assert sorted(urls) == sorted(web.urls)


def test_with_no_jobdir_each_command_goes_on_in_its_own_folder(shop, tmp_path, redis_server):
    def run(feed):
        return shop(tmp_path, JOBDIR=None, REDIS_URL=redis_server.url, FEEDS=feed, CLUSTER_LEASE=3)

    first, second = ({name: {"format": "json", "overwrite": True}} for name in ("a.json", "b.json"))
    (tmp_path / "die-at-3").touch()
    run(first).wait(-signal.SIGKILL)
    run(first).wait()
    whole = (tmp_path / "a.json").read_text()
    assert len(json.loads(whole)) == 20
    (folder,) = (tmp_path / "crawls").iterdir()
    with FileLock(folder / "lock"):
        run(second).wait()
    for feed in (second, first):
        run(feed).wait()
    assert len(list((tmp_path / "crawls").iterdir())) == 2
    assert (tmp_path / "a.json").read_text() == whole
    assert json.loads((tmp_path / "b.json").read_text()) == []


def test_a_recrawls_feed_has_only_new_and_changed_pages(nodes, serve, tmp_path):
    site = serve({"/": page("/same"), "*": page()})
    feeds = {str(tmp_path / "all.jsonl"): {"format": "jsonl"}}
    feeds[str(tmp_path / "last.json")] = {"format": "json", "overwrite": True}
    job = nodes.crawl(seeds=[site.url()], FEEDS=feeds).job
    site.routes["/"] = page("/same", "/new")
    distcrawl("recrawl", job)
    nodes.crawl(FEEDS=feeds)
    nodes.crawl(FEEDS=feeds | {str(tmp_path / "late.jsonl"): {"format": "jsonl"}})
    news = [site.url(), site.url("/new")]
    assert sorted(item["url"] for item in json.loads((tmp_path / "last.json").read_text())) == news
    assert urls_in(tmp_path / "all.jsonl", skip=2) == urls_in(tmp_path / "late.jsonl") == news


def test_feeds_that_were_begun_with_no_record_of_them_are_made_whole(nodes, serve, tmp_path):
    site = serve({"/": page("/a", "/b", "/c"), "*": page()})
    lines, table = tmp_path / "a.jsonl", tmp_path / "a.csv"
    for path in (lines, table):
        path.write_text('"from before"\n')
    job = nodes.crawl("job", "-o", lines, "-o", table, seeds=[site.url()], max_pages=3).job
    (job / "feeds.json").unlink()
    lines.write_text(lines.read_text() + lines.read_text().splitlines()[-1] + '\n{"torn')
    table.write_bytes(table.read_bytes()[:-9])
    nodes.crawl("job", "-o", lines, "-o", table, max_pages=9)
    urls = [site.url(path) for path in ("/", "/a", "/b", "/c")]
    assert lines.read_text().startswith('"from before"\n')
    assert urls_in(lines, skip=1) == urls
    assert sorted(row[0] for row in csv.reader(table.open())) == ["from before", *urls, "url"]


def test_a_feed_that_cannot_be_stored_is_an_error_and_the_next_run_stores_it(shop, tmp_path):
    feeds = {"remote://host/sent.json": {"format": "json"}}
    (tmp_path / "sent.json").mkdir()
    node = shop(tmp_path, FEEDS=feeds)
    assert node.process.wait(60) == 1
    assert "Error: Cannot store the feed" in node.output
    (tmp_path / "sent.json").rmdir()
    shop(tmp_path, FEEDS=feeds).wait()
    assert len(json.loads((tmp_path / "sent.json").read_text())) == 20


def test_a_callback_that_raises_after_an_item_is_a_failure_until_a_retry(shop, tmp_path):
    (tmp_path / "raise-at-2").touch()
    shop(tmp_path).process.wait(60)
    (failure,) = export(tmp_path / "job", "--failures")
    assert failure["url"].endswith("/2")
    assert failure["reason"] == "spider error: ValueError: no stars"
    assert len(export(tmp_path / "job")) == 5
    (tmp_path / "raise-at-2").unlink()
    distcrawl("retry", tmp_path / "job")
    shop(tmp_path).wait()
    assert (len(export(tmp_path / "job")), export(tmp_path / "job", "--failures")) == (20, [])
