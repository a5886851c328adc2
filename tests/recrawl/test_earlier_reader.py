"""A recrawl of a folder whose pages the first release read."""

import json

import orjson
import pytest
from selectolax.lexbor import LexborHTMLParser
from xxhash import xxh3_64

from distcrawl.web.metadata.reader import Metadata
from distcrawl.web.text.earlier_text import still_reads_as
from tests.nodes import distcrawl, export
from tests.sites import page

HTML = (
    "<nav><a href=/>The</a> <a href=/a>lake</a></nav><h1>Lake</h1><div class=story>"
    "<p>The lake holds 10<sup>6</sup> litres.<span hidden>!</span></p>"
    "<table><tr><td>Mon<td>5<tr><td>Fri<td>7</table><p>It is cold.</p>"
    "<div hidden class=panel>Opening hours</div><p>Next: <a href=/b>The river and its mills</a></p>"
    "</div><p>Elsewhere.</p>"
)
EARLIER = "Lake\nThe lake holds 106 litres.\nMon | 5\nFri | 7\nIt is cold."


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("", "", True),
        ("Elsewhere.", "Another advertisement.", True),
        ("<p>It is cold.", "<p class=new>It is\n cold.", True),
        ("cold.", "cold. And deep.", False),
        ("<td>5<tr><td>Fri<td>7", "<td>7<tr><td>Fri<td>5", False),
        ("<p>It is cold.</p>", "", False),
        ("</table>", "<tr><td>Sun<td>9</table>", False),
        ("cold.</p>", "cold.</p><h2>Fish</h2><ul><li>Pike</ul>", False),
    ],
)
def test_an_edit_is_told_from_another_reading(old, new, is_same):
    assert still_reads_as(LexborHTMLParser(HTML.replace(old, new)).body, EARLIER) is is_same


def as_first_release(journal, pages):
    """`pages` has the text and the links that it took from each."""
    header, *lines = map(json.loads, journal.read_text().splitlines())
    digests = {}
    for kind, _, url, record in lines:
        if kind == "page":
            record["text"], links = pages[url]
            for name in Metadata._fields:
                del record[name]
            names = ("url", "status", "title", "text", "site_name", "content_type")
            digests[url] = xxh3_64(orjson.dumps(([record[n] for n in names], links))).hexdigest()
        elif kind == "visit":
            record["version"] = {"digest": digests[url]}
    journal.write_text("".join(json.dumps(line) + "\n" for line in (header, *lines)))


def test_only_pages_that_were_edited_are_changed_though_no_server_gives_validators(nodes, serve):
    lakes = {"/same": '<link rel="next" href="/plain">' + HTML, "/edited": HTML, "/linked": HTML}
    plain = {"/plain": page(), "/renamed": page(title="Old")}
    site = serve(lakes | plain)
    job = nodes.crawl(
        seeds=list(map(site.url, site.routes)), max_depth=0, NEARDUP_ENABLED=False
    ).job
    before = {record["url"]: record for record in export(job)}
    taken = {site.url(path): (EARLIER, [*map(site.url, ("/", "/a", "/b"))]) for path in lakes}
    as_first_release(
        job / "journal.jsonl", taken | {site.url(p): ("Some text.", []) for p in plain}
    )
    site.routes |= {
        "/edited": HTML.replace("cold", "warm"),
        "/linked": HTML.replace("href=/b", "href=/c"),
        "/renamed": page(title="New"),
    }
    assert distcrawl("recrawl", job, "--run").returncode == 0
    listed = map(json.loads, distcrawl("recrawl", job, "--list").stdout.splitlines())
    assert {one["url"].removeprefix(site.url()): one["change"] for one in listed} == {
        "plain": "unchanged",
        "same": "unchanged",
        "edited": "changed",
        "linked": "changed",
        "renamed": "changed",
    }
    after = {record["url"]: record for record in export(job)}
    assert after[site.url("/plain")]["fetched_at"] == before[site.url("/plain")]["fetched_at"]
    assert after[site.url("/same")]["text"] == before[site.url("/same")]["text"] != EARLIER
