import json
import shutil
import sys
from datetime import UTC, datetime

import pytest

from distcrawl.core.errors import CrawlError
from distcrawl.core.jobdir import JobDir
from distcrawl.ops.launch.spiderfile import load_spider, remembered_spider
from tests.nodes import ROOT, distcrawl, export
from tests.sites import Answer, page

SPIDER = """
import distcrawl

class Mine(distcrawl.SiteSpider):
    deny = "/denied"
    custom_settings = {"DOWNLOAD_DELAY": 0, "NEARDUP_ENABLED": False, "SKIP_FALSE_PAGES": False}

    def should_follow(self, link):
        return link.text != "No thanks"

    def process_record(self, record, response):
        if record["title"] == "Faulty":
            raise KeyError("oops")
        return None if record["title"] == "List" else {"price": record["price"], "by": "Mine"}
"""


def priced(price):
    return f"<title>Tea</title><meta itemprop=price content={price}><p>Green tea."


def test_hooks_and_fields_hold_in_a_recrawl(serve, tmp_path):
    refused = '<a href="/no"><img alt="No thanks"></a>'
    links = ("/same", "/dearer", "/gone", "/faulty", "/denied")
    site = serve({"*": priced(1), "/faulty": page(title="Faulty")})
    site.routes["/"] = page(*links, title="List") + refused
    (tmp_path / "my.py").write_text(SPIDER)
    fields = json.dumps({"price": "[itemprop=price]::attr(content)"})
    words = ["-a", f"seeds={site.url()}", "-s", "JOBDIR=job", "-s", f"FIELDS={fields}"]
    job = tmp_path / "job"
    assert distcrawl("crawl", "my.py", *words, cwd=tmp_path).returncode == 0
    assert sorted(site.paths()) == sorted(["/", "/robots.txt", *links[:-1]])
    assert "KeyError" in export(job, "--failures")[0]["reason"]
    assert [record["url"] for record in export(job, "--skipped")] == [site.url()]

    last = json.loads((job / "journal.jsonl").read_text().splitlines()[-1])[1]
    site.routes |= {"/dearer": priced(2), "/gone": Answer(status=404)}
    site.routes["/"] = page(*links, "/new", title="List") + refused
    assert distcrawl("recrawl", job, "--run").returncode == 0
    since = datetime.fromtimestamp(last + 0.002, UTC).isoformat()
    assert sorted(export(job, "--since", since), key=lambda record: record["url"]) == [
        {"url": site.url("/dearer"), "price": "2", "by": "Mine", "change": "changed"},
        {"url": site.url("/gone"), "price": "1", "by": "Mine", "change": "gone"},
        {"url": site.url("/new"), "price": "1", "by": "Mine", "change": "new"},
    ]
    plain = distcrawl("crawl", "site", "-s", f"JOBDIR={job}")
    assert "started by the spider Mine, whose hooks this one lacks" in plain.stderr
    copy = JobDir(shutil.copytree(job, tmp_path / "copy"))
    copy.read_state()
    assert remembered_spider(copy) is None


def test_the_topic_crawler_takes_a_pages_best_links_first(serve, nodes):
    links = "".join(f'<a href="/{n}">{"Tides" if n in (7, 40) else "Other"}</a>' for n in range(50))
    site = serve({"/": page() + links, "*": page(text="The tide is high.")})
    spider = ROOT / "examples" / "topic.py"
    values = {"topic": "tide", "NEARDUP_ENABLED": False, "SKIP_FALSE_PAGES": False}
    for limit in (1, 3):  # The first run stores all the links, before any is chosen.
        node = nodes.crawl(spider=spider, seeds=site.url(), max_pages=limit, **values)
    relevance = {record["url"]: record["relevance"] for record in export(node.job)}
    assert relevance.keys() == {site.url(), site.url("/7"), site.url("/40")}
    assert relevance[site.url("/7")] == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "There is no file"),
        ("from scrapy import Spider", "has no spider"),
        ("from scrapy import Spider\nclass A(Spider): ...\nclass B(Spider): ...", "spiders A, B"),
        ("\nimport no_such_library", "line 2: ModuleNotFoundError"),
        ("\n\ndef (", "SyntaxError.*line 3"),
    ],
)
def test_a_file_without_one_spider_is_refused(tmp_path, monkeypatch, source, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    path = tmp_path / "site.py"  # As a module of Python's own, which must stay.
    if source:
        path.write_text(source)
    with pytest.raises(CrawlError, match=message):
        load_spider(str(path))
    assert sys.modules["site"].__file__ != str(path)


def test_a_hook_that_would_do_nothing_is_named(tmp_path):
    (tmp_path / "my.py").write_text(
        "import distcrawl\n"
        "class Mine(distcrawl.SiteSpider):\n"
        "    max_page, topic, custom_settings = 5, 'tea', {'DOWNLOAD_DELY': 0}\n"
        "    def proces_record(self, record, response): ...\n"
        "    async def should_follow(self, link): ...\n"
    )
    assert distcrawl("crawl", "my.py", cwd=tmp_path).stderr.splitlines() == [
        "Warning: distcrawl has no setting DOWNLOAD_DELY. Did you mean DOWNLOAD_DELAY?",
        "Warning: distcrawl does not use Mine.max_page. Did you mean max_pages?",
        "Warning: distcrawl does not use Mine.proces_record. Did you mean process_record?",
        "Error: should_follow of Mine cannot be async. Use plain def.",
    ]
