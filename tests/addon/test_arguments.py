"""A spider's arguments are part of its crawl."""

import json
import sys

from tests.nodes import exported_urls
from tests.sites import page

REFUSAL = "other spider arguments"
SCRIPT = """
import sys
import scrapy
from scrapy.crawler import AsyncCrawlerProcess, CrawlerProcess

class Options:
    def __init__(self, size):
        self.size = size

class Shop(scrapy.Spider):
    name = "shop"

    def __init__(self, category, tags, options):
        super().__init__()
        self.start_urls = [f"data:,{category}"]

    def parse(self, response):
        yield {"url": response.url}

kind, category, size = sys.argv[1:]
off = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
process = globals()[kind]({"ADDONS": {"distcrawl.Addon": 0}, "JOBDIR": "job"} | off)
process.crawl(Shop, category, tags=set("abcdefg"), options=Options(int(size)))
process.start()
"""


def test_other_arguments_are_refused_and_none_join(project, serve, redis_server):
    site = serve({"*": page()})
    shared = {"REDIS_URL": redis_server.url}
    first = project("links", urls=site.url("/a"), token="hunter2", _job="1", **shared).wait()
    other = project("links", "b", urls=site.url("/b"), token="hunter2", **shared).wait(1)
    assert REFUSAL in other.output
    assert "-a crawl=NAME" in other.output
    project("links", "same", token="hunter2", urls=site.url("/a"), _job="2", **shared).wait()
    project("links", "none", **shared).wait()
    assert site.paths() == ["/robots.txt", "/a"]
    assert not any(b"hunter2" in path.read_bytes() for path in first.job.iterdir())
    anew = project("links", "b", urls=site.url("/b"), SCHEDULER_FLUSH_ON_START=True, **shared)
    assert exported_urls(anew.wait().job) == [site.url("/b")]


def test_a_flush_moves_the_earlier_crawl_s_results_aside(project, serve, tmp_path):
    site = serve({"*": page()})
    feeds = {"all.jsonl": {"format": "jsonl"}, "last.json": {"format": "json", "overwrite": True}}
    for path in ("/a", "/b"):
        node = project("links", FEEDS=feeds, urls=site.url(path), SCHEDULER_FLUSH_ON_START=True)
        assert exported_urls(node.wait().job) == [site.url(path)]
    (old,) = (node.job / "flushed").iterdir()
    assert str(old) in node.output
    assert exported_urls(old) == [site.url("/a")]
    first, second = map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())
    assert (first["url"], second["url"]) == (site.url("/a"), site.url("/b"))
    assert json.loads((tmp_path / "last.json").read_text()) == [second]


def test_a_node_with_no_arguments_does_not_run_start_in_their_place(project, serve, tmp_path):
    site = serve({"*": page()})
    urls = " ".join(site.url(f"/{number}") for number in range(3))
    arguments = {"urls": urls, "where": "start", "once": tmp_path / "once"}
    project("dying", **arguments).wait(-9)
    assert "needs the arguments" in project("dying").wait(1).output
    project("dying", **arguments).wait()
    assert "/2" in site.paths()


def test_the_arguments_of_a_script_count_whatever_their_types(nodes, tmp_path):
    def run(*words):
        return nodes.run([sys.executable, "-c", SCRIPT, *words], cwd=tmp_path)

    run("CrawlerProcess", "a", 1).wait()
    run("AsyncCrawlerProcess", "a", 1).wait()
    assert REFUSAL in run("CrawlerProcess", "b", 1).wait(1).output
    assert REFUSAL in run("AsyncCrawlerProcess", "a", 2).wait(1).output
