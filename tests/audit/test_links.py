import time

import pytest

from distcrawl.core.reasons import Reason
from distcrawl.ops.audit.verdicts import as_held, is_broken
from distcrawl.store.results.journal import Journal, Kind
from distcrawl.store.results.linkgraph import LinkGraph, page_links, record_links
from distcrawl.web.page import PageReader, PageRefused
from distcrawl.web.text.reader import TextOptions
from distcrawl.web.urls import Normaliser
from tests.nodes import distcrawl, export
from tests.sites import page

URL = "http://a.test/folder/page"


def references(html, choice="anchors"):
    reader = PageReader(Normaliser(), TextOptions(links=choice))
    return reader.read(URL, html.encode(), "text/html").references


def test_a_crawl_records_each_link_with_its_text_and_rel(nodes, serve, tmp_path):
    home = (
        '<title>Home</title><a href="/a#x"> The\n <b>first</b></a><a href="/a">The first</a>'
        '<a href="a?utm_source=x" rel="NoFollow  ugc"> <img src="/i.png" alt="A logo"></a>'
        '<a href="http://127.0.0.2/out">out</a><a href="#top">up</a><a href="mailto:a@b.test">m</a>'
    )
    large = page("/", title="Large", text="<i>word</i> " * 11_000)  # A worker reads it.
    site = serve({"/": home, "/a": large})
    job = nodes.crawl(seeds=[site.url()]).job
    assert sorted(export(job, "--links"), key=lambda link: link["source"]) == [
        {"source": site.url(), "target": site.url("/a"), "text": "The first", "rel": None},
        {"source": site.url(), "target": site.url("/a"), "text": "A logo", "rel": "nofollow ugc"},
        {"source": site.url(), "target": "http://127.0.0.2/out", "text": "out", "rel": None},
        {"source": site.url("/a"), "target": site.url(), "text": "link", "rel": None},
    ]
    assert "holds no page of an audit" in distcrawl("audit", job).stderr
    without = nodes.crawl("without", seeds=[site.url()], RECORD_LINKS="none", max_pages=1).job
    result = distcrawl("export", without, "--links")
    assert (result.stdout, "no links are recorded" in result.stderr) == ("", True)


def test_a_pages_newest_links_stand_until_it_is_gone(tmp_path):
    def links(*targets):
        return {"targets": list(targets), "texts": [""] * len(targets)}

    many = [f"http://a.test/{n}" for n in range(500)]
    journal = Journal(tmp_path / "journal.jsonl", time.time)
    for name in ("changed", "gone", "soft", "noindex", "failed", "moved"):
        record_links(journal, name, links("http://a.test/old"))
    record_links(journal, "changed", links(*many))
    journal.record(Kind.GONE, {"url": "gone", "reason": "HTTP 404"})
    journal.record(Kind.SKIP, {"url": "soft", "reason": "a soft 404: the same page"})
    journal.record(Kind.SKIP, {"url": "noindex", "reason": "noindex"})
    journal.record(Kind.FAILURE, {"url": "failed", "reason": "HTTP 503"})
    journal.record(Kind.REDIRECT, {"url": "moved", "target": "http://a.test/new"})
    journal.file.close()
    old = ["http://a.test/old"]
    paths = [journal.file.path]
    assert dict(page_links(paths, pytest.fail)) == {"changed": many, "noindex": old, "failed": old}
    assert journal.end < len("".join(many)) / 2
    graph = LinkGraph(paths, pytest.fail)
    assert len(list(graph)) == len(list(graph)) == 502  # A table needs two passes.


@pytest.mark.parametrize(
    ("srcset", "hrefs"),
    [
        ("a.png", ["a.png"]),
        (" a.png 1x,b.png 2x , c.png", ["a.png", "b.png", "c.png"]),
        ("a.png, b.png 2x,", ["a.png", "b.png"]),
        ("w_1,h_2/a.png 100w,\nw_3,h_4/a.png 200w", ["w_1,h_2/a.png", "w_3,h_4/a.png"]),
        ("a.png (x, y) 1x, b.png", ["a.png", "b.png"]),
        (",, ,", []),
    ],
)
def test_srcset_is_split_as_the_standard_says(srcset, hrefs):
    assert references(f'<img srcset="{srcset}">', "all")["hrefs"] == hrefs


def test_what_a_hostile_page_records_stays_in_proportion():
    nested = references('<a href="/x"><table><td>' * 300 + "word " * 50_000)
    assert max(map(len, nested["texts"])) <= 200
    base = f'<base href="/{"x" * 100_000}/">'
    assert len(references(base + '<a href="a">a</a>' * 1000)["targets"]) == 1
    with pytest.raises(PageRefused, match="too many links and images"):
        references(base + "".join(f'<img src="{n}">' for n in range(1000)), "all")


@pytest.mark.parametrize(
    ("href", "held"),
    [
        (" ../é b?utm_id=1\n", "http://a.test/é b?utm_id=1"),
        ("#x", f"{URL}#x"),
        ("//b.test", "http://b.test"),
        ("HTTP://B.test:80/%7e", "HTTP://B.test:80/%7e"),
        ("a//b", "http://a.test/folder/a//b"),
    ],
)
def test_a_finding_spells_its_link_as_the_page_does(href, held):
    assert as_held(href, URL, Normaliser().normalise(href, URL)) == held


@pytest.mark.parametrize(
    ("reason", "inside", "outside"),
    [
        *((f"HTTP {status}", True, True) for status in (404, 410, 500, 502)),
        *((f"HTTP {status}", True, False) for status in (400, 403, 405)),
        *((f"HTTP {status}", False, False) for status in (401, 429, 503, 999)),
        ("HTTP 202 with no content", False, False),
        ("robots.txt: HTTP 500", False, False),
        ("robots.txt: cannot resolve b.test", True, True),
        ("no answer from DNS for b.test", False, False),
        ("cannot connect: the proxy gave no tunnel (HTTP 502)", True, False),
        ("TLS failed: expired", True, True),
        ("timed out after 30 s", True, False),
        ("refused: 10.0.0.1 is a private address", False, False),
        ("more than 20 redirects (REDIRECT_MAX_TIMES)", True, True),
        ("redirects to 'http://[', which is no web address", True, True),
        ("redirects to 'mailto:a@b.test', which is no web address", False, False),
        ("more than 50,000 links", False, False),
    ],
)
def test_a_link_is_broken_only_if_a_visitor_would_find_it_so(reason, inside, outside):
    parsed = Reason.parse(reason)
    assert [is_broken(parsed, is_inside=each) for each in (True, False)] == [inside, outside]
